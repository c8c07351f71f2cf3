// Lists of links that change under the user's hands. Each is one tab stop, and arrows move in it.

// Keeps each link's element from one refresh to the next, so that clicks and focus are not lost.
function showList(node, rows, emptyText) {
  const before = [...node.children];
  const kept = new Map(before.map((row) => [row.dataset.id, row]));
  const focused = before.find((row) => row === document.activeElement);
  // Rows under the pointer stay where they are, so that a click lands on the one that was meant.
  const still =
    node.id !== "problems" && matchMedia("(hover: hover)").matches && node.matches(":hover");
  const links = rows.map(({ id, href, className, isShown, children }) => {
    const row = kept.get(id) ?? element("a");
    Object.assign(row, { href, className }).dataset.id = id;
    row.setAttribute("aria-current", isShown);
    setChildren(row, ...children);
    return row;
  });
  for (const row of before) if (!links.includes(row)) row.remove();
  links.forEach((row, i) => {
    if (node.children[i] !== row && !(still && row.isConnected))
      node.insertBefore(row, node.children[i] ?? null);
  });
  const heir = links[Math.min(before.indexOf(focused), links.length - 1)];
  const stop = focused?.isConnected ? focused : (heir ?? shownRow(node) ?? links[0]);
  for (const row of links) row.tabIndex = row === stop ? 0 : -1;
  if (focused && stop !== document.activeElement) stop?.focus({ preventScroll: true });
  node.dataset.empty = emptyText;
}

const shownRow = (node) => node.querySelector('[aria-current="true"]');

// Scrolls the list, and never the page.
function revealShown(node) {
  const [row, box] = [shownRow(node)?.getBoundingClientRect(), node.getBoundingClientRect()];
  if (row && (row.top < box.top || row.bottom > box.bottom)) node.scrollTop += row.top - box.top;
}

for (const list of document.querySelectorAll(".list")) {
  list.onkeydown = (event) => {
    const next = {
      ArrowDown: event.target.nextElementSibling,
      ArrowUp: event.target.previousElementSibling,
      Home: list.firstElementChild,
      End: list.lastElementChild,
    }[event.key];
    if (!next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
}
