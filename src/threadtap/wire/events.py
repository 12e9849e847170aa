"""A reply as a list of events: reading its outcome, and writing a new one."""

from collections.abc import Iterable, Sequence

from threadtap.wire.jsondata import JsonObject, as_object, as_objects

ITEM_ADDED = "response.output_item.added"
ITEM_DONE = "response.output_item.done"
COMPLETED = "response.completed"
INCOMPLETE = "response.incomplete"
FINAL_EVENTS = (COMPLETED, "response.failed", INCOMPLETE, "error")

# Over a WebSocket, Codex can ask the server to stop a reply. The server says whether it will, then ends the reply.
INTERRUPT = "response.interrupt"
INTERRUPT_ACCEPTED = "response.interrupt.accepted"
INTERRUPT_FAILED = "response.interrupt.failed"
INTERRUPTED = "interrupted by Codex"  # as an exchange's `cut_short`


def last_response(events: Sequence[JsonObject]) -> JsonObject:
    """The latest `response` object, which has the id, the status and the usage."""
    return next((found for event in reversed(events) if (found := as_object(event.get("response")))), {})


def output_items(events: Sequence[JsonObject]) -> list[JsonObject]:
    """What the model wrote. ChatGPT's stream ends with `output: []`, so the item events come first."""
    done = [as_object(event.get("item")) for event in events if event.get("type") == ITEM_DONE]
    return done or as_objects(last_response(events).get("output"))


def is_finished(events: Sequence[JsonObject]) -> bool:
    return any(event.get("type") in FINAL_EVENTS for event in reversed(events))


def is_interrupted(events: Sequence[JsonObject]) -> bool:
    """Whether the server ended the reply early because the client asked it to."""
    response = last_response(events)
    if as_object(response.get("incomplete_details")).get("reason") == "interrupted":
        return True
    return response.get("status") == "incomplete" and any(event.get("type") == INTERRUPT_ACCEPTED for event in events)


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


def socket_error(body: JsonObject, status: int = 400) -> JsonObject:
    """An error body as the event that carries it over a WebSocket."""
    return {"type": "error", "status": status, **body}


def socket_status(events: Sequence[JsonObject]) -> int | None:
    """A refusal over a WebSocket is an event that names the status."""
    if not events:
        return None
    return status if type(status := events[-1].get("status")) is int else 200
