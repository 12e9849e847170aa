"""The tools and instructions of a V2 request, and their V1 form."""

from collections.abc import Callable
from dataclasses import dataclass

from threadtap.translate import marks, v1_tools
from threadtap.wire import phrases
from threadtap.wire.items import input_items, message
from threadtap.wire.jsondata import JsonObject, as_objects, as_text
from threadtap.wire.tools import (
    TOOL_LIST_ITEMS,
    V1_NAMESPACE,
    V1_TOOLS,
    V2_NAMESPACE,
    V2_TOOLS,
    called_tool,
    is_flat_v2_spawn,
    is_v2_namespace,
    members,
    tool_lists,
)

NESTED_V2_TOOLS = ("__followup_task(", "__interrupt_agent(")  # as `exec` describes them; a setting removes the first


@dataclass(frozen=True, slots=True)
class V2Surface:
    v2: JsonObject  # the latest V2 namespace; empty for V1, a leaf child, or a request without tools
    has_exec: bool  # in a Lite tool list, where V1 nests its tools
    nests_v2: bool  # Codex itself puts the V2 tools in `exec`, and then sends plain text
    is_flat_v2: bool  # an old Codex's V2, in no namespace, which is not translated
    names: frozenset[str]

    @property
    def v2_tools(self) -> frozenset[str]:
        """The V2 tools that Codex declared. Settings remove `wait_agent`, and the two that send messages."""
        return frozenset(as_text(tool.get("name")) for tool in members(self.v2))

    def v1_tool_of(self, call: JsonObject) -> str | None:
        """The V1 tool that a model's call asks for, unless the name is that of a tool of the user's own."""
        tool = called_tool(call, V1_NAMESPACE)
        return tool if tool in V1_TOOLS and not self.is_foreign(call) else None

    def v2_tool_of(self, call: JsonObject) -> str | None:
        """The same for V2. A thread's history can hold calls to tools that a setting has since removed."""
        tool = called_tool(call, self.namespace)
        is_ours = call.get("namespace") == self.namespace or tool in V2_TOOLS or tool in self.v2_tools
        return tool if is_ours and not self.is_foreign(call) else None

    def is_foreign(self, call: JsonObject) -> bool:
        """Whether the call is to a tool that Codex declared beside the agent tools, however that is named."""
        name = call.get("namespace") or call.get("name")
        return name in self.names and name != self.namespace

    @property
    def namespace(self) -> str:
        return as_text(self.v2.get("name")) or V2_NAMESPACE


def read_surface(body: JsonObject) -> V2Surface:
    listed = [(path, tool) for path, tools in tool_lists(body) for tool in tools]
    execs = [(path, tool) for path, outer in listed for tool in (outer, *members(outer)) if _is_exec(tool)]
    v2 = next((tool for _, tool in reversed(listed) if is_v2_namespace(tool)), {})
    return V2Surface(
        v2=v2,
        has_exec=any(path != ".tools" for path, _ in execs),
        nests_v2=not v2
        and any(name in as_text(tool.get("description")) for _, tool in execs for name in NESTED_V2_TOOLS),
        is_flat_v2=not v2 and any(is_flat_v2_spawn(tool) for _, tool in listed),
        names=frozenset(as_text(tool.get("name")) for _, tool in listed),
    )


def _is_exec(tool: JsonObject) -> bool:
    return tool.get("type") == "custom" and tool.get("name") == "exec"


def is_role_text(text: str) -> bool:
    """Whether the whole text is V2's role instructions. A user's own instructions may speak of them."""
    if text.startswith(phrases.ROLE_TAG):
        return _inside(phrases.ROLE_TAG, text) != ""
    return text.startswith(phrases.V2_ROLES) and phrases.UNTAGGED_ROLE in text


def _inside(tag: str, text: str) -> str:
    """What the tag encloses, if it encloses the whole text."""
    closing, text = tag.replace("<", "</"), text.rstrip()
    return text[len(tag) : -len(closing)] if text.startswith(tag) and text.endswith(closing) else ""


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


def with_developer_text(
    items: list[JsonObject], change: Callable[[str], str | None], remark: Callable[[JsonObject], JsonObject]
) -> list[JsonObject]:
    """Changes each text of the developer messages, and then their marks. None removes a text."""
    changed = []
    for item in items:
        parts = as_objects(item.get("content")) if item.get("role") == "developer" else []
        if not parts:
            changed.append(item)
            continue
        new = marks.with_texts(item, [change(as_text(part.get("text"))) for part in parts])
        if new["content"]:
            changed.append(remark(new))
    return changed


def to_v1_surface(body: JsonObject, surface: V2Surface, is_child: bool) -> JsonObject:
    """A V1 child has no agent tools."""
    declared = not is_child and not surface.has_exec
    delegates = bool(surface.v2) and not is_child
    note = v1_tools.CHILD_NOTE if is_child else v1_tools.DIRECT_NOTE if declared else v1_tools.nested_note(surface.v2)
    has_note = False

    def as_v1(text: str) -> str | None:
        nonlocal has_note
        if is_role_text(text):
            has_note = True
            return note
        if (surface.v2 or has_note) and (policy := _inside(phrases.MODE_TAG, text)):
            return None if is_child else policy
        return _with_v1_listed(text) if delegates else text

    def remark(item: JsonObject) -> JsonObject:
        return marks.with_v2_marks_as(item, surface.namespace, phrases.TOOLS_KIND, marks.FROM_CODEX)

    body = with_namespace(body, lambda v2: [v1_tools.v1_namespace(v2)] if declared else [])
    items = with_developer_text(body["input"], as_v1, remark)
    if delegates and not declared and not has_note:
        # A setting replaced the role instructions, and nested tools are invisible without a note.
        first_prompt = next((index for index, item in enumerate(items) if item.get("role") == "user"), None)
        if first_prompt is not None:
            items.insert(first_prompt, message("developer", note))
    return body | {"input": items}


def _with_v1_listed(text: str) -> str:
    """Codex's list of the namespaces that a model can look up, which on V1 has the agent tools."""
    if not text.startswith(phrases.TOOLS_LISTING) or not _inside(phrases.TOOLS_TAG, text):
        return text
    *lines, closing = text.removeprefix(phrases.TOOLS_LISTING).split("\n")
    ours = f"- {V1_NAMESPACE}: {v1_tools.PURPOSE}"
    lines.insert(next((index for index, line in enumerate(lines) if line > ours), len(lines)), ours)
    return phrases.TOOLS_LISTING + "\n".join([*lines, closing])
