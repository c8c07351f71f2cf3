// A problem of several incidents: its members on one time axis, the likeliest origin first.

const MEMBERS_AT_ONCE = 100;
const members = { problem: null, room: MEMBERS_AT_ONCE, revealed: null };

// An open problem reaches to the latest result, but its onsets must stay far enough apart to see.
function memberSpan({ unit, start, end, members: all, status }, view) {
  const latest = status === "open" && unit === "time" ? (view.latest_time ?? end) : end;
  const lastOnset = all.reduce((x, own) => (own.unit === unit ? Math.max(x, own.start) : x), start);
  const reach = 40 * (lastOnset - start) || Infinity;
  return withMargins(start, Math.min(Math.max(latest, end), start + reach), unit);
}

function memberRow(member, problem, [start, end], view, shownId) {
  const share = (x) => (100 * (Math.min(Math.max(x, start), end) - start)) / (end - start);
  const until = isOpen(member) ? Infinity : Math.max(member.end, member.start);
  const bar = element("i", until > end ? "goes-on" : "");
  bar.style.left = `${share(member.start).toFixed(1)}%`;
  bar.style.width = `${(share(until) - share(member.start)).toFixed(1)}%`;
  const late = member.unit === "time" ? member.start - problem.start : 0;
  const facts = [late >= SECOND && `${duration(late)} later`, outcomeOf(member, view)];
  return {
    id: member.id,
    href: linkTo({ incident: member.id }),
    className: `member ${severityOf(member)}${isOpen(member) ? " open" : ""}`,
    isShown: member.id === shownId,
    children: [
      nameNode(member.key, 40),
      element("span", "track", member.unit === problem.unit ? bar : null),
      element("small", "", facts.filter(Boolean).join(" · ")),
      element("small", "", isolated(member.message)),
    ],
  };
}

// `matching` has the incidents that a search found, and is null if there is none.
function showProblem(problem, view, shownId, matching) {
  byId("problem").hidden = !(problem?.members.length > 1);
  if (byId("problem").hidden) return;
  if (members.problem !== problem.id)
    Object.assign(members, { problem: problem.id, room: MEMBERS_AT_ONCE });
  const { unit, start, entities, message } = problem;
  const count = counted(problem.members.length, "incident");
  setText("problem-name", `${count} in ${counted(entities, "entity", "entities")}`);
  setText("problem-severity", severityOf(problem));
  byId("problem-severity").dataset.tone = isWarning(problem) ? "warn" : "bad";
  setText("problem-why", isolated(message));
  const facts = [
    `From ${placeOf(unit, start)}`,
    standingOf(problem, view),
    `problem ${problem.id}`,
  ];
  setText("problem-facts", facts.join(" · "));
  byId("mute-all").hidden = !view.commands;
  byId("accept-all").hidden = !view.commands || problem.members.every(isAccepted);

  const found = problem.members.filter((member) => matching?.has(member));
  const wanted = found.length ? found : problem.members;
  const listed = wanted.filter((member, place) => place < members.room || member.id === shownId);
  const span = memberSpan(problem, view);
  const rows = listed.map((member) => memberRow(member, problem, span, view, shownId));
  showList(byId("members"), rows, "");
  if (members.revealed !== shownId) revealShown(byId("members"));
  members.revealed = shownId;
  setChildren(byId("member-ticks"), ...tickNodes(unit, span, byId("member-ticks").clientWidth));
  byId("more-members").hidden = listed.length === wanted.length;
  setText("more-members", `List more of the other ${whole(wanted.length - listed.length)}`);
}
