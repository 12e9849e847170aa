"""Sessions as OpenTelemetry traces, named by the GenAI semantic conventions.

An agent's calls are cut into invocations: one for each prompt of the root, and one for each task of a child. A root's
invocation begins a trace. A child's hangs on the invocation in which its parent was when the task was given, so a child
that works on after the user's next prompt stays in the trace that set it off. Model calls and tool calls hang on their
invocation. They are those of the model's side, so the bridge's own steps make no spans.

Ids are digests of the export's pseudonyms. No time is adjusted, so a child's span can end after its parent's.
"""

import hashlib
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from threadtap.analysis.activity import FAILED, Action, activity_of
from threadtap.analysis.agents import Agent, Event
from threadtap.analysis.calls import Call
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tool_calls import ToolCall
from threadtap.analysis.tree import roots_of
from threadtap.analysis.wording import treatment
from threadtap.export.otlp import CLIENT, ERROR, INTERNAL, Attributes, Span, SpanEvent
from threadtap.wire.events import last_response
from threadtap.wire.exchange import Exchange
from threadtap.wire.history import Item
from threadtap.wire.jsondata import JsonObject, as_text, to_json
from threadtap.wire.placeholders import read_redacted_text

Actions = defaultdict[tuple[str, str], list[Action]]  # by the exchange and the call that asked for them


@dataclass(slots=True)
class _Invocation:
    """What an agent did about one prompt or task."""

    agent: Agent
    given: list[Event]  # the prompt or task, then the messages that reached it meanwhile
    calls: list[Call] = field(default_factory=list)
    trace_id: str = ""
    id: str = ""

    @property
    def started_at(self) -> float:
        times = [*(event.at for event in self.given[:1]), *(call.exchange.started_at for call in self.calls[:1])]
        return min(times, default=self.agent.started_at)


def spans_of(exchanges: Iterable[Exchange]) -> Iterator[Span]:
    """Of exchanges that are redacted already. A parent comes before its children."""
    for session in read_sessions(exchanges):
        roots = roots_of(session)
        actions: Actions = defaultdict(list)
        for action in (action for activity in activity_of(session, roots) for action in activity.actions):
            actions[action.exchange, action.call_id].append(action)
        for root in roots:
            yield from _spans_of_team(session, root, [], actions)


def _spans_of_team(session: Session, agent: Agent, above: Sequence[_Invocation], actions: Actions) -> Iterator[Span]:
    thread = session.thread_of(agent)
    calls = [call for call in (thread.calls if thread else ()) if not call.exchange.is_routine]
    invocations, outputs = _invocations(agent, calls), _outputs(calls)
    for number, own in enumerate(invocations):
        place = bisect_right(above, own.started_at, key=lambda each: each.started_at)
        parent = above[max(place - 1, 0)] if above else None
        own.id = _digest(16, session.id, agent.key, agent.path, number)
        own.trace_id = parent.trace_id if parent else _digest(32, "trace", own.id)
        steps = []
        for call in (call for call in own.calls if call.exchange.is_model_call):
            steps.append(_chat_span(own, call))
            for index, item in enumerate(call.said):
                if item.kind == "call":
                    done = actions[call.exchange.id, item.call_id]
                    steps.append(_tool_span(own, call.exchange, index, item, outputs.get(id(item)), done))
        yield _agent_span(own, parent, steps)
        yield from steps
    for child in agent.children:
        yield from _spans_of_team(session, child, invocations, actions)


def _invocations(agent: Agent, calls: Sequence[Call]) -> list[_Invocation]:
    """At least one, also for an agent that the others only spoke of."""
    openings = ("prompt", "task", "message")
    waiting = deque(event for event in agent.events if event.kind in openings and event.recipient == agent.path)
    found: list[_Invocation] = []
    for call, following in zip_longest(calls, calls[1:]):
        exchange = call.exchange
        # A turn may begin with a compaction, which does not hold the prompt yet.
        if exchange.kind == "compaction" and following and _is_same_turn(exchange, following.exchange):
            exchange = following.exchange
        given: list[Event] = []
        while waiting and waiting[0].at <= exchange.started_at:
            event = waiting.popleft()
            given = [*given, event] if event.kind == "message" else [event]  # a history may hold earlier prompts
        last = found[-1].calls[-1].exchange if found else None
        is_at_work = last is not None and last.answer is None and _is_same_turn(last, exchange)
        if not found or (given and not (is_at_work and given[0].kind == "message")):
            found.append(_Invocation(agent, []))
        found[-1].given += given
        found[-1].calls.append(call)
    found += [_Invocation(agent, [event]) for event in waiting if event.kind == "task"]
    return found or [_Invocation(agent, [])]


def _is_same_turn(one: Exchange, other: Exchange) -> bool:
    return one.turn.turn_id == other.turn.turn_id


def _outputs(calls: Sequence[Call]) -> dict[int, tuple[Item, float]]:
    """For each tool call, by its item's identity: its output, and when that went to the model.

    An interrupted call gets its output only with the next prompt, which says nothing of how long it ran.
    """
    outputs = {}
    asked: dict[str, tuple[Item, Exchange]] = {}
    for call in calls:
        for output in (item for item in call.heard if item.kind == "output" and not item.is_notice):
            item, exchange = asked.pop(output.call_id, (None, None))
            if exchange and _is_same_turn(exchange, call.exchange):
                outputs[id(item)] = output, call.exchange.started_at
        asked |= {item.call_id: (item, call.exchange) for item in call.said if item.kind == "call"}
    return outputs


def _agent_span(own: _Invocation, parent: _Invocation | None, steps: Sequence[Span]) -> Span:
    """It states no tokens, since a backend would add them to those of its calls."""
    agent, last = own.agent, own.calls[-1].exchange if own.calls else None
    failure = last if last and last.ending == "failed" else None
    task = own.given[0] if own.given else None
    attributes: Attributes = {
        **_common("invoke_agent", agent),
        "gen_ai.provider.name": _provider(last),
        "gen_ai.request.model": last.model.name if last else agent.model,
        "gen_ai.input.messages": _messages(_message("user", _text(event.text)) for event in own.given),
        "gen_ai.output.messages": _messages([_answer(_text(last.answer or ""), "stop")]) if last else "",
        # Arize Phoenix lists a trace, and heads an agent, only by these two names of its own.
        "input.value": _readable(task.text) if task else "",
        "output.value": _readable(last.answer or "") if last else "",
        ERROR: _error_type(failure) if failure else "",
        "threadtap.agent.thread": agent.thread,
        "threadtap.agent.role": agent.role,
        "threadtap.agent.surface": agent.version,
        "threadtap.mode": agent.mode,
        "threadtap.treatment": treatment(agent.origin, agent.transforms),
        "threadtap.task.encrypted": task.token is not None if task and parent else None,
    }
    ends = [*(step.ended_at for step in steps), last.ended_at if last else 0, own.started_at]
    name, parent_id = f"invoke_agent {agent.label}", parent.id if parent else ""
    reason = failure.reason if failure else ""
    return Span(own.trace_id, own.id, parent_id, name, own.started_at, max(ends), attributes, reason=reason)


def _chat_span(own: _Invocation, call: Call) -> Span:
    """Its input is only what the request added, so that a trace grows no faster than its conversation."""
    exchange, model, tokens = call.exchange, call.exchange.model, call.exchange.tokens
    response, is_whole = last_response(exchange.model_reply.events), exchange.ending == "completed"
    finish = "tool_call" if any(item.kind == "call" for item in call.said) else "stop"
    said = _answer([part for item in call.said for part in _parts(item)], finish if is_whole else "error")
    heard = (_message("tool" if item.kind == "output" else "user", _parts(item)) for item in call.heard)
    attributes = {
        **_common("chat", own.agent),
        "server.address": model.host_without_port,
        "gen_ai.provider.name": _provider(exchange),
        "gen_ai.request.model": model.name,
        "gen_ai.response.model": model.served_name if response.get("model") else "",
        "gen_ai.response.id": as_text(response.get("id")),
        "gen_ai.response.time_to_first_chunk": round((exchange.first_event_ms or 0) / 1000, 6) or None,
        "gen_ai.input.messages": _messages(heard),
        "gen_ai.output.messages": _messages([said]),
        ERROR: _error_type(exchange) if exchange.ending in ("failed", "cut_off") else "",
        "threadtap.exchange": exchange.id,
        "threadtap.kind": exchange.kind,
        "threadtap.ending": exchange.ending,
        "threadtap.treatment": treatment(exchange.origin, exchange.transforms),
    }
    if tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": tokens.input,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cached if tokens.states_cache else None,
            "gen_ai.usage.cache_creation.input_tokens": tokens.cache_writes or None,
            "gen_ai.usage.reasoning.output_tokens": tokens.reasoning or None,
        }
    span_id, name = _digest(16, own.id, exchange.id), f"chat {model.name}".strip()
    times = exchange.started_at, max(exchange.started_at, exchange.ended_at)
    return Span(own.trace_id, span_id, own.id, name, *times, attributes, CLIENT, exchange.reason)


def _tool_span(
    own: _Invocation, exchange: Exchange, index: int, item: Item, output: tuple[Item, float] | None, done: list[Action]
) -> Span:
    """From the end of the reply that asked for it to the request that held its output. The wire shows no more."""
    call = ToolCall(item, exchange, folder="")
    # A script may expect a command of its own to fail.
    outcomes = [action for action in done if action.kind == "script" or not call.is_script]
    failure = next((each for each in outcomes if each.exit_code or (each.note or "").startswith(FAILED)), None)
    attributes: Attributes = {
        **_common("execute_tool", own.agent),
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function" if item.call_id else "extension",  # one without an id was the server's to run
        "gen_ai.tool.call.id": item.call_id,
        "gen_ai.tool.call.arguments": _readable(item.given),
        "gen_ai.tool.call.result": _readable(output[0].text) if output else "",
        ERROR: "tool_error" if failure else "",
        "threadtap.ending": "unanswered" if item.call_id and not output else "",
    }
    events = []
    for action in (action for action in done if action.kind in ("command", "file")):
        facts = {"threadtap.text": _readable(action.text), "threadtap.outcome": action.outcome or action.note}
        events.append(SpanEvent(f"threadtap.{action.kind}", action.at, facts))
    span_id, name = _digest(16, own.id, exchange.id, index), f"execute_tool {call.name}"
    times = exchange.ended_at, max(exchange.ended_at, output[1] if output else 0)
    reason = (failure.note or failure.outcome) if failure else ""
    return Span(own.trace_id, span_id, own.id, name, *times, attributes, INTERNAL, reason, events)


def _common(operation: str, agent: Agent) -> Attributes:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.conversation.id": agent.session,
        "gen_ai.agent.name": agent.label,
    }


def _provider(exchange: Exchange | None) -> str:
    """The API that was spoken. `server.address` says whose server it was."""
    return "anthropic" if exchange and exchange.routing and exchange.routing.wire_api == "anthropic" else "openai"


def _error_type(exchange: Exchange) -> str:
    reply = exchange.client.reply
    return str(reply.status) if reply.has_error_status else exchange.ending


def _parts(item: Item) -> list[JsonObject]:
    if item.kind == "call":
        name = item.name or as_text(item.json.get("type"))
        return [{"type": "tool_call", "id": item.call_id, "name": name, "arguments": _readable(item.given) or None}]
    if item.kind == "output" and _readable(item.text):
        return [{"type": "tool_call_response", "id": item.call_id, "response": item.text}]
    if item.mail:
        return [] if item.mail.encrypted else _text(item.mail.payload)
    return _text(item.text) if item.kind in ("prompt", "answer", "notification") else []


def _readable(text: str) -> str:
    """A placeholder is left out, as the conventions leave out content that nobody has asked for."""
    return "" if read_redacted_text(text) else text


def _text(text: str) -> list[JsonObject]:
    return [{"type": "text", "content": text}] if _readable(text) else []


def _message(role: str, parts: list[JsonObject]) -> JsonObject:
    return {"role": role, "parts": parts}


def _answer(parts: list[JsonObject], finish_reason: str) -> JsonObject:
    return _message("assistant", parts) | {"finish_reason": finish_reason}


def _messages(messages: Iterable[JsonObject]) -> str:
    kept = [message for message in messages if message["parts"]]
    return to_json(kept) if kept else ""


def _digest(digits: int, *parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:digits]
