"""The texts that a reply spells out in deltas. A delta can end anywhere, so only the joined text can be searched."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from threadtap.wire.jsondata import JsonObject

Path = tuple[str | int, ...]
PLACE_FIELDS = ("type", "item_id", "output_index", "content_index", "summary_index")


class Piece(NamedTuple):
    event: int  # its position in the reply
    path: Path
    text: str


def substitute(
    events: list[JsonObject], pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]
) -> list[JsonObject]:
    """`pattern.sub` on each streamed text. The events that it leaves alone stay the same objects."""
    edited = list(events)
    for pieces in streamed_texts(events):
        edit(edited, pieces, [(*found.span(), replacement(found)) for found in pattern.finditer(joined(pieces))])
    return edited


def streamed_texts(events: Sequence[JsonObject]) -> list[list[Piece]]:
    """The pieces of each text, in order. Several texts can be under way at once."""
    texts: defaultdict[tuple[str, ...], list[Piece]] = defaultdict(list)
    latest_fields: list[Any] = []
    for position, event in enumerate(events):
        if isinstance(delta := event.get("delta"), str):
            # Thousands of deltas in a row belong to one text, which is looked up once for them all.
            if (fields := list(map(event.get, PLACE_FIELDS))) != latest_fields:
                latest_fields, pieces = fields, texts[tuple(map(str, fields))]
            pieces.append(Piece(position, ("delta",), delta))
        elif delta or "choices" in event:
            for place, path, text in _nested_pieces(event, (), ()):
                texts[place].append(Piece(position, path, text))
    return list(texts.values())


def joined(pieces: Sequence[Piece]) -> str:
    return "".join([piece.text for piece in pieces])


def edit(events: list[JsonObject], pieces: Sequence[Piece], changes: Sequence[tuple[int, int, str]]) -> None:
    """Puts edited copies into `events`. Each change is a start and an end in the joined text, and what goes there.

    The new text goes into the piece where the old one began, and the later pieces lose their share of the old one.
    So the deltas still add up to the finished item that got the same change.
    """
    if not changes:
        return
    offsets = [0, *accumulate(len(piece.text) for piece in pieces)]
    texts: dict[int, str] = {}
    for start, end, new in reversed(changes):  # from the back, so that the offsets before a change stay right
        first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1) - 1
        for index in range(first, last + 1):
            text, offset = texts.get(index, pieces[index].text), offsets[index]
            texts[index] = (text[: start - offset] + new if index == first else "") + text[end - offset :]
    for index, text in texts.items():
        position, path, _ = pieces[index]
        events[position] = _with_text(events[position], path, text)


def _nested_pieces(value: object, place: tuple[str, ...], path: Path) -> Iterator[tuple[tuple[str, ...], Path, str]]:
    """Those of a Chat Completions chunk, where an `index` field, and not the position in a list, names the text."""
    if isinstance(value, str) and "delta" in path:
        yield place, path, value
    elif isinstance(value, list):
        for index, member in enumerate(value):
            yield from _nested_pieces(member, place, (*path, index))
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _nested_pieces(member, (*place, str(value.get("index") or 0), name), (*path, name))


def _with_text(holder: Any, path: Path, text: str) -> Any:
    if not path:
        return text
    copy = holder.copy()
    copy[path[0]] = _with_text(holder[path[0]], path[1:], text)
    return without_logprobs(copy) if isinstance(copy, dict) else copy


def without_logprobs(holder: JsonObject) -> JsonObject:
    """For an object whose text was edited: they spell the old text again, token by token."""
    return {**holder, "logprobs": []} if holder.get("logprobs") else holder
