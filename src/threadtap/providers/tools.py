"""Codex's tools as plain functions, and a call to such a function as the item that Codex runs."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, embedded_object, to_json
from threadtap.wire.tools import DEFAULT_NAMESPACE, members

FUNCTION_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
NOT_IN_A_NAME = re.compile(r"[^\w-]", re.ASCII)
KEPT_OF_NAME = 55
SEARCH = "tool_search"
CALL_KINDS = {"function": "function_call", "custom": "custom_tool_call", SEARCH: "tool_search_call"}
INPUT = "input"  # the one parameter of a function that stands for a custom tool
INPUT_SCHEMA = {"type": "object", "properties": {INPUT: {"type": "string"}}, "required": [INPUT]}
INPUT_NOTE = f"Here it is called as a function: pass the whole of its raw text as the string `{INPUT}`."
NO_PARAMETERS = {"type": "object", "properties": {}}
UNREADABLE = "invalid_json"


@dataclass(frozen=True, slots=True)
class CodexTool:
    """As Codex knows it."""

    kind: str  # a key of CALL_KINDS
    name: str
    namespace: str = ""

    def call(self, call_id: str, arguments: str) -> JsonObject:
        """Arguments that are not JSON pass as they are, so that Codex tells the model what is wrong with them."""
        item: JsonObject = {"type": CALL_KINDS[self.kind], "call_id": call_id}
        if self.kind == SEARCH:
            return item | {"execution": "client", "arguments": embedded_object(arguments)}
        item |= {"name": self.name, "namespace": self.namespace} if self.namespace else {"name": self.name}
        return item | ({INPUT: _raw_input(arguments)} if self.kind == "custom" else {"arguments": arguments})


class Toolbox:
    """The tools of one request. Those that only OpenAI's servers can run, such as web search, are left out."""

    def __init__(self, body: JsonObject, items: list[JsonObject]) -> None:
        self._tools: dict[str, CodexTool] = {}
        self._names: dict[tuple[str, str], str] = {}
        functions: dict[str, JsonObject] = {}  # a later declaration replaces an earlier one
        for namespace, declared in _declarations(body, items):
            tool = CodexTool(declared["type"], as_text(declared.get("name")) or declared["type"], namespace)
            name = self.name_of(namespace, tool.name)
            self._tools[name] = tool
            functions[name] = _function(name, declared)
        self.functions = list(functions.values())

    def name_of(self, namespace: str, name: str) -> str:
        """The function's name, also for a tool that only the history knows."""
        namespace = "" if namespace == DEFAULT_NAMESPACE else namespace
        if known := self._names.get((namespace, name)):
            return known
        flat = f"{namespace.removesuffix('__')}__{name}" if namespace else name
        if flat in self._tools or not FUNCTION_NAME.fullmatch(flat):
            digest = hashlib.sha256(to_json([namespace, name]).encode()).hexdigest()[:8]
            flat = f"{NOT_IN_A_NAME.sub('_', flat)[-KEPT_OF_NAME:]}_{digest}"
        self._names[namespace, name] = flat
        return flat

    def tool_named(self, name: str) -> CodexTool:
        """Codex's prompts spell a tool `name` or `namespace.name`, and models follow them. Codex refuses the rest."""
        if name in self._tools:
            return self._tools[name]
        meant = [
            tool
            for tool in self._tools.values()
            if name in (tool.name, f"{tool.namespace or DEFAULT_NAMESPACE}.{tool.name}")
        ]
        return meant[0] if len(meant) == 1 else CodexTool("function", name)


def arguments_of(call: JsonObject) -> str:
    """Always a JSON object: llama.cpp and Ollama refuse a history with anything else, and so would end the thread."""
    if call.get("type") == "custom_tool_call":
        return to_json({INPUT: as_text(call.get(INPUT))})
    arguments = call.get("arguments") or {}
    if not isinstance(arguments, str):
        return to_json(as_object(arguments))
    if embedded_object(arguments):
        return arguments
    return "{}" if "".join(arguments.split()) in ("", "{}") else to_json({UNREADABLE: arguments})


def _raw_input(arguments: str) -> str:
    """Models also give the one string another name, or write it bare."""
    values = embedded_object(arguments)
    texts = [value for value in values.values() if isinstance(value, str)]
    if isinstance(values.get(INPUT), str):
        return as_text(values[INPUT])
    return texts[0] if len(texts) == 1 else arguments


def _declarations(body: JsonObject, items: list[JsonObject]) -> Iterator[tuple[str, JsonObject]]:
    """Each tool that Codex will run, with its namespace.

    A forked child's history holds its parent's lists too. In the standard layout, Codex runs none of those tools.
    """
    listed = as_objects(body.get("tools")) or _listed_in(items, "additional_tools")
    if any(tool.get("type") == SEARCH for tool in listed):
        listed += _listed_in(items, "tool_search_output")
    for outer in listed:
        is_namespace = outer.get("type") == "namespace"
        for tool in members(outer) if is_namespace else [outer]:
            if as_text(tool.get("type")) in CALL_KINDS:
                yield as_text(outer.get("name")) if is_namespace else "", tool


def _listed_in(items: list[JsonObject], kind: str) -> list[JsonObject]:
    return [tool for item in items if item.get("type") == kind for tool in members(item)]


def _function(name: str, declared: JsonObject) -> JsonObject:
    description = as_text(declared.get("description"))
    if declared["type"] != "custom":
        return {"name": name, "description": description, "parameters": declared.get("parameters") or NO_PARAMETERS}
    grammar = as_text(as_object(declared.get("format")).get("definition"))
    notes = [description, INPUT_NOTE, grammar and f"The text follows this grammar:\n{grammar}"]
    return {"name": name, "description": "\n\n".join(filter(None, notes)), "parameters": INPUT_SCHEMA}
