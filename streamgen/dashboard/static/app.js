// What the user chose, and the loops that keep the page up to date.

const [OVERVIEW_MILLISECONDS, ENTITY_MILLISECONDS, PATIENCE_MILLISECONDS] = [200, 1000, 10000];
const embedded = byId("data") && JSON.parse(byId("data").textContent);
const chart = byId("chart");
const page = {
  view: null,
  entity: null,
  shown: {},
  zoom: null,
  paused: false,
  dragging: false,
  lost: null,
  eventsDrawn: 0,
};

async function ask(path, query) {
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.json();
}

const server = {
  overview: (search) => ask("overview", { search }),
  entity: (key) => ask("entity", key === null ? {} : { key }),
};

const report = {
  overview(search) {
    const matching = (rows) =>
      rows.filter((row) =>
        `${row.key ?? ""} ${row.reason ?? ""}`.toLowerCase().includes(search.toLowerCase()),
      );
    const entities = matching(embedded.overview.entities);
    const matches = search ? entities.length : embedded.overview.matches;
    return {
      ...embedded.overview,
      entities,
      matches,
      incidents: matching(embedded.overview.incidents),
    };
  },
  entity: (key) => embedded.entities.find((entity) => entity.key === key) ?? null,
};

const source = embedded ? report : server;
const searchText = () => byId("search").value.trim();

// The entity that the address names, or null.
function pinned() {
  const query = new URLSearchParams(location.hash.slice(1));
  if (!query.has("key") && !query.has("all")) return null;
  return { key: query.get("key"), at: query.has("at") ? Number(query.get("at")) : null };
}

// With none pinned, the page turns to each new incident, unless the user has zoomed in.
function wanted() {
  const { view, shown, zoom } = page;
  if (pinned() || !view || zoom) return pinned() ?? shown;
  if (view.headline) return { key: view.headline.key, at: view.headline.x };
  return shown.key === undefined ? { key: view.entities[0]?.key, at: null } : shown;
}

function showConnection() {
  const { view, paused, lost } = page;
  const [tone, text] = lost
    ? ["warn", "Disconnected"]
    : paused
      ? ["idle", "Paused"]
      : embedded
        ? ["idle", "Report"]
        : view?.problem
          ? ["warn", "No source"]
          : view?.live
            ? ["good", "Live"]
            : ["idle", view ? "File" : "Connecting"];
  byId("connection").dataset.tone = tone;
  setText("connection", text);
  document.body.classList.toggle("stale", Boolean(lost));
  if (lost)
    showStatus(
      "warn",
      "Disconnected",
      `Lost the server ${ago((Date.now() - lost) / 1000)}. Reconnecting; what follows is out of date.`,
    );
}

async function refreshOverview() {
  const [search, paused] = [searchText(), page.paused];
  try {
    const view = await source.overview(search);
    if (search !== searchText() || paused !== page.paused) return;
    Object.assign(page, { view, lost: null });
  } catch {
    page.lost ??= Date.now();
  }
  showConnection();
  if (page.lost) return;
  const { key, at } = wanted();
  showOverview(page.view, key, search);
  if (key !== page.shown.key || at !== page.shown.at) refreshEntity();
}

async function refreshEntity() {
  const next = wanted();
  if (next.key !== page.shown.key) page.zoom = null;
  page.shown = next;
  let entity;
  try {
    entity = next.key === undefined ? null : await source.entity(next.key);
  } catch {
    return; // The overview's loop reports a lost server.
  }
  if (next.key !== page.shown.key) return;
  page.entity = entity;
  showEntity(entity, page.shown, !pinned() && page.view?.live);
  await draw();
}

async function draw() {
  const { entity, shown, zoom } = page;
  byId("zoom-reset").disabled = byId("zoom-out").disabled = !zoom;
  if (!entity || !window.Plotly || !chart.clientWidth || page.dragging) return;
  const isFirst = !chart.on;
  if (!entity.history.x.length) return Plotly.purge(chart);
  await drawCharts(chart, entity, chosenIncident(entity, shown.at), zoom);
  if (isFirst) {
    chart.on(
      "plotly_relayout",
      (change) => draggedSpan(chart, change) && zoomTo(draggedSpan(chart, change)),
    );
    chart.on("plotly_doubleclick", () => zoomTo(null));
  }
}

function zoomTo(span) {
  page.zoom = span;
  draw();
}

// Zooms around the incident that is being explained, if it is in view.
function zoomBy(factor) {
  if (!page.entity?.history.x.length) return;
  const full = fullSpan(page.entity);
  const [start, end] = page.zoom ?? full;
  const at = chosenIncident(page.entity, page.shown.at)?.x;
  const width = (end - start) * factor;
  const centre = at >= start && at <= end ? at : (start + end) / 2;
  const left = Math.min(Math.max(centre - width / 2, full[0]), full[1] - width);
  zoomTo(width >= full[1] - full[0] ? null : [left, left + width]);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  draw();
}

async function navigate() {
  document.body.classList.toggle("pinned", Boolean(pinned()));
  if (pinned() && matchMedia("(max-width: 760px)").matches) scrollTo(0, 0);
  page.zoom = null;
  if (page.view && !page.lost) showOverview(page.view, wanted().key, searchText());
  await refreshEntity();
  const closeUp = page.entity && spanAround(page.entity, pinned()?.at);
  if (closeUp) zoomTo(closeUp);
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

function entityHasNews() {
  const { view, entity } = page;
  if (document.hidden || chart.querySelector(".hoverlayer > *")) return false;
  const isCurrent = view?.events === page.eventsDrawn && entity;
  page.eventsDrawn = view?.events;
  return !isCurrent || (view.live && entity.state !== "normal");
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const chosenTheme = () =>
  localStorage.getItem("streamgen-theme") ?? (prefersDark.matches ? "dark" : "light");
prefersDark.onchange = () => setTheme(chosenTheme());
byId("theme").onclick = () => {
  localStorage.setItem("streamgen-theme", chosenTheme() === "dark" ? "light" : "dark");
  setTheme(chosenTheme());
};
byId("pause").hidden = Boolean(embedded);
byId("pause").onclick = () => {
  page.paused = !page.paused;
  byId("pause").setAttribute("aria-pressed", page.paused);
  setText("pause", page.paused ? "Resume" : "Pause");
  showConnection();
};
byId("search").oninput = refreshOverview;
byId("zoom-in").onclick = () => zoomBy(1 / 3);
byId("zoom-out").onclick = () => zoomBy(3);
byId("zoom-reset").onclick = () => zoomTo(null);
byId("plotly").onload = draw;
chart.addEventListener("pointerdown", () => (page.dragging = true));
for (const ending of ["pointerup", "pointercancel"])
  addEventListener(ending, () => (page.dragging = false));
addEventListener("resize", draw);
addEventListener("hashchange", navigate);

setTheme(chosenTheme());
navigate();
if (embedded) {
  refreshOverview();
} else {
  repeat(
    refreshOverview,
    () => true,
    () => OVERVIEW_MILLISECONDS,
  );
  // Drawing blocks the page, so on a slow machine the charts give way to the feed.
  repeat(refreshEntity, entityHasNews, (took) =>
    Math.min(Math.max(ENTITY_MILLISECONDS, 5 * took), PATIENCE_MILLISECONDS),
  );
}
