"""A scripted provider for routes. It speaks both APIs, and refuses whatever a strict one would."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from threadtap.lab.server.listener import serving
from threadtap.wire.exchange import Request
from threadtap.wire.items import text_of
from threadtap.wire.jsondata import JsonObject, as_objects, embedded_object, to_json

MODEL = "scripted-small"
FRAGMENT = 7  # characters
SHARED_FIELDS = {"model", "stream", "tools", "parallel_tool_calls"}
CHAT_FIELDS = SHARED_FIELDS | {"messages", "stream_options", "response_format"}
RESPONSES_FIELDS = SHARED_FIELDS | {"input", "instructions", "store", "text"}
ITEM_FIELDS = {"type", "role", "content", "tool_calls", "tool_call_id", "call_id", "name", "arguments", "output"}
FUNCTION_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Asked:
    """A request of either API, with its history as the messages of Chat Completions."""

    request: Request
    messages: list[JsonObject]
    functions: dict[str, JsonObject]
    is_chat: bool

    @property
    def outputs(self) -> list[str]:
        return [text_of(message) for message in self.messages if message["role"] == "tool"]

    @property
    def heard(self) -> str:
        return "\n".join(text_of(message) for message in self.messages if message["role"] == "user")


@dataclass(frozen=True)
class Said:
    text: str = ""
    calls: list[tuple[str, JsonObject]] = field(default_factory=list)  # each one's function and arguments
    thought: str = ""
    input_tokens: int | None = 40  # None: it counts nothing


# A model may also answer by itself, as a server that fails or has odd habits would.
ProviderModel = Callable[[Asked], Said | Handler]


@dataclass
class ScriptedProvider:
    model: ProviderModel
    base_url: str = ""
    asked: list[Asked] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # why it refused requests

    async def handle(self, http: web.Request) -> web.StreamResponse:
        if http.path == "/v1/models":
            return web.json_response({"data": [{"id": MODEL}]})
        if http.path not in ("/v1/chat/completions", "/v1/responses"):
            return web.json_response({"error": {"message": "no such path"}}, status=404)
        is_chat, body = http.path.endswith("/completions"), embedded_object(await http.read())
        asked = read_request(Request(http.method, str(http.url), tuple(http.headers.items()), body), is_chat=is_chat)
        self.asked.append(asked)
        if breaches := breaches_of(asked):
            self.faults += breaches
            return web.json_response({"error": {"message": "; ".join(breaches)}}, status=400)
        said = self.model(asked)
        if not isinstance(said, Said):
            return await said(http)
        return web.Response(body=stream_of(said, is_chat=is_chat), content_type="text/event-stream")


@contextlib.contextmanager
def scripted_provider(model: ProviderModel) -> Iterator[ScriptedProvider]:
    provider = ScriptedProvider(model)
    with serving(provider.handle) as port:
        provider.base_url = f"http://127.0.0.1:{port}/v1"
        yield provider


def read_request(request: Request, *, is_chat: bool) -> Asked:
    body = request.body or {}
    functions = [tool.get("function", tool) for tool in as_objects(body.get("tools"))]
    messages = as_objects(body.get("messages")) if is_chat else _as_messages(body)
    return Asked(request, messages, {function.get("name", ""): function for function in functions}, is_chat)


def breaches_of(asked: Asked) -> list[str]:
    return [*_unknown_parts(asked), *_messages_out_of_order(asked.messages)]


def stream_of(said: Said, *, is_chat: bool) -> bytes:
    events = _chat_chunks(said) if is_chat else _response_events(said)
    return b"".join(b"data: %s\n\n" % orjson.dumps(event) for event in events) + b"data: [DONE]\n\n" * is_chat


def _as_messages(body: JsonObject) -> list[JsonObject]:
    messages = [{"role": "system", "content": body["instructions"]}] if "instructions" in body else []
    for item in as_objects(body.get("input")):
        if item.get("type") == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            call = {"id": item["call_id"], "function": {"name": item["name"], "arguments": item["arguments"]}}
            messages[-1] = messages[-1] | {"tool_calls": [*messages[-1].get("tool_calls", []), call]}
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        else:
            messages.append({"role": item.get("role") if item.get("type") == "message" else item.get("type")} | item)
    return messages


def _unknown_parts(asked: Asked) -> Iterator[str]:
    body, fields = asked.request.body or {}, CHAT_FIELDS if asked.is_chat else RESPONSES_FIELDS
    items = as_objects(body.get("messages") or body.get("input"))
    unknown = (body.keys() - fields) | {name for item in items for name in item.keys() - ITEM_FIELDS}
    yield from (f"unknown field {name}" for name in unknown)
    yield from (f"a {tool['type']} tool" for tool in as_objects(body.get("tools")) if tool["type"] != "function")
    yield from (f"bad function name {name}" for name in asked.functions if not FUNCTION_NAME.fullmatch(name))
    if body.get("model") != MODEL or not asked.messages:
        yield "no such model, or no messages"


def _messages_out_of_order(messages: list[JsonObject]) -> Iterator[str]:
    unanswered: list[str] = []
    used: set[str] = set()
    previous = None
    for message in messages:
        role = message["role"]
        if role == "tool":
            if not unanswered or unanswered.pop(0) != message["tool_call_id"]:
                yield "an output without its call"
            if not isinstance(message["content"], str):
                yield "an output that is not text"
        elif unanswered or role == previous or role not in ("user", "assistant", *["system"] * (previous is None)):
            yield f"a {role} message out of place"
        for call in message.get("tool_calls", ()):
            arguments = call["function"]["arguments"]
            if call["id"] in used or not (embedded_object(arguments) or arguments == "{}"):
                yield "a call with a used id, or with arguments that are not an object"
            used.add(call["id"])
            unanswered.append(call["id"])
        previous = role
    if unanswered or previous == "assistant":
        yield "nothing to answer"


def _fragments(text: str) -> list[str]:
    return [text[start : start + FRAGMENT] for start in range(0, len(text), FRAGMENT)]


def _chat_chunks(said: Said) -> Iterator[JsonObject]:
    """Each reply numbers its calls from 0, so their ids repeat within a thread."""
    deltas: list[JsonObject] = [{"role": "assistant", "content": None}]
    deltas += [{"reasoning_content": fragment} for fragment in _fragments(said.thought)]
    deltas += [{"content": fragment} for fragment in _fragments(said.text)]
    for index, (name, arguments) in enumerate(said.calls):
        deltas.append({"tool_calls": [{"index": index, "id": f"call_{index}", "function": {"name": name}}]})
        for fragment in _fragments(to_json(arguments)):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    yield from ({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if said.calls else "stop"}]}
    if said.input_tokens is not None:
        yield {"choices": [], "usage": {"prompt_tokens": said.input_tokens, "completion_tokens": 5}}


def _response_events(said: Said) -> Iterator[JsonObject]:
    """As llama.cpp sends them: with no indexes, and with every item done only at the end."""
    written: list[tuple[JsonObject, str, str]] = []  # each item, its kind of delta, and its text
    if said.thought:
        item = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": said.thought}]}
        written.append((item | {"id": "rs_0", "encrypted_content": ""}, "reasoning_text", said.thought))
    if said.text:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said.text}]}
        written.append((item | {"id": "msg_0"}, "output_text", said.text))
    for index, (name, arguments) in enumerate(said.calls):
        item = {"type": "function_call", "call_id": f"call_{index}", "name": name, "arguments": to_json(arguments)}
        written.append((item, "function_call_arguments", to_json(arguments)))
    yield {"type": "response.created", "response": {"id": "resp_0"}}
    for item, kind, text in written:
        empty = {name: value for name, value in item.items() if name not in ("content", "arguments")}
        yield {"type": "response.output_item.added", "item": empty}
        for fragment in _fragments(text):
            yield {"type": f"response.{kind}.delta", "item_id": item.get("id", item.get("call_id")), "delta": fragment}
    items = [item for item, _, _ in written]
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    usage = None if said.input_tokens is None else {"input_tokens": said.input_tokens, "output_tokens": 5}
    yield {"type": "response.completed", "response": {"id": "resp_0", "output": items, "usage": usage}}
