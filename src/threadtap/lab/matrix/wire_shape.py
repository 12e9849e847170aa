"""What a run's requests are made of, without anything that changes from run to run."""

from collections.abc import Iterator, Sequence

from threadtap.analysis.classify import turn_metadata
from threadtap.wire.exchange import Exchange, Request
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_object
from threadtap.wire.tools import members, parameters_of, tool_lists


def wire_shape(exchanges: Sequence[Exchange]) -> frozenset[str]:
    """Facts such as `header originator` and `tool collaboration.spawn_agent(message)`."""
    requests = [exchange.client.request for exchange in exchanges if exchange.client.request.body]
    return frozenset(fact for request in requests for fact in _facts(request))


def only_in(shape: frozenset[str], other: frozenset[str]) -> list[str]:
    """A tool or an item that the other lacks stands for its parameters or fields too."""
    found = shape - other
    return sorted(fact for fact in found if "(" not in fact or fact.partition("(")[0] not in found)


def _facts(request: Request) -> Iterator[str]:
    body = request.body or {}
    yield from (f"header {name.lower()}" for name, _ in request.headers)
    yield from (f"field {name}" for name in body)
    yield from (f"field client_metadata.{name}" for name in as_object(body.get("client_metadata")))
    yield from (f"turn-metadata {name}" for name in turn_metadata(request))
    for item in input_items(body):
        yield f"item {item.get('type')}"
        yield from (f"item {item.get('type')}({name})" for name in item)
    for _, tools in tool_lists(body):
        yield from _tool_facts(tools, "")


def _tool_facts(tools: list[JsonObject], namespace: str) -> Iterator[str]:
    for tool in tools:
        name = f"{namespace}{tool.get('name') or tool.get('type')}"
        yield f"tool {name}"
        yield from (f"tool {name}({parameter})" for parameter in parameters_of(tool))
        yield from _tool_facts(members(tool), f"{name}.")
