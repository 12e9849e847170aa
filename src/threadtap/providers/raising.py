"""The way down: what a provider says, as the Responses events that Codex expects.

Text, reasoning and arguments are passed on as they arrive. But Codex runs a call as soon as its item is done, so no
call is done before the whole reply is known to be good: one that is cut off, or fails and is retried, runs nothing.
"""

import secrets
from dataclasses import dataclass, field

from threadtap.providers.conversation import CALL_ID
from threadtap.providers.failures import Code, ProviderError
from threadtap.providers.lowering import Lowered
from threadtap.providers.own_items import new_id
from threadtap.providers.pieces import CallPiece, Text, Thought
from threadtap.providers.tools import CodexTool
from threadtap.wire.events import ITEM_ADDED, ITEM_DONE
from threadtap.wire.jsondata import JsonObject

CUT_OFF = "\n\n[This reply was cut off at the provider's output limit.]"
ID_PREFIXES = {"function": "fc", "custom": "ctc", "tool_search": "tsc"}


@dataclass
class Writing:
    """An item that has been added, and is not yet done."""

    id: str
    index: int
    fragments: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.fragments)


@dataclass
class WritingCall:
    latest: CallPiece
    call_id: str = ""
    writing: Writing | None = None  # none until its arguments begin, since its name may come in fragments too


class Raising:
    """Collects events in `events`, for the caller to take."""

    def __init__(self, lowered: Lowered) -> None:
        self.events: list[JsonObject] = []
        self.output: list[JsonObject] = []
        self._toolbox = lowered.toolbox
        self._call_ids = set(lowered.conversation.call_ids)
        self._added = 0
        self._thought: Writing | None = None
        self._late_thoughts: list[str] = []  # Codex follows one text at a time, so these wait for the message's end
        self._message: Writing | None = None
        self._leading_space: list[str] = []  # many models write only this before a call, and it is no message
        self._calls: dict[int, WritingCall] = {}

    @property
    def has_text(self) -> bool:
        return self._message is not None

    def add(self, piece: Text | Thought | CallPiece) -> None:
        if isinstance(piece, Text):
            self._add_text(piece)
        elif isinstance(piece, Thought):
            self._add_thought(piece.text)
        else:
            self._add_to_call(piece)

    def finish(self, *, is_cut_off: bool) -> None:
        if is_cut_off and (self._calls or not self._message):
            doing = "in the middle of a tool call, which was not run" if self._calls else "before it had said anything"
            raise ProviderError(f"reached its output limit {doing}", Code.REFUSED)
        if not all(call.latest.name for call in self._calls.values()):
            raise ProviderError("sent a tool call without a name")
        if is_cut_off:
            self._add_text(Text(CUT_OFF))
        self._end_thought()
        self._end_message()
        for _, call in sorted(self._calls.items()):
            writing = call.writing or self._open_call(call)
            self._done(writing, self._tool_of(call).call(call.call_id, writing.text.strip() or "{}"))

    def _add_thought(self, text: str) -> None:
        if self._message:
            self._late_thoughts.append(text)
        elif text:
            self._thought = self._thought or self._open("rs", {"type": "reasoning", "summary": [], "content": []})
            self._delta(self._thought, "response.reasoning_text.delta", text, content_index=0)

    def _add_text(self, piece: Text) -> None:
        text = piece.text
        if piece.opens_message:
            self._end_message()
        if self._message is None:
            self._leading_space.append(text)
            if not text.strip():
                return
            self._end_thought()
            self._message = self._open("msg", {"type": "message", "role": "assistant", "content": []})
            text, self._leading_space = "".join(self._leading_space), []
        if text:
            self._delta(self._message, "response.output_text.delta", text, content_index=0)

    def _add_to_call(self, piece: CallPiece) -> None:
        call = self._calls.setdefault(piece.number, WritingCall(piece))
        call.latest = piece
        if not piece.arguments:
            return
        writing = call.writing or self._open_call(call)
        if piece.starts_over:
            writing.fragments = [piece.arguments]
        elif self._tool_of(call).kind == "function":
            self._delta(writing, "response.function_call_arguments.delta", piece.arguments)
        else:  # its text is inside JSON, which can be read only when it is whole
            writing.fragments.append(piece.arguments)

    def _open_call(self, call: WritingCall) -> Writing:
        self._end_thought()
        call.call_id = call.latest.id
        if call.call_id in self._call_ids or not CALL_ID.fullmatch(call.call_id):
            call.call_id = secrets.token_hex(5)[:9]  # the one form that Mistral's chat templates take
        self._call_ids.add(call.call_id)
        tool = self._tool_of(call)
        call.writing = self._open(ID_PREFIXES[tool.kind], tool.call(call.call_id, ""))
        return call.writing

    def _tool_of(self, call: WritingCall) -> CodexTool:
        return self._toolbox.tool_named(call.latest.name)

    def _end_thought(self) -> None:
        if thought := self._thought:
            self._thought = None
            content = [{"type": "reasoning_text", "text": thought.text}]
            self._done(thought, {"type": "reasoning", "summary": [], "content": content})

    def _end_message(self) -> None:
        if message := self._message:
            self._message = None
            content = [{"type": "output_text", "text": message.text}]
            self._done(message, {"type": "message", "role": "assistant", "content": content})
            late, self._late_thoughts = "".join(self._late_thoughts), []
            self._add_thought(late)
            self._end_thought()

    def _open(self, prefix: str, item: JsonObject) -> Writing:
        writing = Writing(new_id(prefix), self._added)
        self._added += 1
        self.events.append({"type": ITEM_ADDED, "output_index": writing.index, "item": item | {"id": writing.id}})
        return writing

    def _delta(self, writing: Writing, kind: str, text: str, **place: int) -> None:
        writing.fragments.append(text)
        self.events.append({"type": kind, "item_id": writing.id, "output_index": writing.index, **place, "delta": text})

    def _done(self, writing: Writing, item: JsonObject) -> None:
        self.output.append(item | {"id": writing.id})
        self.events.append({"type": ITEM_DONE, "output_index": writing.index, "item": self.output[-1]})
