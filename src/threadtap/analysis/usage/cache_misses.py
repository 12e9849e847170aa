"""Calls that reused clearly less of the prompt cache than they could have, and why."""

from dataclasses import dataclass
from typing import Literal

from threadtap.analysis.agent_items import read_agent_item
from threadtap.analysis.item_text import BOOKKEEPING, item_title
from threadtap.analysis.usage.calls import ModelCall
from threadtap.wire.exchange import Exchange
from threadtap.wire.items import raw_input, shared_length
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, same_json
from threadtap.wire.tools import TOOL_LIST_ITEMS

Cause = Literal["tools", "instructions", "history", "model", "compaction", "idle", "unknown"]
FEWEST_LOST_TOKENS = 1_024  # OpenAI caches no shorter prefix, and longer ones only in blocks
SMALLEST_LOST_SHARE = 0.1
IDLE_SECONDS = 300  # after which OpenAI may drop a prefix
INSTRUCTION_ROLES = ("developer", "system")
CACHE_PARAMETERS = ("prompt_cache_key", "reasoning", "text", "tool_choice", "service_tier")


@dataclass(frozen=True, slots=True)
class CacheMiss:
    exchange: str
    cause: Cause
    lost_tokens: int
    detail: str  # what differs from the request before, by name and place only
    cost: float | None = None  # USD more than a hit would have cost


@dataclass(frozen=True, slots=True)
class Sent:
    """A call with the request that the server got."""

    call: ModelCall
    body: JsonObject
    is_compaction: bool
    is_whole: bool  # a rollout has neither the instructions nor, mostly, the tools

    @classmethod
    def of(cls, call: ModelCall, exchange: Exchange) -> "Sent":
        # A route's provider may get another protocol, which is made from Codex's request item by item.
        side = exchange.client if exchange.routing else exchange.rewritten or exchange.client
        is_compaction = exchange.turn.request_kind == "compaction" or side.request.url.endswith("/compact")
        return cls(call, side.request.body or {}, is_compaction, exchange.transport != "rollout")


def find_miss(before: Sent, now: Sent) -> CacheMiss | None:
    """Had the history only grown, the server could have reused all the input of the call before."""
    if not (before.call.tokens and now.call.tokens and now.call.states_cache):
        return None
    reusable = min(before.call.tokens.input, now.call.tokens.input)
    lost = reusable - now.call.tokens.cached
    if lost < FEWEST_LOST_TOKENS or lost <= reusable * SMALLEST_LOST_SHARE:
        return None
    cause, detail = _cause(before, now)
    return CacheMiss(now.call.exchange, cause, lost, detail)


def _cause(before: Sent, now: Sent) -> tuple[Cause, str]:
    """The earliest change in the prompt is the one that counts."""
    if before.call.model != now.call.model:
        return "model", f"{before.call.model} became {now.call.model}"
    old, new = raw_input(before.body), raw_input(now.body)
    index = _first_change(old, new)
    if index is not None and (before.is_compaction or _summaries(new[index:]) not in ([], _summaries(old[index:]))):
        return "compaction", "a summary replaced the history"
    change = _change_in_opening(before.body, now.body) or (None if index is None else _change_at(index, old, new))
    if change:
        return ("compaction", "the request for a summary opens differently") if now.is_compaction else change
    if (pause := now.call.started_at - before.call.ended_at) > IDLE_SECONDS:
        return "idle", f"{pause / 60:,.0f} minutes passed since the call before"
    if not now.is_whole:
        return "unknown", "the history was the same, and a rollout does not record the rest of a request"
    changed = [name for name in CACHE_PARAMETERS if before.body.get(name) != now.body.get(name)]
    return "unknown", "the prefix was the same" + (f", but {' and '.join(changed)} changed" if changed else "")


def _change_in_opening(old: JsonObject, new: JsonObject) -> tuple[Cause, str] | None:
    if not same_json(old.get("tools") or [], new.get("tools") or []):
        return "tools", _tool_changes(old, new)
    if as_text(old.get("instructions")) != as_text(new.get("instructions")):
        return "instructions", "the instructions changed"
    if isinstance(old.get("input"), str) and not as_text(new.get("input")).startswith(old["input"]):
        return "history", "the input changed"
    return None


def _first_change(old: list[object], new: list[object]) -> int | None:
    """None if the new history begins with the old one. The model is not shown an item's id or marks."""
    for index in range(shared_length(old, new), len(old)):
        if index >= len(new) or (old[index] != new[index] and _shown(old[index]) != _shown(new[index])):
            return index
    return None


def _shown(item: object) -> JsonObject:
    return {name: value for name, value in as_object(item).items() if name not in BOOKKEEPING}


def _summaries(items: list[object]) -> list[JsonObject]:
    return [_shown(item) for item in as_objects(items) if read_agent_item(item).compacted]


def _change_at(index: int, old: list[object], new: list[object]) -> tuple[Cause, str]:
    was, now = as_object(old[index]), as_object(new[index]) if index < len(new) else {}
    if was.get("type") in TOOL_LIST_ITEMS or now.get("type") in TOOL_LIST_ITEMS:
        return "tools", _tool_changes(was, now)
    detail = f"item {index} ({item_title(was)}) {'changed' if now else 'was dropped'}"
    is_instruction = was.get("role") in INSTRUCTION_ROLES or now.get("role") in INSTRUCTION_ROLES
    is_in_opening = all(as_object(item).get("role") in INSTRUCTION_ROLES for item in old[:index])
    return (
        "instructions" if is_instruction and (is_in_opening or was.get("role") == now.get("role")) else "history"
    ), detail


def _tool_changes(before: JsonObject, after: JsonObject) -> str:
    old, new = (
        {as_text(tool.get("name") or tool.get("type")): tool for tool in as_objects(holder.get("tools"))}
        for holder in (before, after)
    )
    changes = [
        f"{name} {'added' if name not in old else 'removed' if name not in new else 'changed'}"
        for name in old | new
        if not same_json(old.get(name), new.get(name))
    ]
    return ", ".join(changes) or "the tools are in another order"
