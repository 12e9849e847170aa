"""A thread's history as typed items.

Every request repeats its thread's whole history. `History` reads each request against the one before, so that an item
is read once, and says how much of the earlier request it kept. That is the only answer to what a request has added.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal

from threadtap.wire import phrases
from threadtap.wire.agent_calls import PROXY_CALL, AgentCall, Version, nested_tools, read_agent_call
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.items import COMPACTION_TYPES, Mail, raw_input, read_mail, read_notification, shared_length, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_text, to_json
from threadtap.wire.placeholders import opens_with
from threadtap.wire.tools import TOOL_LIST_ITEMS

ItemKind = Literal[
    "prompt",  # of the user, or of a V1 parent, which looks the same
    "answer",  # of the agent itself, and not a comment on its work
    "mail",  # between agents, from V2 on
    "notification",  # by which V1 tells a parent that a child has finished
    "call",  # of a tool
    "output",
    "summary",  # that stands for a compacted history
    "abort",  # Codex's notice that the turn before was interrupted
    "setup",  # instructions, tools, and the description of the environment
    "other",
]
# What differs between two outputs that say the same.
NOISE = re.compile(r'(Wall time:?|Chunk ID:|cell ID) \S+|"(nickname|chunk_id|wall_time_seconds)": ?("[^"]*"|[^,}]+)')


class Item:
    __slots__ = ("agent_call", "call_id", "json", "kind", "mail", "name", "nested", "notification", "role", "text")

    def __init__(self, json: JsonObject) -> None:
        self.json = json
        self.role = as_text(json.get("role"))
        self.name = as_text(json.get("name"))
        self.call_id = as_text(json.get("call_id"))
        self.text = text_of(json)
        self.mail: Mail | None = None
        self.notification: JsonObject = {}  # its `agent_path` and `status`
        self.agent_call: AgentCall | None = None
        self.nested: Sequence[tuple[Version, str]] = ()  # the agent tools that a script names
        self.kind = self._read(as_text(json.get("type")))

    def _read(self, type: str) -> ItemKind:
        if type.endswith("_call"):
            self.agent_call, self.nested = read_agent_call(self.json), nested_tools(self.json)
            return "call"
        if type.endswith("_output"):
            return "output"
        if type in COMPACTION_TYPES:
            return "summary"
        self.mail = read_mail(self.json)
        if self.mail:
            return "mail"
        if self.role == "assistant":
            return "other" if self.json.get("phase") == "commentary" else "answer"
        if self.role == "user":
            return self._read_users()
        if self.role in ("developer", "system"):
            return "abort" if opens_with(self.text, phrases.TURN_ABORTED) else "setup"
        return "setup" if type in TOOL_LIST_ITEMS else "other"

    def _read_users(self) -> ItemKind:
        """Codex sends notices of its own in the user's name."""
        if is_typed_by_user(self.json):
            return "prompt"
        self.notification = read_notification(self.json)
        if self.notification:
            return "notification"
        if opens_with(self.text, phrases.TURN_ABORTED):
            return "abort"
        if opens_with(self.text, phrases.SUMMARY):
            return "summary"
        return "setup" if opens_with(self.text, phrases.SETTING_OPENINGS) else "other"

    @property
    def is_bridges(self) -> bool:
        """Whether the bridge made it up, or it answers a call that the bridge did."""
        return self.call_id.startswith(PROXY_CALL)

    @property
    def is_notice(self) -> bool:
        """Whether a script sent this output with `notify`, beside its real one."""
        return bool(self.name) and self.json.get("type") == "custom_tool_call_output"

    @property
    def lists_tools(self) -> bool:
        return self.json.get("type") in TOOL_LIST_ITEMS

    @property
    def names_spawn(self) -> bool:
        """Whether it calls `spawn_agent`, or is a script that may."""
        tools = [self.agent_call.tool] if self.agent_call else [tool for _, tool in self.nested]
        return "spawn_agent" in tools

    @property
    def is_task(self) -> bool:
        return self.mail is not None and self.mail.kind in phrases.TASK_KINDS

    @property
    def given(self) -> str:
        """What a call gives its tool: the arguments, or the script."""
        given = self.json.get("input") or self.json.get("arguments") or self.json.get("action") or ""
        return given if isinstance(given, str) else to_json(given)

    @property
    def result(self) -> str:
        """An output's text, without its timings and ids. One that is more than text stays whole."""
        output = self.json.get("output")
        is_text = isinstance(output, str) or (isinstance(output, list) and all("text" in as_object(p) for p in output))
        return NOISE.sub("", self.text if is_text else to_json(output))

    @property
    def gist(self) -> int:
        """Equal for an item of a reply and for its copy in the next request, from which Codex drops some fields."""
        text = self.mail.header + self.mail.payload if self.mail else self.text
        sealed = as_text(self.json.get("encrypted_content"))
        return hash((self.kind, self.role, self.call_id or self.given, text, sealed))


class History:
    """One side of one thread. Its requests come in order."""

    def __init__(self) -> None:
        self.items: list[Item] = []  # of the latest request
        self.kept = 0  # how many of them the request before began with too
        self.was_rewritten = False  # whether that one had more, as before a compaction
        self._json: list[Any] = []

    def advance(self, body: JsonObject | None) -> list[Item]:
        """Returns the items past those that were kept."""
        json = raw_input(body)
        self.kept = shared_length(self._json, json)
        self.was_rewritten = self.kept < len(self._json)
        dropped = {id(item.json): item for item in self.items[self.kept :]}
        added = [dropped.get(id(each)) or Item(as_object(each)) for each in json[self.kept :]]
        self._json = json
        self.items[self.kept :] = added
        return added


def own_start(items: Sequence[Item], *, is_child: bool, path: str = "") -> int:
    """Where a thread's first request stops being a copy of the history that it was forked from: at its task.

    From V2 on, mail names its recipient, so a child's own begins with the first that is for it. A V1 task, like the
    prompt of a user's fork, is the last prompt. But a task that was interrupted before any reply is the child's too.
    """
    recipients = {index: item.mail.recipient for index, item in enumerate(items) if item.mail}
    if is_child and recipients:
        path = path or recipients[max(recipients)]
        return next((index for index, recipient in recipients.items() if recipient == path), len(items))
    start, was_aborted = 0, False
    for index, item in enumerate(items):
        if item.kind == "prompt" and not (is_child and was_aborted and _is_unanswered(items[start:index])):
            start = index
        was_aborted = item.kind == "abort" or (was_aborted and item.kind == "setup")
    return start


def _is_unanswered(items: Sequence[Item]) -> bool:
    return all(item.kind in ("prompt", "abort", "setup") for item in items)
