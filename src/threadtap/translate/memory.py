"""The little that is kept between requests, because a compaction would lose it. Losing it breaks no thread."""

from collections import deque
from dataclasses import dataclass, field

from threadtap.translate.agents import Agent
from threadtap.wire.jsondata import JsonObject

MOST_THREADS = 256
MOST_HELD_USAGES = 16


@dataclass
class ThreadMemory:
    agents: dict[str, Agent] = field(default_factory=dict)
    held_usage: deque[JsonObject] = field(default_factory=lambda: deque(maxlen=MOST_HELD_USAGES))
    # The turn, and the items of each of its jobs that were unfinished when Codex began to compact.
    compacted_turn: str = ""
    compacted_jobs: dict[str, list[JsonObject]] = field(default_factory=dict)


class Memory:
    def __init__(self) -> None:
        self._threads: dict[str, ThreadMemory] = {}

    def of(self, thread_id: str) -> ThreadMemory:
        """Forgets the thread that has been quiet for longest."""
        if not thread_id:
            return ThreadMemory()
        thread = self._threads[thread_id] = self._threads.pop(thread_id, ThreadMemory())
        if len(self._threads) > MOST_THREADS:
            del self._threads[next(iter(self._threads))]
        return thread
