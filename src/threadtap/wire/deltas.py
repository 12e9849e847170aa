"""Over a WebSocket, a request names the previous response and carries only the items that are new since."""

from collections.abc import Sequence

from threadtap.wire.events import last_response, output_items
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_text

CREATE = "response.create"
PREVIOUS = "previous_response_id"
LOST_CHAIN = "previous_response_not_found"  # the error on which Codex sends everything again


class Chain:
    """The conversation as one end of one socket knows it."""

    def __init__(self) -> None:
        self.response_id = ""
        self.items: list[JsonObject] = []

    def record(self, body: JsonObject, events: Sequence[JsonObject]) -> None:
        """Notes a whole request and its reply."""
        self.response_id = as_text(last_response(events).get("id"))
        self.items = [*input_items(body), *output_items(events)]

    def whole(self, message: JsonObject) -> JsonObject | None:
        """The request that a message stands for; None if it continues a response other than the last."""
        if not message.get(PREVIOUS):
            return message
        if message[PREVIOUS] != self.response_id:
            return None
        body = {name: value for name, value in message.items() if name != PREVIOUS}
        return body | {"input": [*self.items, *input_items(message)]}

    def shortest(self, body: JsonObject) -> JsonObject:
        """The message for a whole request: a delta where it extends this conversation."""
        items, known = input_items(body), len(self.items)
        if self.response_id and len(items) >= known and all(map(_is_echo, items, self.items)):
            return body | {PREVIOUS: self.response_id, "input": items[known:]}
        return body


def _is_echo(item: JsonObject, known: JsonObject) -> bool:
    """Codex spells out as null some fields that the server left out."""
    return item is known or item == known or _stated(item) == _stated(known)


def _stated(item: JsonObject) -> JsonObject:
    return {name: value for name, value in item.items() if value is not None}


def left_out(body: JsonObject, message: JsonObject) -> int | None:
    """A request's `delta_from`."""
    return None if message is body else len(input_items(body)) - len(input_items(message))
