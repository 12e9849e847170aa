"""One routed call, without its I/O: the request to send; then the provider's bytes in, and events for Codex out."""

import json
import re
from collections.abc import Callable
from typing import Any

from threadtap.log import log
from threadtap.providers.anthropic import AnthropicReader, anthropic_request
from threadtap.providers.chat import CALL_FIELDS, MESSAGE_FIELDS, ChatReader, chat_request
from threadtap.providers.conversation import Lowered
from threadtap.providers.failures import LONGEST_ERROR, LOWER_WINDOW, UNKNOWN_FIELD, Code, ProviderError, failure_in
from threadtap.providers.lowering import TRIGGER, Lowerer, RoutedRequest
from threadtap.providers.raising import CUT_OFF, Raising, Reader, Stop
from threadtap.providers.responses import ResponsesReader, responses_request
from threadtap.providers.routes import WireApi
from threadtap.providers.window import check_prompt_was_whole, estimated_tokens, tasks_to_keep
from threadtap.wire.events import COMPLETED, ITEM_DONE, error_body
from threadtap.wire.items import input_items, raw_input
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, embedded_object
from threadtap.wire.routed_items import OwnWords, compaction_item, new_id
from threadtap.wire.sse import EventBuffer, data_lines, split_blocks
from threadtap.wire.usage import Tokens, read_tokens, stated_counts

APIS: dict[WireApi, tuple[Callable[[Lowered], JsonObject], Callable[[Raising], Reader]]] = {
    "chat": (chat_request, ChatReader),
    "responses": (responses_request, ResponsesReader),
    "anthropic": (anthropic_request, AnthropicReader),
}
AT_THE_LIMIT = "was cut off at its output limit; see max_output_tokens"
STREAM_END = "[DONE]"
NO_EVENT = re.compile(r"|\{\}|null|ping|:.*")  # data that only keeps a stream alive
ERROR_EVENT = re.compile(rb"^event: ?error\r?$", re.M)
OLD_ERROR_FIELD = b"error:"  # in place of `data:`, from earlier releases of llama.cpp
FULL = 0.9  # the share of the window at which Codex compacts
OVER_ANY_WINDOW = 1 << 22
# Claude signs a thought together with all that came before it, so a change of tools or of instructions voids it.
VOID_REASONING = re.compile(r"invalid .?signature|bound to a different conversation|encrypted.content", re.I)
REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")


class RoutedCall:
    def __init__(self, request: RoutedRequest, lowerer: Lowerer) -> None:
        self.route = route = request.route
        last_items = as_objects(raw_input(request.body)[-1:])
        self._wants_summary_item = any(item.get("type") == TRIGGER for item in last_items)
        self._compacts = self._wants_summary_item or request.turn.request_kind == "compaction"
        self._tasks = tasks_to_keep(input_items(request.from_codex), route.context_window) if self._compacts else ""
        self._codex_knows_window = request.body.get("model") == route.name
        self._lowered = lowerer.lower(request, compacts=self._compacts)
        write_request, reader_for = APIS[route.wire_api]
        ours = write_request(self._lowered)
        omitted = (*route.omit, *route.quirks.omit)
        self.body = _merged({name: value for name, value in ours.items() if name not in omitted}, route.body)
        self._raising = Raising(self._lowered)
        self._reader = reader_for(self._raising)
        self._buffer = EventBuffer()
        self._response = {"id": new_id("resp"), "object": "response", "model": route.model}
        self._not_events = bytearray()  # what came in place of a stream
        self._has_events = False
        self._counting: list[JsonObject] = []  # the events that count tokens

    @property
    def has_stopped(self) -> bool:
        """The reply is whole, though its token counts may be still to come."""
        return self._reader.ending is not None

    @property
    def is_over(self) -> bool:
        return self._reader.is_over

    def leave_out_refused_words(self, said: str) -> bool:
        """Whether the provider has refused words of its own, which the body now lacks. No setting could mend that."""
        names: set[str] = set()
        if UNKNOWN_FIELD.search(said):
            names |= set(re.findall(r"\w+", said)) - MESSAGE_FIELDS - CALL_FIELDS
        if VOID_REASONING.search(said):
            names |= {*REASONING_TYPES, "reasoning_details"}
        if self.route.wire_api != "chat":
            names &= set(REASONING_TYPES)
        field = "input" if self.route.wire_api == "responses" else "messages"
        history = _without(self.body[field], names)
        if history == self.body[field]:
            return False
        log.warning(f"the provider of the route {self.route.name} refuses some of its own reasoning, which is left out")
        self.body = self.body | {field: history}
        return True

    def progress(self, kind: str = "response.in_progress") -> JsonObject:
        return {"type": kind, "response": self._response | {"status": "in_progress"}}

    def feed(self, chunk: bytes) -> None:
        self._read(self._buffer.feed(chunk))

    def take_events(self) -> list[JsonObject]:
        events, self._raising.events = self._raising.events, []
        return [] if self._wants_summary_item else events

    def ending(self) -> list[JsonObject]:
        """The last events, once the provider's stream has ended."""
        self._read(self._buffer.rest())
        if not self._has_events:
            self._read_whole_reply()
        tokens = read_tokens(self._counting) or Tokens()
        self._check(tokens)
        if self._reader.ending is Stop.LENGTH:
            log.warning(f"a reply on the route {self.route.name} {AT_THE_LIMIT}")
            self._raising.answer(CUT_OFF)
        self._raising.answer(self._tasks)
        self._raising.finish(OwnWords() if self._compacts else self._reader.own_words())
        events, output = self.take_events(), self._raising.output
        if self._wants_summary_item:
            output = [compaction_item(self._raising.text)]
            events = [{"type": ITEM_DONE, "output_index": 0, "item": output[0]}]
        completed: JsonObject = {"status": "completed", "output": output, "usage": self._usage(tokens)}
        if self._reader.ending is Stop.LENGTH:  # Codex would throw the text away if the status said so too
            completed["incomplete_details"] = {"reason": "max_output_tokens"}
        return [*events, {"type": COMPLETED, "response": self._response | completed}]

    def failed(self, message: str, code: Code) -> JsonObject:
        response = self._response | {"status": "failed"} | error_body(message, code)
        return {"type": "response.failed", "response": response}

    def _read(self, blocks: bytes) -> None:
        for block in split_blocks(blocks):
            data = b"\n".join(data_lines(block)).decode(errors="replace").strip()
            if self.is_over:
                return
            if data == STREAM_END:
                self._reader.end_of_stream()
            elif ERROR_EVENT.search(block):
                raise failure_in(_event_in(data) or {"message": data})
            elif event := _event_in(data):
                self._read_event(event)
            elif not NO_EVENT.fullmatch(data):
                raise ProviderError(f"sent an event that is not JSON: {data[:LONGEST_ERROR]}")
            elif block.lstrip().startswith(OLD_ERROR_FIELD):
                raise failure_in({"error": embedded_object(block.lstrip().removeprefix(OLD_ERROR_FIELD))})
            elif not self._has_events:
                self._not_events += block

    def _read_event(self, event: JsonObject) -> None:
        self._has_events = True
        if stated_counts(event):
            self._counting.append(event)
        self._reader.read(event)

    def _read_whole_reply(self) -> None:
        text = self._not_events.decode(errors="replace").strip()
        if document := _event_in(text):
            self._read_event(document)
            if document.get("choices"):
                self._reader.end_of_stream()
        if not self.has_stopped and text and not text.startswith(":"):  # that is a comment, which keeps a stream alive
            said = text[:LONGEST_ERROR]
            raise ProviderError(f"sent no model's reply, so check base_url and wire_api: {said}", Code.REFUSED)

    def _check(self, tokens: Tokens) -> None:
        stop = self._reader.ending
        if isinstance(stop, ProviderError):
            raise stop
        if stop is None:
            raise ProviderError("ended its stream before its reply was whole")
        check_prompt_was_whole(self._lowered, tokens)
        try:
            self._raising.check(stop)
        except ProviderError as error:
            # Servers also say `length` when it is the window that has run out.
            if stop is Stop.LENGTH and tokens.input + tokens.output >= self.route.context_window - 1:
                error.code, error.advice = Code.OVERFLOW, LOWER_WINDOW
            raise
        if self._compacts and not self._raising.text:
            raise ProviderError("wrote no summary when the thread was to be compacted")

    def _usage(self, tokens: Tokens) -> JsonObject:
        """The input and the output are the provider's own counts. But Codex compacts by the total.

        So the total is estimated where the provider counts nothing. And where Codex takes the model for another, with a
        larger window, the total that makes it compact in time is one that no window holds.
        """
        total = tokens.input + tokens.output or estimated_tokens(self._lowered, self.body, self._raising.output)
        if total >= FULL * self.route.context_window and not (self._codex_knows_window or self._compacts):
            total = OVER_ANY_WINDOW
        return {
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_writes},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": total,
        }


def _event_in(data: str) -> JsonObject:
    """Strict JSON has no NaN and no half of a surrogate pair. Like a bad byte, each costs only itself."""
    if event := embedded_object(data):
        return event
    try:
        lenient = json.loads(data, strict=False, parse_constant=lambda _: None)
        return embedded_object(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return {}


def _merged(ours: JsonObject, users: JsonObject) -> JsonObject:
    merged = dict(ours)
    for name, value in users.items():
        merged[name] = _merged(as_object(ours.get(name)), value) if isinstance(value, dict) else value
    return merged


def _without(entries: list[JsonObject], names: set[str]) -> list[JsonObject]:
    """A history's messages, or a message's blocks or calls, without the types and the fields of these names."""

    def value_of(name: str, value: Any) -> Any:
        return _without(value, names) if name in ("content", "tool_calls") and isinstance(value, list) else value

    kept = []
    for entry in entries:
        if entry.get("type") in names.intersection(REASONING_TYPES):
            continue
        if entry.get("role") == "assistant" or entry.get("type") == "function":
            entry = {name: value_of(name, value) for name, value in entry.items() if name not in names}
        kept.append(entry)
    return kept
