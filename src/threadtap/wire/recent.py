"""Codex sends its whole history again with each request, so the work done on the latest few is worth keeping."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from threadtap.wire.limits import MIB

Kept = TypeVar("Kept")
MOST_ENTRIES = 16  # `take` may look at each
MOST_BYTES = 32 * MIB  # of the JSON that the entries stand for; parsed, it takes about twice as much


class Recent(Generic[Kept]):
    """Any thread may call it."""

    def __init__(self) -> None:
        self._entries: list[tuple[Kept, int]] = []  # each with its size, the oldest first
        self._lock = threading.Lock()

    def take(self, fits: Callable[[Kept], bool]) -> Kept | None:
        """Removes it, so that work that fails halfway leaves nothing behind."""
        with self._lock:
            for index in reversed(range(len(self._entries))):
                if fits(self._entries[index][0]):
                    return self._entries.pop(index)[0]
        return None

    def keep(self, entry: Kept, size: int) -> None:
        if size > MOST_BYTES:
            return
        with self._lock:
            self._entries.append((entry, size))
            while len(self._entries) > MOST_ENTRIES or sum(size for _, size in self._entries) > MOST_BYTES:
                del self._entries[0]
