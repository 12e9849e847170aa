"""Search: what each agent's model read and wrote, each text once for each agent, and none of the bridge's items."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from threadtap.analysis.agents import Agent, all_agents
from threadtap.analysis.calls import Call
from threadtap.analysis.endings import explain_endings
from threadtap.analysis.session import Session
from threadtap.analysis.tree import roots_of
from threadtap.analysis.wording import item_text, item_title
from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, as_objects

# A letter or digit of a script with spaces. In Thai, Lao, Burmese, Khmer and CJK a word may start anywhere.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
IN_A_WORD = re.compile(rf"[^\W_{UNSPACED}]")
# It ends in a letter, and yet a word starts after it.
COLOUR_CODE, LONGEST_COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,40}m\Z"), 43


@dataclass(frozen=True, slots=True)
class Hit:
    """A text, where an agent first held it."""

    session: str
    exchange: str
    thread: str
    agent: str  # its path
    label: str
    started_at: float
    title: str
    text: str  # whole, with tokens masked
    item: JsonObject

    def as_json(self) -> JsonObject:
        return {name: getattr(self, name) for name in ("session", "exchange", "thread", "agent", "started_at", "text")}


class Query:
    """A text matches if each word starts one of its words, in any letter case. `words.js` has this for an export."""

    def __init__(self, text: str) -> None:
        self.words = text.encode(errors="replace").decode().casefold().split()
        if not self.words:
            raise ThreadtapError("there is nothing to search for")

    def matches(self, text: str) -> bool:
        folded = text.casefold()
        return all(_starts_a_word(word, folded) for word in self.words)


def _starts_a_word(word: str, text: str) -> bool:
    at = text.find(word)
    while at > 0 and IN_A_WORD.match(word) and IN_A_WORD.match(text, at - 1):
        if COLOUR_CODE.search(text, max(0, at - LONGEST_COLOUR_CODE), at):
            break
        at = text.find(word, at + 1)
    return at >= 0


def texts_of(session: Session) -> list[Hit]:
    """All that a search can find, the latest first."""
    found: dict[tuple[int, str], Hit] = {}

    def keep(agent: Agent, exchange: str, at: float, item: JsonObject, *, is_setup: bool = False) -> None:
        text = item_text(item)
        key = 0 if is_setup else id(agent), text.strip()  # every agent is given much the same instructions
        if key[1] and key not in found:
            found[key] = Hit(
                session.id, exchange, agent.thread, agent.path, agent.label, at, item_title(item), text, item
            )

    roots = roots_of(session)
    failures = explain_endings(session, roots)
    for agent in all_agents(roots):
        thread, setup = session.thread_of(agent), None
        for call in thread.calls if thread else ():
            exchange = call.exchange
            if exchange.is_model_call and (latest := _setup_of(call)) != setup:
                setup = latest
                for item in setup:
                    keep(agent, exchange.id, exchange.started_at, item, is_setup=True)
            for item, is_setup in _items_of(call, failures.get(exchange.id, "")):
                keep(agent, exchange.id, exchange.started_at, item, is_setup=is_setup)
        # The tree also has what was sent to an agent that has not yet made a call with it.
        for event in agent.events:
            place = (event.received_in if event.recipient == agent.path else None) or event.exchange
            keep(agent, place, event.at, {"type": event.kind, "content": event.text})
    return sorted(found.values(), key=lambda hit: hit.started_at)[::-1]


def _setup_of(call: Call) -> list[JsonObject]:
    body = call.exchange.model_body
    instructions = [{"type": "instructions", "content": body["instructions"]}] if body.get("instructions") else []
    return [*instructions, *as_objects(body.get("tools"))]


def _items_of(call: Call, failure: str) -> Iterator[tuple[JsonObject, bool]]:
    """Each with whether it is setup. Mail and notifications are left to the tree, which knows whose they are."""
    for item in (*(item for item in call.inherited if item.kind == "setup"), *call.heard, *call.said):
        if item.lists_tools:
            yield from ((tool, True) for tool in as_objects(item.json.get("tools")))
        elif not (item.is_bridges or item.mail or item.notification or _is_only_a_token(item.json)):
            yield item.json, item.kind == "setup"
    exchange = call.exchange
    page = exchange.client.reply.text if exchange.ending == "failed" else ""
    yield {"type": "error", "content": failure if exchange.reason else ""}, False
    yield {"type": "error", "content": "" if page.lstrip().startswith("{") else page}, False


def _is_only_a_token(item: JsonObject) -> bool:
    return "encrypted_content" in item and not item.get("summary") and not item.get("content")
