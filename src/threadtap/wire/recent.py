"""Codex sends its whole history again with each request, so the work done on the latest few is worth keeping."""

from collections.abc import Callable
from typing import Generic, TypeVar

Kept = TypeVar("Kept")
MOST_ENTRIES = 8  # a root, and as many children as usually run at once


class Recent(Generic[Kept]):
    def __init__(self) -> None:
        self._entries: list[Kept] = []

    def take(self, fits: Callable[[Kept], bool]) -> Kept | None:
        """Removes it, so that work that fails halfway leaves nothing behind."""
        for index in reversed(range(len(self._entries))):
            if fits(self._entries[index]):
                return self._entries.pop(index)
        return None

    def keep(self, entry: Kept) -> None:
        self._entries = [*self._entries, entry][-MOST_ENTRIES:]
