"use strict";
// Elements and figures. Text enters the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null));
  return node;
}

const link = (href, className, ...children) =>
  Object.assign(element("a", className, ...children), { href });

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

const WHOLE = new Intl.NumberFormat("en-US");
const whole = (number) => WHOLE.format(Math.round(number));
const counted = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;
const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;
const nameOf = (key) => key ?? "All events";
const keyWithin = (rows, key) => rows.find((row) => row.key === key) ?? null;

// Names tend to differ at the end, so it is the middle that gives way.
function shortened(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const head = Math.floor(length / 3);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - length).join("")}`;
}

const nameNode = (key, length = 120) =>
  Object.assign(element("bdi", "name", shortened(nameOf(key), length)), { title: nameOf(key) });

const RIGHT_TO_LEFT = "[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc]+";
const RIGHT_TO_LEFT_WORDS = new RegExp(`${RIGHT_TO_LEFT}(?: ${RIGHT_TO_LEFT})*`, "g");

// A right-to-left word in a sentence would otherwise carry off the figures that follow it.
const isolated = (text) =>
  text
    .replace(/[\u200f\u202a-\u202e\u2066-\u2069]/g, "")
    .replace(RIGHT_TO_LEFT_WORDS, "\u2068$&\u2069");
