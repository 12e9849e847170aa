"""Tokens that were paid for and did little good.

A finding names the calls that it blames, each with the part of its tokens that was lost. It holds no price: that part
is priced at its call's own rates when someone asks.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile
from typing import Literal

import orjson

from threadtap.analysis.agents import Agent, all_agents
from threadtap.analysis.cache_misses import Cause, find_misses
from threadtap.analysis.calls import Call
from threadtap.analysis.endings import explain_endings
from threadtap.analysis.session import Session, Thread
from threadtap.analysis.tokens import masked_text
from threadtap.text import counted
from threadtap.wire import phrases
from threadtap.wire.exchange import ROOT_INTERRUPTED_AT, Exchange
from threadtap.wire.history import Item
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import embedded_object
from threadtap.wire.placeholders import original_length
from threadtap.wire.usage import BYTES_PER_TOKEN, Tokens

WasteKind = Literal["unreceived_answer", "cut_off", "retried", "inherited_history", "repeated", "polling", "orphaned"]
FEWEST_REPEATS = 5
PICTURE = re.compile(r'"image_url":"[^"]*"')
BYTES_OF_A_PICTURE = 4_000  # as many tokens as about this much text, whatever its size


@dataclass(frozen=True, slots=True)
class Finding:
    agent: Agent
    kind: WasteKind | Cause
    is_cache_miss: bool
    exchange: str  # where a reader should look
    detail: str
    losses: list[tuple[Exchange, Tokens | None]]  # None for the whole call


def find_waste(session: Session, roots: Sequence[Agent]) -> Iterator[Finding]:
    """Cache misses too. In the order of the tree."""
    parents = {id(child): session.thread_of(agent) for agent in all_agents(roots) for child in agent.children}
    failures = explain_endings(session, roots)
    for root in roots:
        absences = _absences(session, root)
        for agent in root.walk():
            if not (thread := session.thread_of(agent)):
                continue
            calls = [call for call in thread.calls if call.exchange.is_model_call]
            exchanges = [call.exchange for call in calls]
            for exchange, lost, cause, detail in find_misses(exchanges):
                # So many more were paid for as fresh, and so many fewer as cached.
                yield Finding(agent, cause, True, exchange.id, detail, [(exchange, Tokens(cached=-lost))])
            yield from _inherited_history(agent, calls)
            yield from _broken_replies(agent, exchanges, failures)
            yield from _unreceived_answers(agent, exchanges, parents.get(id(agent)))
            working = _working_calls(calls)
            yield from _polling(agent, working)
            yield from _repeats(agent, working)
            yield from _orphaned(agent, exchanges, absences) if agent is not root else ()


def _whole_calls(agent: Agent, kind: WasteKind, detail: str, calls: Sequence[Exchange]) -> Finding:
    return Finding(agent, kind, False, calls[0].id, masked_text(detail), [(call, None) for call in calls])


def _is_retried(call: Exchange, following: Sequence[Exchange]) -> bool:
    return bool(following) and following[0].turn.turn_id == call.turn.turn_id


def _broken_replies(agent: Agent, calls: Sequence[Exchange], failures: dict[str, str]) -> Iterator[Finding]:
    for index, call in enumerate(calls):
        is_retried = _is_retried(call, calls[index + 1 : index + 2])
        retry = " and was retried" if is_retried else ""
        if call.was_abandoned:
            yield _whole_calls(agent, "cut_off", failures[call.id].removesuffix(".") + retry, [call])
        elif call.ending == "cut_off" and call.answer is None:  # what a route has said until its limit is used
            yield _whole_calls(agent, "cut_off", f"the reply was cut off ({call.reason}){retry}", [call])
        elif call.ending == "unanswered" and call.cut_short:
            yield _whole_calls(agent, "cut_off", f"no reply came ({call.reason}){retry}", [call])
        elif call.ending == "failed" and is_retried:
            yield _whole_calls(agent, "retried", f"the call failed ({call.reason}){retry}", [call])


def _unreceived_answers(agent: Agent, calls: Sequence[Exchange], parent: Thread | None) -> Iterator[Finding]:
    """Each is charged with the calls that led to it. A V3 child reports by message, and its answer is sent nowhere."""
    answers = [event for event in agent.events if event.kind == "answer"]
    if not parent or agent.is_reviewer or agent.version == "v3" or all(answer.received_in for answer in answers):
        return
    places = {call.id: index for index, call in enumerate(calls)}
    parent_last_called_at = max((call.exchange.started_at for call in parent.model_calls), default=None)
    start = 0
    for answer in (answer for answer in answers if answer.exchange in places):
        work, start = calls[start : places[answer.exchange] + 1], places[answer.exchange] + 1
        if answer.received_in or parent_last_called_at is None or not work:
            continue
        # V2 mails every answer. V1 may hand one to a script instead, unseen, so there only the time can prove it.
        if agent.version == "v2" or parent_last_called_at < answer.at:
            detail = f"its parent never received this answer, the work of {counted(len(work), 'model call')}"
            yield replace(_whole_calls(agent, "unreceived_answer", detail, work), exchange=answer.exchange)


def _inherited_history(agent: Agent, calls: Sequence[Call]) -> Iterator[Finding]:
    """Servers count only whole requests, so the tokens of a fork's first counted call are shared out by size."""
    opening = calls[0].inherited if calls and agent.parent else []
    # A child that is no fork also opens with tools, instructions and a description of its environment.
    inherited = [item.json for item in opening if item.kind not in ("setup", "abort") and not _is_notice(item)]
    if not inherited:
        return
    until_compacted = takewhile(lambda call: all(item.kind != "summary" for item in call.heard), calls[1:])
    heirs = [(call.exchange, call.exchange.tokens) for call in (calls[0], *until_compacted) if call.exchange.tokens]
    if not heirs:
        return
    first, counts = heirs[0]
    body = first.model_body
    per_byte = counts.input / _size([body.get("instructions"), body.get("tools"), raw_input(body)])
    if first.transport == "rollout":
        per_byte = min(per_byte, 1 / BYTES_PER_TOKEN)
    position = next(index for index, item in enumerate(opening) if item.json is inherited[0])
    before = round(counts.input - per_byte * _size(raw_input(body)[position:]))
    size = max(1, round(per_byte * _size(inherited)))

    def part_of(tokens: Tokens) -> Tokens:
        own = min(size, tokens.input)
        return Tokens(own, cached=min(max(0, tokens.cached - before), own))

    detail = (
        f"the fork inherited {counted(len(inherited), 'item')}, about {counted(size, 'token')}, "
        f"and sent them in {counted(len(heirs), 'call')}"
    )
    yield Finding(agent, "inherited_history", False, first.id, detail, [(call, part_of(each)) for call, each in heirs])


def _is_notice(item: Item) -> bool:
    return item.role == "user" and item.kind in ("other", "notification")


def _size(value: object) -> int:
    """Of the JSON, with each redacted text at its real length."""
    return original_length(PICTURE.sub("x" * BYTES_OF_A_PICTURE, orjson.dumps(value).decode()))


def _working_calls(calls: Sequence[Call]) -> list[Call]:
    """A call that broke off, or asked for a summary, gives way to the next, which then counts as having heard both."""
    kept: list[Call] = []
    for call in calls:
        gives_way = kept and (kept[-1].exchange.ending != "completed" or kept[-1].exchange.kind == "compaction")
        kept.append(replace(call, heard=kept.pop().heard + call.heard) if gives_way else call)
    return kept


def _polling(agent: Agent, calls: Sequence[Call]) -> Iterator[Finding]:
    for is_polling, run in groupby(calls, lambda call: _are_only_timeouts(call.heard)):
        if is_polling:
            polls = [call.exchange for call in run]
            detail = f"{counted(len(polls), 'model call')} learned only that a wait had timed out"
            yield _whole_calls(agent, "polling", detail, polls)


def _are_only_timeouts(heard: Sequence[Item]) -> bool:
    return bool(heard) and all(item.kind == "output" and _is_a_timeout(item.text) for item in heard)


def _is_a_timeout(output: str) -> bool:
    """A wait for a child says so. A wait for a script or a command finds it still running, with nothing printed."""
    heading, is_printed, printed = output.partition(phrases.SCRIPT_OUTPUT)
    if is_printed and not printed.strip():
        return bool(phrases.SCRIPT_RUNNING.match(heading) or phrases.PROCESS_RUNNING.search(heading))
    printed = printed if is_printed else output
    if "timed_out" not in printed:
        return False
    results = [embedded_object(printed)] if embedded_object(printed) else map(embedded_object, printed.split())
    return all(result.get("timed_out") is True for result in results)


def _repeats(agent: Agent, calls: Sequence[Call]) -> Iterator[Finding]:
    """The first call of such a run was needed, and each of the others is lost."""
    for round, pairs in groupby(pairwise(calls), lambda pair: tool_round(pair[0].said, pair[1].heard)):
        run = [call for call, _ in pairs]
        if round and len(run) >= FEWEST_REPEATS:
            names = ", ".join(dict.fromkeys(item.name for item in run[0].said if item.kind == "call"))
            detail = f"it called {names} in the same way, with the same result, {len(run):,} times in a row"
            yield _whole_calls(agent, "repeated", detail, [call.exchange for call in run[1:]])


def tool_round(said: Sequence[Item], heard: Sequence[Item]) -> tuple[str, ...]:
    """The tools that a call asked for, with their results. Empty if it asked for none, or only waited."""
    asked = [text for item in said if item.kind == "call" for text in (item.name, item.given)]
    if not asked or _are_only_timeouts(heard):
        return ()
    return (*asked, *(item.result for item in heard if item.kind == "output"))


def _absences(session: Session, root: Agent) -> list[tuple[float, float]]:
    """The spans from each interrupt of the root to its next call."""
    thread = session.thread_of(root)
    calls = [call for call in thread.calls if call.exchange.kind != "prewarm"] if thread else []
    exchanges = [call.exchange for call in calls]
    times = session.root_interruptions
    for index, call in enumerate(calls):
        # A rollout does not say how long a call had run, but it has the time of the interrupt.
        is_cut_short = call.exchange.cut_short and ROOT_INTERRUPTED_AT not in call.exchange.stated
        if is_cut_short and not _is_retried(call.exchange, exchanges[index + 1 : index + 2]):
            times.add(call.exchange.ended_at)
        # The next request tells how long the tool call had run that the interrupt ended.
        for item in call.gained if index else ():
            if item.kind == "output" and (aborted := phrases.ABORTED_AFTER.match(item.text)):
                times.add(exchanges[index - 1].ended_at + float(aborted[1] or aborted[2]))
    starts = [exchange.started_at for exchange in exchanges]
    return [(at, min((start for start in starts if start > at), default=float("inf"))) for at in sorted(times)]


def _orphaned(agent: Agent, calls: Sequence[Exchange], absences: Sequence[tuple[float, float]]) -> Iterator[Finding]:
    orphans = [call for call in calls if any(start < call.started_at < end for start, end in absences)]
    if orphans:
        detail = f"it made {counted(len(orphans), 'model call')} after its root was interrupted"
        yield _whole_calls(agent, "orphaned", detail, orphans)
