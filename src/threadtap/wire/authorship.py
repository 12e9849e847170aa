"""Who wrote a message. Codex sends notices of its own in the user's name, and the role does not tell them apart."""

import re

from threadtap.wire import phrases
from threadtap.wire.exchange import Exchange
from threadtap.wire.items import raw_input, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_objects
from threadtap.wire.placeholders import opens_with

OPENING_TAG = re.compile(r"\s*<(\w+)")
TITLE_PROMPT_AMONG_LAST = 3  # items of its request


def part_kinds(item: JsonObject) -> list[str]:
    """What Codex says each part of a message is; empty where it does not say."""
    kinds = as_object(item.get(phrases.MARKS)).get(phrases.PART_KINDS)
    return [str(kind) for kind in kinds] if isinstance(kinds, list) else []


def is_typed_by_user(item: JsonObject) -> bool:
    """Whether this is a prompt. So is what a V1 parent tells its child, which looks the same."""
    if item.get("role") != "user":
        return False
    if kinds := set(part_kinds(item)) - {phrases.UNKNOWN_KIND}:
        return any(kind.startswith(phrases.USER_KINDS) for kind in kinds)
    return not _is_notice(text_of(item)) and read_mail(item) is None


def is_title_request(exchange: Exchange) -> bool:
    """Whether it is of the hidden session in which Codex has a model name the user's. Only newer releases say so."""
    if (source := exchange.turn.thread_source) in (phrases.TITLE_SOURCE, "user"):
        return source == phrases.TITLE_SOURCE
    latest = as_objects(raw_input(exchange.client.request.body)[-TITLE_PROMPT_AMONG_LAST:])
    return any(item.get("role") == "user" and text_of(item).startswith(phrases.TITLE_PROMPT) for item in latest)


def _is_notice(text: str) -> bool:
    if not opens_with(text, phrases.CODEX_OPENINGS):
        return False
    # Codex closes its tags. A user who asks about one does not.
    tag = OPENING_TAG.match(text)
    return tag is None or f"</{tag[1]}>" in text
