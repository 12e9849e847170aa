"""A conversation in the strictest form that a provider asks for. Each API only spells it differently.

Chat templates take one system message, at the start. Some want the user and the assistant to alternate. Every API wants
each call to have an id of its own, and exactly one output, straight after the message that made the call.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from threadtap.wire.jsondata import JsonObject

CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
NO_OUTPUT = "This call was interrupted before it gave any output."
GO_ON = "Continue."


@dataclass(frozen=True, slots=True)
class Image:
    url: str


Part = str | Image
Role = Literal["user", "assistant"]


@dataclass(slots=True)
class StrictCall:
    id: str
    name: str
    arguments: str  # always a JSON object
    outputs: list[str] = field(default_factory=list)

    @property
    def output(self) -> str:
        return "\n".join(self.outputs) if self.outputs else NO_OUTPUT


@dataclass(slots=True)
class StrictMessage:
    role: Role
    parts: list[Part] = field(default_factory=list)
    calls: list[StrictCall] = field(default_factory=list)
    is_answered: bool = False  # one of its calls has an output, so what the assistant says next is a new message
    spelled: list[JsonObject] | None = None  # as the API has it, until it changes

    @property
    def text(self) -> str:
        return "\n\n".join([part for part in self.parts if isinstance(part, str)])

    @property
    def has_images(self) -> bool:
        return Image in map(type, self.parts)


class StrictConversation:
    def __init__(self) -> None:
        self.system: list[str] = []
        self.messages: list[StrictMessage] = []
        self.call_ids: set[str] = set()
        self._calls: dict[
            str, list[tuple[StrictMessage, StrictCall]]
        ] = {}  # by Codex's id: the latest message's that had it
        self._last_reply: StrictMessage | None = None

    def instruct(self, texts: list[str]) -> None:
        if self.messages:
            self.say("user", list(texts))
        else:
            self.system += texts

    def say(self, role: Role, parts: list[Part]) -> None:
        if parts:
            self._open_message(role).parts += parts

    def call(self, call_id: str, name: str, arguments: str) -> None:
        message = self._open_message("assistant")
        message.calls.append(call := StrictCall(self._free_id(call_id), name, arguments))
        namesakes = self._calls.get(call_id)
        if namesakes and namesakes[0][0] is message:
            namesakes.append((message, call))
        else:
            self._calls[call_id] = [(message, call)]

    def answer(self, call_id: str, text: str) -> None:
        """A script can report again long after its first output. The model then hears that from the user."""
        namesakes = self._calls.get(call_id)
        if not namesakes:
            self.say("user", [f"Output of an earlier tool call:\n{text}"])
            return
        message, call = next((each for each in namesakes if not each[1].outputs), namesakes[-1])
        if call.outputs and message is not self._last_reply:
            self.say("user", [f"More output of the call {call.id}:\n{text}"])
            return
        call.outputs.append(text)
        message.is_answered, message.spelled = True, None

    def spelled(self, spell: Callable[[StrictMessage], list[JsonObject]]) -> list[JsonObject]:
        """Its messages, as the items of an API."""
        items: list[JsonObject] = []
        for message in self.messages:
            if message.spelled is None:
                message.spelled = spell(message)
            items += message.spelled
        # A server would take a last message of the assistant's for the start of its reply.
        if not self.messages or (self.messages[-1].role == "assistant" and not self.messages[-1].calls):
            items += spell(StrictMessage("user", [GO_ON]))
        return items

    def _open_message(self, role: Role) -> StrictMessage:
        if self.messages and (last := self.messages[-1]).role == role and not last.is_answered:
            last.spelled = None
            return last
        self.messages.append(message := StrictMessage(role))
        if role == "assistant":
            self._last_reply = message
        return message

    def _free_id(self, call_id: str) -> str:
        """The same for every request of a thread, which keeps the provider's prompt cache valid."""
        if call_id in self.call_ids or not CALL_ID.fullmatch(call_id):
            call_id = hashlib.sha256(f"{len(self.call_ids)} {call_id}".encode()).hexdigest()[:9]
        self.call_ids.add(call_id)
        return call_id
