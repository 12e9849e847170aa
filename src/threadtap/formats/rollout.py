"""Codex's rollout files: a thread's log, cut into one exchange for each reply of the model.

A rollout holds the conversation and its token counts, but no headers and mostly no tools. What it says beside the
conversation, such as the multi-agent version, goes into `stated`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from threadtap.errors import ThreadtapError
from threadtap.formats.bodies import iso_seconds
from threadtap.formats.content_ids import content_id
from threadtap.wire.events import response_events
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.exchange_json import is_time
from threadtap.wire.items import message
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, to_json
from threadtap.wire.metadata import TURN_METADATA

SESSION_META = "session_meta"
STATED = ("multi_agent_version", "cli_version", "agent_path", "agent_role", "agent_nickname")
TURN_ENDS = {"task_complete": "completed", "turn_aborted": "interrupted"}
UUID_CLOCK = 13  # the leading characters of a UUIDv7, which are its time


@dataclass
class OpenReply:
    """The reply that is being read."""

    asked: int  # how many items of the history its request had
    started_at: float
    ended_at: float
    id: str = ""
    items: list[JsonObject] = field(default_factory=list)


def read_rollout(records: Iterable[JsonObject], saved_at: float) -> list[Exchange]:
    records = iter(records)
    first = next(records, {})
    meta = as_object(first.get("payload"))
    if first.get("type") != SESSION_META or not as_text(meta.get("id")):
        raise ThreadtapError(f"a rollout must start with a `{SESSION_META}` line that has the thread's id")
    thread = Thread(meta, _time(first) or saved_at)
    for record in records:
        thread.read(record)
    thread.flush()
    return thread.exchanges


class Thread:
    def __init__(self, meta: JsonObject, started_at: float) -> None:
        spawn = as_object(as_object(as_object(meta.get("source")).get("subagent")).get("thread_spawn"))
        self.exchanges: list[Exchange] = []
        self._id: str = meta["id"]
        self._parent = as_text(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
        self._session = as_text(meta.get("session_id")) or self._parent or self._id
        self._stated = _stated(spawn) | _stated(meta)
        self._is_inheriting = bool(meta.get("forked_from_id"))  # a fork's log opens with a copy of its origin's
        self._history: list[JsonObject] = []
        self._told = 0  # how much of the history the exchanges so far hold
        self._answer: OpenReply | None = None
        self._asked_at = self._now = started_at
        self._model = self._turn = ""
        self._totals: object = None

    def read(self, record: JsonObject) -> None:
        kind, payload = record.get("type"), as_object(record.get("payload"))
        self._now = _time(record) or self._now
        if kind == "response_item":
            self._item(payload)
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "turn_context":
            self._model = as_text(payload.get("model"))
            self._stated |= _stated(payload)
        elif kind == "token_usage_record" and self._answer:
            self._answer.id = as_text(payload.get("response_id"))
        elif kind == "compacted":
            self.flush()
            summary = message("user", as_text(payload.get("message")))
            self._history = as_objects(payload.get("replacement_history")) or [summary]
            self._told = len(self._history)

    def flush(self) -> None:
        """Ends the open reply. Items that no reply followed become a request without one."""
        self._close()
        if self._told < len(self._history) and not self._is_inheriting:
            self._emit(OpenReply(len(self._history), self._asked_at, self._now), [])

    def _item(self, item: JsonObject) -> None:
        if _is_written_by_model(item) and not self._is_inheriting:
            if self._answer and self._answer.asked + len(self._answer.items) < len(self._history):
                self._close()
            self._answer = self._answer or OpenReply(len(self._history), self._asked_at, self._now)
            self._answer.items.append(item)
            self._answer.ended_at = self._now
        else:
            self._asked_at = self._now
        self._history.append(item)

    def _event(self, event: JsonObject) -> None:
        kind, info = as_text(event.get("type")), as_object(event.get("info"))
        if kind == "task_started":
            self._turn = as_text(event.get("turn_id"))
            self._is_inheriting &= "" < self._turn[:UUID_CLOCK] < self._id[:UUID_CLOCK]
        elif kind == "token_count" and info and info.get("total_token_usage") != self._totals:  # else it is a repeat
            self._totals = info.get("total_token_usage")
            if not self._is_inheriting:
                self._answer = self._answer or OpenReply(len(self._history), self._asked_at, self._now)
                self._close(usage=_usage(as_object(info.get("last_token_usage"))))
        elif kind in TURN_ENDS and not self._is_inheriting:
            error = as_text(as_object(event.get("error")).get("message"))
            self._end_turn({"status": "errored", "error": error} if error else {"status": TURN_ENDS[kind]})

    def _end_turn(self, outcome: JsonObject) -> None:
        self.flush()
        if self.exchanges:
            last = self.exchanges[-1]
            self.exchanges[-1] = replace(last, id=content_id(last.id, outcome), stated=last.stated | outcome)

    def _close(self, **completed: object) -> None:
        if answer := self._answer:
            self._answer = None
            self._emit(answer, response_events(answer.id, answer.items, **completed))
            self._asked_at = max(self._asked_at, answer.ended_at)

    def _emit(self, answer: OpenReply, events: list[JsonObject]) -> None:
        turn = {
            "session_id": self._session,
            "thread_id": self._id,
            "parent_thread_id": self._parent,
            "turn_id": self._turn,
            "request_kind": "turn",
            "agent_name": self._stated.get("agent_path"),
        }
        metadata = {TURN_METADATA: to_json({name: value for name, value in turn.items() if value})}
        body = {"model": self._model, "input": self._history[: answer.asked], "client_metadata": metadata}
        self._told = answer.asked + len(answer.items)
        self.exchanges.append(
            Exchange(
                id=content_id(self._id, len(self.exchanges), answer.asked, events),
                session=self._session,
                started_at=answer.started_at,
                client=Side(Request(body=body), Reply(events=events)),
                transport="rollout",
                origin="import",
                duration_ms=max(0, answer.ended_at - answer.started_at) * 1000 if events else None,
                stated=dict(self._stated),
            )
        )


def _is_written_by_model(item: JsonObject) -> bool:
    kind = as_text(item.get("type"))
    return kind in ("reasoning", "compaction") or kind.endswith("_call") or item.get("role") == "assistant"


def _stated(payload: JsonObject) -> JsonObject:
    return {name: payload[name] for name in STATED if as_text(payload.get(name))}


def _time(record: JsonObject) -> float | None:
    return time if is_time(time := iso_seconds(as_text(record.get("timestamp")))) else None


def _usage(counts: JsonObject) -> JsonObject:
    return {
        "input_tokens": counts.get("input_tokens", 0),
        "input_tokens_details": {"cached_tokens": counts.get("cached_input_tokens", 0)},
        "output_tokens": counts.get("output_tokens", 0),
        "output_tokens_details": {"reasoning_tokens": counts.get("reasoning_output_tokens", 0)},
        "total_tokens": counts.get("total_tokens", 0),
    }
