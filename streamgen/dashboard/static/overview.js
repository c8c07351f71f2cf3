// The headline, the totals, the two lists and the check of calibration.

const STALE_SECONDS = 60;
const TONES = { alert: "bad", silent: "bad", "warming up": "idle", unjudged: "idle", normal: "good" };

function verdict(view) {
  const { headline, urgent } = view;
  if (view.problem) return ["warn", "Results cannot be read", view.problem];
  if (headline) {
    const title = view.live
      ? `${counted(urgent, "entity needs", "entities need")} attention`
      : `${counted(view.alerts, "incident")} in ${counted(urgent, "entity", "entities")}`;
    const when = `${view.live ? "Since" : "Strongest at"} ${placeOf(headline)}.`;
    return ["bad", title, `${nameOf(headline.key)}: ${headline.reason}. ${when}`];
  }
  if (!view.events)
    return [
      "idle",
      "No results yet",
      view.live ? "They appear here as soon as a worker commits one." : "",
    ];
  if (view.live && view.age > STALE_SECONDS) {
    return [
      "warn",
      "No recent results",
      `The last came ${ago(view.age)}. Check the workers and their input.`,
    ];
  }
  if (view.warming_up === view.keys) {
    return ["idle", "Warming up", "Each entity learns from up to 150 events before it is judged."];
  }
  return [
    "good",
    view.live ? "All quiet" : "No incidents",
    "Every entity behaves as its model expects.",
  ];
}

function showStatus(tone, title, subline, href = null) {
  byId("status").dataset.tone = tone;
  setText("headline", title);
  setText("subline", subline);
  if (href) byId("subline").href = href;
  else byId("subline").removeAttribute("href");
}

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
  const latest = view.latest_time ? `event of ${moment(view.latest_time)}` : "";
  const rate = view.rate < 10 ? view.rate.toFixed(1) : whole(view.rate);
  const flow = view.live
    ? [
        tile("Events a second", rate, `${whole(view.events)} seen`, sparkline(view.rates)),
        tile("Last result", view.age === null ? "none" : ago(view.age), latest),
      ]
    : [
        tile("Events", whole(view.events), latest && `last ${latest}`),
        tile("Incidents", whole(view.alerts), `${whole(anomalous)} anomalous events`),
      ];
  setChildren(
    byId("tiles"),
    ...flow,
    tile("Entities", whole(view.keys), `${whole(view.warming_up)} warming up`),
    tile(
      "Flagged as anomalous",
      judged ? percent(anomalous / judged) : "none",
      promised ? `promised false alarms: ${percent(promised)}` : "",
    ),
  );
}

// Keeps each link's element from one refresh to the next, so that clicks and focus are not lost.
function showList(node, rows, emptyText) {
  const kept = new Map([...node.children].map((link) => [link.dataset.id, link]));
  // Rows under the pointer stay where they are, so that a click lands on the one that was meant.
  const still =
    node.id === "entities" && matchMedia("(hover: hover)").matches && node.matches(":hover");
  const links = rows.map(({ id, href, className, children }) => {
    const link = kept.get(id) ?? element("a");
    Object.assign(link, { href, className }).dataset.id = id;
    setChildren(link, ...children);
    return link;
  });
  for (const link of [...node.children]) if (!links.includes(link)) link.remove();
  links.forEach((link, i) => {
    if (node.children[i] !== link && !(still && link.isConnected))
      node.insertBefore(link, node.children[i] ?? null);
  });
  node.dataset.empty = emptyText;
}

function entityRow(entity, shownKey) {
  const tone = TONES[entity.state];
  const figure =
    tone === "good" || entity.state === "alert" ? entity.score.toFixed(2) : entity.state;
  return {
    id: linkTo(entity.key),
    href: linkTo(entity.key),
    className: `entity ${tone}${entity.key === shownKey ? " shown" : ""}`,
    children: [
      element("bdi", "name", nameOf(entity.key)),
      element("span", "figure", figure),
      meter(entity.score),
    ],
  };
}

function incidentRow(incident) {
  const lasted = incident.events > 1 ? ` · ${counted(incident.events, "event")}` : "";
  return {
    id: String(incident.id),
    href: linkTo(incident.key, incident.x),
    className: `incident${incident.open ? " open" : ""}`,
    children: [
      element("bdi", "name", nameOf(incident.key)),
      element("span", "kind", incident.kind),
      element("span", "reason", incident.reason),
      element("small", "", `${placeOf(incident)}${lasted}${incident.open ? " · open" : ""}`),
    ],
  };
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

function showCalibration(calibration) {
  const { judged, anomalous, promised, levels } = calibration;
  if (!judged || !promised) {
    setChildren(byId("calibration"), element("p", "empty", "No event has been judged yet."));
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

function showOverview(view, shownKey, search) {
  const headline = view.problem ? null : view.headline;
  showStatus(...verdict(view), headline && linkTo(headline.key, headline.x));
  document.title = `${view.live && view.urgent ? `(${view.urgent}) ` : ""}${view.title} · streamgen`;
  setText("title", view.title);
  const notes = [
    view.note,
    view.unreadable ? `${counted(view.unreadable, "record")} could not be read as results.` : "",
    view.evicted
      ? `${counted(view.evicted, "idle entity", "idle entities")} left this view to make room.`
      : "",
  ];
  setText("note", notes.join(" ").trim());
  showTiles(view);
  const part =
    view.matches > view.entities.length
      ? `top ${view.entities.length} of ${whole(view.matches)} `
      : "";
  setText("ranking-note", `${part}by ${view.live ? "recent" : "highest"} score`);
  setText(
    "feed-note",
    !search && view.alerts > view.incidents.length
      ? `newest ${view.incidents.length} of ${whole(view.alerts)}`
      : "newest first",
  );
  showList(
    byId("entities"),
    view.entities.map((entity) => entityRow(entity, shownKey)),
    search ? "No entity matches." : "No entities yet.",
  );
  showList(
    byId("incidents"),
    view.incidents.map(incidentRow),
    search ? "No incident matches." : "No incidents.",
  );
  showCalibration(view.calibration);
}
