"""A finished reply as the events in which a server streams it."""

from collections.abc import Iterator

from threadtap.wire.events import ITEM_ADDED, ITEM_DONE, response_events
from threadtap.wire.items import text_of
from threadtap.wire.jsondata import JsonObject

# By item type: the field that streams, and its name in the event types.
STREAMED = {
    "custom_tool_call": ("input", "custom_tool_call_input"),
    "function_call": ("arguments", "function_call_arguments"),
    "message": ("text", "output_text"),
}
MOST_DELTAS = 8
SHORTEST_DELTA = 24


def stream_of(response_id: str, items: list[JsonObject], **completed: object) -> list[JsonObject]:
    created, finished = response_events(response_id, [], **completed)
    events = [created, *(event for index, item in enumerate(items) for event in _item_events(index, item)), finished]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _item_events(index: int, item: JsonObject) -> Iterator[JsonObject]:
    if item["type"] in STREAMED:
        field, name = STREAMED[item["type"]]
        whole = text_of(item) if field == "text" else item[field]
        blank: JsonObject = {"content": []} if field == "text" else {field: ""}
        where = {"output_index": index, "item_id": item["id"]}
        size = max(SHORTEST_DELTA, len(whole) // MOST_DELTAS)
        yield {"type": ITEM_ADDED, "output_index": index, "item": {**item, **blank}}
        for start in range(0, len(whole), size):
            yield {"type": f"response.{name}.delta", **where, "delta": whole[start : start + size]}
        yield {"type": f"response.{name}.done", **where, field: whole}
    else:
        yield {"type": ITEM_ADDED, "output_index": index, "item": item}
    yield {"type": ITEM_DONE, "output_index": index, "item": item}
