// Every incident that the source holds. The server sends only those that have changed.

const incidents = { epoch: null, revision: 0, byId: new Map(), newestFirst: [], changes: 0 };

const isOpen = (incident) => incident.status === "open";
const isWarning = (incident) => incident.severity === "warning";
const severityOf = (own) => (isWarning(own) ? "warning" : "critical");

// Takes a view's incidents, and returns those that are new.
function takeIncidents(view) {
  const { epoch, revision, incidents: changed } = view;
  const isAfresh = epoch !== incidents.epoch;
  if (isAfresh) incidents.byId = new Map();
  const fresh = changed.filter(({ id }) => !incidents.byId.has(id));
  Object.assign(incidents, { epoch, revision });
  if (isAfresh || changed.length) {
    for (const incident of changed) {
      incident.number = incidents.byId.get(incident.id)?.number ?? incidents.byId.size;
      incidents.byId.set(incident.id, incident);
    }
    takeProblems(view, isAfresh);
    incidents.newestFirst = [...incidents.byId.values()]
      .reverse()
      .sort((a, b) => b.start - a.start);
    incidents.changes += 1;
  }
  return fresh;
}

// The range of times that the user chose. "The last hours" are those of the results.
function chosenRange(view) {
  const { last, since, until } = address();
  if (last === null) return [since ?? -Infinity, until ?? Infinity];
  const latest = Math.max(view.latest_time ?? -Infinity, incidents.newestFirst[0]?.start ?? 0);
  const now = Math.min(latest, Date.now());
  return [Math.floor(now / MINUTE) * MINUTE - last * HOUR, Infinity];
}

// Those that match the search and overlap the range, with an entity of that very name first.
function chosenIncidents([since, until], search) {
  const needle = search.toLowerCase();
  const name = (incident) => (incident.key ?? "").toLowerCase();
  const chosen = incidents.newestFirst.filter((incident) => {
    const { unit, start, end, id, message, aspects, severity } = incident;
    if (unit === "time" && (start > until || (!isOpen(incident) && end < since))) return false;
    if (!needle) return true;
    if ([id, problems.of.get(id).id, endingOf(incident), severity].includes(needle)) return true;
    return `${name(incident)} ${message} ${aspects.join(" ")}`.toLowerCase().includes(needle);
  });
  return needle ? chosen.sort((a, b) => (name(b) === needle) - (name(a) === needle)) : chosen;
}

function groupedBy(rows, field) {
  const groups = new Map();
  for (const row of rows) groups.get(row[field])?.push(row) ?? groups.set(row[field], [row]);
  return groups;
}

// The pipeline writes "accepted" both at a person's word and when its model has learned a change.
function endingOf({ id, status }) {
  return status === "accepted" && !orders.accepts.has(id) ? "learned" : status;
}

// How an incident stands, such as "resolved after 30 min".
function outcomeOf(incident, view) {
  const { id, unit, start, end, status } = incident;
  if (hasOnlyAlerts(view) && ["open", "ended"].includes(status)) return "";
  if (isOpen(incident)) return view.live ? "open" : "open at the end";
  const lasted = unit === "time" && end > start ? duration(end - start) : null;
  const after = lasted ? ` after ${lasted}` : "";
  const accept = orders.accepts.get(id);
  if (endingOf(incident) === "learned")
    return `lasted${lasted ? ` ${lasted}` : ""}, and was learned`;
  if (status === "accepted")
    return `accepted by a person${after}${accept === "undone" ? ", since undone" : ""}`;
  return `${status}${after}${accept === "confirmed" ? ", then accepted by a person" : ""}`;
}
