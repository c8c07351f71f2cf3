// One entity's charts, stacked on a shared time axis.

const [WARMING_UP, ANOMALOUS, ALERT] = [1, 2, 3];
const NEIGHBOURS = 200;
const [FIELD_HEIGHT, SMALL_HEIGHT, TITLE_HEIGHT] = [80, 54, 28];

// Plotly reads labels as a subset of HTML.
const asLabel = (text) =>
  text.replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);

function wrapped(text) {
  return (text.match(/.{1,48}(\s|$)|.{1,48}/gsu) ?? []).map(asLabel).join("<br>");
}

function palette() {
  const style = getComputedStyle(document.documentElement);
  const names = [
    "text",
    "muted",
    "line",
    "card",
    "accent",
    "band",
    "bad",
    "warn",
    "warm",
    "labelled",
  ];
  return Object.fromEntries(
    names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]),
  );
}

// The span to show unzoomed. One wrong clock must not squeeze all other events into a corner.
function fullSpan(entity) {
  const xs = [...entity.history.x].sort((a, b) => a - b);
  const [early, late] = [0.05, 0.95].map((q) => xs[Math.round(q * (xs.length - 1))]);
  const reach = 20 * (late - early) || Infinity;
  const near = xs.filter((x) => x >= early - reach && x <= late + reach);
  const margin = (near.at(-1) - near[0]) / 100 || (entity.timed ? 1000 : 1);
  return [near[0] - margin, near.at(-1) + margin];
}

// The span of the events around `x`, or null if the whole history is easy to read as it is.
function spanAround(entity, x) {
  const xs = [...entity.history.x].sort((a, b) => a - b);
  const at = xs.indexOf(x);
  if (at < 0 || xs.length < 10 * NEIGHBOURS) return null;
  const span = [xs[Math.max(at - NEIGHBOURS, 0)], xs[Math.min(at + NEIGHBOURS, xs.length - 1)]];
  return span[0] < span[1] ? span : null;
}

function extent(numbers) {
  return numbers.reduce(
    ([low, high], y) => [Math.min(low, y), Math.max(high, y)],
    [Infinity, -Infinity],
  );
}

// Fits the values in view, and as much of their expected range as leaves them readable.
function verticalRange(values, bounds) {
  let [low, high] = extent(values.filter((y) => y !== null));
  if (low > high) return [0, 1];
  const size = high - low || Math.abs(high) / 10 || 1;
  const sorted = bounds.filter((y) => y !== null).sort((a, b) => a - b);
  if (sorted.length) {
    low = Math.max(Math.min(low, sorted[Math.floor(sorted.length * 0.02)]), low - size);
    high = Math.min(Math.max(high, sorted[Math.floor(sorted.length * 0.98)]), high + size);
  }
  const margin = (high - low || size) * 0.1;
  return [low - margin, high + margin];
}

const figure = (number) => number?.toLocaleString("en-US", { maximumSignificantDigits: 5 });
const partOf = (field, incident) => incident?.parts.find((part) => part.field === field.name);
const shareOf = (field, incident) => partOf(field, incident)?.share ?? 0;

function panelTraces(panel, entity, order, colours) {
  const { x, state } = entity.history;
  const { value, low, high } = panel;
  const incidents = new Map(entity.incidents.map((incident) => [incident.x, incident]));
  const incidentAt = (i) => (state[i] === ALERT ? incidents.get(x[i]) : undefined);
  const points = (rows, column) => ({
    x: rows.map((i) => x[i]),
    y: rows.map((i) => column[i]),
    hoverinfo: "skip",
  });
  const hasRange = (i) => low?.[i] != null && high[i] !== null;
  const remark = (i) => {
    if (incidentAt(i)) return `<br>${wrapped(incidentAt(i).reason)}`;
    return hasRange(i) ? `, expected ${figure(low[i])} to ${figure(high[i])}` : "";
  };
  // A field's panel marks only the events in which that field played a part.
  const isMarked = (i) =>
    !low ||
    partOf(panel, incidentAt(i)) ||
    (hasRange(i) && (value[i] < low[i] || value[i] > high[i]));
  const marked = (wanted) => order.filter((i) => state[i] === wanted && isMarked(i));
  const [ranged, alerts, edge] = [
    order.filter(hasRange),
    marked(ALERT),
    { mode: "lines", line: { width: 0 } },
  ];
  // An alert may rest on another expectation than the band's, such as the time of day's.
  const missed = alerts.flatMap((i) => {
    const part = partOf(panel, incidentAt(i));
    return part?.low == null ? [] : [part.low, part.high, null].map((y) => [x[i], y]);
  });
  const traces = [
    { ...points(ranged, low), ...edge },
    { ...points(ranged, high), ...edge, fill: "tonexty", fillcolor: colours.band },
    {
      x: missed.map(([at]) => at),
      y: missed.map(([, y]) => y),
      mode: "lines",
      line: { width: 5, color: colours.accent },
      opacity: 0.55,
      hoverinfo: "skip",
    },
    {
      ...points(order, value),
      mode: order.length > 40 ? "lines" : "lines+markers",
      connectgaps: true,
      line: { width: 1.1, color: low ? colours.accent : colours.muted },
      marker: { size: 4 },
      text: order.map(remark),
      hoverinfo: "all",
      hovertemplate: "%{x}<br>%{y:,.5~r}%{text}<extra></extra>",
    },
    {
      ...points(marked(ANOMALOUS), value),
      mode: "markers",
      marker: { size: 5, color: colours.warn },
    },
    {
      ...points(alerts, value),
      mode: "markers",
      marker: {
        size: 9,
        symbol: "diamond",
        color: colours.bad,
        line: { width: 1, color: colours.card },
      },
    },
  ];
  return traces.filter((trace) => trace.x.length);
}

function backdrop(entity, order, chosen, span, colours) {
  const { x, state } = entity.history;
  const tall = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  const shade = (x0, x1, colour, width) => ({
    ...tall,
    type: "rect",
    x0,
    x1,
    fillcolor: colour,
    line: { width, color: colour },
  });
  const warm = order.filter((i) => state[i] === WARMING_UP);
  const shapes = warm.length ? [shade(x[warm[0]], x[warm.at(-1)], colours.warm, 0)] : [];
  if (chosen) {
    shapes.push({
      ...tall,
      type: "line",
      x0: chosen.x,
      x1: chosen.x,
      line: { width: 1, dash: "dot", color: colours.bad },
    });
  }
  // Spans closer than a pixel or two are drawn as one, which keeps thousands of them quick.
  const merged = [];
  for (const [start, end] of entity.labelled.filter(
    ([start, end]) => end >= span[0] && start <= span[1],
  )) {
    if (merged.length && Math.abs(start - merged.at(-1)[1]) < (span[1] - span[0]) / 500)
      merged.at(-1)[1] = end;
    else merged.push([start, end]);
  }
  return [...shapes, ...merged.map(([start, end]) => shade(start, end, colours.labelled, 1))];
}

function drawCharts(node, entity, chosen, zoom) {
  const { history } = entity;
  const colours = palette();
  const span = zoom ?? fullSpan(entity);
  const order = [...history.x.keys()].sort((a, b) => history.x[a] - history.x[b]);
  const inView = (column) =>
    column.filter((_, i) => history.x[i] >= span[0] && history.x[i] <= span[1]);
  const fieldHeight = Math.max(FIELD_HEIGHT, 280 / (history.fields.length || 1));
  const blamedFirst = [...history.fields].sort((a, b) => shareOf(b, chosen) - shareOf(a, chosen));
  const panels = [
    ...blamedFirst.map((field) => ({ ...field, height: fieldHeight })),
    { name: "Log-likelihood", value: history.log_likelihood, height: SMALL_HEIGHT },
    { name: "Score", value: history.score, height: SMALL_HEIGHT, range: [-0.05, 1.05] },
  ];
  const height = panels.reduce((sum, panel) => sum + panel.height + TITLE_HEIGHT, 0);
  const axis = { gridcolor: colours.line, zeroline: false };
  const layout = {
    height: height + 40,
    width: node.clientWidth,
    margin: { l: 46, r: 8, t: 0, b: 40 },
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: colours.muted },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    // On a touch screen a drag scrolls the page, and the buttons zoom.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    hovermode: "closest",
    hoverdistance: 40,
    hoverlabel: {
      bgcolor: colours.card,
      bordercolor: colours.muted,
      font: { color: colours.text },
    },
    xaxis: {
      ...axis,
      type: entity.timed ? "date" : "linear",
      range: span.map((x) => (entity.timed ? new Date(x).toISOString().slice(0, -1) : x)),
      anchor: `y${panels.length}`,
      showgrid: false,
      tickangle: 0,
      hoverformat: entity.timed ? "%Y-%m-%d %H:%M:%S" : ",d",
    },
    annotations: [],
    shapes: backdrop(entity, order, chosen, span, colours),
  };
  const traces = [];
  let top = height;
  panels.forEach((panel, index) => {
    const suffix = index ? index + 1 : "";
    top -= TITLE_HEIGHT;
    layout[`yaxis${suffix}`] = {
      ...axis,
      domain: [Math.max(top - panel.height, 0) / height, top / height],
      range:
        panel.range ??
        verticalRange(inView(panel.value), [panel.low ?? [], panel.high ?? []].flatMap(inView)),
      fixedrange: true,
      nticks: 4,
      ticklabelstandoff: 5,
    };
    layout.annotations.push({
      text: asLabel(panel.name),
      font: { size: 12, weight: 600, color: panel.low ? colours.text : colours.muted },
      ...{
        xref: "paper",
        x: 0,
        xanchor: "left",
        yref: "paper",
        y: top / height,
        yanchor: "bottom",
      },
      showarrow: false,
    });
    traces.push(
      ...panelTraces(panel, entity, order, colours).map((trace) => ({
        ...trace,
        yaxis: `y${suffix}`,
      })),
    );
    top -= panel.height;
  });
  if (entity.timed) inUtc(traces, layout.shapes);
  return Plotly.react(node, traces, layout, {
    displayModeBar: false,
    doubleClick: false,
    showTips: false,
  });
}

// Plotly would show epoch milliseconds in the browser's zone, but takes text as it stands.
function inUtc(traces, shapes) {
  const spelled = new Map();
  const spell = (x) =>
    spelled.get(x) ?? spelled.set(x, new Date(x).toISOString().slice(0, -1)).get(x);
  for (const trace of traces) trace.x = trace.x.map(spell);
  for (const shape of shapes) [shape.x0, shape.x1] = [shape.x0, shape.x1].map(spell);
}

// The span that the user dragged across, from a relayout event, or null.
function draggedSpan(node, change) {
  const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  return ends.includes(undefined) ? null : ends.map((end) => node._fullLayout.xaxis.r2l(end));
}
