"""Where a request declares its tools, and which of them are the agent tools."""

from collections.abc import Iterator

from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text

V1_NAMESPACE = "multi_agent_v1"
V2_NAMESPACE = "collaboration"
DEFAULT_NAMESPACE = "functions"
PLAIN_NAMESPACE = "threadtap_agents"
V1_TOOLS = ("spawn_agent", "send_input", "wait_agent", "close_agent", "resume_agent")
V2_TOOLS = ("spawn_agent", "send_message", "followup_task", "wait_agent", "interrupt_agent", "list_agents")
TOOL_LIST_ITEMS = ("additional_tools", "tool_search_output")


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


def is_v2_namespace(tool: JsonObject) -> bool:
    """Known by its members, since a setting renames it. The plain mode's namespace matches too."""
    if tool.get("type") != "namespace":
        return False
    return tool.get("name") == V2_NAMESPACE or any(
        is_flat_v2_spawn(member) for member in members(tool) if not as_text(tool.get("name")).startswith("mcp__")
    )


def is_flat_v2_spawn(tool: JsonObject) -> bool:
    """Before 0.146, Codex declares V2's tools one by one, in no namespace."""
    return tool.get("name") == "spawn_agent" and {"task_name", "message"} <= parameters_of(tool).keys()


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
