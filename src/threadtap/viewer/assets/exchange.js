// One exchange, tab by tab.

const LATEST_ITEMS = 30, LONG_TEXT = 1200;
const pick = (values, slices) => slices.flatMap(([start, end]) => values.slice(start, end));

function itemCard(item, mark = "") {
  const summary = [span("title", item.title), span("gist", item.text.slice(0, 160))];
  const open = !item.preamble && !item.bridge && item.text.length < LONG_TEXT;
  return folded(summary, () => [html("pre", {}, item.text), folded("JSON", () => pretty(item.json))],
    { class: `item ${mark}`, open: open && "" });
}

function itemCards(items, markOf = () => "") {
  const earlier = items.slice(0, -LATEST_ITEMS), cards = (some) => some.map((item) => itemCard(item, markOf(item)));
  return [earlier.length > 0 && folded(plural(earlier.length, "earlier item"), () => cards(earlier), { class: "item" }),
    ...cards(items.slice(-LATEST_ITEMS))];
}

/** What the model read and wrote, unless the proxy answered in its place. */
function conversationTab(detail, values, withSteps) {
  const side = detail.server || detail.client;
  const items = pick(values, side.items).filter((item) => withSteps || detail.local || !item.bridge);
  const preamble = items.filter((item) => item.preamble);
  return [
    preamble.length > 0 && folded(`Instructions and tools (${plural(preamble.length, "item")})`, () => itemCards(preamble), { class: "item" }),
    itemCards(items.filter((item) => !item.preamble)), side.request_text && html("pre", {}, side.request_text),
    html("h3", { id: "reply" }, detail.local ? "threadtap's reply" : "Reply"),
    pick(values, side.output).map((item) => itemCard(item, "reply")), side.reply_text && html("pre", {}, side.reply_text),
  ];
}

function toolCard(tool) {
  const isMarked = JSON.stringify(tool.parameters || {}).includes('"encrypted":true');
  const summary = [span("title", tool.name || tool.type), isMarked && span("badge sealed", "encrypted marker")];
  const { description, tools, ...rest } = tool;
  return Array.isArray(tools)
    ? folded(summary, () => tools.map(toolCard), { class: "item", open: "" })
    : folded(summary, () => [html("pre", {}, String(description ?? "")), pretty(rest)], { class: "item" });
}

/** One column where the proxy changed nothing, else Codex's side beside the server's. */
function eachSide(detail, draw) {
  if (!detail.server) return draw(detail.client, detail.client);
  const column = (title, side, other) => html("div", {}, html("h3", {}, title), draw(side, other));
  return html("div", { class: "columns" },
    column("Codex", detail.client, detail.server), column("The server", detail.server, detail.client));
}

const toolsTab = (detail, values) => eachSide(detail, (side) => pick(values, side.tools).map((tool) => toolCard(tool.json)));

const classificationTab = (detail) => eachSide(detail, (side) => side.verdicts.map(([name, verdict, evidence]) =>
  html("div", { class: "verdict" }, span("dim", `${name} `), html("b", {}, verdict),
    html("ul", {}, evidence.map((line) => html("li", {}, line))))));

function tokensTab(detail, values) {
  const found = [...pick(values, detail.client.items).flatMap((item) => item.tokens), ...detail.tokens];
  const size = (token) => (token.format === "fernet" ? `${token.plaintext_bytes_min}–${token.plaintext_bytes_max}` : "");
  const rows = found.map((token) => [token.fingerprint, token.position === token.holder ? token.holder : `${token.position}: ${token.holder}`,
    token.issued_at || "not Fernet",
    token.decoded_bytes, token.ciphertext_bytes, size(token)]);
  return rows.length
    ? table(["Fingerprint", "Where", "Issued", "Bytes", "Ciphertext", "Plaintext"], rows)
    : note("This exchange holds no encrypted token.");
}

const eventsTab = (detail) => eachSide(detail, (side) => [
  folded(side.request_line, () => [pretty(side.headers), pretty(side.parameters)], { class: "item" }),
  folded(`Status ${side.status ?? "unknown"}`, () => pretty(side.reply_headers), { class: "item" }),
  ...side.events.map((event) => folded(String(event.type), () => pretty(event), { class: "event" })),
]);

function sidesTab(detail, values) {
  if (!detail.server) return note(detail.local ? "threadtap answered this itself." : "The proxy changed nothing.");
  return eachSide(detail, (side, other) => {
    const shared = new Set(pick(values, [...other.items, ...other.output]));
    const markOf = (item) => (shared.has(item) ? "same" : "differs");
    return [...itemCards(pick(values, side.items), markOf), html("h3", {}, "Reply"), ...itemCards(pick(values, side.output), markOf)];
  });
}

function diffTab(detail) {
  if (!detail.previous) return note("This is the thread's first request.");
  const line = (text) => html("div", { class: { "+": "added", "-": "removed" }[text[0]] }, text);
  return [
    note(`Since request ${detail.previous.slice(0, 8)}: ${plural(detail.changes.length + detail.more_changes, "change")}.`),
    detail.changes.map((change) => folded([span(change.change, `${change.change} ${change.section} `), change.name],
      () => html("pre", {}, change.lines.map(line)), { class: "item", open: change.section === "item" && "" })),
    detail.more_changes > 0 && note("`threadtap diff` shows the rest."),
  ];
}

const TABS = {
  Conversation: conversationTab, Tools: toolsTab, Classification: classificationTab, Tokens: tokensTab,
  Events: eventsTab, "Both sides": sidesTab, Diff: diffTab,
};

function drawExchange({ detail, values }, who, tab, withSteps, chooseTab) {
  const { input, cached, output } = detail.usage;
  const facts = [detail.outcome, detail.transport, detail.duration_ms != null && duration(detail.duration_ms),
    input > 0 && `${count(input)} tokens in, ${percent(cached, input)} cached, ${count(output)} out`];
  const button = (name) => html("button", { role: "tab", "aria-selected": String(name === tab), click: () => chooseTab(name) }, name);
  return [
    html("h2", {}, who, " ", span("dim", `exchange ${detail.id.slice(0, 8)} · ${clock(detail.started_at)}`)),
    html("p", {}, detail.headline), html("p", { class: "dim" }, facts.filter(Boolean).join(" · ")),
    detail.failure && html("p", { class: "removed" }, detail.failure),
    html("div", { role: "tablist" }, Object.keys(TABS).map(button)),
    html("div", { role: "tabpanel", tabindex: 0 }, TABS[tab](detail, values, withSteps)),
  ];
}
