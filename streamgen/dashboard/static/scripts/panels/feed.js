// The incidents, a page at a time, with each group as one row.

const ROWS_A_PAGE = 50;
const feed = { page: 0, revealed: null };
const falseAlerts = new Set(embedded?.labels?.false_alerts.map((alert) => alert.incident));

function feedRow(members, view, shownId) {
  const first = members.at(-1);
  const isGroup = members.length > 1;
  const open = view.live ? members.filter(isOpen).length : 0;
  const standing = isGroup ? open && `${whole(open)} open` : outcomeOf(first, view);
  const entities = new Set(members.map((member) => member.key)).size;
  const title = isGroup
    ? element("span", "name", `${counted(entities, "entity", "entities")} together`)
    : nameNode(first.key);
  const isMild = members.every(isWarning);
  const isFalse = members.some(({ id }) => falseAlerts.has(id));
  return {
    id: isGroup ? `group ${first.group}` : first.id,
    href: linkTo({ incident: first.id, ...(isGroup && { group: first.group }) }),
    className: `incident${open && !isMild ? " open" : ""}${isGroup ? " group" : ""}`,
    isShown: members.some(({ id }) => id === shownId),
    children: [
      title,
      element("span", "kind", isFalse ? "false alert" : first.aspects[0]),
      element(
        "span",
        "reason",
        ...(isGroup ? [nameNode(first.key, 40), ": "] : []),
        isolated(first.message),
      ),
      element(
        "small",
        "",
        [placeOf(first.unit, first.start), standing, isMild && "warning"]
          .filter(Boolean)
          .join(" · "),
      ),
    ],
  };
}

// With `isChosen`, the user asked for the shown incident, so the feed turns to its page once.
function showFeed(view, chosen, shownId, isChosen) {
  const { group } = address();
  const inGroup = group === null ? chosen : chosen.filter((incident) => incident.group === group);
  const rows = [...groupedBy(inGroup, group === null ? "group" : "id").values()];
  const turns = isChosen && feed.revealed !== shownId;
  const place = turns ? rows.findIndex((row) => row.some(({ id }) => id === shownId)) : -1;
  if (place >= 0) Object.assign(feed, { page: Math.floor(place / ROWS_A_PAGE), revealed: shownId });
  const pages = Math.max(Math.ceil(rows.length / ROWS_A_PAGE), 1);
  feed.page = Math.min(feed.page, pages - 1);
  const total = incidents.byId.size;
  showList(
    byId("incidents"),
    rows
      .slice(feed.page * ROWS_A_PAGE, (feed.page + 1) * ROWS_A_PAGE)
      .map((members) => feedRow(members, view, shownId)),
    total ? "No incident matches." : "No incidents.",
  );
  if (place >= 0) revealShown(byId("incidents"));
  const part = inGroup.length < total ? `${whole(inGroup.length)} of ` : "";
  setText("feed-note", `${part}${whole(total)}, newest first`);
  byId("ungroup").hidden = group === null;
  byId("ungroup").href = spelled({ ...address(), group: null });
  byId("pager").hidden = pages === 1;
  setText("page-number", `Page ${whole(feed.page + 1)} of ${whole(pages)}`);
  byId("newer").disabled = feed.page === 0;
  byId("older").disabled = feed.page === pages - 1;
}

function showRange(hasTimes) {
  const { last, since, until } = address();
  const isCustom = last === null && (since !== null || until !== null);
  byId("range-controls").hidden = !hasTimes;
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
