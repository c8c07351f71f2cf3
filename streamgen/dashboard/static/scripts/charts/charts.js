// One entity's charts, stacked between two copies of one time axis.

const [FIELD_HEIGHT, SMALL_HEIGHT, TITLE_HEIGHT, AXIS_HEIGHT] = [84, 56, 26, 24];
const SHADES = { "warming up": "warm", muted: "planned", labelled: "labelled" };

function palette() {
  const style = getComputedStyle(document.documentElement);
  const names =
    "text muted line card accent good warn bad band thinned forecast incident peers".split(" ");
  const colour = (name) => [name, style.getPropertyValue(`--${name}`).trim()];
  return Object.fromEntries([...names, ...Object.values(SHADES)].map(colour));
}

// The fields to chart, the blamed ones first.
function fieldPanels({ fields, state }, chosen) {
  const hasRange = (field) => field.low.some((y) => y !== null);
  // A window's first measures may be of a field that then turns out to be a code.
  const shown = fields.filter((f) => hasRange(f) || partOf(f, chosen) || !fields.some(hasRange));
  const share = (field) => partOf(field, chosen)?.share ?? 0;
  const isOrdinary = (i) => state[i] !== ANOMALOUS && state[i] < ALERT;
  const hasOrdinary = state.some((_, i) => isOrdinary(i));
  return shown
    .sort((a, b) => share(b) - share(a))
    .map((field) => ({
      ...field,
      isSparse: hasOrdinary && !field.value.some((y, i) => y !== null && isOrdinary(i)),
    }));
}

// A window's share, such as status=500, is a percentage in words, and so on its chart too.
const isShare = ({ name, value }) => name.includes("=") && value.every((y) => y >= 0 && y <= 1);

function backdrop({ spans, history }, { chosen, mutes, span }, colours) {
  const tall = { xref: "x", yref: "paper", y0: 0, y1: 1, layer: "below" };
  const shade = (name, x0, x1, colour) => ({
    ...{ ...tall, type: "rect", name, x0: Math.max(x0, span[0]), x1: Math.min(x1, span[1]) },
    fillcolor: colour,
    line: { width: 1, color: colour },
  });
  const all = { ...spans, muted: [...(spans.muted ?? []), ...mutes] };
  const shapes = Object.entries(SHADES).flatMap(([kind, colour]) => {
    // Spans closer than a pixel or two are drawn as one, which keeps thousands of them quick.
    const merged = [];
    for (const [start, end] of [...(all[kind] ?? [])].sort((a, b) => a[0] - b[0])) {
      if (end < span[0] || start > span[1]) continue;
      const last = merged.at(-1);
      if (last && start - last[1] < (span[1] - span[0]) / 500) last[1] = Math.max(last[1], end);
      else merged.push([start, end]);
    }
    return merged.map(([start, end]) => shade(kind, start, end, colours[colour]));
  });
  if (chosen && chosen.start <= span[1] && (isOpen(chosen) || chosen.end >= span[0])) {
    const { start } = chosen;
    const line = { width: 1, dash: "dot", color: colours.bad };
    const latest = chosen.aspects[0] === "silence" ? span[1] : Math.max(history.x.at(-1), start);
    shapes.push(shade("incident", start, isOpen(chosen) ? latest : chosen.end, colours.incident));
    shapes.push({ ...tall, type: "line", name: "start", x0: start, x1: start, line });
  }
  return shapes;
}

// `scene` has the `span` in view, the `chosen` incident, a `forecast` and the standing `mutes`.
// Returns the names of what was drawn, for the legend.
async function drawCharts(node, charts, scene) {
  const { history, unit } = charts;
  const { span, chosen, forecast, onlyAlerts } = scene;
  const [colours, rows] = [palette(), rowsOf(history)];
  const inView = (column, x = history.x) =>
    (column ?? []).filter((_, i) => x[i] >= span[0] && x[i] <= span[1]);
  const fields = fieldPanels(history, chosen);
  const fieldHeight = Math.max(FIELD_HEIGHT, 280 / (fields.length || 1));
  const panels = [
    ...fields.map((field) => ({
      ...field,
      height: fieldHeight,
      isShare: charts.has_windows && isShare(field),
    })),
    { name: "Log-likelihood", value: history.log_likelihood, height: SMALL_HEIGHT },
    { name: "Score", value: history.score, height: SMALL_HEIGHT, isScore: true },
  ];
  const height = panels.reduce((sum, panel) => sum + panel.height + TITLE_HEIGHT, 0);
  const ticks = ticksOf(unit, span, node.clientWidth - 60);
  const axis = { gridcolor: colours.line, zeroline: false };
  const timeAxis = {
    ...{ ...axis, type: "linear", range: [...span], showgrid: false, tickangle: 0 },
    ...{ ticks: "outside", ticklen: 3, tickcolor: colours.muted },
    tickvals: ticks.map(([x]) => x),
    ticktext: ticks.map(([, label]) => label),
  };
  const layout = {
    height: height + 2 * AXIS_HEIGHT,
    width: node.clientWidth,
    margin: { l: 50, r: 14, t: AXIS_HEIGHT, b: AXIS_HEIGHT },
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
    xaxis: { ...timeAxis, anchor: "free", position: 1, side: "top" },
    xaxis2: { ...timeAxis, range: [...span], anchor: `y${panels.length}`, matches: "x" },
    annotations: [],
    shapes: backdrop(charts, scene, colours),
  };
  const traces = [];
  let top = height;
  panels.forEach((panel, index) => {
    const suffix = index ? index + 1 : "";
    const ahead = panel.low && forecast?.fields.find((field) => field.name === panel.name);
    const part = panel.low && partOf(panel, chosen);
    const limits = [...boundsOf(part, "limit"), ...boundsOf(part, "peers")];
    const values = [...inView(panel.value), ...inView(ahead?.expected, forecast?.x), ...limits];
    const bounds = ["low", "high"].flatMap((end) => [
      ...inView(panel[end]),
      ...inView(ahead?.[end], forecast?.x),
    ]);
    top -= TITLE_HEIGHT;
    layout[`yaxis${suffix}`] = {
      ...axis,
      ...(panel.isScore ? { range: [-0.05, 1.05], dtick: 0.5 } : valueAxis(values, bounds)),
      domain: [Math.max(top - panel.height, 0) / height, top / height],
      ...(panel.isShare && { tickformat: ".4~%" }),
      fixedrange: true,
      ticklabelstandoff: 5,
    };
    layout.annotations.push({
      text: asLabel(shortened(panel.name, 60)) + (panel.isSparse ? " (only when anomalous)" : ""),
      font: { size: 12, weight: 600, color: panel.low ? colours.text : colours.muted },
      ...{ xref: "paper", x: 0, xanchor: "left" },
      ...{ yref: "paper", y: top / height, yanchor: "bottom" },
      showarrow: false,
    });
    const own = [
      ...peerTraces(part, span, colours),
      ...fieldTraces(panel, charts, rows, colours, panel.isSparse || onlyAlerts),
      ...(ahead ? forecastTraces(forecast.x, ahead, colours) : []),
      ...(panel.low ? limitTraces(panel, charts, chosen, span, colours) : []),
    ];
    // Even with nothing to draw, the line of values holds its chart in place.
    for (const trace of own.filter(({ x, name }) => x.length || name === "value"))
      traces.push({ ...trace, xaxis: panel.isScore ? "x2" : "x", yaxis: `y${suffix}` });
    top -= panel.height;
  });
  await Plotly.react(node, traces, layout, {
    displayModeBar: false,
    doubleClick: false,
    showTips: false,
  });
  const hasFalse = Object.values(charts.alerts).some((alert) => alert.is_false);
  return new Set([
    ...[...traces, ...layout.shapes].map(({ name }) => name),
    rows.thinnedUntil > span[0] && "thinned",
    hasFalse && "false alert",
  ]);
}

// The span that the user dragged across, from a relayout event, or null.
function draggedSpan(change) {
  const ends = [0, 1].map((end) => change[`xaxis.range[${end}]`] ?? change[`xaxis2.range[${end}]`]);
  return ends.includes(undefined) ? null : ends;
}
