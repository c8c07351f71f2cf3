// One entity: its state, why it alerted, and its charts.

function explanation(incident) {
  const parts = incident.parts.length ? incident.parts : [{ words: incident.reason, share: null }];
  const lasted = incident.events > 1 ? counted(incident.events, "anomalous event") : "";
  const facts = [placeOf(incident), rarity(incident.p_value), lasted].filter(Boolean).join(" · ");
  const lines = parts.map(({ words, share }) =>
    element(
      "div",
      "part",
      element("span", "", words),
      ...(share === null ? [] : [meter(share), element("small", "", percent(share))]),
    ),
  );
  return [element("small", "", facts), ...lines];
}

// `at` is the place of the incident to explain; by default it is the latest.
function chosenIncident(entity, at) {
  return entity.incidents.find((incident) => incident.x === at) ?? entity.incidents[0];
}

function showEntity(entity, { key, at }, following) {
  byId("detail").classList.toggle("vacant", !entity);
  setText("entity-name", key === undefined ? "" : nameOf(key));
  if (!entity) {
    setText(
      "entity-empty",
      key === undefined ? "An entity's charts appear here." : "No results of this entity are held.",
    );
    return;
  }
  setText("entity-state", entity.state);
  byId("entity-state").dataset.tone = TONES[entity.state];
  setText(
    "entity-note",
    `${counted(entity.events, "event")}${following ? " · follows new incidents" : ""}`,
  );
  byId("entity-link").href = linkTo(key);
  byId("legend-labelled").hidden = !entity.labelled.length;
  const incident = chosenIncident(entity, at);
  setChildren(byId("why"), ...(incident ? explanation(incident) : []));
}
