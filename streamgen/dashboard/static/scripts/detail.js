// Loading and drawing the entity and the incident that are wanted.

const REREAD_AFTER = 5 * SECOND;
const chart = byId("chart");
// `shown` is replaced whenever another subject is wanted, so a late answer changes only an old one.
const detail = { shown: { subject: {} }, forecasts: null, isDragging: false };

const isSameSubject = (a, b) => a.incident === b.incident && a.key === b.key;
const wantsForecast = () => detail.forecasts ?? page.view.models === "ready";

// The address decides. Without one, the page turns to each new problem.
function wantedSubject() {
  const { problem, incident, key, zoom } = address();
  if (incident !== null) return { incident };
  if (problem !== null) return { incident: problemNamed(problem)?.origin.id ?? problem, problem };
  if (key !== undefined) return { key, isPlain: zoom !== null };
  const followed = problems.of.get(page.followed?.member);
  return followed ? { incident: followed.origin.id } : { key: page.followed?.key };
}

async function loadSubject({ incident: id, problem, key, isPlain }) {
  if (id !== undefined) {
    const incident = await source.incident(id);
    if (incident) return { key: incident.key, incident, entity: await source.entity(incident.key) };
    const absence = isLoading(page.view) ? "Looking for" : `${page.view.title} has no`;
    return {
      key: undefined,
      absence: `${absence} ${problem ? "problem" : "incident"} ${shortened(id, 64)}.`,
    };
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
    await released();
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
  const { epoch, events, revision, loading } = page.view;
  return [epoch, events, revision, orders.stamp, loading].join();
}

// Whether the entity's own history has every event of a span, with the fields that are blamed.
function holds({ entity, incident }, [start]) {
  const history = entity?.history;
  if (!history?.x.length) return false;
  if (rowsOf(history).thinnedUntil >= start) return false;
  if (hasEarlier(entity) && start < history.x[0]) return false;
  const charted = (part) => history.fields.slice(0, 8).some(({ name }) => name === part.field);
  return (incident?.parts ?? []).every((part) => part.value === null || charted(part));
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
  const asked = [page.view.epoch, address().zoom, address().show, shown.incident?.id].join();
  const isOvertaken = latest > reading?.latest && reading.latest < zoom[1];
  const isDue = (isOvertaken || shown.trouble) && Date.now() > reading?.due;
  if (reading?.asked === asked && (shown.isReading || !isDue)) return draw();
  const own = { asked, latest, at: Date.now(), due: Infinity };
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
      // A long search of a topic takes time from following it.
      own.due = Date.now() + Math.max(REREAD_AFTER, 10 * (Date.now() - own.at));
      Object.assign(shown, outcome, { isReading: false });
      draw();
    });
  return draw();
}

// A stored model is slow to fetch, so it is asked once, and only when the user wants it.
async function refreshForecast(shown) {
  const isStored = page.view.models === "stored";
  byId("forecast").hidden = !page.view.models;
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

async function draw() {
  const { shown } = detail;
  if (!shown.isLoaded) return;
  const { entity, closeUp, incident, forecast } = shown;
  const [zoom, span] = [zoomOf(shown), spanInView(shown)];
  const charts = [closeUp, entity].find((some) => some?.history?.x.length);
  byId("forecast").setAttribute("aria-pressed", showsForecast(shown));
  byId("zoom-reset").disabled = !zoom || Boolean(address().show);
  byId("zoom-out").disabled = !span || (!zoom && !page.view.live);
  setText("omissions", omissions(shown, charts, span, page.view).filter(Boolean).join(" "));
  setText("cycles", cyclesInWords(forecast));
  const isInView = (x) => x >= span[0] && x <= span[1];
  const isAwaited = shown.isReading && !charts?.history.x.some(isInView);
  chart.hidden = byId("legend").hidden = !charts || isAwaited;
  if (chart.hidden || !window.Plotly || !chart.clientWidth || detail.isDragging) return;
  // Results tell which events were muted. A standing mute adds those that are still to come.
  const latest = entity?.history?.x.at(-1) ?? -Infinity;
  const mutes = (charts.unit === "time" ? (entity?.orders ?? []) : [])
    .filter(({ action, until }) => action === "mute" && until > latest)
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
