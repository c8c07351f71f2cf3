// For `evaluate`: what became of each labelled incident, and the alerts that no label explains.

function delayOf({ delay, unit, start, found }) {
  if (delay == null) return "";
  const time = unit === "time" && found > start ? ` (${duration(found - start)})` : "";
  return delay || time ? `${counted(delay, "event")}${time}` : "at once";
}

function labelRow(row) {
  const { outcome } = row;
  const remark = outcome === "not counted" ? "in warm-up" : delayOf(row);
  const subject = row.incident ? { incident: row.incident } : { key: row.key, zoom: row.span };
  const place = link(linkTo(subject), "", placeOf(row.unit, row.start));
  const verdict = element("span", "pill", outcome);
  const tones = { found: "good", "warned of": "warn", missed: "bad", "false alert": "warn" };
  verdict.dataset.tone = tones[outcome] ?? "idle";
  const cells = [verdict, nameNode(row.key), place, remark];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

function showFigures(figures) {
  const { roc_auc: auc, average_precision: precision, median_delay: delay } = figures;
  const part = (some, all) => `${whole(figures[some])} of ${whole(figures[all])}`;
  const alike = "the labels are all alike";
  const chance = `chance gives ${(figures.anomalies / figures.events).toFixed(3)}`;
  byId("figures").hidden = false;
  setChildren(
    byId("figures"),
    tile(
      "Labelled incidents found",
      part("incidents_found", "incidents"),
      delay === null ? "" : `a median of ${figure(delay)} events in`,
    ),
    tile("False alerts", part("false_alerts", "alerts"), "alerts that no label explains"),
    tile(
      "Found, with warnings",
      part("incidents_noticed", "incidents"),
      `${part("false_openings", "openings")} openings false`,
    ),
    tile("ROC AUC", auc?.toFixed(3) ?? "undefined", auc === null ? alike : "chance gives 0.500"),
    tile("Average precision", precision?.toFixed(3) ?? "undefined", auc === null ? alike : chance),
  );
}

function showLabels({ labelled, false_alerts, unlisted, figures }, search) {
  const all = [...labelled, ...false_alerts.map((row) => ({ ...row, outcome: "false alert" }))];
  const filter = byId("label-filter");
  if (!filter.length) {
    const kinds = [...groupedBy(all, "outcome")];
    const options = kinds.map(([name, own]) => new Option(`${name} (${whole(own.length)})`, name));
    filter.append(new Option(`Every outcome (${whole(all.length)})`, ""), ...options);
  }
  const rows = all.filter(
    ({ outcome, key }) =>
      ["", outcome].includes(filter.value) &&
      nameOf(key).toLowerCase().includes(search.toLowerCase()),
  );
  byId("labels").hidden = false;
  const notes = [
    rows.length < all.length && `${whole(rows.length)} of ${whole(all.length)}`,
    unlisted && `${whole(unlisted)} more are not listed`,
  ];
  setText("labels-note", notes.filter(Boolean).join(" · "));
  setChildren(byId("label-rows"), ...rows.map(labelRow));
  showFigures(figures);
}
