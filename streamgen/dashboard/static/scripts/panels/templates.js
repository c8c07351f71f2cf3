// An entity's log templates, each with its lines over time. The new ones come first.

function bars(counts) {
  const most = Math.max(...counts, 1);
  const bar = (count) => {
    const node = element("i", count ? "" : "none");
    node.style.height = `${Math.max((100 * count) / most, 8).toFixed(0)}%`;
    return node;
  };
  return element("span", "bars", ...counts.map(bar));
}

function showTemplates(entity) {
  const templates = entity?.templates;
  byId("templates").hidden = !templates?.rows.length;
  if (byId("templates").hidden) return;
  const { rows, span, count } = templates;
  const hasFields = new Set(rows.map(({ field }) => field)).size > 1;
  const shown = rows.length < count ? `${rows.length} of ${whole(count)}` : whole(count);
  const [from, until] = span.map((x) => placeOf(entity.unit, x));
  setText("templates-note", `${shown}, with their lines from ${from} to ${until}`);
  const rowOf = ({ field, text, first, is_new: isNew, counts }) =>
    element(
      "li",
      isNew ? "new" : "",
      element(
        "span",
        "",
        isNew ? element("b", "", `new at ${placeOf(entity.unit, first)}`) : null,
        element("code", "", isolated(hasFields ? `${field}: ${text}` : text)),
      ),
      bars(counts),
      element("small", "", whole(counts.reduce((sum, own) => sum + own, 0))),
    );
  setChildren(byId("template-rows"), ...rows.map(rowOf));
}
