"""An item as a person reads it: what it is, and what it says."""

import orjson

from threadtap.analysis.tokens import masked, masked_text
from threadtap.wire.items import read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, embedded_object
from threadtap.wire.phrases import MARKS
from threadtap.wire.tools import TOOL_LIST_ITEMS, members

BOOKKEEPING = ("id", MARKS)


def item_title(item: JsonObject) -> str:
    kind = as_text(item.get("type")) or "message"
    if mail := read_mail(item):
        return f"{kind} {mail.kind} {mail.sender} -> {mail.recipient}"
    if kind == "message":
        return f"{as_text(item.get('role'))} message".strip()
    return f"{kind} {'.'.join(filter(None, (as_text(item.get('namespace')), as_text(item.get('name')))))}".strip()


def item_text(item: JsonObject) -> str:
    """With tokens masked."""
    if item.get("type") in TOOL_LIST_ITEMS:
        return tool_names(as_objects(item.get("tools")))
    item = as_object(masked(item))
    if mail := read_mail(item):
        return mail.payload
    if "arguments" in item:
        arguments = embedded_object(item["arguments"]) or as_object(item["arguments"])
        return "\n".join(f"{name}: {value_text(value)}" for name, value in arguments.items()) or str(item["arguments"])
    summary = [as_text(part.get("text")) for part in as_objects(item.get("summary"))]
    parts = as_objects(item.get("content") or item.get("output"))
    media = [f"<{part.get('type')}>" for part in parts if "text" not in part]
    texts = [text_of(item), as_text(item.get("input")), *summary, *media, as_text(item.get("encrypted_content"))]
    rest = {name: value for name, value in item.items() if name not in (*BOOKKEEPING, "type", "call_id", "status")}
    return "\n".join(filter(None, texts)) or ("" if "output" in item or not rest else value_text(rest))


def item_gist(item: JsonObject) -> tuple[str, str]:
    """Equal for an item of a reply and for its copy in the next request, from which Codex drops some fields."""
    return item_title(item), item_text(item)


def tool_names(tools: list[JsonObject]) -> str:
    def name(tool: JsonObject) -> str:
        inside = ", ".join(as_text(member.get("name")) for member in members(tool))
        return as_text(tool.get("name") or tool.get("type")) + (f" ({inside})" if inside else "")

    return ", ".join(map(name, tools))


def value_text(value: object) -> str:
    return masked_text(value if isinstance(value, str) else orjson.dumps(value).decode())
