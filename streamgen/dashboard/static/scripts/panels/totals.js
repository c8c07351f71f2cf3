// The totals, the ranking of entities and the check of calibration.

const TONES = {
  alert: "bad",
  silent: "bad",
  warning: "warn",
  "was silent": "warn",
  normal: "good",
};

function tile(label, value, remark, extra = null) {
  return element(
    "div",
    "card tile",
    element("span", "", label),
    element("b", "", value),
    element("small", "", remark),
    extra,
  );
}

function sparkline(rates) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [box, line, peak] = [svg("svg"), svg("polyline"), Math.max(...rates, 1)];
  box.setAttribute("viewBox", `0 0 ${rates.length - 1} 20`);
  box.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", rates.map((rate, i) => `${i},${19 - (18 * rate) / peak}`).join(" "));
  box.append(line);
  return box;
}

function showTiles(view) {
  const { judged, anomalous, promised } = view.calibration;
  const latest = view.latest_time === null ? "" : moment(view.latest_time);
  const rate = view.rate < 10 ? view.rate.toFixed(1) : whole(view.rate);
  const flow = view.live
    ? [
        tile("Results a second", rate, `${whole(view.events)} seen`, sparkline(view.rates)),
        tile("Last result", view.age === null ? "none" : ago(view.age), latest),
      ]
    : [
        tile("Results", whole(view.events), latest && `to ${latest}`),
        tile("Problems", whole(problems.all.length), counted(incidents.byId.size, "incident")),
      ];
  const flagged = hasOnlyAlerts(view)
    ? tile("Flagged", "unknown", "only alerts are here")
    : tile(
        "Flagged",
        judged ? percent(anomalous / judged) : "none",
        promised ? `promised: ${percent(promised)}` : "",
      );
  const warming = `${whole(view.standings["warming up"] ?? 0)} warming up`;
  setChildren(byId("tiles"), ...flow, tile("Entities", whole(view.keys), warming), flagged);
}

function entityRow(entity, shownKey) {
  const tone = TONES[entity.state] ?? "idle";
  const hasScore = entity.events && ["normal", "warning", "alert"].includes(entity.state);
  return {
    id: JSON.stringify(entity.key),
    href: linkTo({ key: entity.key }),
    className: `entity ${tone}`,
    isShown: entity.key === shownKey,
    children: [
      nameNode(entity.key),
      element("span", "figure", hasScore ? entity.score.toFixed(2) : entity.state),
      meter(entity.score),
    ],
  };
}

function showRanking(view, shownKey, search) {
  const { matches, entities } = view;
  const part = matches > entities.length ? `top ${entities.length} of ${whole(matches)} ` : "";
  setText("ranking-note", `${part}by ${view.live ? "recent" : "highest"} score`);
  showList(
    byId("entities"),
    entities.map((entity) => entityRow(entity, shownKey)),
    search ? "No entity matches." : "No entities.",
  );
}

function trustInWords({ judged, anomalous, alerts, promised }) {
  const expected = judged * promised;
  const byChance = expected < 10 ? Number(expected.toPrecision(1)) : whole(expected);
  const counts = `${whole(anomalous)} of ${whole(judged)} events were flagged; chance explains ${byChance}.`;
  if (anomalous <= 2 * expected + 3 * Math.sqrt(expected) + 1)
    return `${counts} The promise holds.`;
  const once = `Counting each incident once, the rate is ${percent(alerts / judged)}.`;
  return `${counts} The rest are real faults, or a poor fit. ${once}`;
}

function showCalibration(view) {
  const { calibration } = view;
  const { judged, anomalous, promised, levels } = calibration;
  if (!judged || !promised || hasOnlyAlerts(view)) {
    const why = hasOnlyAlerts(view) ? "Alerts alone cannot tell." : "No event has been judged.";
    setChildren(byId("calibration"), element("p", "empty", why));
    return;
  }
  const rungs = [...levels.filter(([level]) => level > promised), [promised, anomalous]];
  const cells = rungs.flatMap(([level, count]) => {
    const ratio = count / judged / level;
    // The mark in the middle is the promise; each half spans a factor of 10.
    const bar = meter(0.5 + Math.log10(ratio || 0.1) / 2, ratio > 2 && count > 3 ? "over" : "");
    return [element("span", "", percent(level)), bar, element("span", "", percent(count / judged))];
  });
  const heads = ["Promised", "", "Realised"].map((text) => element("small", "", text));
  setChildren(
    byId("calibration"),
    element("div", "ladder", ...heads, ...cells),
    element("p", "", trustInWords(calibration)),
  );
}
