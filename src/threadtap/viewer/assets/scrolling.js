// Brings what the reader has chosen into view. Nothing else ever moves what is in sight.
import { place } from "./address.js";
import { byId } from "./dom.js";

const ROOM = 40; // pixels left around a thing that is scrolled to
const revealed = new Map();

/** Once for each choice, and as soon as its node is there. */
function reveal(what, choice, node, scroll) {
  if (!choice) revealed.delete(what);
  if (!choice || !node || revealed.get(what) === choice) return;
  revealed.set(what, choice);
  scroll(node);
}

/** The axis and the agents' rows stay put above the lanes, so the browser's own idea of "in view" is of no use. */
function scrollTimelineTo(node) {
  const team = byId("team");
  const box = node.getBoundingClientRect();
  const { right: left, bottom: top } = byId("corner").getBoundingClientRect();
  const frame = team.getBoundingClientRect();
  const [right, bottom] = [frame.left + team.clientWidth, frame.top + team.clientHeight];
  if (box.top < top + ROOM / 3 || box.bottom > bottom - ROOM / 3) team.scrollTop += (box.top + box.bottom - top - bottom) / 2;
  if (box.left < left || box.left > right - ROOM) team.scrollLeft += box.left - left - 2 * ROOM;
}

/** To what the search found, or else to where the reply begins. */
function scrollPanel(panel) {
  const found = [...panel.querySelectorAll(".found")].at(-1);
  const target = found ?? byId("reply");
  if (!target) return;
  const offset = target.getBoundingClientRect().top - panel.getBoundingClientRect().top;
  panel.scrollTop += offset - panel.clientHeight * (found ? 0.1 : 0.5);
}

/** The browser keeps a list in place when it grows above what is in sight, but not one that is sticky. */
export function keepingLanesInPlace(redraw) {
  const top = byId("corner").getBoundingClientRect().bottom;
  const anchor = [...byId("agents").children].find((row) => row.getBoundingClientRect().top >= top);
  const before = anchor?.getBoundingClientRect().top;
  redraw();
  if (anchor?.isConnected && byId("team").scrollTop) byId("team").scrollTop += anchor.getBoundingClientRect().top - before;
}

export function revealChoices() {
  const find = (selector) => document.querySelector(selector);
  const within = (choice) => choice && `${place.session} ${choice}`;
  const nearest = (node) => node.scrollIntoView({ block: "nearest" });
  const panel = find("[role=tabpanel]");
  const agents = (selector) => [...document.querySelectorAll(selector)].find((node) => node.dataset.agent === place.agent);
  const lane = place.agent && (agents(".bar") ?? agents(".life"));

  reveal("session", place.session, find("#sessions [aria-current=true]"), nearest);
  reveal("team", place.session, byId("team"), (team) => team.scrollTo(0, 0));
  reveal("story", place.q || within(place.agent) || place.session, byId("story"), (story) => story.scrollTo(0, 0));
  reveal("agent", within(place.agent), lane, scrollTimelineTo);
  reveal("call", within(place.call), find(".call.chosen"), scrollTimelineTo);
  reveal("card", within(`${place.q} ${place.agent} ${place.message || place.call}`), find("#story .chosen"), nearest);
  reveal("panel", panel, panel, scrollPanel);
}
