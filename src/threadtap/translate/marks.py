"""Codex marks each part of a message with its kind and origin. A changed message needs marks that fit it."""

from collections.abc import Sequence

from threadtap.wire import phrases
from threadtap.wire.jsondata import JsonObject, as_object, as_objects

FROM_USER: JsonObject = {"provenance": {"type": "user"}}
FROM_CODEX: JsonObject = {"provenance": {"type": "harness", "hook": False}}


def from_tools(namespace: str) -> JsonObject:
    return {"provenance": {"type": "tool", "namespace": namespace}}


def marked_as(item: JsonObject, kind: str | None, origin: JsonObject) -> JsonObject:
    """For a message of one part. It gets only the marks that this release of Codex sends to this provider."""
    marks = dict(as_object(item.get(phrases.MARKS)))
    if kind and phrases.CREATE_TIME in marks:
        marks[phrases.PART_KINDS] = [kind]
    if phrases.PART_ORIGINS in marks:
        marks[phrases.PART_ORIGINS] = [origin]
    return item | {phrases.MARKS: marks} if marks else item


def with_v2_marks_as(item: JsonObject, v2_namespace: str, kind: str | None, origin: JsonObject) -> JsonObject:
    """Marks anew the parts that Codex says are V2's instructions."""
    old = as_object(item.get(phrases.MARKS))
    new = dict(old)
    if kind and isinstance(kinds := old.get(phrases.PART_KINDS), list):
        new[phrases.PART_KINDS] = [kind if each in phrases.V2_INSTRUCTION_KINDS else each for each in kinds]
    if origins := as_objects(old.get(phrases.PART_ORIGINS)):
        v2_origins = (from_tools(v2_namespace), from_tools(phrases.V2_ORIGIN))
        new[phrases.PART_ORIGINS] = [origin if each in v2_origins else each for each in origins]
    return item if new == old else item | {phrases.MARKS: new}


def with_texts(item: JsonObject, texts: Sequence[str | None]) -> JsonObject:
    """A message with a new text for each part. None removes the part and its marks; an empty text keeps it as it is."""
    parts = as_objects(item.get("content"))
    kept = [index for index, text in enumerate(texts) if text is not None]
    content = [parts[index] | {"text": texts[index]} if texts[index] else parts[index] for index in kept]
    if content == parts:
        return item
    marks = dict(as_object(item.get(phrases.MARKS)))
    for name in (phrases.PART_KINDS, phrases.PART_ORIGINS):
        if isinstance(marks.get(name), list) and len(marks[name]) == len(parts):
            marks[name] = [marks[name][index] for index in kept]
    return item | {"content": content} | ({phrases.MARKS: marks} if marks else {})
