"""A reply as a list of events: reading its outcome, and writing a new one."""

from collections.abc import Iterable, Sequence

from threadtap.wire.jsondata import JsonObject, as_object, as_objects

ITEM_ADDED = "response.output_item.added"
ITEM_DONE = "response.output_item.done"
COMPLETED = "response.completed"
FINAL_EVENTS = (COMPLETED, "response.failed", "response.incomplete", "error")


def last_response(events: Sequence[JsonObject]) -> JsonObject:
    """The latest `response` object, which has the id, the status and the usage."""
    return next((found for event in reversed(events) if (found := as_object(event.get("response")))), {})


def output_items(events: Sequence[JsonObject]) -> list[JsonObject]:
    """What the model wrote. ChatGPT's stream ends with `output: []`, so the item events come first."""
    done = [as_object(event.get("item")) for event in events if event.get("type") == ITEM_DONE]
    return done or as_objects(last_response(events).get("output"))


def is_finished(events: Sequence[JsonObject]) -> bool:
    return any(event.get("type") in FINAL_EVENTS for event in reversed(events))


def response_events(response_id: str, items: Iterable[JsonObject], **completed: object) -> list[JsonObject]:
    """The shortest reply that Codex accepts. Keywords, such as `usage`, go into the completed response."""
    response = {"id": response_id, "object": "response"}
    return [
        {"type": "response.created", "response": {**response, "status": "in_progress"}},
        *({"type": ITEM_DONE, "output_index": index, "item": item} for index, item in enumerate(items)),
        {"type": COMPLETED, "response": {**response, "status": "completed", "output": [], **completed}},
    ]


def error_body(message: str, code: str, kind: str = "invalid_request_error") -> JsonObject:
    return {"error": {"type": kind, "code": code, "message": message}}


def socket_status(events: Sequence[JsonObject]) -> int | None:
    """A refusal over a WebSocket is an event that names the status."""
    if not events:
        return None
    return status if type(status := events[-1].get("status")) is int else 200
