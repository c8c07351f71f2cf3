// Commands, where the server allows them. What came of each is said with the name of its subject.

const OUTCOMES = {
  sent: "waiting for the workers…",
  waiting: "recorded, but not yet in effect, as no worker has confirmed it.",
  confirmed: "in effect.",
  "not found": "the workers found nothing to apply it to.",
};
const TEACHES_NOTHING = " It teaches nothing: a limit and an outage always page.";
// The latest command. It is replaced by the next, so a late answer changes only an old one.
const commands = { receipt: null };

function showCommands(view, entity, incident) {
  byId("mute").hidden = !view.commands;
  // Only the pipeline's own record says what would be accepted or judged.
  const isRecorded = view.commands && Boolean(incident?.is_recorded);
  byId("accept").hidden = !isRecorded || isAccepted(incident);
  byId("verdict").hidden = !isRecorded;
  for (const verdict of ["useful", "noise"])
    byId(verdict).setAttribute("aria-pressed", orders.verdicts.get(incident?.id) === verdict);
  const problem = problems.of.get(incident?.id);
  const bears = (order) =>
    order.action === "mute" ||
    order.incident === incident?.id ||
    (order.action === "accept" && problem && problemNamed(order.problem) === problem);
  const own = (entity?.orders ?? []).filter(bears);
  setChildren(byId("entity-orders"), ...own.map((order) => orderRow(order, view)));
}

function showReceipt() {
  const { receipt } = commands;
  byId("receipt").hidden = !receipt;
  if (!receipt) return;
  const { title, state, error, is_idle: isIdle } = receipt;
  const outcome = error ? `not confirmed. ${sentence(error)}` : OUTCOMES[state];
  byId("receipt").dataset.tone = state === "confirmed" ? "good" : "warn";
  setText("receipt-words", isolated(`${title}: ${outcome}${isIdle ? TEACHES_NOTHING : ""}`));
}

// A command that no worker had confirmed is asked after, until one has.
const awaitedCommand = () => (commands.receipt?.state === "waiting" ? commands.receipt.id : null);

function takeConfirmation({ awaited }) {
  if (!awaited?.state || awaited.id !== awaitedCommand()) return;
  commands.receipt.state = awaited.state;
  showReceipt();
}

async function give(title, wish) {
  const receipt = (commands.receipt = { title, state: "sent" });
  showReceipt();
  try {
    Object.assign(receipt, await source.command(wish));
  } catch (error) {
    receipt.error = error.message;
  }
  showReceipt();
}

function confirmCommand(verb, subject, consequence, wish) {
  const dialog = byId("command");
  setText("command-words", isolated(consequence));
  setText("command-verb", verb);
  byId("command-lasts").hidden = wish.action !== "mute";
  byId("command-why").hidden = !["mute", "accept"].includes(wish.action);
  byId("command-note").value = dialog.returnValue = "";
  dialog.onclose = () => {
    const [seconds, note] = [Number(byId("command-seconds").value), byId("command-note").value];
    if (dialog.returnValue === "give") give(`${verb} ${subject}`, { ...wish, seconds, note });
  };
  dialog.showModal();
}

const WHILE_MUTED = "is scored, but teaches its model nothing and never alerts.";
const shortName = (key) => shortened(nameOf(key), 60);

function entitiesOf({ origin, entities }) {
  return shortName(origin.key) + (entities > 1 ? ` and ${whole(entities - 1)} more` : "");
}

function confirmMute(key) {
  const consequence = `While “${nameOf(key)}” is muted, it ${WHILE_MUTED}`;
  confirmCommand("Mute", shortName(key), consequence, { action: "mute", key });
}

function confirmMuteAll(problem) {
  const consequence = `This mutes ${entitiesOf(problem)}. A muted entity ${WHILE_MUTED}`;
  confirmCommand("Mute", entitiesOf(problem), consequence, { action: "mute", target: problem.id });
}

function confirmAccept({ id, key, message }) {
  const consequence = `This ends the incident, and the like of “${message}” is normal for ${nameOf(key)} from now on.`;
  confirmCommand("Accept", shortName(key), consequence, { action: "accept", target: id });
}

function confirmAcceptAll(problem) {
  const subject = entitiesOf(problem);
  const consequence = `This ends the incidents of ${subject}. The like of each is normal for its entity from now on.`;
  confirmCommand("Accept", subject, consequence, { action: "accept", target: problem.id });
}

// A verdict is one click, as it ends nothing and can be undone.
function giveVerdict({ id, key }, verdict) {
  if (orders.verdicts.get(id) !== verdict)
    give(`Call ${shortName(key)}'s incident ${verdict}`, { action: verdict, target: id });
}

function confirmEnd(order) {
  const { id, action, problem } = order;
  if (action === "mute") {
    const consequence = `This ends the mute of ${keysOf(order)}.`;
    return confirmCommand("Unmute", keysOf(order), consequence, { action: "unmute", target: id });
  }
  const subject = `the ${action === "accept" ? "accept of" : "verdict on"} ${keysOf(order)}`;
  const rest = id === problem ? ", and any mute or verdict for the whole problem" : "";
  const consequence = `This takes back ${subject}${rest}. The models are kept.`;
  confirmCommand("Undo", subject, consequence, { action: "undo", target: id });
}
