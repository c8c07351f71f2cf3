// All that the user chose is in the address: the subject, the zoom, and the feed's range and order.

const FARTHEST_PLACE = 3e14; // past the year 9999

// `key` is undefined if no entity is named, and null for the stream with no keys.
function address() {
  const query = new URLSearchParams(location.hash.slice(1));
  const number = (name) =>
    query.get(name) && Math.abs(query.get(name)) < FARTHEST_PLACE ? Number(query.get(name)) : null;
  const [from, to] = [number("from"), number("to")];
  return {
    problem: query.get("problem"),
    incident: query.get("incident"),
    key: query.has("all") ? null : (query.get("key") ?? undefined),
    zoom: from !== null && to !== null && from < to ? [from, to] : null,
    show: query.get("show") === "all" ? "all" : null,
    sort: query.get("sort") === "newest" ? "newest" : null,
    last: number("last"),
    since: number("since"),
    until: number("until"),
  };
}

function spelled({ key, zoom, ...plain }) {
  const named = {
    problem: plain.problem,
    incident: plain.incident,
    key,
    all: key === null ? "" : null,
  };
  const parts = { ...named, from: zoom?.[0], to: zoom?.[1], ...plain };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, part]) => part != null))}`;
}

// The address of another problem, incident or entity, with the feed left as it is.
function linkTo(subject) {
  const { sort, last, since, until } = address();
  return spelled({ sort, last, since, until, ...subject });
}

function isPinned() {
  const { problem, incident, key } = address();
  return problem !== null || incident !== null || key !== undefined;
}

// Changes the address without a new step in the browser's history.
function amend(changes) {
  history.replaceState(null, "", spelled({ ...address(), ...changes }));
}
