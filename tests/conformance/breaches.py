"""What a server never gets from a native V1 client, found in the exchanges of a finished run.

The scripted server itself refuses unpaired calls and `agent_message` items.
"""

from threadtap.lab.offline import KEY
from threadtap.wire.events import ITEM_DONE
from threadtap.wire.exchange import header
from threadtap.wire.items import CALL_TYPES, input_items, text_of
from threadtap.wire.jsondata import to_json
from threadtap.wire.tools import tool_lists

V2_TOOLS = ('"name":"collaboration"', '"encrypted":true')
V2_ADVICE = "collaboration tools cannot be called"
V1_HINTS = ("multi_agent_v1", "deferred nested tools", "Multi-agent tools")
COMPACTION = "compaction"


def model_calls(exchanges):
    return [exchange for exchange in _answered(exchanges) if exchange.turn.request_kind != COMPACTION]


def breaches(exchanges):
    written = _written_by_the_model(exchanges)
    histories = {}  # each thread's last one
    for exchange in _answered(exchanges):
        request, thread_id = exchange.client.request, exchange.turn.thread_id
        history = [_lasting(item) for item in input_items(request.body)]
        if header(request.headers, "authorization") != f"Bearer {KEY}":
            yield "the key did not arrive"
        yield from _wrong_surface(request.body, is_root=not exchange.turn.parent_thread_id)
        for item in history:
            is_the_models = item.get("type") in CALL_TYPES or "encrypted_content" in item
            if is_the_models and item not in written:
                yield f"the model did not write {to_json(item)[:200]}"
        earlier = histories.pop(thread_id, [])
        if exchange.turn.request_kind == COMPACTION:
            continue
        if history[: len(earlier)] != earlier:
            yield "the start of a history changed, which defeats the prompt cache"
        histories[thread_id] = history


def _answered(exchanges):
    """Without prewarms and requests to other paths."""
    with_body = [exchange for exchange in exchanges if exchange.client.request.body]
    return [exchange for exchange in with_body if exchange.client.request.body.get("generate") is not False]


def _wrong_surface(body, is_root):
    tools = [tool for _, listed in tool_lists(body) for tool in listed]
    declared = to_json(tools)
    advice = declared + "".join(text_of(item) for item in input_items(body) if item.get("role") == "developer")
    if any(mark in declared for mark in V2_TOOLS):
        yield "V2's tools reached the server"
    if V2_ADVICE in advice:
        yield "V2's instructions reached the server"
    if is_root and tools and not any(hint in advice for hint in V1_HINTS):
        yield "nothing tells the model of V1's tools"


def _written_by_the_model(exchanges):
    events = [event for exchange in exchanges for event in exchange.client.reply.events]
    return [_lasting(event["item"]) for event in events if event["type"] == ITEM_DONE]


def _lasting(item):
    """Without the fields that Codex adds and drops as it sees fit."""
    passing = {"id", "status"} if item.get("content") else {"id", "status", "content"}
    return {name: value for name, value in item.items() if name not in passing}
