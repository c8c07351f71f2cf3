// Loading and drawing the entity and the incident that are wanted.

const [EASY_ROWS, REREAD_AFTER] = [2000, 5 * SECOND];
const chart = byId("chart");
// `shown` is replaced whenever another subject is wanted, so a late answer changes only an old one.
const detail = { shown: { subject: {} }, forecasts: null, isDragging: false };

const isSameSubject = (a, b) => a.incident === b.incident && a.key === b.key;
const wantsForecast = () => detail.forecasts ?? page.view.models === "ready";

// The address decides. Without one, the page turns to each new incident.
function wantedSubject() {
  const { incident, key, zoom } = address();
  if (incident !== null) return { incident };
  if (key === undefined) return page.followed ?? {};
  return { key, isPlain: zoom !== null };
}

async function loadSubject({ incident: id, key, isPlain }) {
  if (id !== undefined) {
    const incident = await source.incident(id);
    if (incident) return { key: incident.key, incident, entity: await source.entity(incident.key) };
    const absence = isLoading(page.view) ? "Looking for" : `${page.view.title} has no`;
    return { key: undefined, absence: `${absence} incident ${shortened(id, 64)}.` };
  }
  if (key === undefined) return { key, absence: "An entity's charts appear here." };
  const entity = await source.entity(key);
  if (!entity) return { key, absence: "No results of this entity are held." };
  const lead = entity.incident ?? incidents.newestFirst.find((one) => one.key === key)?.id;
  return { key, entity, incident: lead && !isPlain ? await source.incident(lead) : null };
}

async function refreshDetail() {
  if (!page.view) return;
  const subject = wantedSubject();
  if (!isSameSubject(subject, detail.shown.subject)) {
    detail.shown = { subject };
    if (page.view.models === "stored") detail.forecasts = null;
    byId("link").hidden = true;
    setText("outcome", "");
    setText("cycles", "");
  }
  const { shown } = detail;
  shown.stamp = detailStamp();
  try {
    const loaded = await loadSubject(subject);
    Object.assign(shown, { entity: null, incident: null, absence: null }, loaded);
  } catch {
    // The overview's loop reports a lost server. What is on show stays, if it is what was asked for.
    shown.stamp = null;
    if (shown.isLoaded || shown !== detail.shown) return;
    Object.assign(shown, { key: subject.key, absence: "This cannot be loaded just now." });
  }
  if (shown !== detail.shown) return;
  shown.isLoaded = !shown.absence;
  showEntity(shown, page.view, !isPinned() && !embedded);
  showLists();
  if (shown.absence) return;
  refreshForecast(shown);
  await refreshCloseUp(shown);
}

// Changes whenever the entity might have.
function detailStamp() {
  const { epoch, events, revision, mutes, loading } = page.view;
  return [epoch, events, revision, mutes, loading].join();
}

// Whether the entity's own history has every event of a span, with the fields that are blamed.
function holds({ entity, incident }, [start]) {
  const history = entity?.history;
  if (!history?.x.length) return false;
  const hasEarlier = page.view.live || history.number[0] > 1;
  if (rowsOf(history).thinnedUntil >= start || (hasEarlier && start < history.x[0])) return false;
  const charted = (part) => history.fields.slice(0, 8).some(({ name }) => name === part.field);
  return (incident?.parts ?? []).every((part) => part.value === null || charted(part));
}

// The span that the user zoomed to, or that a chosen incident needs; or null for all that is held.
function zoomOf(shown) {
  const { zoom, incident } = address();
  if (zoom || !shown.incident || shown.showsAll) return zoom;
  const { start, span } = shown.incident;
  const rows = shown.entity?.history?.x.length;
  if (incident === null) return rows ? null : span;
  return rows < EASY_ROWS && holds(shown, [start]) ? null : span;
}

async function refreshCloseUp(shown) {
  const zoom = zoomOf(shown);
  const { reading } = shown;
  if (!zoom || holds(shown, zoom)) {
    Object.assign(shown, { closeUp: null, reading: null, isReading: false, trouble: null });
    return draw();
  }
  const latest = shown.entity?.history?.x.at(-1) ?? -Infinity;
  // An incident's span creeps on as results come, which is no reason to read it again at once.
  const asked = [page.view.epoch, address().zoom, shown.incident?.id].join();
  const isOvertaken = latest > reading?.latest && reading.latest < zoom[1];
  const isDue = (isOvertaken || shown.trouble) && Date.now() > reading?.at + REREAD_AFTER;
  if (reading?.asked === asked && (shown.isReading || !isDue)) return draw();
  const own = { asked, latest, at: Date.now() };
  if (reading?.asked !== asked) shown.closeUp = null;
  Object.assign(shown, { reading: own, isReading: true });
  source
    .closeUp(shown.key, zoom, shown.incident?.id)
    .then(
      (closeUp) => ({ closeUp, trouble: null }),
      (error) => ({ trouble: `These results cannot be read: ${sentence(error.message)}` }),
    )
    .then((outcome) => {
      if (shown.reading !== own) return;
      own.at = Date.now();
      Object.assign(shown, outcome, { isReading: false });
      draw();
    });
  return draw();
}

// A stored model is slow to fetch, so it is asked once, and only when the user wants it.
async function refreshForecast(shown) {
  const isStored = page.view.models === "stored";
  byId("forecast").hidden = !page.view.models;
  byId("forecast").setAttribute("aria-pressed", wantsForecast());
  if (!wantsForecast()) Object.assign(shown, { forecast: null, isForecast: false });
  if (!wantsForecast() || (isStored && shown.isForecast)) return;
  shown.isForecast = true;
  const say = (words) => detail.forecasts && shown === detail.shown && setText("outcome", words);
  if (isStored) say("Fetching the model…");
  try {
    const forecast = await source.forecast(shown.key);
    shown.forecast = wantsForecast() ? forecast : null;
    say(forecast ? "" : "There is no forecast for this entity.");
  } catch (error) {
    say(`There is no forecast: ${sentence(error.message)}`);
  }
  draw();
}

function fullSpan({ entity, incident, forecast }) {
  if (!entity?.history?.x.length) return incident?.span ?? null;
  const [start, end] = spanOf(entity.history.x, entity.unit);
  const breaches = foreseenBreaches(entity, incident).map(({ x }) => x[1]);
  const silence = incident?.aspects[0] === "silence" ? [incident.span[1]] : [];
  return [start, Math.max(end, forecast?.x.at(-1) ?? end, ...breaches, ...silence)];
}

async function draw() {
  const { shown } = detail;
  if (!shown.isLoaded) return;
  const [zoom, { entity, closeUp, incident, forecast }] = [zoomOf(shown), shown];
  const span = zoom ?? fullSpan(shown);
  const charts = [closeUp, entity].find((some) => some?.history?.x.length);
  byId("zoom-reset").disabled = !zoom;
  byId("zoom-out").disabled = !span || (!zoom && !page.view.live);
  setText("omissions", omissions(shown, charts, span, page.view).filter(Boolean).join(" "));
  setText("cycles", cyclesInWords(forecast));
  const isInView = (x) => x >= span[0] && x <= span[1];
  const isAwaited = shown.isReading && !charts?.history.x.some(isInView);
  chart.hidden = byId("legend").hidden = !charts || isAwaited;
  if (chart.hidden || !window.Plotly || !chart.clientWidth || detail.isDragging) return;
  // Results tell which events were muted. A standing mute adds those that are still to come.
  const latest = entity?.history?.x.at(-1) ?? -Infinity;
  const mutes = (charts.unit === "time" ? (entity?.mutes ?? []) : [])
    .filter(({ until }) => until > latest)
    .map(({ start, until }) => [Math.max(start, latest), until]);
  const isFirst = !chart.on;
  const scene = { span, chosen: incident, forecast, mutes, onlyAlerts: hasOnlyAlerts(page.view) };
  const drawn = drawCharts(chart, charts, scene);
  if (isFirst) listenToChart();
  showLegend(await drawn);
}

function listenToChart() {
  chart.on("plotly_relayout", (change) => draggedSpan(change) && zoomTo(draggedSpan(change)));
  chart.on("plotly_doubleclick", () => zoomTo(null));
  chart.on("plotly_click", ({ points: [{ customdata: incident }] }) => {
    if (incident) location.hash = linkTo({ incident, zoom: address().zoom });
  });
}

// What is on show, as parts of an address.
function shownSubject() {
  const { key, incident } = detail.shown;
  return incident ? { incident: incident.id, key: undefined } : { incident: null, key };
}

function zoomTo(span) {
  const { shown } = detail;
  shown.showsAll = !span;
  if (span) amend({ ...shownSubject(), zoom: [Math.floor(span[0]), Math.ceil(span[1])] });
  else amend({ zoom: null });
  // The subject has only been given its address, so what was loaded for it stays.
  shown.subject = wantedSubject();
  showEntity(shown, page.view, !isPinned() && !embedded);
  refreshCloseUp(shown);
}

// Zooms around the incident that is being explained, if it is in view.
function zoomBy(factor) {
  const { shown } = detail;
  const full = fullSpan(shown);
  const [start, end] = zoomOf(shown) ?? full ?? [];
  if (start === undefined) return;
  const [at, width] = [shown.incident?.start, (end - start) * factor];
  const centre = at >= start && at <= end ? at : (start + end) / 2;
  const right = Math.min(centre + width / 2, Math.max(full?.[1] ?? end, end));
  // A topic holds earlier results than the page does.
  if (page.view.live || !full) zoomTo([right - width, right]);
  else if (width >= full[1] - full[0]) zoomTo(null);
  else zoomTo([Math.max(right - width, full[0]), Math.max(right, full[0] + width)]);
}
