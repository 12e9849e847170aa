"""The tools and instructions of a V2 request, and their V1 form."""

from collections.abc import Callable
from dataclasses import dataclass

from threadtap.translate import v1_tools
from threadtap.wire.items import input_items, message
from threadtap.wire.jsondata import JsonObject, as_objects, as_text
from threadtap.wire.tools import (
    TOOL_LIST_ITEMS,
    V1_NAMESPACE,
    V1_TOOLS,
    V2_NAMESPACE,
    called_tool,
    is_v2_namespace,
    members,
    tool_lists,
)

ROLE_MARKERS = ("collaboration tools cannot be called", "<multi_agent_role>")
NESTED_V2_MARKER = "__followup_task("


@dataclass(frozen=True, slots=True)
class Surface:
    v2: JsonObject  # the latest V2 namespace; empty for V1, a leaf child, or a request without tools
    has_exec: bool  # in a Lite tool list, where V1 nests its tools
    nests_v2: bool  # Codex itself puts the V2 tools in `exec`, and then sends plain text
    names: frozenset[str]

    @property
    def v2_tools(self) -> frozenset[str]:
        """The V2 tools that Codex declared. Settings remove `wait_agent`, and the two that send messages."""
        return frozenset(as_text(tool.get("name")) for tool in members(self.v2))

    def v1_tool_of(self, call: JsonObject) -> str | None:
        """The V1 tool that a model's call asks for, unless the name is that of a tool of the user's own."""
        tool = called_tool(call, V1_NAMESPACE)
        return tool if tool in V1_TOOLS and not self.is_foreign(call) else None

    def is_foreign(self, call: JsonObject) -> bool:
        """Whether the call is to a tool that Codex declared beside the agent tools, however that is named."""
        name = call.get("namespace") or call.get("name")
        return name in self.names and name != self.namespace

    @property
    def namespace(self) -> str:
        return as_text(self.v2.get("name")) or V2_NAMESPACE


def read_surface(body: JsonObject) -> Surface:
    listed = [(path, tool) for path, tools in tool_lists(body) for tool in tools]
    execs = [(path, tool) for path, outer in listed for tool in (outer, *members(outer)) if _is_exec(tool)]
    v2 = next((tool for _, tool in reversed(listed) if is_v2_namespace(tool)), {})
    return Surface(
        v2=v2,
        has_exec=any(path != ".tools" for path, _ in execs),
        nests_v2=not v2 and any(NESTED_V2_MARKER in as_text(tool.get("description")) for _, tool in execs),
        names=frozenset(as_text(tool.get("name")) for _, tool in listed),
    )


def _is_exec(tool: JsonObject) -> bool:
    return tool.get("type") == "custom" and tool.get("name") == "exec"


def is_role_text(text: str) -> bool:
    return any(marker in text for marker in ROLE_MARKERS)


def with_namespace(body: JsonObject, change: Callable[[JsonObject], list[JsonObject]]) -> JsonObject:
    """Replaces the V2 namespace in every tool list. A list item that is left empty goes too."""

    def holder(owner: JsonObject) -> JsonObject:
        tools = as_objects(owner.get("tools"))
        if not any(map(is_v2_namespace, tools)):
            return owner
        return owner | {"tools": [new for old in tools for new in (change(old) if is_v2_namespace(old) else [old])]}

    items = input_items(body)
    for index in reversed([index for index, item in enumerate(items) if item.get("type") in TOOL_LIST_ITEMS]):
        new = holder(items[index])
        items[index : index + 1] = [new] if new is items[index] or new["tools"] or "call_id" in new else []
    return holder(body) | {"input": items}


def with_developer_text(items: list[JsonObject], change: Callable[[str], str]) -> list[JsonObject]:
    def changed(item: JsonObject) -> JsonObject:
        old = as_objects(item.get("content"))
        new = [part | {"text": change(part["text"])} if as_text(part.get("text")) else part for part in old]
        return item if new == old else item | {"content": new}

    return [changed(item) if item.get("role") == "developer" else item for item in items]


def to_v1_surface(body: JsonObject, surface: Surface, is_child: bool) -> JsonObject:
    """A V1 child has no agent tools."""
    declared = not is_child and not surface.has_exec
    note = v1_tools.CHILD_NOTE if is_child else v1_tools.DIRECT_NOTE if declared else v1_tools.NESTED_NOTE
    body = with_namespace(body, lambda v2: [v1_tools.v1_namespace(v2)] if declared else [])
    items = with_developer_text(body["input"], lambda text: note if is_role_text(text) else text)
    if surface.v2 and not is_child and not declared and items == body["input"]:
        # A setting replaced the role instructions, and nested tools are invisible without a note.
        first_prompt = next((index for index, item in enumerate(items) if item.get("role") == "user"), None)
        if first_prompt is not None:
            items.insert(first_prompt, message("developer", note))
    return body | {"input": items}
