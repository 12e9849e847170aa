"""Picks out what a thread's history has gained, though every request repeats it and compaction rewrites it."""

from collections import Counter
from collections.abc import Iterator

import orjson

from threadtap.analysis.agent_items import NOTHING, AgentItem, read_agent_item
from threadtap.wire.items import OUTPUT_TYPES
from threadtap.wire.jsondata import JsonObject, as_object, as_objects


class HistoryCursor:
    """Keeps a hash for each item that concerns agents, and nothing of the others."""

    def __init__(self) -> None:
        self.is_new = True
        self._length, self._last = 0, 0
        self._epoch = 0  # the latest compaction
        self._repeats: Counter[int] = Counter()
        self._seen: set[tuple[int, int, int]] = set()

    def gained(self, items: list[object]) -> Iterator[tuple[JsonObject, AgentItem]]:
        """The items that concern agents and were not met before, and the tool outputs among them."""
        extends = 0 < self._length <= len(items) and _digest(items[self._length - 1]) == self._last
        fresh = [(item, read_agent_item(item)) for item in as_objects(items[self._length if extends else 0 :])]
        if not extends:
            self._repeats.clear()
            compactions = [index for index, (_, about) in enumerate(fresh) if about.compacted]
            self._epoch = _digest(fresh[compactions[-1]][0]) if compactions else 0
            if compactions and not self.is_new:  # what stands before a summary is a copy, under a new id
                del fresh[: compactions[-1]]
        if items:
            self.is_new, self._length, self._last = False, len(items), _digest(items[-1])
        for item, about in fresh:
            if item.get("type") in OUTPUT_TYPES or (about is not NOTHING and self._is_unseen(item)):
                yield item, about

    def _is_unseen(self, item: JsonObject) -> bool:
        """Without ids, an agent that says "done" twice sends two equal items."""
        digest = _digest(item)
        self._repeats[digest] += 1
        key = (digest, self._repeats[digest], 0 if item.get("id") else self._epoch)
        unseen = key not in self._seen
        self._seen.add(key)
        return unseen


def _digest(item: object) -> int:
    return hash(orjson.dumps(as_object(item).get("id") or item, option=orjson.OPT_SORT_KEYS))
