"""Calls that reused clearly less of the prompt cache than they could have, and why."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from threadtap.analysis.wording import BOOKKEEPING, item_title
from threadtap.prices import cache_seconds
from threadtap.wire.exchange import Exchange
from threadtap.wire.history import Item
from threadtap.wire.items import raw_input, shared_length
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, same_json
from threadtap.wire.tools import TOOL_LIST_ITEMS

Cause = Literal["tools", "instructions", "history", "model", "compaction", "idle", "unknown"]
FEWEST_LOST_TOKENS = 1_024  # OpenAI caches no shorter prefix, and longer ones only in blocks
SMALLEST_LOST_SHARE = 0.1
INSTRUCTION_ROLES = ("developer", "system")
CACHE_PARAMETERS = ("prompt_cache_key", "reasoning", "text", "tool_choice", "service_tier")


def find_misses(calls: Sequence[Exchange]) -> Iterator[tuple[Exchange, int, Cause, str]]:
    """Among one thread's model calls: each with the tokens that it lost, the cause, and what had changed.

    Had the history only grown, the server could have reused all the input of the call before.
    """
    counted = [(call, call.tokens) for call in calls if call.tokens]
    for (before, earlier), (now, tokens) in pairwise(counted):
        reusable = min(earlier.input, tokens.input)
        lost = reusable - tokens.cached
        if tokens.states_cache and lost >= FEWEST_LOST_TOKENS and lost > reusable * SMALLEST_LOST_SHARE:
            yield now, lost, *_cause(before, now)


def _cause(before: Exchange, now: Exchange) -> tuple[Cause, str]:
    """The earliest change in the prompt is the one that counts."""
    if str(before.model) != str(now.model):
        return "model", f"{before.model} became {now.model}"
    old_body, new_body = before.model_body, now.model_body
    old, new = raw_input(old_body), raw_input(new_body)
    index = _first_change(old, new)
    has_new_summary = index is not None and _summaries(new[index:]) not in ([], _summaries(old[index:]))
    if has_new_summary or (index is not None and before.kind == "compaction"):
        return "compaction", "a summary replaced the history"
    change = _change_in_opening(old_body, new_body) or (None if index is None else _change_at(index, old, new))
    if change:
        return ("compaction", "the request for a summary opens differently") if now.kind == "compaction" else change
    if (pause := now.started_at - before.ended_at) > cache_seconds(now.model):
        return "idle", f"{pause / 60:,.0f} minutes passed since the call before"
    if now.transport == "rollout":
        return "unknown", "the history was the same, and a rollout does not record the rest of a request"
    changed = [name for name in CACHE_PARAMETERS if old_body.get(name) != new_body.get(name)]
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
    return [_shown(item) for item in as_objects(items) if Item(item).kind == "summary"]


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
