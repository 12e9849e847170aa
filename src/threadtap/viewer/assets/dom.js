// Builds the page from nodes. Captured text only ever becomes a text node.
"use strict";

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (node, ...children) => (node.replaceChildren(), fill(node, {}, children));
const span = (kind, ...children) => html("span", { class: kind }, ...children);
const note = (text) => html("p", { class: "note" }, text);
const pretty = (value) => html("pre", {}, JSON.stringify(value, null, 2));
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
const clock = (seconds) => (seconds ? new Date(seconds * 1000).toLocaleTimeString([], { hour12: false }) : "");
const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : ms < 120e3 ? `${(ms / 1e3).toFixed(1)} s` : `${Math.round(ms / 60e3)} min`);

/** The contents are made when first opened. */
function folded(summary, contents, attributes = {}) {
  const node = html("details", attributes, html("summary", {}, summary));
  const open = () => node.children.length === 1 && fill(node, {}, [contents()]);
  node.addEventListener("toggle", open);
  if (node.open) open();
  return node;
}

const table = (heads, rows) =>
  html("table", {}, html("tr", {}, heads.map((head) => html("th", {}, head))),
    rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell)))));
