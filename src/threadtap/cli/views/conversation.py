"""One agent's conversation on a terminal."""

from collections.abc import Iterator

from threadtap.analysis.agents import SHORT_ID
from threadtap.analysis.conversation import AgentStep, Conversation
from threadtap.analysis.wording import item_text, item_title
from threadtap.cli.views.exchange import MOST_LINES, block, secrets_lines
from threadtap.cli.views.lines import Line
from threadtap.cli.views.tree import render_tree
from threadtap.text import clock
from threadtap.wire.jsondata import JsonObject


def agent_lines(conversation: Conversation, full: bool) -> Iterator[Line]:
    agent = conversation.agent
    if not conversation.steps:
        yield from render_tree([agent], full=full)  # what the others say of it
        return
    yield [(agent.label, "bold"), "  " + " · ".join(filter(None, (agent.role, agent.model_label, agent.status)))]
    for step in conversation.steps:
        yield from _step_lines(step, full)


def _step_lines(step: AgentStep, full: bool) -> Iterator[Line]:
    exchange = step.exchange
    kind = "" if exchange.kind == "turn" else exchange.kind.replace("_", " ")
    yield []
    yield [(exchange.id[:SHORT_ID], "bold"), (f"  {clock(exchange.started_at)}  {kind}", "dim")]
    yield from secrets_lines(exchange)
    for item in step.heard:
        yield from _item_lines(item, "cyan", full)
    for item in step.said:
        yield from _item_lines(item, "green", full)
    if step.failure:
        yield from block(exchange.ending.replace("_", " "), step.failure, None, "red")


def _item_lines(item: JsonObject, style: str, full: bool) -> Iterator[Line]:
    """Tasks and answers are what the reader came for, so only tool calls and their outputs are shortened."""
    if item.get("type") == "reasoning" and not item.get("summary") and not item.get("content"):
        return
    is_message = "role" in item or item.get("type") == "agent_message"
    yield from block(item_title(item), item_text(item), None if full or is_message else MOST_LINES, style)
