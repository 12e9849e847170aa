// Views describe what the page should hold, and `patch` changes only what differs. A node that stays is never touched,
// which is what keeps a reader's scroll, focus and selection through an update. Captured text only becomes text nodes.

const SVG = "http://www.w3.org/2000/svg";
// Controls except tab and newline, and what is invisible or reorders the text around it.
// eslint-disable-next-line no-control-regex
const UNSEEN = /([\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}])/gu;

// Only a description made here has this mark, so no captured JSON can pass for one.
const TAG = Symbol("tag");

export const byId = (id) => document.getElementById(id);

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
const withPlainLines = (text) => String(text).replaceAll("\r\n", "\n");
const spelledOut = (text) => withPlainLines(text).replace(UNSEEN, (character) => `⟨${codeOf(character)}⟩`);

/**
 * An element's description. A function among the attributes handles that event. `key` tells siblings apart when their
 * order changes.
 */
export function html(tag, attributes = {}, ...children) {
  return { [TAG]: tag, attributes, children };
}

export function svg(tag, attributes = {}, ...children) {
  return { [TAG]: tag, attributes, children, namespace: SVG };
}

/** A `details` whose contents are made only while it is open. Whether it is open is the reader's choice from then on. */
export function folded(summary, contents, { open = false, ...attributes } = {}) {
  return { [TAG]: "details", attributes, children: [html("summary", {}, summary)], contents, startsOpen: open };
}

export function patch(parent, ...children) {
  const wanted = flattened(children, parent);
  const present = new Map([...parent.childNodes].map((node) => [node.slotName, node]));
  const slots = slotsOf(wanted);
  const kept = new Set(slots.map((slot) => present.get(slot)));
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  let next = parent.firstChild;
  wanted.forEach((child, at) => {
    const node = present.get(slots[at]) ?? Object.assign(create(child), { slotName: slots[at] });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    updateNode(node, child);
  });
}

function flattened(children, parent) {
  const given = children.flat(Infinity).filter((child) => child || child === 0);
  return given.flatMap((child) => (child[TAG] ? child : visibleText(child, parent)));
}

function visibleText(text, parent) {
  if (parent.namespaceURI === SVG) return spelledOut(text);
  const pieces = withPlainLines(text).split(UNSEEN);
  return pieces.map((piece, at) => (at % 2 ? html("span", { class: "control" }, codeOf(piece)) : piece)).filter(Boolean);
}

/** A name for each child that is the same on the next update: its key, or else its rank among those of its tag. */
function slotsOf(children) {
  const counts = new Map();
  return children.map((child) => {
    const name = `${child[TAG]} ${child.attributes?.key}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return `${name} ${counts.get(name)}`;
  });
}

function create(child) {
  if (!child[TAG]) return document.createTextNode("");
  const { [TAG]: tag, namespace } = child;
  const node = namespace ? document.createElementNS(namespace, tag) : document.createElement(tag);
  if (child.contents) {
    node.open = child.startsOpen;
    node.addEventListener("toggle", () => updateNode(node, node.drawn));
  }
  return node;
}

function updateNode(node, child) {
  if (!child[TAG]) {
    if (node.data !== child) node.data = child;
    return;
  }
  const before = node.drawn?.attributes ?? {};
  node.drawn = child;
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    if (name !== "key" && before[name] !== child.attributes[name]) setAttribute(node, name, child.attributes[name]);
  }
  patch(node, child.children, node.open && child.contents?.());
}

function setAttribute(node, name, value) {
  if (typeof value === "function") node[`on${name}`] = value;
  else if (name === "style") node.style.cssText = value; // the page's policy forbids the attribute, not the property
  else if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, name === "title" || name === "aria-label" ? spelledOut(value) : value);
}
