// The items of a conversation, and the tools, as cards that open.
import { place } from "./address.js";
import { folded, html } from "./dom.js";
import { asText, plural } from "./format.js";
import { holdsWords, wordsOf } from "./source.js";
import { badge, classes, isolated, note, pretty, span } from "./widgets.js";

const LATEST_ITEMS = 30;
const LONG_TEXT = 1200;

/** The values that a list of [start, end] stands for. */
export const pick = (values, slices) => slices.flatMap(([start, end]) => values.slice(start, end));

/** A list that grows with its thread is a chain of links, each with the link before it and what it adds. */
export function unchain(values, links, last) {
  const runs = [];
  for (let at = last; at != null; at = links[at][0]) runs.push(pick(values, links[at][1]));
  return runs.reverse().flat();
}

const isFound = (item) => Boolean(place.q) && holdsWords(item, wordsOf(place.q));

function picture(url) {
  return url ? html("img", { src: url, alt: "An image in this item" }) : note("An image that the capture does not hold.");
}

export function itemCard(item, kind) {
  const summary = [span("title", isolated(item.title)), span("gist", isolated(item.text.slice(0, 160)))];
  const isPlain = !item.preamble && !item.bridge && item.text.length < LONG_TEXT;
  const contents = () => [html("pre", {}, item.text), item.images.map(picture), folded("JSON", () => pretty(item.json))];
  return folded(summary, contents, { class: classes("item", kind, isFound(item) && "found"), open: isPlain || isFound(item) });
}

/** A group is open if the search has found something in it that the items in sight do not hold. */
export function itemGroup(title, items, inSight) {
  const open = items.some(isFound) && !inSight.some(isFound);
  return items.length > 0 && folded(title, () => items.map((item) => itemCard(item)), { key: title, class: "item", open });
}

export function itemCards(items, inSight) {
  const [earlier, latest] = [items.slice(0, -LATEST_ITEMS), items.slice(-LATEST_ITEMS)];
  return [
    itemGroup(plural(earlier.length, "earlier item"), earlier, [...latest, ...inSight]),
    latest.map((item) => itemCard(item)),
  ];
}

export function toolCard(tool) {
  const isMarked = JSON.stringify(tool.parameters ?? {}).includes('"encrypted":true');
  const summary = [span("title", isolated(asText(tool.name ?? tool.type))), isMarked && badge("sealed", "encrypted marker")];
  const { description, tools, ...rest } = tool;
  if (Array.isArray(tools)) return folded(summary, () => tools.filter(Boolean).map(toolCard), { class: "item", open: true });
  return folded(summary, () => [html("pre", {}, asText(description ?? "")), pretty(rest)], { class: "item" });
}
