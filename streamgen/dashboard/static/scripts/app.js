// The controls, and the loops that keep the page up to date.

const [OVERVIEW_REST, DETAIL_REST] = [200, SECOND];
const page = { view: null, followed: null, paused: false, lost: null, listed: null };

const searchText = () => byId("search").value.trim();

// With nothing pinned, the page shows the leading incident at first, and then each new one.
function follow(view, fresh, hasLoaded) {
  const newest = fresh.reduce((a, b) => (a?.start > b.start ? a : b), undefined);
  const followed = incidents.byId.get(page.followed?.incident);
  const isSpent = !hasLoaded || !followed || (view.live && !isOpen(followed));
  const next = (hasLoaded && newest) || (isSpent && leadingIncident(view));
  if (next) page.followed = { incident: next.id };
  else if (!hasLoaded || page.followed?.incident === undefined) {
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
    clock.zone,
  ];
  const listed = [incidents.changes, stream, hasOnlyAlerts(view), innerWidth, ...choices].join();
  if (listed === page.listed) return;
  page.listed = listed;
  const chosen = chosenIncidents(range, search);
  showRange(incidents.newestFirst.some(({ unit }) => unit === "time"));
  showFeed(view, chosen, incident?.id, isPinned());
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
    view = await source.overview(search, incidents);
  } catch {
    page.lost ??= Date.now();
    return showConnection(page);
  }
  if (search !== searchText() || paused !== page.paused) return;
  // Another answer has brought incidents meanwhile, and these may be older.
  if (epoch !== incidents.epoch || revision !== incidents.revision) return;
  const hasLoaded = page.view?.epoch === view.epoch && !isLoading(page.view);
  follow(view, takeIncidents(view), hasLoaded);
  Object.assign(page, { view, lost: null });
  showOverview();
  if (!isSameSubject(wantedSubject(), detail.shown.subject)) refreshDetail();
}

function navigate() {
  document.body.classList.toggle("pinned", isPinned());
  detail.shown.showsAll = false;
  if (isPinned() && matchMedia("(max-width: 760px)").matches) scrollTo(0, 0);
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
  if (embedded?.labels) showLabels(embedded.labels);
  refreshDetail();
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
  refreshOverview();
};
byId("skip").onclick = () => byId("incidents").querySelector('[tabindex="0"]')?.focus();
byId("range-controls").onchange = relisting(() => {
  amend(rangeInControls());
  feed.page = timeline.page = 0;
});
for (const [id, step] of Object.entries({ newer: -1, older: 1 })) {
  byId(id).onclick = relisting(() => {
    feed.page += step;
    byId("incidents").scrollTop = 0;
  });
}
byId("timeline-more").onclick = relisting(() => timeline.page++);
byId("back").onclick = () => (byId("back").href = linkTo({}));
byId("label-rows").onclick = ({ target }) => target.href && byId("detail").scrollIntoView();

byId("zoom-in").onclick = () => zoomBy(1 / 3);
byId("zoom-out").onclick = () => zoomBy(3);
byId("zoom-reset").onclick = () => zoomTo(null);
byId("copy-link").onclick = () => copyLink(spelled({ ...shownSubject(), zoom: address().zoom }));
byId("forecast").onclick = () => {
  detail.forecasts = !wantsForecast();
  refreshForecast(detail.shown);
  draw();
};
byId("mute").onclick = () => confirmMute(detail.shown.key);
byId("accept").onclick = () => confirmAccept(detail.shown.incident);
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
