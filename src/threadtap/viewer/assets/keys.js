// The keyboard.
import { NOTHING_CHOSEN, adjust, go, openAgent, openCall, openMessage, openSession, openTeam, place } from "./address.js";
import { byId } from "./dom.js";
import { clearSearchBox } from "./search.js";
import { TABS } from "./tabs.js";

const SCROLLING_KEYS = ["ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End", " "];

function step(list, isChosen, by, choose) {
  const next = list?.[Math.max(0, list.findIndex(isChosen) + by)];
  if (next) choose(next);
}

export function openNextFailure(session, outcome) {
  const failures = session.failures.filter((call) => !outcome || call.outcome === outcome);
  const next = failures[(failures.findIndex(({ id }) => id === place.call) + 1) % failures.length];
  if (next) go({ ...NOTHING_CHOSEN, call: next.id, tab: "" });
}

function stepMessage({ session }, by) {
  if (!place.q) return step(session?.eventsOf(place.agent), ({ key }) => key === place.message, by, openMessage);
  const hits = [...document.querySelectorAll(".hit")];
  const edge = (by > 0 ? hits.findLast : hits.find).call(hits, (hit) => hit.classList.contains("chosen"));
  return step(hits, (hit) => hit === edge, by, (hit) => hit.click());
}

function stepCall({ session }, by) {
  const calls = session?.visibleCalls(place.steps).filter((call) => !place.agent || call.agent === place.agent);
  step(calls, ({ id }) => id === place.call, by, ({ id }) => openCall(id));
}

function stepAgent({ session }, by) {
  step(session?.agents, ({ path }) => path === place.agent, by, ({ path }) => openAgent(path));
}

function stepSession({ sessions }, by) {
  step(sessions, ({ id }) => id === place.session, by, ({ id }) => openSession(id));
}

function escape() {
  if (byId("keys").open) return byId("keys").close();
  clearSearchBox();
  return place.q || place.agent ? go({ q: "", hits: "", agent: "" }) : adjust({});
}

const KEYS = {
  j: (shown) => stepMessage(shown, 1),
  k: (shown) => stepMessage(shown, -1),
  ArrowRight: (shown) => stepCall(shown, 1),
  ArrowLeft: (shown) => stepCall(shown, -1),
  n: (shown) => stepAgent(shown, 1),
  p: (shown) => stepAgent(shown, -1),
  "]": (shown) => stepSession(shown, 1),
  "[": (shown) => stepSession(shown, -1),
  e: ({ session }) => session && openNextFailure(session),
  u: openTeam,
  f: () => byId("follow").click(),
  b: () => byId("steps").click(),
  t: () => byId("theme").click(),
  "?": () => byId("help").click(),
  "/": () => byId("search").focus(),
  Escape: escape,
  ...Object.fromEntries([...TABS.keys()].map((tab, index) => [index + 1, () => go({ tab })])),
};

/** `shown` gives the sessions and the open one. `onScroll` hears of a key that scrolls. */
export function watchKeys(shown, onScroll) {
  addEventListener("keydown", (press) => {
    const isTyping = press.target === byId("search") && press.key !== "Escape";
    if (isTyping || press.ctrlKey || press.metaKey || press.altKey) return;
    if (SCROLLING_KEYS.includes(press.key) && !press.target.closest("header")) onScroll();
    if (!Object.hasOwn(KEYS, press.key)) return;
    press.preventDefault();
    KEYS[press.key](shown());
  });
}
