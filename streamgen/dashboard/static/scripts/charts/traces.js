// What one chart draws: a field's values and ranges, its alerts, and what is expected next.

const [ANOMALOUS, ALERT, LOWEST, HIGHEST] = [1, 2, 3, 4];
const PAUSE = 10;

// Plotly reads labels as a subset of HTML.
const asLabel = (text) =>
  isolated(text).replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);
const wrapped = (text) => (text.match(/.{1,48}(\s|$)|.{1,48}/gsu) ?? []).map(asLabel).join("<br>");
const figure = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 6 }).format;
const partOf = (field, blaming) => blaming?.parts.find((part) => part.field === field.name);

// Sorts a history's rows: the stretches that were thinned, and the events that follow them.
function rowsOf({ x, state }) {
  const all = [...x.keys()];
  const lastThinned = state.lastIndexOf(HIGHEST);
  const byPlace = (a, b) => x[a] - x[b];
  const events = all.filter((i) => state[i] < LOWEST).sort(byPlace);
  const stretches = all
    .filter((i) => state[i] === LOWEST)
    .sort(byPlace)
    .map((i) => [i, state.indexOf(HIGHEST, i)]);
  const thinnedUntil = lastThinned < 0 ? -Infinity : x[lastThinned];
  const unbroken = events.filter(
    (i) => i > lastThinned && (state[i] !== ALERT || x[i] > thinnedUntil),
  );
  return { events, stretches, unbroken, thinnedUntil };
}

// Returns the rows after which there is a pause: far longer than the usual gap between them.
function pausesOf(x, rows) {
  const gaps = rows.slice(1).map((i, n) => x[i] - x[rows[n]]);
  const sorted = gaps.filter(Boolean).sort((a, b) => a - b);
  const longest = PAUSE * sorted[sorted.length >> 1];
  return new Set(rows.filter((_, n) => gaps[n] > longest));
}

function band(x, low, high, fillcolor, width = 0) {
  const edge = { x, mode: "lines", line: { width, color: fillcolor }, hoverinfo: "skip" };
  return [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor },
  ];
}

// A thinned stretch is drawn as a block from its lowest figure to its highest, and never as a line.
function blocks(x, stretches, low, high, colour, width) {
  const known = stretches.filter(([i, j]) => low[i] !== null && high[j] !== null);
  const ends = known.flatMap(([i, j], n) => [x[i], Math.min(x[j], x[known[n + 1]?.[0]] ?? x[j])]);
  const twice = (column, side) => known.flatMap((rows) => [column[rows[side]], column[rows[side]]]);
  return band(ends, twice(low, 0), twice(high, 1), colour, width);
}

function fieldTraces(panel, { history, alerts, unit }, rows, colours, isSparse) {
  const { x, state, number } = history;
  const { value, low, high } = panel;
  const alertAt = (i) => (state[i] === ALERT ? alerts[number[i]] : undefined);
  const pick = (chosen, column) => chosen.map((i) => column[i]);
  const points = (chosen) => ({ x: pick(chosen, x), y: pick(chosen, value), hoverinfo: "skip" });
  const hasRange = (i) => low?.[i] != null && high[i] !== null;
  const spell = panel.isShare ? (y) => `${Number((100 * y).toPrecision(3))}%` : figure;
  const remark = (i) => {
    const words = alertAt(i)?.parts.map((part) => part.words);
    const said = `${placeOf(unit, x[i])}<br>${spell(value[i])}`;
    if (words)
      return `${said}${alertAt(i).is_false ? ", a false alert" : ""}<br>${wrapped(words.join("; "))}`;
    return hasRange(i) ? `${said}, expected ${spell(low[i])} to ${spell(high[i])}` : said;
  };
  const explained = (chosen) => ({
    ...points(chosen),
    text: chosen.map(remark),
    customdata: chosen.map((i) => alertAt(i)?.incident ?? ""),
    hoverinfo: "text",
  });
  // A field's chart marks only the events in which that field played a part.
  const isMarked = (i) =>
    !low || partOf(panel, alertAt(i)) || (hasRange(i) && (value[i] < low[i] || value[i] > high[i]));
  const marked = (wanted) => rows.events.filter((i) => state[i] === wanted && isMarked(i));
  const alerted = marked(ALERT);
  const drawn = rows.unbroken.filter((i) => value[i] !== null);
  const ranged = isSparse ? [] : drawn.filter(hasRange);
  // Nothing is drawn across a pause: the line breaks, and the band shrinks to no height.
  const pauses = pausesOf(x, drawn);
  const line = drawn.flatMap((i) => (pauses.has(i) ? [i, null] : [i]));
  const along = (read) => line.map((i) => (i === null ? null : read(i)));
  const isAlone = (n) => (line[n - 1] ?? null) === null && (line[n + 1] ?? null) === null;
  const hasLonePoints = line.some((_, n) => isAlone(n));
  const edges = ranged.flatMap((i, n) => {
    const closed = pauses.has(i) && n + 1 < ranged.length ? [i, ranged[n + 1]] : [];
    return [[x[i], low[i], high[i]], ...closed.map((k) => [x[k], low[k], low[k]])];
  });
  // An alert may rest on another expectation than the band's, such as the time of day's.
  const missed = alerted.flatMap((i) => {
    const part = partOf(panel, alertAt(i));
    const isRange = part?.low != null && part.high !== null;
    return isRange ? [part.low, part.high, null].map((y) => [x[i], y]) : [];
  });
  const colour = low ? colours.accent : colours.muted;
  return [
    ...(low && !isSparse ? blocks(x, rows.stretches, low, high, colours.band) : []),
    ...(isSparse ? [] : blocks(x, rows.stretches, value, value, colours.thinned, 1)),
    ...band(...[0, 1, 2].map((part) => edges.map((edge) => edge[part])), colours.band),
    {
      x: missed.map(([at]) => at),
      y: missed.map(([, y]) => y),
      mode: "lines",
      line: { width: 5, color: colours.accent },
      opacity: 0.55,
      hoverinfo: "skip",
    },
    {
      x: along((i) => x[i]),
      y: along((i) => value[i]),
      text: along(remark),
      customdata: along((i) => alertAt(i)?.incident ?? ""),
      hoverinfo: "text",
      name: "value",
      mode: isSparse ? "markers" : drawn.length > 40 && !hasLonePoints ? "lines" : "lines+markers",
      line: { width: 1.1, color: colour },
      marker: { size: isSparse || drawn.length <= 40 ? 4 : 2, color: colour },
    },
    { ...points(marked(ANOMALOUS)), mode: "markers", marker: { size: 5, color: colours.warn } },
    {
      ...explained(alerted),
      name: "alerts",
      mode: "markers",
      marker: {
        size: 10,
        symbol: alerted.map((i) => (alertAt(i)?.is_false ? "x" : "diamond")),
        color: colours.bad,
        line: { width: 1, color: colours.card },
      },
    },
  ];
}

function forecastTraces(x, { expected, low, high }, colours) {
  const remark = (at, i) => `${moment(at)}<br>forecast ${figure(low[i])} to ${figure(high[i])}`;
  return [
    ...band(x, low, high, colours.forecast),
    {
      name: "forecast",
      x,
      y: expected,
      mode: "lines",
      line: { width: 1.3, dash: "dot", color: colours.good },
      text: x.map(remark),
      hoverinfo: "text",
    },
  ];
}

// The bounds that a reason names, if it has this aspect.
const boundsOf = (part, aspect) =>
  part?.aspect === aspect ? [part.low, part.high].filter((y) => y !== null) : [];

// An entity's own expected range soon follows it, so it takes its peers' to show that it is odd.
function peerTraces(part, span, colours) {
  const [low, high] = boundsOf(part, "peers");
  if (high === undefined) return [];
  return band(span, [low, low], [high, high], colours.peers).map((edge) => ({
    ...edge,
    name: "peers",
  }));
}

// Each limit, and the way to a breach that an alert foresaw.
function limitTraces(panel, { history, alerts }, chosen, span, colours) {
  const line = (name, x, y, dash) => ({
    ...{ name, x, y, mode: "lines", hoverinfo: "skip" },
    line: { width: 1.3, dash, color: colours.bad },
  });
  const ways = foreseenBreaches({ history, alerts }, chosen)
    .filter(({ part }) => part.field === panel.name)
    .map(({ x, part }) => line("foreseen", x, [part.value, part.expected], "dot"));
  return [
    ...boundsOf(partOf(panel, chosen), "limit").map((y) => line("limit", span, [y, y], "dash")),
    ...ways,
  ];
}

function foreseenBreaches({ history, alerts }, chosen) {
  const own = Object.entries(alerts).filter(([, alert]) => alert.incident === chosen?.id);
  return own.flatMap(([number, { parts }]) => {
    const row = history.number.findIndex(
      (n, i) => n === Number(number) && history.state[i] === ALERT,
    );
    return parts
      .filter((part) => part.in_seconds !== null && row >= 0)
      .map((part) => ({ part, x: [0, part.in_seconds * SECOND].map((d) => history.x[row] + d) }));
  });
}
