// Which stretch of an entity's results is in view.

// The span that must be read: the user's zoom or an incident's. It is null for all that is held.
function zoomOf({ subject, entity, incident }) {
  const { zoom, show } = address();
  if (zoom || !incident) return zoom;
  const held = entity?.history?.x ?? [];
  if (!held.length) return incident.span;
  if (!show && subject.key === undefined) return incident.span;
  // The incident that is being explained is never left out, even if it is older than what is held.
  const isOlder = incident.unit === entity.unit && incident.start < Math.min(...held);
  return isOlder && !embedded ? [incident.span[0], Math.max(held.at(-1), incident.span[1])] : null;
}

// How far the forecast, a foreseen breach or a silence reaches past the results.
function reachOf({ entity, incident, forecast }) {
  if (!entity?.history?.x.length) return -Infinity;
  const breaches = foreseenBreaches(entity, incident).map(({ x }) => x[1]);
  const silence = incident?.aspects[0] === "silence" ? [incident.span[1]] : [];
  return Math.max(forecast?.x.at(-1) ?? -Infinity, ...breaches, ...silence);
}

function fullSpan(shown) {
  const { entity, incident } = shown;
  if (!entity?.history?.x.length) return incident?.span ?? null;
  const [start, end] = spanOf(entity.history.x, entity.unit);
  return [start, Math.max(end, reachOf(shown))];
}

// The span to draw. An incident's is fitted to the results that there are, and to what follows them.
function spanInView(shown) {
  const [zoom, full] = [zoomOf(shown), fullSpan(shown)];
  const held = shown.entity?.history?.x;
  if (!zoom || address().zoom || !held?.length) return zoom ?? full;
  const start = hasEarlier(shown.entity) ? zoom[0] : Math.max(zoom[0], full[0]);
  const last = page.view.live ? zoom[1] : Math.min(zoom[1], full[1]);
  const end = zoom[1] >= held.at(-1) ? Math.max(last, reachOf(shown)) : zoom[1];
  return start <= shown.incident.start && shown.incident.start < end ? [start, end] : zoom;
}

const hasEarlier = ({ history }) => page.view.has_earlier || history.number[0] > 1;

// What is on show, as parts of an address.
function shownSubject() {
  const { key, incident } = detail.shown;
  return { problem: null, incident: incident?.id ?? null, key: incident ? undefined : key };
}

// Gives what is on show its address, so that the page turns to nothing else.
function pin(changes) {
  amend({ ...shownSubject(), ...changes });
  // What was loaded for the subject stays.
  detail.shown.subject = wantedSubject();
  document.body.classList.add("pinned");
  showEntity(detail.shown, page.view, false);
  refreshCloseUp(detail.shown);
}

// With no span, it shows all.
function zoomTo(span) {
  pin({ zoom: span && [Math.floor(span[0]), Math.ceil(span[1])], show: span ? null : "all" });
}

// Zooms around the incident that is being explained, if it is in view.
function zoomBy(factor) {
  const { shown } = detail;
  const full = fullSpan(shown);
  const [start, end] = spanInView(shown) ?? [];
  if (start === undefined) return;
  const [at, width] = [shown.incident?.start, (end - start) * factor];
  const centre = at >= start && at <= end ? at : (start + end) / 2;
  const right = Math.min(centre + width / 2, Math.max(full?.[1] ?? end, end));
  // A topic holds earlier results than the page does.
  if (page.view.live || !full) zoomTo([right - width, right]);
  else if (width >= full[1] - full[0]) zoomTo(null);
  else zoomTo([Math.max(right - width, full[0]), Math.max(right, full[0] + width)]);
}

function showsForecast(shown) {
  const [x, span] = [shown.forecast?.x, spanInView(shown)];
  return Boolean(x && span) && x[0] < span[1] && x.at(-1) > span[0];
}

// The forecast starts at the latest result, which may be far from the incident.
function revealForecast(shown) {
  if (shown !== detail.shown || !shown.forecast || showsForecast(shown)) return;
  const { x } = shown.forecast;
  zoomTo([x[0] - 3 * (x.at(-1) - x[0]), x.at(-1)]);
}
