// Loads what the address names, and draws it. Every change, of the address or of the data, comes through `update`.
import { NOTHING_CHOSEN, adjust, openSession, place, watchAddress } from "./address.js";
import { agentPage } from "./agent.js";
import { drawControls, stopFollowing, watchControls } from "./controls.js";
import { byId, html, patch } from "./dom.js";
import { exchangePage } from "./exchange.js";
import { plural } from "./format.js";
import { watchKeys } from "./keys.js";
import { agentRows } from "./lanes.js";
import { Loader } from "./loader.js";
import { keepingLanesInPlace, revealChoices } from "./scrolling.js";
import { fillSearchBox, hitLimit, results, watchSearchBox } from "./search.js";
import { Session } from "./session.js";
import { inSteadyOrder, sessionList, wasAwakeLately } from "./sessions.js";
import { source } from "./source.js";
import { story } from "./story.js";
import { teamPage, teamSummary } from "./team.js";
import { timeline } from "./timeline.js";
import { isolated, link, note } from "./widgets.js";

const POLL_MS = 1000;
const [listing, overview, exchange, search] = Array.from({ length: 4 }, () => new Loader(update));
let polls = 0;

const listed = () => listing.value?.sessions ?? [];
const openSummary = () => listed().find(({ id }) => id === place.session);

function load() {
  const { session: id, q } = place;
  // The list always has the session that it was asked for, however old, so only such a list can show it to be missing.
  listing.want("sessions", `${polls} ${id}`, async () => ({ askedFor: id, sessions: inSteadyOrder(await source.sessions(id)) }));
  const summary = openSummary();
  const version = summary && [summary.exchanges, ...summary.running].join(" ");
  overview.want(summary && id, version, async () => new Session(id, await source.overview(id)));
  const call = overview.value?.callsById.get(place.call);
  exchange.want(call?.outcome !== "running" && call?.id, "", () => source.exchange(call.id));
  search.want(q.trim(), hitLimit(), () => source.search(q, hitLimit()));
}

/** What the address leaves open: the session to follow, or the exchange that opens by itself. */
function impliedMove() {
  const [latest] = listed();
  if (place.follow && latest && latest.id !== place.session && (source.isLive || !place.session)) {
    return { ...NOTHING_CHOSEN, session: latest.id, follow: source.isLive ? "1" : "" };
  }
  const opening = !place.call && !place.agent && !place.team && overview.value?.opening();
  return opening?.call && opening;
}

function missing(...what) {
  const [latest] = listed();
  return html("div", { class: "missing", role: "alert" },
    html("p", {}, what), latest && !openSummary() && link("Open the latest session", () => openSession(latest.id)));
}

function sessionlessPage() {
  if (place.isBroken) return missing("This link is damaged: its end cannot be read.");
  if (!place.session && listing.value) return note("Nothing is stored yet. Run: threadtap run -- codex");
  if (listing.value?.askedFor !== place.session || openSummary()) return note(overview.error?.message ?? "Loading…");
  const why = source.isLive ? "It may have been pruned, or be in another store." : "The link may be for another capture.";
  return missing("There is no session ", isolated(place.session), ` here. ${why}`);
}

function mainPage(session) {
  if (place.call) {
    const call = session.callsById.get(place.call);
    return call ? exchangePage(session, call, exchange) : missing("This session has no exchange ", isolated(place.call), ".");
  }
  if (!place.agent) return teamPage(session);
  const agent = session.agentsByPath.get(place.agent);
  return agent ? agentPage(session, agent) : missing("This session has no agent ", isolated(place.agent), ".");
}

function drawTeam(session) {
  byId("team").classList.toggle("growing", Boolean(session && source.isLive && wasAwakeLately(session.id)));
  const room = byId("team").clientWidth - byId("corner").offsetWidth;
  const { axis, lanes } = session ? timeline(session, room) : {};
  const steps = session?.calls.filter((call) => call.kind === "step").length;
  patch(byId("corner"), session && plural(session.agents.length, "agent"), steps > 0 && ` · ${plural(steps, "bridge step")}`);
  patch(byId("agents"), session && agentRows(session));
  patch(byId("axis"), axis);
  patch(byId("timeline"), lanes);
}

let drawn = [];

function draw() {
  const session = overview.value;
  drawControls(listing.error ?? overview.error);
  fillSearchBox();
  patch(byId("sessions"), sessionList(listed()));
  // A long session takes a while to compare, and most polls bring nothing.
  const inputs = [place, session, exchange.value, exchange.error, search.value, search.error, innerWidth];
  const isWaiting = !session || session.callsById.get(place.call)?.outcome === "running";
  if (!isWaiting && inputs.every((input, at) => input === drawn[at])) return;
  drawn = inputs;
  patch(byId("summary"), session && teamSummary(session, openSummary()));
  keepingLanesInPlace(() => drawTeam(session));
  patch(byId("story"), place.q.trim() ? results(search) : session && story(session));
  patch(byId("exchange"), session ? mainPage(session) : sessionlessPage());
  revealChoices();
}

function update() {
  load();
  const move = impliedMove();
  if (move) adjust(move);
  else draw();
}

function poll() {
  polls += 1;
  for (const loader of [overview, exchange, search]) loader.forgive();
  update();
}

watchAddress(update);
watchControls();
watchSearchBox();
watchKeys(() => ({ sessions: listed(), session: overview.value }), stopFollowing);
addEventListener("resize", update);
if (source.isLive) setInterval(poll, POLL_MS);
update();
