// The mutes, accepts and verdicts that are in force.

const MOST_ORDERS = 100;
// `accepts` has each incident that a person has accepted: "waiting", "confirmed" or "undone".
const orders = { stamp: null, rows: [], accepts: new Map(), verdicts: new Map() };

const isAccepted = ({ id }) => ["waiting", "confirmed"].includes(orders.accepts.get(id));
const verdictOn = ({ id }) => orders.verdicts.has(id) && `called ${orders.verdicts.get(id)}`;

function takeOrders({ in_force: given }) {
  if (!given) return;
  const [accepts, verdicts] = [new Map(given.accepts), new Map(given.verdicts)];
  Object.assign(orders, { ...given, accepts, verdicts });
}

// A key is escaped to make a pattern of it, as "a[*]" for "a*".
const unescaped = (pattern) => pattern.replace(/\[([*?[])\]/g, "$1");

function keysOf({ action, keys, key_count: count }) {
  const names = keys.map((key) => (action === "mute" ? unescaped(key) || null : key));
  const more = count > keys.length ? ` and ${whole(count - keys.length)} more` : "";
  return names.map((key) => shortened(nameOf(key), 60)).join(", ") + more;
}

function orderRow(order, view) {
  const { action, verdict, incident, problem, start, until, given, note } = order;
  const title = { mute: "Muted", accept: "Accepted", feedback: `Called ${verdict}` }[action];
  const subject = problem ? { problem } : incident && { incident };
  const words = isolated(`${title}: ${keysOf(order)}`);
  const facts = [
    action === "mute" ? `From ${moment(start)} until ${moment(until)}` : moment(given),
    order.is_waiting && "waiting for a worker",
    note,
  ];
  const end = element("button", "", action === "mute" ? "Unmute" : "Undo");
  end.dataset.order = JSON.stringify(order);
  return element(
    "div",
    `order ${action}`,
    subject ? link(linkTo(subject), "", words) : element("span", "", words),
    element("small", "", isolated(facts.filter(Boolean).join(" · "))),
    view.commands ? end : null,
  );
}

function showOrders(view, search) {
  const needle = search.toLowerCase();
  const matches = (order) => `${keysOf(order)} ${order.note}`.toLowerCase().includes(needle);
  const [total, rows] = [orders.rows.length, orders.rows.filter(matches).slice(0, MOST_ORDERS)];
  byId("in-force").hidden = !total;
  setText("orders-note", `${rows.length < total ? `${rows.length} of ` : ""}${whole(total)}`);
  setChildren(byId("orders"), ...rows.map((order) => orderRow(order, view)));
}
