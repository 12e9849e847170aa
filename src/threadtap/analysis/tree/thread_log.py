"""One thread's own account: what it sent, what it received, and how it ended."""

import itertools
import re
from dataclasses import dataclass, field

from threadtap.analysis.agent_items import AgentItem, read_agent_item
from threadtap.analysis.classify import classify
from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree.agents import REVIEWER, ROOT, USER, Agent, AgentStatus, Event, EventKind
from threadtap.analysis.tree.new_items import HistoryCursor
from threadtap.wire.agent_calls import AgentCall
from threadtap.wire.events import failure, final_answer, output_items, usage
from threadtap.wire.exchange import Exchange, translation_of
from threadtap.wire.items import Mail, input_items, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_text, embedded_object
from threadtap.wire.metadata import Turn
from threadtap.wire.phrases import ERRORED, FINAL_ANSWER, PLANNED_ACTION, REVIEWER_KIND, TASK_KINDS
from threadtap.wire.placeholders import opens_with, read_redacted_text, token_structure
from threadtap.wire.token import Token

CALL_KINDS: dict[str, EventKind] = {
    "spawn_agent": "task",
    "followup_task": "task",
    "send_message": "message",
    "send_input": "message",
    "interrupt_agent": "interrupt",
    "close_agent": "close",
    "resume_agent": "resume",
}
STATED: dict[str, AgentStatus] = {"completed": "completed", "interrupted": "interrupted", "errored": "errored"}
NICKNAME = re.compile(r'"agent_id": ?"([^"]{1,80})", ?"nickname": ?"([^"]{1,80})"')


@dataclass(slots=True)
class Note:
    """An event as one thread saw it, before it is joined with what the other thread saw."""

    kind: EventKind
    at: float
    exchange: str
    peer: str  # as this thread spells it; empty for its parent, or for a V1 child that has no id yet
    text: str
    characters: int
    digest: int  # equal at both ends
    token: Token | None
    spawns: bool = False
    role: str = ""
    refusal: str = ""
    asked_at: float = 0  # for an answer, when its request began
    order: int = field(default_factory=itertools.count().__next__)

    def as_event(self, sender: str, recipient: str) -> Event:
        text = masked_text(self.text)
        characters = len(text) + max(0, self.characters - len(self.text))
        return Event(
            self.kind, self.at, self.exchange, sender, recipient, text, characters, self.token, order=self.order
        )


class ThreadLog:
    def __init__(self, exchange: Exchange, turn: Turn, text_limit: int | None) -> None:
        self.agent = Agent(exchange.session, turn.thread_id, started_at=exchange.started_at)
        self.is_child = False
        self.sent: list[Note] = []
        self.received: list[Note] = []
        self.own: list[Note] = []  # no other agent's business
        self.last_word: Note | None = None  # a root's latest answer, or the error that ended the latest exchange
        self.last_started_at = 0.0
        self.nicknames: dict[str, str] = {}
        self._text_limit = text_limit
        self._cursor = HistoryCursor()
        self._calls: dict[str, Note | None] = {}  # by call id; None for a script, and once the output is in
        self._turn_id = ""
        self._delegated = True  # since the latest prompt

    def add(self, exchange: Exchange, turn: Turn) -> None:
        self._identify(exchange, turn)
        body, agent = exchange.client.request.body or {}, self.agent
        ended_at = exchange.started_at + (exchange.duration_ms or 0) / 1000
        agent.started_at, agent.ended_at = min(agent.started_at, exchange.started_at), max(agent.ended_at, ended_at)
        if body.get("generate") is False:
            return
        if (server := exchange.server) and (server.reply.events or server.reply.status):
            read, cached, written = usage(server.reply)
            agent.model_calls += 1
            agent.input_tokens += read
            agent.cached_tokens += cached
            agent.output_tokens += written
        if self.sent and self.sent[-1].kind == "answer" and self.sent[-1].asked_at < exchange.started_at:
            self.sent[-1].at = min(self.sent[-1].at, exchange.started_at)  # a stream can close after its last event
        items, compacting = input_items(body), turn.request_kind == "compaction"
        if compacting and items and items[-1].get("role") == "user":
            items = items[:-1]  # the order to summarise
        self._read_history(items, exchange)
        if compacting:
            self.own.append(self._note("compaction", ended_at, exchange))
        else:
            self._read_reply(exchange, ended_at)

    def _identify(self, exchange: Exchange, turn: Turn) -> None:
        agent, stated = self.agent, exchange.stated
        if agent.version == "unknown" or turn.turn_id != self._turn_id:  # a version lasts at least a turn
            found, self._turn_id = classify(exchange), turn.turn_id
            agent.version = agent.version if found.surface == "unknown" else found.surface
            self.is_child |= found.agent == "child"
            if self.is_child and not found.spawned:
                agent.is_reviewer = turn.subagent_kind == REVIEWER_KIND
                agent.role = REVIEWER if agent.is_reviewer else turn.subagent_kind
        agent.parent = agent.parent or turn.parent_thread_id
        agent.model = as_text((exchange.client.request.body or {}).get("model")) or agent.model
        agent.mode = translation_of(exchange.mode) if exchange.rewritten or exchange.local else agent.mode
        agent.role = as_text(stated.get("agent_role")) or agent.role
        agent.nickname = as_text(stated.get("agent_nickname")) or agent.nickname
        path = as_text(stated.get("agent_path")) or turn.agent_name
        agent.path = agent.path or (path if path != ROOT else "")

    def _read_history(self, items: list[JsonObject], exchange: Exchange) -> None:
        is_first = self._cursor.is_new
        gained = list(self._cursor.gained(items))
        if is_first and self.is_child:
            gained = gained[self._inherited([about for _, about in gained]) :]
        for item, about in gained:
            at = exchange.started_at
            if about.call or about.nested:
                self._read_call(item, about.call, at, exchange)
            elif about.mail:
                self._read_mail(about.mail, exchange)
            elif about.notification:
                self._read_notification(about.notification, exchange)
            elif about.said:
                self._read_said(about.said, exchange)
            elif about.compacted and exchange.transport == "rollout":  # which has no request for it
                self.own.append(self._note("compaction", at, exchange))
            elif about.aborted and self.is_child:
                self.received.append(self._note("interrupt", at, exchange))
            elif (call_id := as_text(item.get("call_id"))) in self._calls:
                self._read_output(call_id, text_of(item))

    def _inherited(self, agent_items: list[AgentItem]) -> int:
        """How much of a child's first request is a fork of its parent's history."""
        recipients = {index: about.mail.recipient for index, about in enumerate(agent_items) if about.mail}
        if recipients and self.agent.version != "v1":
            self.agent.path = self.agent.path or recipients[max(recipients)]
            return next((index for index, path in recipients.items() if path == self.agent.path), len(agent_items))
        return max((index for index, about in enumerate(agent_items) if about.said), default=0)

    def _read_call(self, item: JsonObject, call: AgentCall | None, at: float, exchange: Exchange) -> None:
        self._delegated = True
        call_id = as_text(item.get("call_id")) or f"without an id {hash(as_text(item.get('arguments')))}"
        if call_id in self._calls:
            return
        self._calls[call_id] = None
        if call and call.tool in CALL_KINDS:
            arguments = call.arguments
            peer = as_text(arguments.get("task_name") or arguments.get("target") or arguments.get("id"))
            if arguments.get("interrupt") is True:
                self.sent.append(self._note("interrupt", at, exchange, peer))
            note = self._note(CALL_KINDS[call.tool], at, exchange, peer, call.message, encrypted=call.encrypted)
            note.spawns, note.role = call.tool == "spawn_agent", as_text(arguments.get("agent_type"))
            self.sent.append(note)
            self._calls[call_id] = note

    def _read_output(self, call_id: str, text: str) -> None:
        self.nicknames.update(NICKNAME.findall(text))
        note, self._calls[call_id] = self._calls[call_id], None
        if note and (result := embedded_object(text)):
            note.peer = as_text(result.get("agent_id") or result.get("task_name")) or note.peer
        elif note and not ((hidden := read_redacted_text(text)) and not hidden.characters):
            note.refusal = text[: self._text_limit]

    def _read_mail(self, mail: Mail, exchange: Exchange) -> None:
        kind: EventKind = "task" if mail.kind in TASK_KINDS else "message"
        text = mail.payload
        if mail.kind == FINAL_ANSWER:
            kind, text = ("error", text.removeprefix(ERRORED)) if opens_with(text, ERRORED) else ("answer", text)
        self.received.append(
            self._note(kind, exchange.started_at, exchange, mail.sender, text, encrypted=mail.encrypted)
        )

    def _read_notification(self, report: JsonObject, exchange: Exchange) -> None:
        for state, text in as_object(report.get("status")).items():
            kind: EventKind = "error" if state == "errored" else "answer"
            peer = as_text(report.get("agent_path") or report.get("agent_id"))
            self.received.append(self._note(kind, exchange.started_at, exchange, peer, as_text(text)))

    def _read_said(self, text: str, exchange: Exchange) -> None:
        if self.agent.is_reviewer and (actions := PLANNED_ACTION.findall(text)):
            # It is sent its parent's transcript, and then what it is to judge.
            self.received.append(self._note("task", exchange.started_at, exchange, text=actions[-1]))
        elif self.is_child:
            kind: EventKind = "message" if self.received else "task"
            self.received.append(self._note(kind, exchange.started_at, exchange, text=text))
        else:
            self._read_prompt(text, exchange)

    def _read_prompt(self, text: str, exchange: Exchange) -> None:
        # The tree is not a transcript: it keeps the first prompt, the latest, and those that led to a delegation.
        prompts = [note for note in self.own if note.kind == "prompt"]
        if len(prompts) > 1 and not self._delegated:
            self.own.remove(prompts[-1])
        self.own.append(self._note("prompt", exchange.started_at, exchange, USER, text))
        self._delegated = False

    def _read_reply(self, exchange: Exchange, at: float) -> None:
        reply = exchange.client.reply
        for item in output_items(reply.events):
            if (about := read_agent_item(item)).call or about.nested:
                self._read_call(item, about.call, at, exchange)
        status: AgentStatus = "unfinished"
        last_word = None
        if (answer := final_answer(reply)) is not None:
            status, last_word = "completed", self._note("answer", at, exchange, text=answer)
            if self.is_child:
                last_word.asked_at = exchange.started_at
                self.sent.append(last_word)
                last_word = None
        elif why := failure(reply) or as_text(exchange.stated.get("error")):
            status, last_word = "errored", self._note("error", at, exchange, text=why)
        elif exchange.cut_short:
            status = "interrupted"
        if exchange.started_at >= self.last_started_at and (reply.events or status != "unfinished"):
            self.agent.status, self.last_word, self.last_started_at = status, last_word, exchange.started_at
        self.agent.status = STATED.get(as_text(exchange.stated.get("status")), self.agent.status)

    def _note(
        self, kind: EventKind, at: float, exchange: Exchange, peer: str = "", text: str = "", *, encrypted: bool = False
    ) -> Note:
        if encrypted:
            return Note(kind, at, exchange.id, peer, "", 0, hash(text), token_structure(text))
        return Note(kind, at, exchange.id, peer, text[: self._text_limit], len(text), hash(text.strip()), None)
