"use strict";
// Elements and figures. Text enters the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null));
  return node;
}

// Leaves unchanged text alone, so that a selection survives a refresh.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function setChildren(node, ...children) {
  const same = children.length === node.childNodes.length;
  if (!same || children.some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...children);
  }
}

function meter(fraction, className = "") {
  const fill = element("i", className);
  fill.style.width = `${(100 * Math.min(Math.max(fraction, 0), 1)).toFixed(1)}%`;
  return element("span", "meter", fill);
}

const whole = (number) => Math.round(number).toLocaleString("en-US");
const counted = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;
const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;
const nameOf = (key) => key ?? "All events";

function ago(seconds) {
  if (seconds < 1) return "just now";
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

function moment(milliseconds) {
  return `${new Date(milliseconds).toISOString().slice(0, 19).replace("T", " ").replace(/:00$/, "")} UTC`;
}

const placeOf = (incident) => (incident.timed ? moment(incident.x) : `no. ${whole(incident.x)}`);

function rarity(pValue) {
  if (pValue === null) return "";
  return pValue < 1e-9
    ? "rarer than 1 in a billion"
    : `1 in ${whole(Number((1 / pValue).toPrecision(2)))}`;
}

// An entity's address, and optionally one of its incidents. A null key is the stream with no keys.
function linkTo(key, x = null) {
  const query = new URLSearchParams(key === null ? { all: "" } : { key });
  if (x !== null) query.set("at", x);
  return `#${query}`;
}
