// Mute and accept, where the server allows them. Each asks first, and says what came of it.

function showCommands(view, entity, incident) {
  byId("mute").hidden = !view.commands;
  // Only the pipeline's own record says what would be accepted.
  byId("accept").hidden = !view.commands || !incident?.written || incident.status === "accepted";
  const rows = (entity?.mutes ?? []).map(({ id, start, until, keys, note }) => {
    const words = `Muted from ${moment(start)} until ${moment(until)}${note && `: ${note}`}`;
    const end = element("button", "", "Unmute");
    end.onclick = () =>
      confirmCommand("Unmute", `This ends the mute of ${keys.join(", ")}.`, {
        action: "unmute",
        target: id,
      });
    end.dataset.mute = id;
    return element("p", "", element("span", "", isolated(words)), view.commands ? end : null);
  });
  setChildren(byId("mutes"), ...rows);
}

function confirmCommand(verb, consequence, order) {
  const dialog = byId("command");
  setText("command-words", isolated(consequence));
  setText("command-verb", verb);
  byId("command-lasts").hidden = order.action !== "mute";
  byId("command-why").hidden = order.action === "unmute";
  byId("command-note").value = dialog.returnValue = "";
  dialog.onclose = async () => {
    if (dialog.returnValue !== "give") return;
    const details = {
      seconds: Number(byId("command-seconds").value),
      note: byId("command-note").value,
    };
    setText("outcome", `${verb}: waiting for the workers…`);
    try {
      setText("outcome", `${verb}: ${(await source.command({ ...order, ...details })).outcome}`);
    } catch (error) {
      setText("outcome", `${verb} was not confirmed: ${error.message}`);
    }
  };
  dialog.showModal();
}

function confirmMute(key) {
  const consequence = `While “${nameOf(key)}” is muted, it is scored, but teaches its model nothing and never alerts.`;
  confirmCommand("Mute", consequence, { action: "mute", key });
}

function confirmAccept({ id, key, message }) {
  const consequence = `This ends the incident, and the like of “${message}” is normal for ${nameOf(key)} from now on.`;
  confirmCommand("Accept", consequence, { action: "accept", target: id });
}
