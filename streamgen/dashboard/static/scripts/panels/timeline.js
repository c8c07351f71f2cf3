// Entities against time: where each one had an incident.

const [TIMELINE_ROWS, TIMELINE_CELLS] = [6, 120];
const timeline = { page: 0 };

// One mark for each run of cells that has the same strongest incident.
function timelineMarks(own, [start, end], view, shownId) {
  const cellOf = (x) =>
    Math.min(
      Math.max(Math.floor((TIMELINE_CELLS * (x - start)) / (end - start)), 0),
      TIMELINE_CELLS - 1,
    );
  const weight = (incident) =>
    incident.score + 2 * isOpen(incident) + 4 * (incident.id === shownId);
  const cells = new Array(TIMELINE_CELLS).fill(null);
  for (const incident of own) {
    const until = isOpen(incident) ? end : Math.max(incident.end, incident.start);
    const last = cellOf(hasOnlyAlerts(view) ? incident.start : until);
    for (let cell = cellOf(incident.start); cell <= last; cell++)
      if (!cells[cell] || weight(incident) > weight(cells[cell])) cells[cell] = incident;
  }
  return cells.flatMap((incident, cell) => {
    if (!incident || incident === cells[cell - 1]) return [];
    let length = 1;
    while (cells[cell + length] === incident) length++;
    const { id, key, unit, message } = incident;
    const classes = [
      severityOf(incident),
      view.live && isOpen(incident) && "open",
      id === shownId && "shown",
    ];
    const mark = link(linkTo({ incident: id }), classes.filter(Boolean).join(" "));
    mark.title = isolated(`${nameOf(key)}: ${message}\n${placeOf(unit, incident.start)}`);
    mark.tabIndex = -1; // the feed has the same links
    mark.style.gridColumn = `${cell + 1} / span ${length}`;
    return [mark];
  });
}

function tickNodes(unit, span, pixels) {
  return ticksOf(unit, span, pixels).map(([x, label]) => {
    const tick = element("small", "", label);
    tick.style.left = `${((100 * (x - span[0])) / (span[1] - span[0])).toFixed(1)}%`;
    return tick;
  });
}

function showTimeline(view, all, [since, until], shownId) {
  const unit = all[0]?.unit;
  const chosen = all.filter((incident) => incident.unit === unit);
  const rows = [...groupedBy(chosen, "key").values()];
  const weight = (own) => own.length + (view.live && own.some(isOpen) ? chosen.length : 0);
  rows.sort((a, b) => weight(b) - weight(a));
  const pages = Math.max(Math.ceil(rows.length / TIMELINE_ROWS), 1);
  timeline.page %= pages;
  byId("timeline-more").hidden = pages === 1;
  setText("timeline-note", rows.length ? counted(rows.length, "entity", "entities") : "");
  if (!chosen.length) {
    setChildren(byId("lanes"), element("p", "empty", "No incidents to show."));
    return;
  }
  const places = chosen.flatMap(({ start, end }) => [start, end ?? start]);
  if (unit === "time" && view.latest_time !== null) places.push(view.latest_time);
  // A clock that was never set, or is in the future, puts its incident at the edge.
  const likely = places.filter((x) => x > 365 * DAY && x < Date.now() + DAY);
  const sorted = Float64Array.from(unit === "time" && likely.length ? likely : places).sort();
  const [early, late] = withMargins(sorted[0], sorted.at(-1), unit);
  const hasRange = (edge) => unit === "time" && Number.isFinite(edge);
  const start = hasRange(since) ? since : early;
  const span = [start, Math.max(hasRange(until) ? until : late, start + 1)];
  const named = rows.splice(timeline.page * TIMELINE_ROWS, TIMELINE_ROWS);
  const width = byId("lanes").clientWidth;
  const lanes = named.map((own) => [nameNode(own[0].key, 60), own]);
  if (rows.length)
    lanes.push([element("span", "name", counted(rows.length, "other")), rows.flat()]);
  setChildren(
    byId("lanes"),
    ...lanes.flatMap(([name, own]) => [
      name,
      element("div", "lane", ...timelineMarks(own, span, view, shownId)),
    ]),
    element("div", "ticks", ...tickNodes(unit, span, 0.65 * width)),
  );
}
