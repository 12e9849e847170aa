// The small pieces that every view uses.
import { html } from "./dom.js";

export const span = (kind, ...children) => html("span", { class: kind }, children);
export const note = (...children) => html("p", { class: "note" }, children);
export const badge = (kind, text = kind) => span(`badge ${kind}`, text);
export const pretty = (value) => html("pre", {}, JSON.stringify(value, null, 2));
export const link = (text, click) => html("button", { class: "link", click }, text);

/** Captured text inside a label of ours, whose order it cannot change. */
export const isolated = (text) => html("bdi", {}, text);

export function table(heads, rows, kind) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", { class: kind }, row("th", heads), rows.map((cells) => row("td", cells)));
}

/** Works as a button, but its text can be selected. */
export function card(attributes, open, ...children) {
  const click = (event) => {
    const selection = getSelection();
    if (selection.isCollapsed || !event.currentTarget.contains(selection.anchorNode)) open();
  };
  const keydown = (press) => {
    if (press.key !== "Enter" && press.key !== " ") return;
    press.preventDefault();
    open();
  };
  return html("div", { role: "button", tabindex: 0, click, keydown, ...attributes }, children);
}

export const classes = (...names) => names.filter(Boolean).join(" ");
