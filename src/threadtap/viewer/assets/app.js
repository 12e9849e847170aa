// What is chosen, the lists, the keys, and following a session that is running.

const POLL_MS = 1000, TYPING_MS = 150;
const embedded = JSON.parse(byId("data").textContent);
const source = embedded ? embeddedSource(embedded) : liveSource();
const [linkedSession, linkedCall] = location.hash.slice(1).split("/").map(decodeURIComponent);
const state = {
  sessions: [], session: linkedSession, followsLatest: !linkedSession, drawn: "",
  agents: [], events: [], calls: [], agent: null, event: null, call: linkedCall, opened: null, tab: "Conversation",
};

const withSteps = () => byId("steps").checked;
const labelOf = (path) => state.agents.find((agent) => agent.path === path)?.label ?? path;
const agentOf = (call) => state.agents.find((agent) => (agent.thread || "") === call?.thread);
const visibleCalls = () => state.calls.filter((call) => withSteps() || !call.local || call.status >= 400);
const visibleEvents = () => state.events.filter((event) => !state.agent || [event.sender, event.recipient].includes(state.agent));
const report = (error) => show(byId("state"), span("removed", error instanceof TypeError ? "The viewer has stopped." : error.message));

function drawSessions() {
  show(byId("sessions"), state.sessions.map((session) =>
    html("button", { "aria-current": String(session.id === state.session), click: () => chooseSession(session.id) },
      span("name", session.title || session.id),
      span("dim", session.started_at ? `${new Date(session.started_at * 1000).toLocaleDateString()} ${clock(session.started_at)}` : "undated"),
      span("dim", `${plural(session.threads, "agent")} · ${plural(session.model_calls, "call")} · ${session.mode}`))),
  source.about && note(source.about));
}

function agentRow(agent) {
  const name = agent.depth ? agent.label.split("/").pop() : agent.label;
  const use = `${count(agent.input_tokens)} in · ${percent(agent.cached_tokens, agent.input_tokens)} cached · ${count(agent.output_tokens)} out`;
  const version = agent.mode === "observe" ? agent.version : `${agent.version} → ${agent.mode}`;
  const row = html("button", { role: "treeitem", "aria-level": agent.depth + 1, "aria-selected": String(agent.path === state.agent),
    title: [agent.label, agent.role, agent.model].filter(Boolean).join("\n"), click: () => chooseAgent(agent.path === state.agent ? null : agent.path) },
  html("span", {}, agent.depth > 0 && span("dim", "└ "), html("b", {}, name), span(`badge ${agent.status}`, agent.status)),
  span("dim", [agent.model, version].filter(Boolean).join(" · ")), span("dim", use));
  row.style.paddingLeft = `${12 + 16 * agent.depth}px`;
  return row;
}

function drawTeam() {
  const timeline = byId("timeline"), followsEnd = timeline.scrollLeft > 0 && timeline.scrollLeft + timeline.clientWidth >= timeline.scrollWidth - 4;
  const steps = state.calls.length - state.calls.filter((call) => !call.local).length;
  show(byId("agents"), html("div", { class: "dim" }, plural(state.agents.length, "agent"), steps > 0 && ` · ${plural(steps, "bridge step")}`), state.agents.map(agentRow));
  show(timeline, drawTimeline(state.agents, visibleCalls(), state.events, timeline.clientWidth, (id) => openCall(id), openEvent));
  if (followsEnd) timeline.scrollLeft = timeline.scrollWidth;
}

function drawStory() {
  if (byId("search").value.trim()) return;
  const card = (event) => html("button", { class: `card ${event.kind}`, "data-event": event.index, click: () => openEvent(event) },
    html("span", {}, span("kind", event.kind), ` ${labelOf(event.sender)} → ${labelOf(event.recipient)} `, span("dim", clock(event.at))),
    event.encrypted ? html("span", {}, span("badge sealed", "encrypted"), span("dim", ` ${event.text}`)) : span("text", event.text));
  const events = visibleEvents();
  show(byId("story"), events.length ? events.map(card) : note("No message has passed yet."));
}

function drawOpened() {
  if (!state.opened) return show(byId("exchange"), note(state.sessions.length ? "Choose a call or a message." : "Nothing is stored yet. Run: threadtap run -- codex"));
  const who = agentOf(state.calls.find((call) => call.id === state.call))?.label ?? "";
  show(byId("exchange"), drawExchange(state.opened, who, state.tab, withSteps(), chooseTab));
  const panel = document.querySelector("[role=tabpanel]"), reply = byId("reply");
  if (reply) panel.scrollTop = reply.offsetTop - panel.offsetTop - panel.clientHeight * 0.6;
}

function markChosen(reveal) {
  for (const node of document.querySelectorAll(".chosen")) node.classList.remove("chosen");
  for (const node of document.querySelectorAll(`[data-call="${CSS.escape(state.call ?? "")}"], [data-event="${state.event}"]`)) {
    node.classList.add("chosen");
    if (reveal) node.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

function redraw() {
  drawTeam();
  drawStory();
  markChosen(false);
}

async function openCall(id, event = null) {
  Object.assign(state, { call: id, event });
  markChosen(true);
  history.replaceState(null, "", `#${encodeURIComponent(state.session)}/${encodeURIComponent(id)}`);
  const opened = await source.exchange(id).catch(report);
  if (state.call !== id || !opened?.detail) return;
  state.opened = opened;
  drawOpened();
}

/** Where it arrived if that is known, since a translated call is sent by a bridge step. */
function openEvent(event) {
  const shown = new Set(visibleCalls().map((call) => call.id));
  const places = event.kind === "answer" ? [event.exchange, event.received_in] : [event.received_in, event.exchange];
  return openCall(places.find((id) => shown.has(id)) ?? event.exchange, event.index);
}

function chooseTab(tab) {
  state.tab = tab;
  drawOpened();
}

function chooseAgent(path) {
  state.agent = path;
  redraw();
}

async function chooseSession(id, call) {
  Object.assign(state, { session: id, followsLatest: false, drawn: "", agent: null, event: null, call, opened: null });
  await refresh().catch(report);
}

async function refresh() {
  const sessions = await source.sessions(state.session ?? "");
  if (state.followsLatest && sessions.length && sessions[0].id !== state.session) Object.assign(state, { call: null, opened: null });
  if (state.followsLatest || !sessions.some(({ id }) => id === state.session)) state.session = sessions[0]?.id;
  const session = sessions.find(({ id }) => id === state.session), version = `${session?.id} ${session?.exchanges}`;
  const hasChanged = JSON.stringify(sessions) !== JSON.stringify(state.sessions);
  state.sessions = sessions;
  show(byId("state"), source.live ? "● live" : "offline export");
  if (hasChanged || version !== state.drawn) drawSessions();
  if (version === state.drawn) return;
  const { agents, events, calls } = session ? await source.overview(session.id) : { agents: [], events: [], calls: [] };
  if (session?.id !== state.session) return;
  Object.assign(state, { agents, calls, drawn: version, events: events.map((event, index) => ({ ...event, index })) });
  redraw();
  if (state.opened) return;
  const first = state.events.find((event) => event.kind === "task") ?? state.events[0];
  if (calls.some((call) => call.id === state.call)) await openCall(state.call);
  else if (first) await openEvent(first);
  else if (calls.length) await openCall(calls[0].id);
  else drawOpened();
}

async function search() {
  const query = byId("search").value.trim();
  if (!query) return redraw();
  const hits = await source.search(query);
  if (query !== byId("search").value.trim()) return;
  const word = query.split(/\s+/)[0];
  const card = ({ text, session, exchange }) => {
    const at = text.toLowerCase().indexOf(word.toLowerCase()), end = at + word.length;
    const excerpt = at < 0 ? [text.slice(0, 200)] : [text.slice(Math.max(0, at - 60), at), html("mark", {}, text.slice(at, end)), text.slice(end, end + 160)];
    return html("button", { class: "card", click: () => (session === state.session ? openCall(exchange) : chooseSession(session, exchange)) },
      span("dim", `exchange ${exchange.slice(0, 8)}${session === state.session ? "" : ", in another session"}`), span("text", excerpt));
  };
  show(byId("story"), note(plural(hits.length, "result")), hits.map(card));
}

function step(list, isChosen, by, choose) {
  const next = list[Math.max(0, list.findIndex(isChosen) + by)];
  if (next) choose(next);
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

const stepEvent = (by) => () => step(visibleEvents(), (event) => event.index === state.event, by, openEvent);
const stepSession = (by) => () => step(state.sessions, ({ id }) => id === state.session, by, ({ id }) => chooseSession(id));
const stepCall = (by) => () => step(visibleCalls().filter((call) => !state.agent || agentOf(call)?.path === state.agent),
  ({ id }) => id === state.call, by, ({ id }) => openCall(id));
const KEYS = {
  j: stepEvent(1), k: stepEvent(-1), ArrowRight: stepCall(1), ArrowLeft: stepCall(-1), "]": stepSession(1), "[": stepSession(-1),
  "/": () => byId("search").focus(), b: () => byId("steps").click(), t: switchTheme, "?": () => byId("keys").showModal(),
  Escape() {
    byId("keys").close();
    Object.assign(byId("search"), { value: "" }).blur();
    chooseAgent(null);
  },
  ...Object.fromEntries(Object.keys(TABS).map((tab, index) => [index + 1, () => chooseTab(tab)])),
};

addEventListener("keydown", (press) => {
  const isTyping = press.target === byId("search") && press.key !== "Escape";
  if (isTyping || press.ctrlKey || press.metaKey || press.altKey || !Object.hasOwn(KEYS, press.key)) return;
  press.preventDefault();
  KEYS[press.key]();
});
addEventListener("resize", redraw);
let typing;
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => search().catch(report), TYPING_MS);
});
byId("steps").addEventListener("change", () => (redraw(), drawOpened()));
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", KEYS["?"]);
byId("keys").addEventListener("click", () => byId("keys").close());
// Once the user looks at something, a newer session must not take it away.
addEventListener("pointerdown", () => (state.followsLatest &&= !state.session));

(async function follow() {
  await refresh().catch(report);
  if (source.live) setTimeout(follow, POLL_MS);
})();
