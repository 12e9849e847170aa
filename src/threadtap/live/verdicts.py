"""What a live run shows, as a finding of `doctor` or a row of the matrix.

The verdict is read from the captured session. What the root says counts last, since a model can work out the sum itself
and claim that a child did.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from threadtap.analysis.agents import Agent, Event
from threadtap.analysis.calls import Call
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree import roots_of
from threadtap.analysis.usage import Charge, Totals
from threadtap.codex.secret_files import SecretFiles
from threadtap.errors import Finding
from threadtap.lab.delegator import ANSWER, LIVE_REPORT
from threadtap.lab.matrix import Row, observed
from threadtap.lab.offline import CodexRun
from threadtap.prices import Prices
from threadtap.redaction.found_secrets import FoundSecrets
from threadtap.redaction.masks import Masks
from threadtap.redaction.vocabulary import is_word
from threadtap.text import counted, in_a_line
from threadtap.wire.exchange import Exchange, Mode
from threadtap.wire.jsondata import as_text, embedded_object, lookup

Step = Literal["start", "server", "translation", "limit", "time", "spawn", "child", "task", "answer", "result"]
MOST_CALLS = 20  # a delegation takes three to six
MOST_SECONDS = 600
LONGEST_QUOTE = 500
RESULT, NOT_OBTAINED = LIVE_REPORT.format(ANSWER), "not obtained"
HAS_ANSWER = re.compile(rf"(?:(?<![\w.-])|(?<=\\n)){ANSWER}(?![\w-]|[.,]\d)")  # and is no part of an id or a time
HAS_RESULT = re.compile(rf"\b{RESULT}(?!\w|[.,]\d)")
NEXT_MODE: dict[Mode, tuple[Mode, str]] = {
    "v1": ("native", "has Codex itself run V1, with nothing translated"),
    "native": ("plain", "keeps the tools that this model was given, without their encryption"),
    "plain": ("v1", "offers the model the older V1 tools"),
    "observe": ("v1", "keeps tasks readable"),
}
REMEDIES = {401: "Check your login.", 403: "Check your login.", 429: "Check your quota, or wait."}
# A row's result, by the step that failed. It quotes neither the server nor the model.
RESULTS: dict[Step, str] = {
    "limit": "stopped at a limit",
    "spawn": "no child ran",
    "child": "the child gave no right answer",
    "answer": "the answer did not come back",
    "result": "the root gave no result",
}


@dataclass(frozen=True)
class Failure:
    step: Step
    why: str
    remedy: str = ""  # where no other mode would help
    public_cause: str = "refused by the proxy"  # fit for a bug report, unlike `why`


@dataclass(frozen=True)
class Delegation:
    """A run, as the proxy captured it."""

    run: CodexRun | None  # None: it was ended for taking too long
    exchanges: list[Exchange]
    is_stored: bool  # under its real id

    @cached_property
    def session(self) -> Session | None:
        return next((each for each in read_sessions(self.exchanges) if each.threads and not each.is_title), None)

    @property
    def stored_session(self) -> str | None:
        return self.session.id if self.session and self.is_stored else None

    @cached_property
    def totals(self) -> Totals:
        return Totals.of((Charge.of(each) for each in self.exchanges if each.is_model_call), Prices.load())

    def failure(self, *, needs_readable_task: bool) -> Failure | None:
        """The first step that failed. A fault of the server, or a limit, explains whatever went wrong after it."""
        if self.session is None:
            return self._cause() or _failed_start("no request of Codex's came through the proxy")
        missed = _first_missed_step(self.session, needs_readable_task)
        return missed and (self._cause() or missed)

    def _cause(self) -> Failure | None:
        calls = [each for each in self.exchanges if each.kind != "other" and not each.is_routine]
        last_of_threads = {each.thread_key: each for each in calls if not each.stop_cause}
        for last in last_of_threads.values():  # Codex may have retried an earlier failure with success
            whose = "the child's" if last.turn.parent_thread_id else "the root's"
            if last.kind == "refusal":
                return Failure("translation", f"threadtap refused {whose} call: {_quoted(last.reason)}")
            if last.ending != "completed" and not last.was_abandoned:
                return _failed_call(last, whose)
        for stopped in (each for each in calls if each.stop_cause):
            if stopped.stop_cause == "prompt.calls" and self.totals.model_calls >= MOST_CALLS:
                return Failure("limit", f"the team had not finished at the limit of {MOST_CALLS} calls")
            return Failure("limit", f"your own limit or order ended it: {_quoted(stopped.reason)}", "Lift that.")
        if self.run is None:
            return Failure("time", f"Codex had not finished after {MOST_SECONDS} s", public_cause="out of time")
        # Unlike a capture, what Codex prints has not lost its credentials.
        complaint = Masks(found=FoundSecrets(SecretFiles().all())).readable(self.run.failure)
        return _failed_start(f"Codex failed: {_quoted(complaint)}") if complaint else None


def _failed_start(why: str) -> Failure:
    return Failure("start", why, "Correct that.", "Codex failed")


def _failed_call(exchange: Exchange, whose: str) -> Failure:
    """A server's message can name an account or a key. Its status, and a code on the allow-list, cannot."""
    reply, status = exchange.client.reply, exchange.client.reply.status or 0
    holders = (embedded_object(reply.text), reply.response, *reply.events[-1:])
    codes = [code for holder in holders if is_word(code := as_text(lookup(holder, "error", "code")))]
    ending = f"HTTP {status}" if reply.has_error_status else f"reply {exchange.ending.replace('_', ' ')}"
    remedy = REMEDIES.get(status, "") if 0 < status < 500 else "Check that the server is up, and can be reached."
    why = f"the server failed {whose} call: {_quoted(exchange.reason)}"
    return Failure("server", why, remedy, ", ".join([ending, *codes[:1]]))


def _first_missed_step(session: Session, needs_readable_task: bool) -> Failure | None:
    root = roots_of(session)[0]
    thread = session.thread_of(root)
    calls = thread.model_calls if thread else []
    reply = (calls[-1].exchange.answer if calls else None) or ""
    said = f"; the root said {_quoted(reply)}" if reply else ""
    children = [child for child in root.children if child.model_calls and not child.is_started_by_codex]
    if not children:
        if root.version == "none":
            remedy = "Turn agents on in Codex's config; the check `agents` says what turned them off."
            return Failure("spawn", f"Codex offered the model no agent tools{said}", remedy)
        refusals = [event.text for event in root.events if event.kind == "error" and event.sender == event.recipient]
        return Failure("spawn", f"{masked_text(refusals[0]) if refusals else 'the model started no child'}{said}")
    if needs_readable_task and not (children := [each for each in children if each.task and not each.task.token]):
        return Failure("task", "a child ran, but its task was encrypted")
    answers = [event for child in children for event in _sent_by(child) if event.token or HAS_ANSWER.search(event.text)]
    if not answers:
        words = [_quoted(event.text) for child in children for event in _sent_by(child)]
        return Failure("child", f"the child answered {words[-1]}" if words else f"the child gave no answer{said}")
    if not any(_has_heard(call, answer) for call in calls for answer in answers):
        return Failure("answer", f"the child answered {ANSWER}, but the root never got that{said}")
    if not HAS_RESULT.search(reply):
        return Failure("result", f"the answer came back, but the root did not reply {RESULT}{said}")
    return None


def _sent_by(child: Agent) -> list[Event]:
    """A child of V3 reports with a message."""
    return [event for event in child.events if event.sender == child.path and event.kind in ("answer", "message")]


def _has_heard(call: Call, answer: Event) -> bool:
    if answer.received_in == call.exchange.id:
        return True
    news = (item.text for item in call.heard if item.kind in ("output", "mail", "notification"))
    return answer.at <= call.exchange.ended_at and any(map(HAS_ANSWER.search, news))


def _quoted(words: str) -> str:
    return f'"{in_a_line(masked_text(words), LONGEST_QUOTE)}"'


def finding_of(done: Delegation, model: str, mode: Mode) -> Finding:
    failure, totals = done.failure(needs_readable_task=True), done.totals
    model = next((each.model.name for each in done.exchanges if each.is_model_call), model)
    facts = {
        "mode": mode,
        "model": model,
        "step": failure.step if failure else None,
        "calls": totals.model_calls,
        "tokens": totals.tokens,
        "session": done.stored_session,
    }
    spent = f"{model} in mode {mode}: {counted(totals.model_calls, 'call')}, {totals.tokens:,} tokens."
    if done.stored_session:
        spent += f" See `threadtap tree {done.stored_session}`."
    if failure:
        return Finding("live", f"the step `{failure.step}` failed: {failure.why}\n{spent}", _fix(failure, mode), facts)
    return Finding("live", f"a child ran, its task was readable, and the root replied {RESULT}\n{spent}", None, facts)


def not_tried(error: Exception) -> Finding:
    return Finding("live", f"it cannot be tried: {error}", "Correct that first.", {"step": "start"})


def _fix(failure: Failure, mode: Mode) -> str:
    if failure.remedy:
        other = "v1" if mode == "observe" else "observe"
        return f"{failure.remedy} To see whether the mode matters, try `threadtap doctor --live --mode {other}`."
    other, purpose = NEXT_MODE[mode]
    advice = f"`threadtap doctor --live --mode {other}`, which {purpose}."
    if failure.step in RESULTS:
        return f"A model's choice varies, so run it once more. If it fails again, try {advice}"
    return f"Try {advice}"


@dataclass(frozen=True)
class LiveRow(Row):
    obtained: bool = False  # if not, `error` says why in the server's words, and `cause` without them
    result: str = NOT_OBTAINED
    cause: str | None = None
    calls: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cached_share: float | None = None
    session: str | None = None
    is_model_private: bool = False  # its name is only in the user's config, and may be that of a private deployment


def row_of(row: LiveRow, done: Delegation) -> LiveRow:
    failure, totals = done.failure(needs_readable_task=False), done.totals
    row = replace(row, calls=totals.model_calls, session=done.stored_session)
    if totals.states_tokens:
        share = round(totals.cached_tokens / totals.input_tokens, 4) if totals.input_tokens else None
        row = replace(row, input_tokens=totals.input_tokens, output_tokens=totals.output_tokens)
        row = replace(row, cached_tokens=totals.cached_tokens, cached_share=share)
    if failure and (failure.step not in RESULTS or not totals.model_calls):
        return replace(row, error=failure.why, cause=failure.public_cause)
    return replace(observed(row, done.exchanges), obtained=True, result=RESULTS[failure.step] if failure else RESULT)
