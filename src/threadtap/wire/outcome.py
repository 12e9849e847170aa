"""How a reply ended."""

from threadtap.wire.events import COMPLETED, last_response, output_items
from threadtap.wire.exchange import Reply
from threadtap.wire.items import text_of
from threadtap.wire.jsondata import as_object, as_text, embedded_object


def usage(reply: Reply) -> tuple[int, int, int]:
    """Input tokens, how many of them were cached, and output tokens."""
    stated = as_object(last_response(reply.events).get("usage"))
    cached = as_object(stated.get("input_tokens_details")).get("cached_tokens")
    return _count(stated.get("input_tokens")), _count(cached), _count(stated.get("output_tokens"))


def final_answer(reply: Reply) -> str | None:
    """What the model said, if the reply ends its turn."""
    items = output_items(reply.events)
    said = [item for item in items if item.get("role") == "assistant" and item.get("phase") != "commentary"]
    calls = any(as_text(item.get("type")).endswith("_call") and "call_id" in item for item in items)
    completed = any(event.get("type") == COMPLETED for event in reversed(reply.events))
    ends_turn = completed and not calls and last_response(reply.events).get("end_turn") is not False
    return text_of(said[-1]) if said and ends_turn else None


def failure(reply: Reply) -> str:
    """The server's reason; empty if it reported no error."""
    last = reply.events[-1] if reply.events else embedded_object(reply.text)
    error = as_object(last.get("error") or as_object(last.get("response")).get("error"))
    reason = as_text(error.get("message") or last.get("message"))
    if (reply.status or 0) >= 400:
        return f"HTTP {reply.status}: {reason}" if reason else f"HTTP {reply.status}"
    return (reason or "no reason given") if error or last.get("type") in ("error", "response.failed") else ""


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 1 << 40 else 0
