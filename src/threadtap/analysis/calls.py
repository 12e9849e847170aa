"""A call in its thread: what its request gained, and what its reply said.

A request repeats the whole history, and the reply before it too. Compaction rewrites a history, a fork begins with a
copy of another's, and a stream can end so late that two calls change places. `CallReader` sees through all that, and
gives each item of a thread once. It does so for Codex's side and for the model's, which the bridge keeps apart.
"""

import html
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from threadtap.wire.exchange import Exchange, Side
from threadtap.wire.history import History, Item, own_start
from threadtap.wire.jsondata import as_text
from threadtap.wire.phrases import WORKING_FOLDER


@dataclass(frozen=True, slots=True)
class Call:
    exchange: Exchange
    # On Codex's side.
    gained: list[Item] = field(default_factory=list)
    replied: list[Item] = field(default_factory=list)
    # On the model's side. Both are empty where the proxy answered.
    heard: list[Item] = field(default_factory=list)
    said: list[Item] = field(default_factory=list)
    inherited: list[Item] = field(default_factory=list)  # all that stands before the task, in a thread's first call


class NewItems:
    """Of one side of one thread."""

    def __init__(self) -> None:
        self.history = History()
        self.has_begun = False
        self._seen: set[int] = set()
        self._repeats: Counter[int] = Counter()
        self._latest_summary = 0
        self._without_id: Counter[int] = Counter()
        self._unechoed: Counter[int] = Counter()  # items of replies that no request has repeated yet

    def read(self, side: Side) -> tuple[list[Item], list[Item]]:
        """What the thread had neither heard nor said before, and the reply."""
        added = self.history.advance(side.request.body) if (side.request.body or {}).get("input") else []
        is_afresh = bool(added) and (self.history.was_rewritten or not self.history.kept)
        if is_afresh:
            added, self._repeats, self._latest_summary = self.history.items, Counter(), 0
        is_new = [self._is_new(item) and not (is_afresh and self._has_got_an_id(item)) for item in added]
        # What stands before a summary is a copy under a new id, or the instructions that hold from now on.
        summaries = [index for index, item in enumerate(added) if item.kind == "summary"]
        start = summaries[-1] if summaries and is_afresh and self.has_begun else 0
        self.has_begun |= bool(added)
        own = (item for index, item in enumerate(added) if is_new[index] and (index >= start or item.kind == "setup"))
        new = [item for item in own if not self._is_echo(item)]
        reply = list(map(Item, side.reply.output))
        for item in reply:
            if item.kind != "summary":  # it matters where it takes effect
                self._unechoed[item.gist] += 1
        return new, reply

    def _is_new(self, item: Item) -> bool:
        """Without ids, an agent that says "done" twice sends two equal items, and may do so again after a summary."""
        id = item.json.get("id")
        key = hash(id) if id and isinstance(id, str) else item.gist
        if item.kind == "summary":
            self._latest_summary = key
            self._repeats.clear()
            self._without_id.clear()
        self._repeats[key] += 1
        identity = hash((key, self._repeats[key], 0 if id else self._latest_summary))
        is_new = identity not in self._seen
        self._seen.add(identity)
        if is_new and not id:
            self._without_id[key] += 1
        return is_new

    def _has_got_an_id(self, item: Item) -> bool:
        """On a resume, Codex gives an id to each item that had none."""
        return bool(item.json.get("id")) and _take_from(self._without_id, item)

    def _is_echo(self, item: Item) -> bool:
        return item.kind != "output" and _take_from(self._unechoed, item)

    def twin(self) -> "NewItems":
        twin = copy(self)
        twin.history, twin._seen = History(), set(self._seen)
        twin._repeats, twin._unechoed = Counter(), self._unechoed.copy()
        twin._without_id = self._without_id.copy()
        return twin


def _take_from(gists: Counter[int], item: Item) -> bool:
    """Whether one like it was left. A gist hashes the whole text, so an empty counter must spare that."""
    if not gists or (gist := item.gist) not in gists:
        return False
    gists[gist] -= 1
    if not gists[gist]:
        del gists[gist]
    return True


class CallReader:
    """Of one thread. The two sides are one until the proxy first comes between them."""

    def __init__(self) -> None:
        self._codex = self._model = NewItems()

    def read(self, exchange: Exchange, *, is_child: bool, path: str) -> Call:
        if exchange.kind in ("prewarm", "other"):
            return Call(exchange)
        model_side = exchange.model_side
        if model_side is not exchange.client and self._model is self._codex:
            self._model = self._codex.twin()
        may_inherit = not self._codex.has_begun and (is_child or bool(exchange.turn.forked_from_thread_id))
        new, replied = self._codex.read(exchange.client)
        start = own_start(new, is_child=is_child, path=path) if may_inherit else 0
        inherited, gained = new[:start], new[start:]
        if model_side is None:
            return Call(exchange, gained, replied, inherited=inherited)
        if self._model is self._codex:
            return Call(exchange, gained, replied, gained, replied, inherited)
        new, said = self._model.read(model_side)
        # Translated, a task looks like any prompt, so Codex's side decides whether anything was inherited.
        start = own_start(new, is_child=is_child, path=path) if any(item.kind != "setup" for item in inherited) else 0
        return Call(exchange, gained, replied, new[start:], said, new[:start])

    def forget_bodies(self) -> None:
        """The next request is then read from its start."""
        self._codex.history, self._model.history = History(), History()


def working_folder(call: Call) -> str:
    """The one that this call is the first to state; empty if it states none, or redaction has hidden it."""
    return folder_in((*call.inherited, *call.heard, *call.gained), as_text(call.exchange.stated.get("cwd")))


def folder_in(items: Iterable[Item], folder: str = "") -> str:
    """The last working directory that these state, else `folder`."""
    for item in items:
        if item.kind == "setup" and item.role == "user" and (found := WORKING_FOLDER.search(item.text)):
            folder = html.unescape(found[1])
    return folder if folder and PureWindowsPath(folder).root else ""
