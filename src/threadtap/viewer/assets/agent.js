// An agent's own page: its task, its answer, what it did and what that cost.
import { callLink, failedCalls, figures, losses, part } from "./accounts.js";
import { openMessage } from "./address.js";
import { folded, html } from "./dom.js";
import { clipped, joined } from "./format.js";
import { messageHead, messageText } from "./story.js";
import { badge, card, isolated, note, span, table } from "./widgets.js";

const LONG_MESSAGE = 700;
const LONG_ACTION = 240;

/** Its start, and the whole of it on request. */
function shortened(text, longest, draw) {
  if (text.length <= longest) return draw(text);
  return html("div", { class: "shortened" }, draw(clipped(text, longest)), folded("Whole text", () => draw(text)));
}

function messageBlock(session, event) {
  const text = shortened(event.text, LONG_MESSAGE, (shown) => messageText({ ...event, text: shown }, true));
  return html("div", { key: event.key, class: `card ${event.kind}` },
    card({}, () => openMessage(event), messageHead(session, event)), text);
}

function actionRow(session, action) {
  const others = action.also_changed_by.map((path) => session.labelOf(path)).join(", ");
  const remark = joined(action.note, others && `also changed by ${others}`);
  return [
    action.change ? `${action.change} file` : action.kind,
    [shortened(action.text, LONG_ACTION, isolated), remark && html("div", { class: "remark" }, remark)],
    action.exit_code != null && span(action.exit_code ? "removed" : "dim", `exit ${action.exit_code}`),
    callLink(action.exchange),
  ];
}

function activity(session, { actions }) {
  if (!actions.length) return note("The capture shows no command, file change or other tool call.");
  return table(["Kind", "What", "Result", "Call"], actions.map((action) => actionRow(session, action)), "activity");
}

export function agentPage(session, agent) {
  const { account, path } = agent;
  const events = session.eventsOf(path);
  const told = events.filter((event) => event.recipient === path && ["task", "prompt"].includes(event.kind));
  const said = events.filter((event) => event.sender === path && ["answer", "error"].includes(event.kind));
  const blocks = (own, none) => (own.length ? own.map((event) => messageBlock(session, event)) : note(none));
  const version = agent.mode === "observe" ? agent.version : `${agent.version} → ${agent.mode}`;
  return [
    html("h2", {}, isolated(agent.label), badge(agent.status)),
    html("p", { key: "model", class: "dim gist" }, isolated(joined(agent.model_label, agent.role, agent.nickname, version))),
    html("div", { key: `agent ${session.id} ${path}`, class: "page", tabindex: 0 },
      figures(account.totals),
      part("Task", blocks(told, "The capture does not hold its task.")),
      part("Answer", blocks(said, agent.status === "running" ? "It has not answered yet." : "The capture holds no answer.")),
      failedCalls(session, session.failures.filter((call) => call.agent === path)),
      part("Activity", activity(session, account)),
      losses([account]),
      note(account.totals.caveats)),
  ];
}
