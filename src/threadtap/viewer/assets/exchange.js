// One exchange: what became of it, and its tabs.
import { go, openAgent, place } from "./address.js";
import { html } from "./dom.js";
import { clock, count, duration, joined, percent, shortId } from "./format.js";
import { TABS } from "./tabs.js";
import { callName, missText } from "./timeline.js";
import { badge, isolated, link, note, span } from "./widgets.js";

const OUTCOME_BADGES = { failed: "failed", cut: "cut short", running: "running" };

function heading(session, call) {
  return html("h2", {},
    call.agent && link(isolated(session.labelOf(call.agent)), () => openAgent(call.agent)),
    OUTCOME_BADGES[call.outcome] && badge(call.outcome, OUTCOME_BADGES[call.outcome]),
    " ",
    span("dim", joined(`${callName(call)} ${shortId(call.id)}`, clock(call.started_at))));
}

function facts(detail) {
  const { input, cached, output } = detail.usage;
  return joined(
    detail.outcome,
    detail.transport,
    detail.duration_ms != null && duration(detail.duration_ms),
    input > 0 && `${count(input)} tokens in, ${percent(cached, input)} cached, ${count(output)} out`,
    detail.provider,
  );
}

function tabbed(call, opened) {
  const chosen = TABS.has(place.tab) ? place.tab : "conversation";
  const button = ([name, { title }]) =>
    html("button", { role: "tab", "aria-selected": String(name === chosen), click: () => go({ tab: name }) }, title);
  // Under a new key the panel is made afresh, so that one exchange's open folds and scroll do not pass to the next.
  const key = [call.id, chosen, place.steps, place.q].join(" ");
  return [
    html("div", { key: "tabs", role: "tablist" }, [...TABS].map(button)),
    html("div", { key, role: "tabpanel", class: "page", tabindex: 0 }, TABS.get(chosen).draw(opened)),
  ];
}

export function exchangePage(session, call, { value: opened, error }) {
  if (call.outcome === "running") {
    const waited = Math.max(0, Math.round(Date.now() / 1000 - call.started_at));
    return [heading(session, call), note(`In flight for ${waited} s. It opens here when it has ended.`)];
  }
  if (!opened) return [heading(session, call), note(error?.message ?? "Loading…")];
  const { detail } = opened;
  return [
    heading(session, call),
    html("p", { key: "headline", class: "gist", title: detail.headline }, detail.headline),
    html("p", { key: "facts", class: "dim gist" }, facts(detail)),
    call.miss && html("p", { key: "miss", class: "changed gist", title: missText(call.miss) }, `▲ ${missText(call.miss)}`),
    detail.failure && html("p", { key: "failure", class: `reason ${call.outcome}` }, detail.failure),
    tabbed(call, opened),
  ];
}
