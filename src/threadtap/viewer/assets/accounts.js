// Usage and cost, as the team's page and an agent's page both show them.
import { openCall } from "./address.js";
import { html } from "./dom.js";
import { count, duration, percent, shortId } from "./format.js";
import { isolated, link, table } from "./widgets.js";

/** A server that stated no counts did not state zero. */
const counted = (read) => (totals) => (totals.has_counts ? read(totals) : "unknown");

const FIGURES = [
  ["Calls", (totals) => count(totals.model_calls)],
  ["Tokens in", counted((totals) => count(totals.input_tokens))],
  ["Cached", counted((totals) => percent(totals.cached_tokens, totals.input_tokens))],
  ["Out", counted((totals) => count(totals.output_tokens))],
  ["Reasoning", counted((totals) => count(totals.reasoning_tokens))],
  ["Time", (totals) => duration(totals.seconds * 1000)],
  ["Cost", (totals) => totals.cost],
];

export function figures(totals) {
  const figure = ([name, read]) => html("div", {}, html("span", {}, name), html("b", {}, read(totals)));
  return html("div", { key: "figures", class: "figures" }, FIGURES.map(figure));
}

/** `rows` are pairs of a name and its totals. */
export function totalsTable(heading, rows) {
  const cells = ([name, totals]) => [name, ...FIGURES.map(([, read]) => read(totals))];
  return table([heading, ...FIGURES.map(([name]) => name)], rows.map(cells), "numbers");
}

export const callLink = (id) => link(shortId(id), () => openCall(id));

/** A titled part of a page. Its key keeps it in place when a part appears above it. */
export const part = (title, ...contents) => html("section", { key: title }, html("h3", {}, title), contents);

export function losses(accounts) {
  const misses = accounts.flatMap((account) => account.misses).map((miss) =>
    [callLink(miss.exchange), `cache miss (${miss.cause}): ${miss.detail}`, count(miss.lost_tokens), miss.cost]);
  const waste = accounts.flatMap((account) => account.waste).map((each) =>
    [callLink(each.exchange), each.detail, count(each.tokens), each.cost]);
  const rows = [...misses, ...waste];
  return rows.length > 0 && part("Cache misses and waste", table(["Call", "What", "Tokens", "Cost"], rows, "losses"));
}

export function failedCalls(session, calls) {
  const row = (call) => [
    callLink(call.id),
    isolated(session.labelOf(call.agent)),
    html("div", { class: `reason ${call.outcome}` }, call.failure),
  ];
  const rows = table(["Call", "Agent", "Why"], calls.map(row), "failures");
  return calls.length > 0 && part("Calls that failed or were cut short", rows);
}
