"""Where a request declares its tools, and which of them are the agent tools."""

from collections.abc import Iterator
from typing import Literal

from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, json_bytes

V1_NAMESPACE = "multi_agent_v1"
V2_NAMESPACE = "collaboration"
DEFAULT_NAMESPACE = "functions"
PLAIN_NAMESPACE = "threadtap_agents"
V1_TOOLS = ("spawn_agent", "send_input", "wait_agent", "close_agent", "resume_agent")
V2_TOOLS = ("spawn_agent", "send_message", "followup_task", "wait_agent", "interrupt_agent", "list_agents")
V3_TOOLS = ("spawn_agent", "send_message", "wait_agent", "stop_agent", "list_agents")
AGENT_TOOLS = frozenset((*V2_TOOLS, *V3_TOOLS))  # of the surfaces whose messages the server encrypts
TOOL_LIST_ITEMS = ("additional_tools", "tool_search_output")

AgentSurface = Literal["v2", "v3", "other"]


def tool_lists(body: JsonObject) -> Iterator[tuple[str, list[JsonObject]]]:
    """Each list of tools with its jq path: the top-level one, then those in the history."""
    if "tools" in body:
        yield ".tools", as_objects(body["tools"])
    for index, item in enumerate(input_items(body)):
        if item.get("type") in TOOL_LIST_ITEMS:
            yield f".input[{index}].tools", as_objects(item.get("tools"))


def members(tool: JsonObject) -> list[JsonObject]:
    return as_objects(tool.get("tools"))


def parameters_of(tool: JsonObject) -> JsonObject:
    return as_object(as_object(tool.get("parameters")).get("properties"))


def encrypted_parameters(tool: JsonObject) -> list[str]:
    """Those with the marker on which the server encrypts what the model writes."""
    return [name for name, schema in parameters_of(tool).items() if as_object(schema).get("encrypted") is True]


def without_markers(schema: object) -> object:
    """The schema with no `encrypted` marker at any depth."""
    if isinstance(schema, list):
        return [without_markers(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: without_markers(value) for key, value in schema.items() if key != "encrypted" or value is not True}


def marked_tools(tools: list[JsonObject]) -> list[str]:
    """The names of those that have the `encrypted` marker at any depth, a namespace's as `namespace.tool`."""
    named = [(as_text(tool.get("name")), tool) for tool in tools]
    named += [(f"{name}.{as_text(member.get('name'))}", member) for name, tool in named for member in members(tool)]
    return [name for name, tool in named if b'"encrypted":true' in json_bytes(tool.get("parameters"))]


def agent_surface(tool: JsonObject) -> AgentSurface | None:
    """Which agent tools a namespace holds. None for V1's namespace, and for any other tool.

    The name says nothing of the version: V2 and V3 share it, and both a setting and the plain mode change it. Settings
    also remove tools, and a V3 child may lack `spawn_agent`. But each version always has its own way to stop an agent.
    So a version is that tool, with none that the version does not have. Anything else is "other".
    """
    if not _is_agent_namespace(tool):
        return None
    names = {as_text(member.get("name")) for member in members(tool)}
    is_excerpt = names <= {"spawn_agent"}  # a request that was cut down by hand
    if is_excerpt or ("interrupt_agent" in names and names.issubset(V2_TOOLS)):
        return "v2"
    if "stop_agent" in names and names.issubset(V3_TOOLS):
        return "v3"
    return "other"


def _is_agent_namespace(tool: JsonObject) -> bool:
    name = as_text(tool.get("name"))
    if tool.get("type") != "namespace" or name.startswith("mcp__"):
        return False
    if name in (V2_NAMESPACE, PLAIN_NAMESPACE):
        return True
    known = [member for member in members(tool) if as_text(member.get("name")) in AGENT_TOOLS]
    return any(is_flat_v2_spawn(member) or encrypted_parameters(member) for member in known)


def is_flat_v2_spawn(tool: JsonObject) -> bool:
    """Before 0.146, Codex declares V2's tools one by one, in no namespace."""
    return tool.get("name") == "spawn_agent" and {"task_name", "message"} <= parameters_of(tool).keys()


def qualified_name(call: JsonObject) -> str:
    """Such as `collaboration.spawn_agent`."""
    return ".".join(filter(None, (as_text(call.get("namespace")), as_text(call.get("name")))))


def called_tool(call: JsonObject, namespace: str) -> str | None:
    """The bare tool name if `call` is into `namespace`, which some providers spell `ns.name` or `ns__name`."""
    name = as_text(call.get("name"))
    if call.get("type") != "function_call":
        return None
    if call.get("namespace") == namespace:
        return name
    if call.get("namespace") not in (None, "", DEFAULT_NAMESPACE):
        return None
    prefixes = (f"{namespace}.", f"{namespace}__")
    return next((name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix)), None)
