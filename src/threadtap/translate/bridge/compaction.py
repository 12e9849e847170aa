"""Keeps unfinished jobs across a compaction, which drops every call from the history.

Withheld usage makes that rare, but a long answer or a long script can push Codex's own estimate over its limit.
"""

from collections import deque

from threadtap.translate.bridge import carried_data
from threadtap.translate.bridge.history import History
from threadtap.translate.bridge.jobs import Job, short_hash
from threadtap.translate.bridge.memory import MOST_HELD_USAGES, ThreadMemory
from threadtap.translate.bridge.steps import BridgeStep, Purpose
from threadtap.translate.surface import V2Surface
from threadtap.wire.jsondata import JsonObject


def remember_jobs(memory: ThreadMemory, unfinished: list[Job], turn: str) -> None:
    memory.compacted_turn = turn
    memory.compacted_jobs = {job.key: job.essential_items() for job in unfinished}
    # Codex takes the total as the size of the context, and would compact again.
    memory.held_usage = deque((usage | {"total_tokens": 0} for usage in memory.held_usage), MOST_HELD_USAGES)


def restoring_call(memory: ThreadMemory, history: History, turn: str, surface: V2Surface) -> list[JsonObject]:
    """The call that puts the jobs back into the history, if any are missing from it."""
    lost = {key: items for key, items in memory.compacted_jobs.items() if key not in history.jobs}
    if not lost or memory.compacted_turn != turn:
        memory.compacted_jobs = {}
        return []
    # A server refuses a call that has an id but has lost its reasoning item.
    items = [{name: value for name, value in item.items() if name != "id"} for job in lost.values() for item in job]
    return [
        carried_data.carrying_call(BridgeStep(short_hash(*lost), Purpose.RESTORE), surface.namespace, {"items": items})
    ]
