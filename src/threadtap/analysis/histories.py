"""Which part of a thread's history is new, and which part is its own."""

from threadtap.analysis.agent_items import AgentItem, read_agent_item
from threadtap.wire.items import raw_input, shared_length
from threadtap.wire.jsondata import JsonObject, as_objects
from threadtap.wire.metadata import Turn
from threadtap.wire.phrases import TASK_KINDS


class NewItems:
    """Every request repeats its thread's history. This gives each item once, unless the history is rewritten."""

    def __init__(self) -> None:
        self.was_rewritten = False  # by the latest request, as after a compaction
        self._items: list[object] = []

    def of(self, body: JsonObject | None) -> list[JsonObject]:
        items = raw_input(body)
        known = shared_length(self._items, items)
        self.was_rewritten = known < len(self._items)
        self._items = items or self._items
        return as_objects(items[known:])


def own_start(items: list[JsonObject], turn: Turn) -> int:
    """Where a thread's first request stops being a copy of the history that it was forked from: at its task."""
    if not turn.parent_thread_id and not turn.forked_from_thread_id:
        return 0
    return task_index([read_agent_item(item) for item in items])


def task_index(history: list[AgentItem]) -> int:
    """A V2 task names its recipient, so the first of several can be told. A V1 task looks like any prompt."""
    tasks = {index: about.mail for index, about in enumerate(history) if about.mail and about.mail.kind in TASK_KINDS}
    if not tasks:
        return max((index for index, about in enumerate(history) if about.said), default=0)
    own_path = tasks[max(tasks)].recipient
    return next(index for index, task in tasks.items() if task.recipient == own_path)
