// The problems, a page at a time.

const ROWS_A_PAGE = 50;
const feed = { page: 0, revealed: null };
const falseAlerts = new Set(embedded?.labels?.false_alerts.map((alert) => alert.incident));

function feedRow(problem, view, shown) {
  const { origin, members, entities, unit, start } = problem;
  const isFalse = members.every(({ id }) => falseAlerts.has(id));
  const more = entities > 1 ? element("span", "more", `and ${whole(entities - 1)} more`) : null;
  const facts = [
    `From ${placeOf(unit, start)}`,
    standingOf(problem, view),
    isFalse && "false alert",
    verdictOn(origin),
  ];
  return {
    id: problem.id,
    href: linkToProblem(problem),
    className: `problem ${severityOf(problem)}${view.live && isOpen(problem) ? " open" : ""}`,
    isShown: problem === shown,
    children: [
      element("span", "title", nameNode(origin.key), " ", more),
      element("span", "kind", severityOf(problem)),
      element("span", "reason", isolated(origin.message)),
      element("small", "", facts.filter(Boolean).join(" · ")),
    ],
  };
}

// With `isChosen`, the user asked for the shown problem, so the feed turns to its page once.
function showFeed(view, rows, shown, isChosen) {
  const place = isChosen && shown && feed.revealed !== shown.id ? rows.indexOf(shown) : -1;
  if (place >= 0)
    Object.assign(feed, { page: Math.floor(place / ROWS_A_PAGE), revealed: shown.id });
  const pages = Math.max(Math.ceil(rows.length / ROWS_A_PAGE), 1);
  feed.page = Math.min(feed.page, pages - 1);
  const total = problems.all.length;
  showList(
    byId("problems"),
    rows
      .slice(feed.page * ROWS_A_PAGE, (feed.page + 1) * ROWS_A_PAGE)
      .map((problem) => feedRow(problem, view, shown)),
    total ? "No problem matches." : "No problems.",
  );
  if (place >= 0) revealShown(byId("problems"));
  setText("feed-note", `${rows.length < total ? `${whole(rows.length)} of ` : ""}${whole(total)}`);
  byId("sort").value = address().sort ?? "";
  byId("pager").hidden = pages === 1;
  setText("page-number", `Page ${whole(feed.page + 1)} of ${whole(pages)}`);
  byId("previous").disabled = feed.page === 0;
  byId("next").disabled = feed.page === pages - 1;
}

function showRange(hasTimes) {
  const { last, since, until } = address();
  const isCustom = last === null && (since !== null || until !== null);
  byId("range").hidden = !hasTimes;
  byId("range").value = isCustom ? "custom" : (last ?? "");
  byId("dates").hidden = !isCustom;
  for (const [id, time] of Object.entries({ since, until }))
    if (byId(id) !== document.activeElement)
      byId(id).value = time === null ? "" : wallTime(time).slice(0, 16);
}

// The range that the controls now name. Chosen dates begin as the span of all incidents.
function rangeInControls() {
  const choice = byId("range").value;
  if (choice !== "custom") return { last: choice || null, since: null, until: null };
  const [since, until] = ["since", "until"].map((id) =>
    byId(id).value ? fromWall(byId(id).valueAsNumber) : null,
  );
  const earliest = incidents.newestFirst.at(-1)?.start ?? Date.now();
  return { last: null, since: since ?? (until === null ? earliest : null), until };
}
