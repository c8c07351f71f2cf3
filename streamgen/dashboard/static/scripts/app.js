// The controls, and the loops that keep the page up to date.

const [OVERVIEW_REST, DETAIL_REST] = [200, SECOND];
const page = { view: null, followed: null, paused: false, lost: null, listed: null };

const searchText = () => byId("search").value.trim();

// With nothing pinned, the page shows the leading problem at first, and then each new one.
function follow(view, fresh, hasLoaded) {
  const followed = problems.of.get(page.followed?.member);
  const isSpent = !hasLoaded || !followed || (view.live && !isOpen(followed));
  // A new warning does not turn the page from a critical problem.
  const news = fresh.filter((own) => isSpent || isWarning(followed) || !isWarning(own));
  const newest = news.reduce((a, b) => (a?.start > b.start ? a : b), undefined);
  const next = (hasLoaded && newest) || (isSpent && problems.lead?.origin);
  if (next) page.followed = { member: next.id };
  else if (!hasLoaded || page.followed?.member === undefined) {
    const isKnown = hasLoaded && page.followed?.key !== undefined;
    if (!isKnown) page.followed = { key: view.entities[0]?.key };
  }
}

// The feed and the timeline go through every incident, so they are made only when they would differ.
function showLists() {
  const { view } = page;
  const [search, range, { key, incident }] = [searchText(), chosenRange(view), detail.shown];
  showRanking(view, key, search);
  const stream = Math.floor((view.latest_time ?? 0) / MINUTE);
  const choices = [
    location.hash,
    search,
    range,
    incident?.id,
    feed.page,
    timeline.page,
    members.room,
    orders.stamp,
    clock.zone,
  ];
  const listed = [incidents.changes, stream, hasOnlyAlerts(view), innerWidth, ...choices].join();
  if (listed === page.listed) return;
  page.listed = listed;
  const chosen = chosenIncidents(range, search);
  showRange(incidents.newestFirst.some(({ unit }) => unit === "time"));
  const problem = problems.of.get(incident?.id);
  showFeed(view, problemsOf(chosen, view, search), problem, isPinned());
  showProblem(problem, view, incident?.id, search ? new Set(chosen) : null);
  showOrders(view, search);
  showTimeline(view, chosen, range, incident?.id);
}

function showOverview() {
  const { view } = page;
  if (view) {
    showStatus(view);
    showTiles(view);
    showCalibration(view);
    showLists();
  }
  showConnection(page);
}

async function refreshOverview() {
  const [search, { paused }, { epoch, revision }] = [searchText(), page, incidents];
  let view;
  try {
    const [known, awaited] = [orders.stamp, awaitedCommand()];
    view = await source.overview({ search, epoch, revision, orders: known, awaited });
    await released();
  } catch {
    page.lost ??= Date.now();
    return showConnection(page);
  }
  if (search !== searchText() || paused !== page.paused) return;
  if (paused && page.view) {
    // A search needs the source for its entities. All else stays as it was.
    Object.assign(page.view, { entities: view.entities, matches: view.matches });
    return showLists();
  }
  // Another answer has brought incidents meanwhile, and these may be older.
  if (epoch !== incidents.epoch || revision !== incidents.revision) return;
  const hasLoaded = page.view?.epoch === view.epoch && !isLoading(page.view);
  takeOrders(view);
  takeConfirmation(view);
  follow(view, takeIncidents(view), hasLoaded);
  Object.assign(page, { view, lost: null });
  showOverview();
  if (!isSameSubject(wantedSubject(), detail.shown.subject)) refreshDetail();
}

function navigate() {
  document.body.classList.toggle("pinned", isPinned());
  if (isPinned() && matchMedia("(max-width: 760px)").matches) scrollTo(0, 0);
  // What was chosen may lie below a long list of labels.
  if (byId("back").getBoundingClientRect().top > 0.7 * innerHeight) byId("back").scrollIntoView();
  showOverview();
  refreshDetail();
}

// The next refresh waits for the last, so nothing piles up. `rest` says how long after it.
async function repeat(refresh, isDue, rest) {
  const started = performance.now();
  try {
    if (!page.paused && isDue()) await refresh();
  } finally {
    setTimeout(repeat, rest(performance.now() - started), refresh, isDue, rest);
  }
}

function detailHasNews() {
  const { stamp, trouble } = detail.shown;
  return page.view && !document.hidden && (stamp !== detailStamp() || Boolean(trouble));
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  draw();
}

function chooseZone(zone) {
  setZone(zone);
  showOverview();
  refreshLabels();
  if (detail.shown.isLoaded) showEntity(detail.shown, page.view, !isPinned() && !embedded);
  draw();
}

function refreshLabels() {
  if (embedded?.labels) showLabels(embedded.labels, searchText());
}

// Runs `change` on a control's event, and then shows the lists again.
const relisting = (change) => () => {
  change();
  if (page.view) showLists();
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const chosenTheme = () =>
  localStorage.getItem("streamgen-theme") ?? (prefersDark.matches ? "dark" : "light");
prefersDark.onchange = () => setTheme(chosenTheme());
byId("theme").onclick = () => {
  localStorage.setItem("streamgen-theme", chosenTheme() === "dark" ? "light" : "dark");
  setTheme(chosenTheme());
};

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zones = new Set(["UTC", ownZone, ...Intl.supportedValuesOf("timeZone")]);
const storedZone = localStorage.getItem("streamgen-zone");
byId("zone").append(...[...zones].map((zone) => new Option(zone.replaceAll("_", " "), zone)));
byId("zone").value = zones.has(storedZone) ? storedZone : "UTC";
byId("zone").onchange = () => {
  localStorage.setItem("streamgen-zone", byId("zone").value);
  chooseZone(byId("zone").value);
};

byId("pause").hidden = Boolean(embedded);
byId("pause").onclick = () => {
  page.paused = !page.paused;
  byId("pause").setAttribute("aria-pressed", page.paused);
  setText("pause", page.paused ? "Resume" : "Pause");
  showConnection(page);
};
byId("search").oninput = () => {
  feed.page = timeline.page = 0;
  refreshLabels();
  refreshOverview();
};
byId("label-filter").onchange = refreshLabels;
byId("skip").onclick = () => byId("problems").querySelector('[tabindex="0"]')?.focus();
byId("feed-controls").onchange = relisting(() => {
  amend({ ...rangeInControls(), sort: byId("sort").value || null });
  feed.page = timeline.page = 0;
});
for (const [id, step] of Object.entries({ previous: -1, next: 1 })) {
  byId(id).onclick = relisting(() => {
    feed.page += step;
    byId("problems").scrollTop = 0;
  });
}
byId("timeline-more").onclick = relisting(() => timeline.page++);
byId("more-members").onclick = relisting(() => (members.room += 2 * MEMBERS_AT_ONCE));
byId("back").onclick = () => (byId("back").href = linkTo({}));

byId("zoom-in").onclick = () => zoomBy(1 / 3);
byId("zoom-out").onclick = () => zoomBy(3);
byId("zoom-reset").onclick = () => zoomTo(null);
byId("copy-link").onclick = () =>
  copyLink(spelled({ ...address(), ...(isPinned() ? {} : shownSubject()) }));
byId("forecast").onclick = async () => {
  const { shown } = detail;
  detail.forecasts = !showsForecast(shown);
  await refreshForecast(shown);
  revealForecast(shown);
  draw();
};

const shownProblem = () => problems.of.get(detail.shown.incident.id);
for (const [id, command] of Object.entries({
  mute: () => confirmMute(detail.shown.key),
  accept: () => confirmAccept(detail.shown.incident),
  useful: () => giveVerdict(detail.shown.incident, "useful"),
  noise: () => giveVerdict(detail.shown.incident, "noise"),
  "mute-all": () => confirmMuteAll(shownProblem()),
  "accept-all": () => confirmAcceptAll(shownProblem()),
})) {
  byId(id).onclick = () => {
    pin();
    command();
  };
}
for (const id of ["orders", "entity-orders"]) {
  byId(id).onclick = ({ target }) => {
    if (!target.dataset.order) return;
    if (id === "entity-orders") pin();
    confirmEnd(JSON.parse(target.dataset.order));
  };
}
byId("receipt-close").onclick = () => {
  commands.receipt = null;
  showReceipt();
};
byId("plotly").onload = draw;
// A redraw would end a drag, so it waits for the mouse's button.
chart.addEventListener("pointerdown", (event) => {
  detail.isDragging = event.pointerType === "mouse" && event.button === 0;
});
for (const ending of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(ending, () => {
    if (detail.isDragging) detail.shown.stamp = null;
    detail.isDragging = false;
  });
}
addEventListener("resize", relisting(draw));
addEventListener("hashchange", navigate);

byId("summary").hidden = !embedded?.summary;
setText("summary-text", embedded?.summary ?? "");
setTheme(chosenTheme());
chooseZone(byId("zone").value);
navigate();
if (embedded) {
  refreshOverview().then(refreshDetail);
} else {
  repeat(
    refreshOverview,
    () => true,
    () => (page.view?.more ? 0 : OVERVIEW_REST),
  );
  // Drawing blocks the page, so on a slow machine the charts give way to the feed.
  repeat(refreshDetail, detailHasNews, (took) =>
    Math.min(Math.max(DETAIL_REST, 5 * took), PATIENCE),
  );
}
