// The list of sessions, and which of them is the latest.
import { openSession, place } from "./address.js";
import { html } from "./dom.js";
import { dateAndClock, joined, plural, shortId } from "./format.js";
import { source } from "./source.js";
import { isolated, note, span } from "./widgets.js";

const ASLEEP_SECONDS = 600;
const OPENED_AT = Date.now() / 1000;
const spells = new Map(); // by session: when its present spell of work began, and when it last did anything

/**
 * The latest first. A session moves up only when it starts, or wakes after a long pause. If every call moved it up,
 * two runs at once would keep changing places, and a page that follows the latest would flip between them.
 */
export function inSteadyOrder(sessions) {
  for (const { id, updated_at: last, running } of sessions) {
    const known = spells.get(id);
    const goesOn = known && (known.isRunning || last - known.last < ASLEEP_SECONDS);
    spells.set(id, { since: goesOn ? known.since : last, last, isRunning: running.length > 0 });
  }
  return sessions.toSorted((a, b) => spells.get(b.id).since - spells.get(a.id).since);
}

/** Whether it was at work in the minutes before the page was opened, or has been since. */
export const wasAwakeLately = (id) => spells.get(id).last > OPENED_AT - ASLEEP_SECONDS;

export const titleOf = (session) => session.title || `Session ${shortId(session.id)}`;

function sessionRow(session) {
  const attributes = { key: session.id, "aria-current": String(session.id === place.session), title: titleOf(session) };
  const size = joined(plural(session.threads, "agent"), plural(session.model_calls, "call"), session.mode);
  return html("button", { ...attributes, click: () => openSession(session.id) },
    span("name", isolated(titleOf(session))),
    span("dim", dateAndClock(session.started_at), session.running.length > 0 && span("pulse", " ●")),
    span("dim gist", session.exchanges ? size : "starting"));
}

export const sessionList = (sessions) => [sessions.map(sessionRow), source.about && note(source.about)];
