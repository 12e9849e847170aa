"""A HAR repeats a thread's whole history in each request, as JSON within a JSON string. Each item is encoded once."""

from dataclasses import dataclass, field
from typing import Any

from threadtap.text import inert
from threadtap.wire.items import shared_length
from threadtap.wire.jsondata import to_json


@dataclass
class EncodedHistory:
    """The members of one thread's latest list of items, without the brackets."""

    text: str = ""  # as the archive spells them
    _items: list[Any] = field(default_factory=list)
    # By a number of items: where they end in `text`, and their size in bytes.
    _ends: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])

    @property
    def size(self) -> int:
        """In bytes, as the request spelled them."""
        return self._ends[-1][1]

    def move_to(self, items: list[Any]) -> None:
        known = shared_length(self._items, items)
        del self._ends[known + 1 :]
        length, size = self._ends[-1]
        pieces = [self.text[:length]]
        for index in range(known, len(items)):
            sent = "," * bool(index) + to_json(items[index])
            pieces.append(inert(to_json(sent))[1:-1])
            length, size = length + len(pieces[-1]), size + len(sent.encode())
            self._ends.append((length, size))
        self.text, self._items = "".join(pieces), items
