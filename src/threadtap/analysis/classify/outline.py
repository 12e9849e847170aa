"""The few items of a history that a verdict can rest on."""

from threadtap.analysis.agent_items import NOTHING, AgentItem, read_agent_item
from threadtap.wire.items import raw_input, shared_length
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.tools import TOOL_LIST_ITEMS

Placed = list[tuple[str, AgentItem]]  # each with its jq path


class Outline:
    """Of one thread's latest request. A request that extends the one before costs only its new items."""

    def __init__(self) -> None:
        self.tool_items: list[tuple[int, JsonObject]] = []
        self._items: list[object] = []
        self._signs: list[tuple[int, AgentItem]] = []
        self._latest_said: list[tuple[int, AgentItem]] = []  # of all the prompts, only this one can be a task

    @property
    def agent_items(self) -> Placed:
        in_order = sorted([*self._signs, *self._latest_said], key=lambda placed: placed[0])
        return [(f".input[{index}]", about) for index, about in in_order]

    def move_to(self, body: JsonObject) -> None:
        items, known = raw_input(body), len(self._items)
        if shared_length(self._items, items) < known:
            self.tool_items, self._signs, self._latest_said, known = [], [], [], 0
        self._items = items
        for index, item in enumerate(items[known:], known):
            if isinstance(item, dict):
                self._read(index, item)

    def _read(self, index: int, item: JsonObject) -> None:
        if item.get("type") in TOOL_LIST_ITEMS:
            self.tool_items.append((index, item))
        about = read_agent_item(item)
        if about.said:
            self._latest_said = [(index, about)]
        elif about != NOTHING and not about.answered:
            self._signs.append((index, about))
