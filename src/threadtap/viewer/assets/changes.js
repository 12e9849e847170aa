// Changes, as two columns that stay in line or as one column of a diff.
import { folded, html } from "./dom.js";
import { plural } from "./format.js";
import { sharedLength } from "./session.js";
import { isolated, span } from "./widgets.js";

const LATEST_CHANGES = 40;
const LONG_CHANGE = 1500; // characters, from which a change starts folded
const SIGNS = { "+": "added", "-": "removed" };

function changeCard(change, contents) {
  const summary = [span(`title ${change.change}`, `${change.change} ${change.section}`), isolated(change.name)];
  const isWholeTool = change.section === "tool" && change.change !== "changed";
  const open = !change.bridge && !isWholeTool && change.lines.join("").length < LONG_CHANGE;
  return folded(summary, () => contents(change), { class: "item change", open });
}

/** Only the changes to a long history are gathered under a fold: those to tools and parameters are all in sight. */
function changeCards(changes, contents) {
  const earlier = new Set(changes.filter((change) => change.section === "item").slice(0, -LATEST_CHANGES));
  const [first] = earlier;
  const cards = () => [...earlier].map((change) => changeCard(change, contents));
  return changes.map((change) => {
    if (change === first) return folded(`${plural(earlier.size, "change")} to earlier items`, cards, { class: "item" });
    return !earlier.has(change) && changeCard(change, contents);
  });
}

/** Rows of what was removed beside what took its place. A line with no sign heads the rows below it. */
function pairedLines(lines) {
  const blocks = [];
  for (const line of lines) {
    const [sign, text] = [line[0], line.slice(2)];
    const last = blocks.at(-1);
    if (sign === " ") blocks.push({ heading: text });
    else if (!last || last.heading || (sign === "-" && last["+"].length)) blocks.push({ "-": [], "+": [], [sign]: [text] });
    else last[sign].push(text);
  }
  return blocks.flatMap((block) => {
    if (block.heading) return block;
    const length = Math.max(block["-"].length, block["+"].length);
    return Array.from({ length }, (_, at) => ({ before: block["-"][at], after: block["+"][at] }));
  });
}

/** Marks the stretch in which `text` differs from `other`. */
function withDifference(text, other) {
  if (other == null) return text;
  const [own, others] = [[...text], [...other]];
  const start = sharedLength(own, others);
  const end = own.length - sharedLength(own.slice(start).reverse(), others.slice(start).reverse());
  const piece = (from, to) => own.slice(from, to).join("");
  return [piece(0, start), html("mark", {}, piece(start, end)), piece(end)];
}

function cell(sign, text, other) {
  if (text == null) return html("div", { class: "absent" });
  return html("pre", { class: SIGNS[sign], "data-sign": sign }, withDifference(text, other));
}

function inColumns(change) {
  return html("div", { class: "sides" }, pairedLines(change.lines).map(({ heading, before, after }) =>
    (heading ? html("pre", { class: "heading" }, heading) : [cell("-", before, after), cell("+", after, before)])));
}

function inOneColumn(change) {
  const line = (text) => (SIGNS[text[0]] ? cell(text[0], text.slice(2)) : html("pre", { class: "heading" }, text));
  return html("div", {}, change.lines.map(line));
}

export const sideBySide = (changes) => changeCards(changes, inColumns);
export const unified = (changes) => changeCards(changes, inOneColumn);
