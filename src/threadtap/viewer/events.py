"""A reply's events as the page shows them: whatever is masked in a finished item is masked in its deltas too."""

import re

from threadtap.analysis.tokens import IN_TEXT, item_tokens, masked, token_mask
from threadtap.wire.events import ITEM_ADDED, output_items
from threadtap.wire.items import OPAQUE
from threadtap.wire.jsondata import JsonObject, as_object
from threadtap.wire.streamed_text import substitute

ECHOED = ("instructions", "tools")  # a reply's events repeat the request's
# A reply that stopped in the middle of a call has no finished item to say that its `message` is a token.
UNFINISHED_MESSAGE = rf'(?<="message":")(?:{OPAQUE.pattern})(?="|$)|(?<="message": ")(?:{OPAQUE.pattern})(?="|$)'


def shown_events(events: list[JsonObject]) -> list[object]:
    finished = output_items(events)
    # A token of an unknown format is known only by its place in the item, which a delta does not have.
    placed = {each.text for item in finished for each in item_tokens(item) if not IN_TEXT.fullmatch(each.text)}
    patterns = [*map(re.escape, sorted(placed, key=len, reverse=True)), IN_TEXT.pattern]
    if sum(event.get("type") == ITEM_ADDED for event in events) > len(finished):
        patterns.append(UNFINISHED_MESSAGE)
    tokens = re.compile("|".join(patterns))
    return [
        masked(_without_echoes(_with_masked_arguments(event, tokens))) for event in substitute(events, tokens, _mask)
    ]


def _mask(token: re.Match[str]) -> str:
    return token_mask(token[0])


def _with_masked_arguments(event: JsonObject, tokens: re.Pattern[str]) -> JsonObject:
    """The event that ends a call's deltas repeats them whole."""
    arguments = event.get("arguments")
    return event | {"arguments": tokens.sub(_mask, arguments)} if isinstance(arguments, str) else event


def _without_echoes(event: JsonObject) -> JsonObject:
    response = as_object(event.get("response"))
    echoes = {name: "(as in the request)" for name in ECHOED if response.get(name)}
    return event | {"response": response | echoes} if echoes else event
