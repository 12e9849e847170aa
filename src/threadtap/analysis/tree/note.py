"""An event as one thread saw it, before it is joined with what the other thread saw."""

import itertools
from dataclasses import dataclass, field

from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree.agents import Event, Kind
from threadtap.wire.token import Token


@dataclass(slots=True)
class Note:
    kind: Kind
    at: float
    exchange: str
    peer: str  # as this thread spells it; empty for its parent, or for a V1 child that has no id yet
    text: str
    characters: int
    digest: int  # equal at both ends
    token: Token | None
    spawns: bool = False
    role: str = ""
    refusal: str = ""
    asked_at: float = 0  # for an answer, when its request began
    order: int = field(default_factory=itertools.count().__next__)

    def as_event(self, sender: str, recipient: str) -> Event:
        text = masked_text(self.text)
        characters = len(text) + max(0, self.characters - len(self.text))
        return Event(
            self.kind, self.at, self.exchange, sender, recipient, text, characters, self.token, order=self.order
        )
