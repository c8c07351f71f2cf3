// One entity: its state, the incident that is being explained, and what its charts leave out.

const sampleNode = (line) => element("code", "sample", isolated(line));

function explanation(incident, view) {
  const { unit, start, message, id } = incident;
  const parts = incident.parts.length ? incident.parts : [{ words: message, share: null }];
  const facts = [
    `${unit === "time" ? "Since" : "From"} ${placeOf(unit, start)}`,
    peakOf(incident, start),
    outcomeOf(incident, view),
    falseAlerts.has(id) && "false alert",
    `incident ${id}`,
  ];
  const lines = parts.map(({ words, share, sample }) =>
    element(
      "div",
      "part",
      element("span", "", isolated(words), sample ? sampleNode(sample) : null),
      ...(share === null ? [] : [meter(share), element("small", "", percent(share))]),
    ),
  );
  const severity = element("span", "kind", severityOf(incident));
  return [severity, element("small", "", facts.filter(Boolean).join(" · ")), ...lines];
}

function showEntity({ key, entity, incident, absence }, view, isFollowing) {
  byId("detail").classList.toggle("vacant", Boolean(absence));
  setText("entity-name", key === undefined ? "" : nameOf(key));
  setText("entity-empty", absence ?? "");
  showTemplates(absence ? null : entity);
  if (absence) return;
  const state = entity?.state ?? "no results";
  setText("entity-state", state);
  byId("entity-state").dataset.tone = TONES[state] ?? "idle";
  const facts = [
    entity?.events && counted(entity.events, "result"),
    isFollowing && "follows new problems",
  ];
  setText("entity-note", facts.filter(Boolean).join(" · "));
  byId("why").className = incident ? severityOf(incident) : "";
  setChildren(byId("why"), ...(incident ? explanation(incident, view) : []));
  showCommands(view, entity, incident);
}

// What the charts do not show of the span in view.
function omissions({ entity, closeUp, trouble, isReading }, charts, span, view) {
  if (isReading && !closeUp) return ["Reading these results in full…"];
  const said = [trouble, closeUp?.gap];
  if (!charts) {
    const why = embedded ? "This report has no room for its charts." : "No results of it are held.";
    return [...said, why];
  }
  const { x, number } = charts.history;
  const { thinnedUntil } = rowsOf(charts.history);
  if (!x.some((place) => place >= span[0] && place <= span[1]))
    said.push("There are no results in this span.");
  if (thinnedUntil > span[0]) {
    const until = placeOf(charts.unit, thinnedUntil);
    said.push(
      `Up to ${until}, only alerts and each stretch's lowest and highest values are drawn.`,
    );
    said.push(embedded ? "The results file has every event." : "Zoom in to load every event.");
  }
  if (number[0] > 1 && span[0] <= x[0])
    said.push(`The first ${counted(number[0] - 1, "result is", "results are")} left out.`);
  else if (view.has_earlier && charts === entity && span[0] <= x[0])
    said.push(
      `Results before ${placeOf(charts.unit, x[0])} are not loaded. Zoom out to read them.`,
    );
  else if (view.has_earlier && address().show)
    said.push("There may be earlier results. Zoom out to read them.");
  if (view.live && entity?.history.x.at(-1) > span[1])
    said.push("Newer results lie outside this zoom.");
  if (fieldPanels(charts.history, null).some((field) => field.isSparse))
    said.push("Raise results.ranges to chart every value of a blamed field.");
  return said;
}

function showLegend(drawn) {
  for (const item of byId("legend").querySelectorAll("[data-for]"))
    item.hidden = !drawn.has(item.dataset.for);
}

// Copies the address of what is shown, and leaves the view as it is.
async function copyLink(hash) {
  const url = new URL(hash, location.href).href;
  Object.assign(byId("link"), { value: url, hidden: false }).select();
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(url);
  } catch {
    isCopied = document.execCommand("copy"); // a page on plain HTTP has no clipboard object
  }
  setText("outcome", isCopied ? "Link copied." : "Copy this link.");
}

// Fields with the same cycles share a sentence.
function cyclesInWords(forecast) {
  const list = new Intl.ListFormat("en");
  const fields = (forecast?.fields ?? []).filter(({ cycles }) => cycles.length);
  const kinds = [...new Set(fields.map(({ cycles }) => list.format(cycles)))];
  const sentenceOf = (kind) => {
    const names = fields
      .filter(({ cycles }) => list.format(cycles) === kind)
      .map((own) => own.name);
    return `${list.format(names)} ${names.length > 1 ? "have" : "has"} ${kind}.`;
  };
  return kinds.map(sentenceOf).join(" ");
}
