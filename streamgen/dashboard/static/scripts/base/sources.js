// Where views come from: the server, or the data that a report carries.

const [PATIENCE, LONG_PATIENCE] = [10 * SECOND, 90 * SECOND];
const REPORT_ROWS = 50;
const embedded = byId("data") && JSON.parse(byId("data").textContent);

async function ask(path, query, patience = PATIENCE, options = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, part]) => part != null));
  const signal = AbortSignal.timeout(patience);
  const response = await fetch(`api/${path}?${given}`, { signal, ...options });
  if (response.status === 401) location.reload();
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `the server answered ${response.status}`);
}

const server = {
  overview: (query) => ask("overview", query),
  entity: (key) => ask("entity", { key }),
  incident: (incident) => ask("incident", { incident }),
  closeUp: (key, [start, end], incident) =>
    ask("close-up", { key, start, end, incident }, LONG_PATIENCE),
  forecast: (key) => ask("forecast", { key }, LONG_PATIENCE),
  command: (order) =>
    ask("command", {}, LONG_PATIENCE, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(order),
    }),
};

const report = {
  async overview({ search, epoch }) {
    const { overview } = embedded;
    const name = (row) => (row.key ?? "").toLowerCase();
    const needle = search.toLowerCase();
    const matching = overview.entities.filter((row) => name(row).includes(needle));
    matching.sort((a, b) => (name(b) === needle) - (name(a) === needle));
    return {
      ...overview,
      epoch: "report",
      incidents: epoch ? [] : overview.incidents,
      problems: epoch ? [] : overview.problems,
      matches: matching.length,
      entities: matching.slice(0, REPORT_ROWS),
    };
  },
  entity: async (key) =>
    keyWithin(embedded.entities, key) ?? keyWithin(embedded.overview.entities, key),
  incident: async (id) => incidents.byId.get(id) ?? null,
  // Its own span is the best, as the fields that it blames are sure to be there.
  async closeUp(key, [start, end]) {
    const covering = embedded.close_ups.filter(
      ({ key: own, span }) => own === key && span[0] <= start + 1 && end - 1 <= span[1],
    );
    const slack = ({ span }) => span[1] - span[0] - (end - start);
    return covering.sort((a, b) => slack(a) - slack(b))[0] ?? null;
  },
  forecast: async (key) => keyWithin(embedded.forecasts, key),
};

const source = embedded ? report : server;
