// The headline. It gives an all-clear only if everything was judged, and lately.

const SECONDS_TO_MISS_WORKERS = 5;
const FEW = 0.1;
const UNJUDGED = {
  "warming up": ["is still warming up", "are still warming up"],
  muted: ["is muted", "are muted"],
  "no values": ["had no value in its latest event", "had no value in their latest events"],
  unjudged: ["could not be given a model", "could not be given a model"],
  "nothing to judge": ["has", "have"].map(
    (has) => `${has} only fields that are ignored or never vary`,
  ),
};

const entityCount = (view) => Object.values(view.standings).reduce((a, b) => a + b, 0);
const hasOnlyAlerts = (view) => !view.live && view.events > 0 && view.events === view.alerts;
const isLoading = (view) => view.loading || view.more;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}`.replace(/\.?$/, ".");

// Why what is shown may be out of date, as [the pill's text, a title, a sentence], or null.
function staleness(view) {
  if (view.problem) return ["No source", "Results cannot be read", sentence(view.problem)];
  if (!view.live || view.age === null || isLoading(view)) return null;
  const last = `The last result came ${ago(view.age)}.`;
  if (view.workers === 0 && view.age > SECONDS_TO_MISS_WORKERS)
    return ["No workers", "No worker is running", last];
  if (view.age > view.stale_after)
    return ["Stalled", "No recent results", `${last} Check what scores the events, and its input.`];
  return null;
}

// Results that lack something. Many stand in the way of an all-clear, and a few are worth a note.
const lacking = (view, areMany) =>
  [
    [view.empty, "had no value to judge."],
    [view.untimed, "had no time, and so took the place of the one before."],
  ]
    .filter(([count]) => count && count > FEW * view.events === areMany)
    .map(([count, words]) => `${counted(count, "result")} ${words}`);

// What stands in the way of an all-clear.
function gapsOf(view) {
  const entities = counted(entityCount(view), "entity", "entities");
  const unjudged = Object.entries(UNJUDGED)
    .filter(([standing]) => view.standings[standing])
    .map(([standing, verbs]) => {
      const count = view.standings[standing];
      return `${whole(count)} of ${entities} ${verbs[Number(count > 1)]}.`;
    });
  return [
    ...view.gaps,
    view.unreadable && `${counted(view.unreadable, "record")} could not be read.`,
    ...unjudged,
    ...lacking(view, true),
    view.mutes && `${counted(view.mutes, "mute is", "mutes are")} in force.`,
    view.evicted && `${counted(view.evicted, "idle entity", "idle entities")} left to make room.`,
    view.dropped && `The oldest ${counted(view.dropped, "incident")} left to make room.`,
    hasOnlyAlerts(view) && "This file holds only alerts, and says nothing of other events.",
  ].filter(Boolean);
}

function calmVerdict(view) {
  if (isLoading(view)) return ["idle", "Reading the history", ""];
  if (!view.events && view.live)
    return ["idle", "No results yet", "They appear here as soon as a worker commits one."];
  if (!view.events)
    return ["warn", "No results", embedded ? "Nothing was scored." : "The file holds no results."];
  const [judged, entities] = [view.standings.normal ?? 0, entityCount(view)];
  if (view.standings["warming up"] === entities)
    return ["idle", "Warming up", "Each entity learns from up to 150 events before it is judged."];
  if (!view.calibration.judged) return ["warn", "Nothing to judge", ""];
  if (gapsOf(view).length) {
    const tone = view.gaps.length || view.unreadable || 2 * judged < entities ? "warn" : "idle";
    return [tone, `No ${view.live ? "open " : ""}problems in what was judged`, ""];
  }
  const title = view.live ? "All quiet" : "No problems";
  return [
    "good",
    title,
    "Every entity behaves as its model expects, in the fields that it judges.",
  ];
}

function setStatus(tone, title, remark, lead = null) {
  byId("status").dataset.tone = tone;
  setText("headline", title);
  setText("subline", remark);
  byId("lead").hidden = !lead;
  if (!lead) return;
  const { origin, message } = lead;
  // The message has the figures of the origin's strongest result, which need not be its first.
  const when = [`Since ${placeOf(lead.unit, lead.start)}`, peakOf(origin, lead.start)];
  const words = `${isolated(message ?? origin.message)}. ${when.filter(Boolean).join(", ")}.`;
  byId("lead").href = linkToProblem(lead);
  setChildren(
    byId("lead"),
    ...(message ? [] : [nameNode(origin.key), element("span", "", ": ")]),
    element("span", "", words),
  );
}

const peakOf = ({ unit, peak, aspects }, start) =>
  peak !== null &&
  peak !== start &&
  aspects[0] !== "silence" &&
  `strongest at ${placeOf(unit, peak)}`;

function troubleOf(view, isMild, count) {
  const entities = counted(view.urgent, "entity", "entities");
  if (!view.live) return `${counted(count, isMild ? "warning" : "problem")} in ${entities}`;
  if (isMild) return `${counted(count, "warning is", "warnings are")} open`;
  return `${counted(count, "problem needs", "problems need")} attention`;
}

function showStatus(view) {
  const [stale, { lead }] = [staleness(view), problems];
  const isMild = Boolean(lead) && isWarning(lead);
  const count = view.live ? problems.open[lead?.severity] : problems.all.length;
  const trouble = lead && troubleOf(view, isMild, count);
  if (stale) {
    const [, title, why] = stale;
    const known = lead ? ` As last known, ${trouble}:` : "";
    setStatus(lead && view.live && !isMild ? "bad" : "warn", title, why + known, lead);
  } else if (lead) {
    const words = isLoading(view) ? "Still reading the history." : "";
    setStatus(isMild ? "warn" : "bad", trouble, words, lead);
  } else {
    setStatus(...calmVerdict(view));
  }
  const unnamed = "These results name no incidents, so each alert is listed by itself.";
  const notes = [...view.notes, ...lacking(view, false), ...(view.unnamed_alerts ? [unnamed] : [])];
  setText("gaps", isolated(gapsOf(view).join(" ")));
  setText("note", isolated(notes.join(" ")));
  document.title = `${view.live && lead ? `(${count}) ` : ""}${view.title} · streamgen`;
  setText("title", view.title);
}

function showConnection({ view, paused, lost }) {
  const stale = view && staleness(view);
  const [tone, text] = [
    [lost, "warn", "Disconnected"],
    [paused, "idle", "Paused"],
    [embedded, "idle", "Report"],
    [!view, "idle", "Connecting"],
    [stale, "warn", stale?.[0]],
    [view && isLoading(view), "idle", "Loading"],
    [!view?.live, "idle", "File"],
    [view?.age === null, "idle", "Waiting"],
    [true, "good", "Live"],
  ]
    .find(([applies]) => applies)
    .slice(1);
  byId("connection").dataset.tone = tone;
  setText("connection", text);
  document.body.classList.toggle("lost", Boolean(lost));
  document.body.classList.toggle("stale", Boolean(lost || stale));
  if (lost) {
    const since = ago((Date.now() - lost) / SECOND);
    const words = `Lost the server ${since}. Reconnecting; what follows is out of date.`;
    setStatus("warn", "Disconnected", words);
  }
}
