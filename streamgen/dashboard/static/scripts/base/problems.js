// The problems. The server joins incidents and ranks them, and any other is a problem by itself.

const PROBLEM_PREFIX = "p-";
// `of` has each incident's problem. `all` is kept in the feed's order, so that sorting is quick.
const problems = { of: new Map(), all: [], lead: null, open: {}, order: null };

// A problem's id is that of any of its incidents, with or without the prefix.
const problemNamed = (name) =>
  problems.of.get(name) ??
  (name?.startsWith(PROBLEM_PREFIX) ? problems.of.get(name.slice(PROBLEM_PREFIX.length)) : null);

// Follows `takeIncidents`, with the same view.
function takeProblems({ incidents: changed, problems: shared, live }, isAfresh) {
  if (isAfresh) Object.assign(problems, { of: new Map(), all: [], lead: null });
  if (!changed.length) return;
  const touched = new Set();
  const open = (id, names, message) => {
    const problem = { id, names, message };
    for (const name of names) problems.of.set(name, problem);
    problems.all.push(problem);
    return problem;
  };
  for (const { id, incidents: names, message } of shared) touched.add(open(id, names, message));
  for (const { id } of changed)
    touched.add(problems.of.get(id) ?? open(PROBLEM_PREFIX + id, [id], null));
  touched.forEach(summarise);
  // One that has grown, or was taken into another, has lost its incidents to the new one.
  if (shared.length)
    problems.all = problems.all.filter((own) => problems.of.get(own.names[0]) === own);
  problems.order = null;
  const candidates = live ? problems.all.filter(isOpen) : problems.all;
  const warning = candidates.filter(isWarning).length;
  problems.open = { warning, critical: candidates.length - warning };
  const byWorst = worstFirst(live);
  problems.lead = candidates.reduce((a, b) => (a && byWorst(a, b) <= 0 ? a : b), null);
}

// Gives a problem the fields that an incident has. Some members may not have arrived yet.
function summarise(problem) {
  const members = problem.names.map((name) => incidents.byId.get(name)).filter(Boolean);
  const [origin] = members;
  let { start, end, score } = origin;
  for (const member of members) {
    score = Math.max(score, member.score);
    if (member.unit !== origin.unit) continue;
    start = Math.min(start, member.start);
    end = Math.max(end ?? start, member.end ?? member.start);
  }
  Object.assign(problem, { members, origin, start, end, score, unit: origin.unit });
  problem.entities = members.length > 1 ? new Set(members.map(({ key }) => key)).size : 1;
  problem.status = members.some(isOpen) ? "open" : "ended";
  problem.severity = members.every(isWarning) ? "warning" : "critical";
}

const newestFirst = (a, b) => b.start - a.start || b.origin.number - a.origin.number;
const worstFirst = (isLive) => (a, b) =>
  (isLive && isOpen(b) - isOpen(a)) ||
  isWarning(a) - isWarning(b) ||
  b.entities - a.entities ||
  b.score - a.score ||
  newestFirst(a, b);

// The problems of some incidents, in the chosen order, but those with an entity called `name` first.
function problemsOf(chosen, view, name) {
  const order = address().sort ?? "worst";
  if (problems.order !== order)
    problems.all.sort(order === "worst" ? worstFirst(view.live) : newestFirst);
  problems.order = order;
  if (!name && chosen.length === incidents.byId.size) return problems.all;
  const owners = (some) => new Set(some.map(({ id }) => problems.of.get(id)));
  const wanted = owners(chosen);
  const named = owners(chosen.filter(({ key }) => key?.toLowerCase() === name.toLowerCase()));
  return problems.all.filter((own) => wanted.has(own)).sort((a, b) => named.has(b) - named.has(a));
}

const linkToProblem = ({ id, members, origin }) =>
  linkTo(members.length > 1 ? { problem: id } : { incident: origin.id });

// How a problem stands, such as "3 of 4 open".
function standingOf(problem, view) {
  const { members, origin, unit, start, end } = problem;
  if (members.length === 1) return outcomeOf(origin, view);
  const open = members.filter(isOpen).length;
  const part = open < members.length ? `${whole(open)} of ${whole(members.length)} ` : "";
  if (open) return `${part}${view.live ? "open" : "open at the end"}`;
  const isAccepted = members.every(({ id }) => orders.accepts.get(id) === "confirmed");
  const after = unit === "time" && end > start ? ` after ${duration(end - start)}` : "";
  return `ended${after}${isAccepted ? ", accepted by a person" : ""}`;
}
