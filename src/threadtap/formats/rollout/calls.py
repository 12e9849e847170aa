"""Cuts a thread's lines into calls to the model.

No line marks a request. The reader keeps the conversation as Codex does, and when the model's first item of a reply
comes, the request was all that stood before it. The reply ends with its count of tokens, or with the turn. A prompt or
a tool's output that is still unsent when the turn or the file ends stands for a call that got no reply.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from threadtap.formats.rollout import history
from threadtap.formats.rollout.actions import ActionReader
from threadtap.formats.rollout.lines import Line, warn_of_unknown
from threadtap.formats.rollout.threads import FindRollout, Parts, Relatives, Thread, split_threads
from threadtap.formats.rollout.usage import TokenCounts, meters_event
from threadtap.formats.saved_calls import content_id
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.events import INCOMPLETE, INTERRUPTED, UNFINISHED, response_events
from threadtap.wire.exchange import ROOT_INTERRUPTED_AT, TURN_STATUS, Exchange, Reply, Request, Side, tier_named
from threadtap.wire.items import COMPACTION_TYPES, OUTPUT_TYPES, is_written_by_model, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_text, embedded_object, to_json
from threadtap.wire.metadata import TURN_METADATA
from threadtap.wire.phrases import ENDED_EARLY, FINAL_ANSWER, INCOMPLETE_REPLY, SUMMARY, TURN_ABORTED, WAS_ABORTED
from threadtap.wire.tool_actions import RAN

STATED = ("multi_agent_version", "cli_version", "agent_path", "agent_role", "agent_nickname", "cwd", "model_provider")
NEVER_SENT = ("ghost_snapshot", "other")  # items that Codex keeps for itself


def read_rollout(records: Iterable[JsonObject], saved_at: float, find: FindRollout) -> list[Exchange]:
    threads = split_threads(records)
    relatives = Relatives(threads, find)
    warn_of_unknown(line for thread in threads for line in thread.lines)
    exchanges: dict[str, Exchange] = {}  # a file may hold the same thread twice
    for thread in threads:
        reader = ThreadReader(thread, relatives.session_of(thread), saved_at)
        exchanges |= {exchange.id: exchange for exchange in reader.exchanges(relatives.parts_of(thread))}
    return list(exchanges.values())


@dataclass(frozen=True, slots=True)
class Settings:
    """Each is empty where the rollout does not say."""

    model: str = ""
    effort: str = ""
    tier: str = ""

    def in_request(self) -> JsonObject:
        fields: JsonObject = {"model": self.model}
        if self.effort not in ("", "ultra"):  # Codex sends another word for `ultra`, and which depends on the model
            fields["reasoning"] = {"effort": self.effort}
        if tier := tier_named(self.tier):
            fields["service_tier"] = tier
        return fields


@dataclass(slots=True)
class LoggedCall:
    request: list[JsonObject]
    started_at: float
    settings: Settings
    turn: str
    stated: JsonObject
    kind: str = "turn"
    items: list[JsonObject] = field(default_factory=list)
    ended_at: float | None = None  # None while nothing of a reply is known
    response_id: str = ""
    usage: JsonObject | None = None
    meters: JsonObject | None = None
    error: str = ""
    cut_short: str = ""

    def events(self) -> list[JsonObject]:
        if self.ended_at is None:
            return []
        counts = {"usage": self.usage} if self.usage else {}
        created, *middle, completed = response_events(self.response_id, self.items, **counts)
        if self.meters:
            middle.insert(0, self.meters)
        if self.error:
            # Codex saves the server's own JSON for some errors, and its own words for the rest.
            error = as_object(embedded_object(self.error).get("error")) or {"message": self.error}
            return [*middle, {"type": "error", "error": error}]
        if not self.cut_short:
            return [created, *middle, completed]
        incomplete = {"type": INCOMPLETE, "response": completed["response"] | {"status": "incomplete"}}
        return [created, *middle, incomplete] if self.usage else [created, *middle]


class ThreadReader:
    def __init__(self, thread: Thread, session: str, saved_at: float) -> None:
        self._thread, self._session, self._forked_from = thread, session, thread.forked_from
        self._calls: list[LoggedCall] = []
        self._history: list[JsonObject] = []
        self._unsent: list[JsonObject] = []  # the end of the history, which no call holds yet
        self._open: LoggedCall | None = None  # the call whose reply may go on
        self._counted: LoggedCall | None = None  # the call whose usage has come since the last line of totals
        self._is_own = False  # whether the lines are past those that the thread inherited
        self._is_reviewing = self._is_review_turn = False  # the first lasts until the verdict
        self._has_open_turn = False  # of its own: one whose start is written, and not its end
        self._is_owed_a_call = False  # after an empty reply, by which the bridge delivers a usage and the turn goes on
        self._previous = ""  # the meaning of the line before
        self._tokens, self._actions = TokenCounts(), ActionReader()
        self._limits: JsonObject = {}
        self._meters: JsonObject | None = None  # as last stated
        self._early_meters: JsonObject | None = None  # stated ahead of the next reply
        self._asked_at = self._now = thread.head.at or saved_at
        self._settings = Settings()
        self._tier = self._turn = self._error = ""
        self._stated: JsonObject = {}

    def exchanges(self, parts: Parts) -> list[Exchange]:
        head = self._thread.head
        for line in parts.inherited:
            self._read(line)
        self._is_own = True
        self._history, self._unsent = history.with_every_output(self._history), []
        self._stated |= _stated(self._thread.spawn) | _stated(head.payload)
        self._settings = replace(self._settings, model=self._settings.model or as_text(head.payload.get("model")))
        self._read_with_actions([head, *parts.repeated])
        self._history, self._has_open_turn = history.with_every_output(self._history), False
        if repeated := len(self._calls):
            self._forked_from = self._thread.parent
        self._read_with_actions(parts.own)
        self._leave_turn()
        return [self._exchange(number, call) for number, call in enumerate(self._calls[repeated:], repeated)]

    def _read_with_actions(self, lines: list[Line]) -> None:
        actions: list[JsonObject] = []
        for line in lines:
            self._read(line)
            actions += self._actions.read(line)
            if actions and self._calls:
                self._calls[-1].stated.setdefault(RAN, []).extend(actions)
                actions = []

    def _read(self, line: Line) -> None:
        payload = line.payload
        self._now = line.at or self._now
        match line.meaning:
            case "item" if payload and payload.get("type") not in NEVER_SENT:
                self._read_item(payload)
            case "mail":
                self._read_item(history.mail_item(payload))
            case "usage":
                self._read_usage(self._tokens.of_reply(payload), as_text(payload.get("response_id")))
            case "totals":
                self._read_totals(payload)
            case "turn_settings":
                model = as_text(payload.get("model")) or self._settings.model
                self._tier = as_text(payload.get("service_tier")) or self._tier
                self._settings = Settings(model, as_text(payload.get("effort")), self._tier)
                self._stated |= _stated(payload)
            case "thread_settings":
                self._read_thread_settings(as_object(payload.get("thread_settings")))
            case "compacted":
                self._read_compaction(payload)
            case "rolled_back":
                self._replace_history(history.rolled_back(self._history, payload.get("num_turns")))
            case "turn_started":
                self._start_turn(as_text(payload.get("turn_id")))
            case "error":
                self._error = as_text(payload.get("message"))
            case "review":
                self._is_reviewing = self._is_review_turn = True
            case "turn_ended" if self._is_own:
                self._error = as_text(as_object(payload.get("error")).get("message")) or self._error
                self._end_turn("errored" if self._error else "completed")
            case "turn_aborted" if self._is_own:
                self._end_turn("interrupted")
                if self._calls and not self._thread.parent:
                    self._calls[-1].stated[ROOT_INTERRUPTED_AT] = self._now
        self._previous = line.meaning

    def _read_thread_settings(self, stated: JsonObject) -> None:
        """They hold from the next turn on. Those right behind a turn's own settings are that turn's."""
        self._tier = as_text(stated.get("service_tier"))
        if self._previous == "turn_settings":
            self._settings = replace(self._settings, tier=self._tier)
        self._stated |= _stated({"model_provider": stated.get("model_provider_id")})

    def _start_turn(self, turn: str) -> None:
        if self._has_open_turn:
            self._leave_turn()
        self._has_open_turn, self._is_review_turn = self._is_own, False
        if self._is_own and self._is_in_a_turn():  # Codex was killed
            self._replace_history(history.with_every_output(self._history))
        self._turn, self._error, self._asked_at = turn, "", self._now
        self._settings = replace(self._settings, tier=self._tier)

    def _read_item(self, item: JsonObject) -> None:
        # A review's verdict looks like a reply, but another thread's model wrote it.
        is_verdict = self._is_reviewing and bool(self._history) and history.is_review_result(self._history[-1])
        if self._is_own and is_written_by_model(item) and not is_verdict:
            call = self._open if self._open and not self._unsent else self._begin()
            call.items.append(item)
            call.ended_at = self._asked_at = self._now
        else:
            if self._is_own and _is_notice_of_abort(item) and self._awaits_reply():
                self._begin()  # the call that was in flight, which did not hold the notice
            self._unsent.append(item)
            self._asked_at = self._now
        if is_verdict:
            self._is_reviewing = False
        self._history.append(item)

    def _read_totals(self, count: JsonObject) -> None:
        self._read_usage(self._tokens.gained(as_object(count.get("info"))))
        limits = as_object(count.get("rate_limits"))
        is_news = limits != self._limits
        if is_news:
            self._limits = limits
            self._meters = meters_event(limits, self._now)
        # Newer releases write the meters after a reply. Older ones write them as it begins, and so does a refusal.
        if call := self._open or self._counted:
            call.meters = self._meters
        elif is_news and self._is_own:
            self._early_meters = self._meters
        self._counted = None

    def _read_usage(self, usage: JsonObject | None, response_id: str = "") -> None:
        """It ends a reply, though some releases write it only after the outputs of that reply's calls."""
        if usage and self._is_own:
            call = self._open or self._begin()
            call.usage, call.response_id = usage, response_id
            call.ended_at = call.ended_at or self._now
            self._open, self._counted, self._error = None, call, ""
            self._is_owed_a_call = self._has_open_turn and not call.items

    def _read_compaction(self, compaction: JsonObject) -> None:
        replacement = history.compacted(self._history, compaction)
        if self._is_own:
            summary = as_text(compaction.get("message"))
            call = self._calls[-1] if self._is_summarised_by_last_call(summary) else self._begin()
            call.kind, call.ended_at = "compaction", call.ended_at or self._now
            call.items = call.items or _summary_items(summary, replacement)
        self._replace_history(replacement)

    def _is_summarised_by_last_call(self, summary: str) -> bool:
        """Depending on the release, that call has left its reply in the rollout, only its usage, or nothing."""
        if not self._is_in_a_turn() or self._unsent or self._calls[-1].kind != "turn":
            return False
        if not (items := self._calls[-1].items):
            return True
        said = text_of(items[-1])
        return items[-1].get("type") in COMPACTION_TYPES or (said != "" and summary.endswith(said))

    def _replace_history(self, items: list[JsonObject]) -> None:
        self._history, self._unsent, self._open, self._asked_at = list(items), [], None, self._now
        self._is_owed_a_call = False

    def _end_turn(self, status: str) -> None:
        is_cut_off = INCOMPLETE_REPLY in self._error or ENDED_EARLY in self._error
        if self._error.startswith(INCOMPLETE_REPLY) and self._is_in_a_turn():
            self._open = self._calls[-1]  # a release that words it so has counted that reply's tokens first
        self._is_owed_a_call &= status != "completed"
        has_failed = status == "errored" and not self._is_review_turn  # which repeats the error of its reviewer
        is_missing = self._awaits_reply() or (has_failed and (bool(self._unsent) or not self._open))
        # Codex runs a reply's tool calls as they arrive, so their outputs can stand before the error that ended it.
        if is_missing and not (is_cut_off and self._open):
            self._begin()
        call = self._open
        if call and is_cut_off:
            call.cut_short, call.ended_at = self._error, self._now
            status = status if self._thread.parent else "interrupted"  # as its traffic reads
        elif call and status == "errored":
            call.error, call.ended_at = self._error, self._now
        elif status == "interrupted":
            self._break_off(INTERRUPTED)
        if self._is_in_a_turn():  # else this turn made no call, as with a review
            self._calls[-1].stated[TURN_STATUS] = status
        self._open, self._error = None, ""
        self._has_open_turn = self._is_owed_a_call = False
        self._unsent.clear()

    def _break_off(self, why: str) -> None:
        """A reply with a tool call may be whole, since its count of tokens can wait for the tool's output."""
        if self._open and not any("call_id" in item for item in self._open.items):
            self._open.cut_short = why

    def _leave_turn(self) -> None:
        """No end of it is written: Codex was killed, or is still at work."""
        if self._awaits_reply():
            self._begin()
        elif self._has_open_turn and self._open and self._open.items:
            self._break_off(UNFINISHED)

    def _is_in_a_turn(self) -> bool:
        """Whether the turn of the latest call has yet to end. The last call of a turn states how that ended."""
        return bool(self._calls) and TURN_STATUS not in self._calls[-1].stated

    def _awaits_reply(self) -> bool:
        return self._is_owed_a_call or any(map(_prompts_a_call, self._unsent))

    def _begin(self) -> LoggedCall:
        call = LoggedCall(self._history[:], self._asked_at, self._settings, self._turn, dict(self._stated))
        call.meters, self._early_meters = self._early_meters, None
        self._calls.append(call)
        self._open, self._is_owed_a_call = call, False
        self._unsent.clear()
        return call

    def _exchange(self, number: int, call: LoggedCall) -> Exchange:
        thread = self._thread
        turn = {
            "session_id": self._session,
            "thread_id": thread.id,
            "parent_thread_id": thread.parent,
            "turn_id": call.turn,
            "request_kind": call.kind,
            "agent_name": call.stated.get("agent_path"),
            "subagent_kind": thread.subagent_kind,
            "thread_source": as_text(thread.head.payload.get("thread_source")),
            "forked_from_thread_id": self._forked_from,
        }
        metadata = {TURN_METADATA: to_json({name: value for name, value in turn.items() if value})}
        body = call.settings.in_request() | {"input": call.request, "client_metadata": metadata}
        return Exchange(
            id=content_id(thread.id, thread.head.at, number),  # by its place, so that it lasts while the file grows
            session=self._session,
            started_at=call.started_at,
            client=Side(Request(body=body), Reply(events=call.events())),
            transport="rollout",
            origin="import",
            duration_ms=None if call.ended_at is None else max(0, call.ended_at - call.started_at) * 1000,
            cut_short=call.cut_short,
            stated=call.stated,
        )


def _prompts_a_call(item: JsonObject) -> bool:
    """Codex also saves what waits for a later turn, such as a child's late answer or a command of the user's."""
    if item.get("type") in OUTPUT_TYPES:
        return not WAS_ABORTED.match(text_of(item))
    mail = read_mail(item)
    return mail.kind != FINAL_ANSWER if mail else is_typed_by_user(item)


def _is_notice_of_abort(item: JsonObject) -> bool:
    return "role" in item and text_of(item).startswith(TURN_ABORTED)


def _summary_items(summary: str, replacement: list[JsonObject]) -> list[JsonObject]:
    """The reply to a request for a compaction, where the rollout has only the result."""
    if not summary:
        return [item for item in replacement if item.get("type") in COMPACTION_TYPES][-1:]
    written = summary.partition("\n")[2] if summary.startswith(SUMMARY) else summary
    return [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": written}]}]


def _stated(payload: JsonObject) -> JsonObject:
    return {name: payload[name] for name in STATED if as_text(payload.get(name))}
