"""Events as one thread saw them."""

import itertools
from dataclasses import dataclass, field

from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree.agents import Event, EventKind
from threadtap.wire.token import Token


@dataclass(slots=True)
class Note:
    """An event as one thread saw it, before it is joined with what the other thread saw."""

    kind: EventKind
    at: float
    exchange: str
    peer: str  # as this thread spells it; empty for its parent, or for a V1 child that has no id yet
    text: str
    characters: int
    digest: int  # equal at both ends
    token: Token | None
    spawns: bool = False
    role: str = ""
    has_result: bool = False  # of a call: its output is in the capture
    refusal: str = ""
    asked_at: float = 0  # for an answer, when its request began
    order: int = field(default_factory=itertools.count().__next__)

    def as_event(self, sender: str, recipient: str) -> Event:
        text = masked_text(self.text)
        characters = len(text) + max(0, self.characters - len(self.text))
        return Event(
            self.kind, self.at, self.exchange, sender, recipient, text, characters, self.token, order=self.order
        )


@dataclass(slots=True)
class RootTurn:
    prompt: Note | None  # None where the capture begins in mid-turn
    ending: Note | None = None  # the answer, or the error that ended it
    has_delegated: bool = False


class RootTurns:
    """The user's prompts with their answers. Given a limit, it keeps only the first, the latest and any delegation."""

    def __init__(self, latest_kept: int | None) -> None:
        self._turns = [RootTurn(None)]
        self._latest_kept = latest_kept

    @property
    def latest(self) -> RootTurn:
        return self._turns[-1]

    def begin(self, prompt: Note | None) -> None:
        self._turns.append(RootTurn(prompt))
        kept = self._latest_kept
        if kept and len(self._turns) > kept + 2 and not self._turns[-kept - 1].has_delegated:
            del self._turns[-kept - 1]

    def end(self, ending: Note | None) -> None:
        """A retry takes the place of an error. An answer stays, even if a child's mail or a hook restarts the turn."""
        if self.latest.ending and self.latest.ending.kind == "answer":
            self.begin(None)
        self.latest.ending = ending

    def notes(self) -> list[Note]:
        return [note for turn in self._turns for note in (turn.prompt, turn.ending) if note]
