"""One thread's own story: what it sent to other agents, what it received, and how its turns ended.

A thread knows only its own end of a message, and often not even the other's name. So it keeps notes, which `tree.py`
joins into events once it has every thread's.
"""

import itertools
import re
from dataclasses import dataclass, field

from threadtap.analysis.agents import USER, Agent, AgentStatus, Event, EventKind
from threadtap.analysis.calls import Call
from threadtap.analysis.tokens import masked_text
from threadtap.translate.bridge.cells import CLOSE_MARK
from threadtap.translate.bridge.steps import Purpose, read_step
from threadtap.wire import phrases
from threadtap.wire.exchange import ROOT_INTERRUPTED_AT, TURN_STATUS, Exchange
from threadtap.wire.exchange_json import is_time
from threadtap.wire.history import Item
from threadtap.wire.items import Mail
from threadtap.wire.jsondata import as_object, as_text, embedded_object
from threadtap.wire.older_forms import is_misread_summary
from threadtap.wire.placeholders import opens_with, read_redacted_text, token_structure
from threadtap.wire.token import Token
from threadtap.wire.tool_actions import ToolAction, recorded_actions

CALL_KINDS: dict[str, EventKind] = {
    "spawn_agent": "task",
    "followup_task": "task",
    "send_message": "message",
    "send_input": "message",
    "interrupt_agent": "interrupt",
    "stop_agent": "interrupt",
    "close_agent": "close",
    "resume_agent": "resume",
}
# The bridge also closes and resumes with V2's `interrupt_agent`, and says so in the call's id.
BRIDGED_KINDS: dict[Purpose, EventKind] = {Purpose.CLOSE: "close", Purpose.RESUME: "resume"}
STATED: dict[str, AgentStatus] = {"completed": "completed", "interrupted": "interrupted", "errored": "errored"}
NICKNAME = re.compile(r'"agent_id": ?"([^"]{1,80})", ?"nickname": ?"([^"]{1,80})"')
BRIEF_CHARACTERS, BRIEF_TURNS = 4_000, 20


@dataclass(slots=True)
class Note:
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
    has_result: bool = False  # of a call: its output is in the capture
    refusal: str = ""
    asked_at: float = 0  # for an answer, when its request began
    order: int = field(default_factory=itertools.count().__next__)

    def as_event(self, sender: str, recipient: str) -> Event:
        text = masked_text(self.text)
        characters = len(text) + max(0, self.characters - len(self.text))
        return Event(
            self.kind, self.at, self.exchange, sender, recipient, text, characters, self.token, order=self.order
        )


@dataclass(slots=True)
class RootTurn:
    prompt: Note | None  # None where the capture begins in mid-turn
    ending: Note | None = None  # the answer, or the error that ended it
    has_delegated: bool = False


class Story:
    """A brief one keeps the start of each text, and of the user's prompts the first, the latest and any delegation."""

    def __init__(self, agent: Agent, *, is_brief: bool) -> None:
        self.sent: list[Note] = []
        self.received: list[Note] = []
        self.compactions: list[Note] = []
        self.turns = [RootTurn(None)]
        self.failures: list[Note] = []  # a child's calls that failed or broke off, but for those that a retry made good
        self.shutdowns: list[Note] = []  # V1's notices of children that were closed at work
        self.nicknames: dict[str, str] = {}  # of its children
        self.root_interruptions: set[float] = set()  # when the user stopped the root, as the root's rollout has it
        self.last_started_at = 0.0  # of the call that gave the agent its status
        self._agent, self._is_brief = agent, is_brief
        self._is_child = self._has_begun = self._has_compacted = False
        self._calls: dict[str, Note | None] = {}  # by call id; None for a script, and once the output is in
        self._actions_seen: set[ToolAction] = set()
        self._failing_turn: str | None = None

    def add(self, call: Call, *, is_child: bool) -> None:
        exchange, self._is_child = call.exchange, is_child
        self._read_rollout(exchange)
        if exchange.kind == "prewarm":
            return
        self._end_before(self.sent[-1] if self.sent else None, exchange)
        gained, is_compaction = call.gained, exchange.kind == "compaction"
        asks_for_summary = is_compaction or exchange.turn.request_kind == "compaction"  # it may have been refused
        if asks_for_summary and exchange.transport != "rollout" and gained and gained[-1].role == "user":
            gained = gained[:-1]  # the order to summarise
        self._read_history(gained, exchange)
        self._has_begun |= bool(call.gained)
        if is_compaction:
            self._has_compacted = True
            self.compactions.append(self._note("compaction", exchange.ended_at, exchange))
        # With an empty step the bridge ends a turn that Codex began for a closed child, which changes nothing.
        elif exchange.kind != "bridge_step" or call.replied:
            self._read_reply(call)

    def _read_rollout(self, exchange: Exchange) -> None:
        """Only the rollout knows that a native V1 script has closed or resumed a child."""
        for action in recorded_actions(exchange):
            is_nested = action.id != action.call_id
            is_inherited = self._is_child and action.at < self._agent.started_at
            is_news = is_nested and not is_inherited and action not in self._actions_seen
            if action.kind in ("close", "resume") and is_news:
                self._actions_seen.add(action)
                self.sent.append(self._note(action.kind, action.at, exchange, action.target))
        if is_time(exchange.stated.get(ROOT_INTERRUPTED_AT)):
            self.root_interruptions.add(exchange.stated[ROOT_INTERRUPTED_AT])

    def _read_history(self, items: list[Item], exchange: Exchange) -> None:
        at = exchange.started_at
        answer = ""  # of the item before, from a reply that the capture lacks
        for item in items:
            if item.kind == "call":
                self._read_call(item, at, exchange)
            elif item.kind == "output":
                self._read_output(item, exchange)
            elif item.mail:
                self._read_mail(item.mail, exchange)
            elif item.kind == "notification":
                self._read_notification(item, exchange)
            elif item.kind == "prompt" and item.text:
                self._read_prompt(item.text, answer, exchange)
            elif item.kind == "summary" and self._has_begun and not self._has_compacted:
                self._read_summary(item.text, exchange)
            elif item.kind == "abort" and self._is_child:
                self.received.append(self._note("interrupt", at, exchange))
            if item.kind in ("answer", "prompt", "abort", "call", "output"):
                answer = item.text if item.kind == "answer" else ""

    def _read_summary(self, summary: str, exchange: Exchange) -> None:
        """For a compaction whose request is not in the capture."""
        ending = self.sent[-1] if self._is_child and self.sent else self.turns[-1].ending
        if ending and ending.kind == "answer" and is_misread_summary(ending.text, summary, exchange):
            self.sent = [note for note in self.sent if note is not ending]
            self.turns[-1].ending = None
        self.compactions.append(self._note("compaction", exchange.started_at, exchange))

    def _read_call(self, item: Item, at: float, exchange: Exchange) -> None:
        call, call_id = item.agent_call, item.call_id or f"without an id {hash(item.given)}"
        if not (call or item.nested):
            return
        self.turns[-1].has_delegated = True
        if call_id in self._calls:
            return
        self._calls[call_id] = None
        if not call or call.tool not in CALL_KINDS:
            return
        arguments = call.arguments
        peer = as_text(arguments.get("task_name") or arguments.get("target") or arguments.get("id"))
        if arguments.get("interrupt") is True:
            self.sent.append(self._note("interrupt", at, exchange, peer))
        step = read_step(call_id)
        kind = BRIDGED_KINDS.get(step.purpose, CALL_KINDS[call.tool]) if step else CALL_KINDS[call.tool]
        note = self._note(kind, at, exchange, peer, call.message, encrypted=call.encrypted)
        note.spawns, note.role = call.tool == "spawn_agent", as_text(arguments.get("agent_type"))
        self.sent.append(note)
        self._calls[call_id] = note

    def _read_output(self, item: Item, exchange: Exchange) -> None:
        if item.name and item.text.startswith(CLOSE_MARK):  # the bridge's own report, by `notify`
            self.sent.append(self._note("close", exchange.started_at, exchange, item.text.removeprefix(CLOSE_MARK)))
            return
        if item.call_id not in self._calls:
            return
        self.nicknames.update(NICKNAME.findall(item.text))
        note, self._calls[item.call_id] = self._calls[item.call_id], None
        if not note:
            return
        note.has_result = True
        hidden = read_redacted_text(item.text)
        if result := embedded_object(item.text):
            note.peer = as_text(result.get("agent_id") or result.get("task_name")) or note.peer
        elif not hidden or hidden.characters:
            note.refusal = self._kept(item.text)

    def _read_mail(self, mail: Mail, exchange: Exchange) -> None:
        is_first = self._is_child and not self.received
        if is_first and self._agent.version != "v1":  # older releases name a child only in its mail
            self._agent.path = self._agent.path or mail.recipient
        kind: EventKind = "task" if mail.kind in phrases.TASK_KINDS or (is_first and not mail.kind) else "message"
        text = mail.payload
        if mail.kind == phrases.FINAL_ANSWER:
            kind = "error" if opens_with(text, phrases.ERRORED) else "answer"
            text = text.removeprefix(phrases.ERRORED)
        note = self._note(kind, exchange.started_at, exchange, mail.sender, text, encrypted=mail.encrypted)
        self.received.append(note)

    def _read_notification(self, item: Item, exchange: Exchange) -> None:
        peer = as_text(item.notification.get("agent_path") or item.notification.get("agent_id"))
        status = item.notification.get("status")
        if status == "shutdown":
            self.shutdowns.append(self._note("close", exchange.started_at, exchange, peer))
        for state, text in as_object(status).items():
            kind: EventKind = "error" if state == "errored" else "answer"
            self.received.append(self._note(kind, exchange.started_at, exchange, peer, as_text(text)))

    def _read_prompt(self, text: str, earlier_answer: str, exchange: Exchange) -> None:
        at = exchange.started_at
        if self._agent.is_reviewer and (actions := phrases.PLANNED_ACTION.findall(text)):
            # It is sent its parent's transcript, and then what it is to judge.
            self.received.append(self._note("task", at, exchange, text=actions[-1]))
        elif self._is_child:
            self.received.append(self._note("message" if self.received else "task", at, exchange, text=text))
        else:
            if earlier_answer and not self.turns[-1].ending:
                self._end_turn(self._note("answer", at, exchange, text=earlier_answer))
            self._end_before(self.turns[-1].ending, exchange)
            self._begin_turn(self._note("prompt", at, exchange, USER, text))

    def _read_reply(self, call: Call) -> None:
        exchange, agent = call.exchange, self._agent
        for item in call.replied:
            self._read_call(item, exchange.ended_at, exchange)
        status, ending = self._outcome(exchange)
        if ending and ending.kind == "answer" and self._is_child:
            self.sent.append(ending)
        is_only_saved = exchange.ending == "unanswered" and not exchange.cut_short
        if exchange.started_at >= self.last_started_at and not is_only_saved:
            agent.status, self.last_started_at = status, exchange.started_at
            agent.stop_cause = exchange.stop_cause
            if self._is_child:
                self._follow_failures(exchange, ending)
            else:
                self._end_turn(ending)
        elif is_only_saved and agent.status != "unknown" and any(item.kind == "prompt" for item in call.gained):
            agent.status, agent.stop_cause, self.last_started_at = status, "", exchange.started_at
        stated = STATED.get(as_text(exchange.stated.get(TURN_STATUS)), agent.status)
        # A child's turn is also aborted when Codex exits. It is interrupted only if an event says so.
        if not agent.stop_cause:
            agent.status = "unfinished" if stated == "interrupted" and self._is_child else stated

    def _outcome(self, exchange: Exchange) -> tuple[AgentStatus, Note | None]:
        if exchange.answer is not None:
            note = self._note("answer", exchange.ended_at, exchange, text=exchange.answer)
            note.asked_at = exchange.started_at
            return "completed", note
        if exchange.ending == "failed":
            note = self._note("error", exchange.ended_at, exchange, text=exchange.reason)
            return "stopped" if exchange.stop_cause else "errored", note
        is_cut_off = exchange.ending == "cut_off" or bool(exchange.cut_short)
        return "interrupted" if is_cut_off else "unfinished", None

    def _follow_failures(self, exchange: Exchange, ending: Note | None) -> None:
        if exchange.turn.turn_id == self._failing_turn:  # Codex has tried again
            self.failures.pop()
        self._failing_turn = None
        if exchange.ending != "completed":
            self._failing_turn = exchange.turn.turn_id
            # A broken stream has no reason of its own, and is an error only if the parent is told of one.
            is_error = ending is not None and ending.kind == "error"
            self.failures.append(ending if ending and is_error else self._note("error", exchange.ended_at, exchange))

    def _begin_turn(self, prompt: Note | None) -> None:
        self.turns.append(RootTurn(prompt))
        if self._is_brief and len(self.turns) > BRIEF_TURNS + 2 and not self.turns[-BRIEF_TURNS - 1].has_delegated:
            del self.turns[-BRIEF_TURNS - 1]

    def _end_turn(self, ending: Note | None) -> None:
        """A retry takes the place of an error. An answer stays, even if a child's mail or a hook restarts the turn."""
        if (earlier := self.turns[-1].ending) and earlier.kind == "answer":
            self._begin_turn(None)
        self.turns[-1].ending = ending

    @staticmethod
    def _end_before(note: Note | None, exchange: Exchange) -> None:
        """A stream can close after its last event, and so after the next request has begun."""
        if note and note.kind == "answer" and note.asked_at < exchange.started_at:
            note.at = min(note.at, exchange.started_at)

    def _note(
        self, kind: EventKind, at: float, exchange: Exchange, peer: str = "", text: str = "", *, encrypted: bool = False
    ) -> Note:
        if encrypted:
            return Note(kind, at, exchange.id, peer, "", 0, hash(text), token_structure(text))
        return Note(kind, at, exchange.id, peer, self._kept(text), len(text), hash(text.strip()), None)

    def _kept(self, text: str) -> str:
        return text[:BRIEF_CHARACTERS] if self._is_brief else text
