// For `evaluate`: what became of each labelled incident, and the alerts that no label explains.

function delayOf({ delay, unit, start, found }) {
  if (delay === null) return "";
  const time = unit === "time" && found > start ? ` (${duration(found - start)})` : "";
  return delay || time ? `${counted(delay, "event")}${time}` : "at once";
}

function labelRow(row, outcome, remark) {
  const subject = row.incident ? { incident: row.incident } : { key: row.key, zoom: row.span };
  const place = link(linkTo(subject), "", placeOf(row.unit, row.start));
  const verdict = element("span", "pill", outcome);
  const tones = { found: "good", "warned of": "warn", missed: "bad", "false alert": "warn" };
  verdict.dataset.tone = tones[outcome] ?? "idle";
  const cells = [verdict, nameNode(row.key), place, remark];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

function showLabels({ labelled, false_alerts, unlisted }) {
  byId("labels").hidden = false;
  setText("labels-note", unlisted ? `${whole(unlisted)} more are not listed` : "");
  setChildren(
    byId("label-rows"),
    ...labelled.map((row) =>
      labelRow(row, row.outcome, row.outcome === "not counted" ? "in warm-up" : delayOf(row)),
    ),
    ...false_alerts.map((row) => labelRow(row, "false alert", "")),
  );
}
