"""The forms that a request takes: its layout, its markers, its spawn calls and its task."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from threadtap.analysis.classify.outline import Outline, Placed
from threadtap.analysis.classify.surface import Surface, Tools
from threadtap.wire.exchange import Request, Transport, header
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import as_object, to_json
from threadtap.wire.phrases import TASK_KINDS
from threadtap.wire.placeholders import token_structure

Layout = Literal["lite", "standard"]
LITE_HEADER = "x-openai-internal-codex-responses-lite"
LITE_OVER_WEBSOCKET = "ws_request_header_" + LITE_HEADER.replace("-", "_")


@dataclass(frozen=True, slots=True)
class Form:
    """How a spawn call, or a child's task, travels."""

    form: Literal["direct", "exec-nested", "agent_message", "user_message"]
    message: Literal["encrypted", "plain"]
    path: str
    fingerprint: str | None = None

    def __str__(self) -> str:
        return f"{self.message}, {self.form.replace('_', ' ')}"


def lite_header(request: Request, transport: Transport) -> bool | None:
    """None where the capture has no headers to look in."""
    in_body = as_object((request.body or {}).get("client_metadata")).get(LITE_OVER_WEBSOCKET)
    value = in_body or header(request.headers, LITE_HEADER)
    if value or request.headers or transport == "websocket":
        return str(value).strip().lower() == "true"
    return None


def judge_layout(request: Request, transport: Transport, outline: Outline | None = None) -> tuple[Layout | None, str]:
    body = request.body or {}
    for index, item in outline.tool_items if outline else enumerate(input_items(body)):
        if item.get("type") == "additional_tools":
            return "lite", f".input[{index}] is an additional_tools item"
    if transport == "rollout":
        return None, "a rollout does not record how tools were sent"
    for name in ("tools", "instructions"):
        if body.get(name):
            return "standard", f".{name} is at the top level"
    if lite_header(request, transport):
        return "lite", "the body does not decide, and the Lite header is set"
    return None, "neither tools nor instructions are declared"


def header_conflict(layout: Layout | None, lite: bool | None) -> str:
    if layout == "standard" and lite:
        return "the Lite header is set, but the body has the standard layout"
    return "the body has the Lite layout, but the Lite header is not set" if layout == "lite" and lite is False else ""


def encrypted_markers(tools: Tools) -> list[tuple[str, str]]:
    """Each marker's jq path, and the name of its tool."""
    return [
        (marker, str(tool.get("name")))
        for path, tool in tools
        for marker in _markers(tool.get("parameters"), f"{path}.parameters")
    ]


def _markers(schema: object, path: str) -> Iterator[str]:
    if isinstance(schema, list):
        for index, member in enumerate(schema):
            yield from _markers(member, f"{path}[{index}]")
    for name, member in as_object(schema).items():
        if name == "encrypted" and member is True:
            yield f"{path}.encrypted"
        elif isinstance(member, dict | list):
            yield from _markers(member, f"{path}.{name}" if name.isidentifier() else f"{path}[{to_json(name)}]")


def spawn_calls(agent_items: Placed, surface: Surface) -> Iterator[Form]:
    for path, about in agent_items:
        if about.call and about.call.tool == "spawn_agent":
            yield _form("direct", path, about.call.message if about.call.encrypted else "")
        # On a V2 client, a script that names V1's tools is the bridge's wrapper, and a direct call follows.
        elif ("v2", "spawn_agent") in about.nested or (("v1", "spawn_agent") in about.nested and surface != "v2"):
            yield _form("exec-nested", path, "")


def child_task(history: Placed, surface: Surface) -> Form | None:
    """The latest one: a fork also holds what its parent was told."""
    for path, about in reversed(history):
        if about.mail and about.mail.kind in TASK_KINDS:
            token = about.mail.payload if about.mail.encrypted else ""
            return _form("agent_message" if about.mail_is_item else "user_message", path, token)
        if about.said and surface == "v1":
            return _form("user_message", path, "")
    return None


def _form(form: Literal["direct", "exec-nested", "agent_message", "user_message"], path: str, token: str) -> Form:
    return Form(form, "encrypted", path, token_structure(token).fingerprint) if token else Form(form, "plain", path)
