"""Each V1 tool in terms of V2's. A tool is run again on every request, and finds its earlier steps in the history."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from threadtap.translate.agents import NOT_FOUND, RUNNING, Roster, Status, is_final
from threadtap.translate.jobs import Job, V1Call, short_hash
from threadtap.translate.mail import distinct_from_tokens
from threadtap.wire.jsondata import JsonObject, as_object, embedded_object
from threadtap.wire.metadata import UUID

DEFAULT_WAIT_MS, SHORTEST_WAIT_MS, LONGEST_WAIT_MS = 30_000, 10_000, 3_600_000
AGENT_PATH = re.compile(r"/root(/[a-z0-9_]+)+")
NAME_WORDS, NAME_CHARACTERS = 4, 28
SPAWN_OPTIONS = ("agent_type", "model", "reasoning_effort", "service_tier")
TYPE_NAMES = {str: "a string", bool: "a boolean", int: "an integer", list: "an array"}
LIMIT_ADVICE = ". Wait for an agent to finish, or raise agents.max_concurrent_threads_per_session"


class Refusal(Exception):
    """Thrown into the script as a string, as V1 does."""


@dataclass
class Needs(Exception):
    """A V2 call whose output is not in the history yet."""

    step: str
    tool: str
    arguments: JsonObject


@dataclass
class StillWaiting(Exception):
    deadline_ms: float


@dataclass(frozen=True)
class Context:
    job: Job
    call: V1Call
    roster: Roster
    now_ms: float

    def ask(self, purpose: str, tool: str, **arguments: object) -> str:
        if (step := f"{self.call.id}_{purpose}") not in self.job.steps:
            raise Needs(step, tool, arguments)
        return self.job.steps[step]

    def argument(self, name: str, kind: type, *, required: bool = False) -> Any:
        if not isinstance(self.call.arguments, dict):
            raise Refusal(f"{self.call.tool} expects an object of arguments")
        value = self.call.arguments.get(name)
        if value is None and required:
            raise Refusal(f"failed to parse function arguments: missing field `{name}`")
        if value is not None and type(value) is not kind:
            raise Refusal(f"failed to parse function arguments: `{name}` must be {TYPE_NAMES[kind]}")
        return value

    def open_agent(self, name: str) -> str:
        target = _agent_id(self.argument(name, str, required=True))
        has_begun = any(step.startswith(f"{self.call.id}_") for step in self.job.steps)
        if UUID.fullmatch(target) or (self.roster.is_closed(target) and not has_begun):
            raise _not_found(target)
        return target


def spawn_agent(context: Context) -> JsonObject:
    text = _message(context)
    words = "_".join(re.findall(r"[a-z0-9]+", text[:200].lower())[:NAME_WORDS])[:NAME_CHARACTERS].strip("_")
    name = f"{words or 'agent'}_{short_hash(context.job.key, context.call.id)[:6]}"
    options = {option: value for option in SPAWN_OPTIONS if (value := context.argument(option, str))}
    fork = "all" if context.argument("fork_context", bool) else "none"
    output = context.ask("spawn", "spawn_agent", task_name=name, message=text, fork_turns=fork, **options)
    if "task_name" not in (spawned := embedded_object(output)):
        raise Refusal(output + (LIMIT_ADVICE if "limit reached" in output else ""))
    return {"agent_id": spawned["task_name"], "nickname": name}


def send_input(context: Context) -> JsonObject:
    target, text = context.open_agent("target"), _message(context)
    if context.argument("interrupt", bool):
        context.ask("interrupt", "interrupt_agent", target=target)
    if error := context.ask("send", "followup_task", target=target, message=text):
        raise _failure(error, target)
    return {"submission_id": f"{context.job.key}-{context.call.id}"}


def close_agent(context: Context) -> JsonObject:
    target = context.open_agent("target")
    output = context.ask("close", "interrupt_agent", target=target)
    if "previous_status" not in (result := embedded_object(output)):
        raise _failure(output, target)
    # V2 forgets the answers of all but its latest children.
    stated = result["previous_status"]
    return {"previous_status": stated if stated == RUNNING else _known(context.roster.agents[target].status, stated)}


def resume_agent(context: Context) -> JsonObject:
    target = _agent_id(context.argument("id", str, required=True))
    if (status := _listed(context, "resume", target)) == NOT_FOUND:
        raise _not_found(target)
    return {"status": status}


def wait_agent(context: Context) -> JsonObject:
    targets = [_agent_id(target) for target in context.argument("targets", list) or []]
    timeout = context.argument("timeout_ms", int)
    if not targets:
        raise Refusal("agent ids must be non-empty")
    if timeout is not None and timeout <= 0:
        raise Refusal("timeout_ms must be greater than zero")
    # Named after the step count, since the same wait may have to ask again after a new prompt.
    asking = f"{len(context.job.steps)}_list"
    statuses = {target: context.roster.status(target) or _listed(context, asking, target) for target in targets}
    finished = {target: status for target, status in statuses.items() if is_final(status)}
    deadline = context.call.at_ms + min(max(timeout or DEFAULT_WAIT_MS, SHORTEST_WAIT_MS), LONGEST_WAIT_MS)
    if not finished and context.now_ms < deadline:
        raise StillWaiting(deadline)
    return {"status": finished, "timed_out": not finished}


V1_TOOLS: dict[str, Callable[[Context], JsonObject]] = {
    tool.__name__: tool for tool in (spawn_agent, send_input, wait_agent, close_agent, resume_agent)
}


def _listed(context: Context, purpose: str, target: str) -> Status:
    if UUID.fullmatch(target):
        return NOT_FOUND
    context.ask(purpose, "list_agents", path_prefix=target)
    return context.roster.agents[target].status


def _known(status: Status, otherwise: Status) -> Status:
    return otherwise if status in (RUNNING, NOT_FOUND) else status


def _message(context: Context) -> str:
    text, items = context.argument("message", str), context.argument("items", list)
    if (text is None) == (items is None):
        raise Refusal("Provide either message or items" + ("" if text is None else ", but not both"))
    if items is not None:
        texts = [as_object(item).get("text") if as_object(item).get("type") == "text" else None for item in items]
        if not all(isinstance(text, str) for text in texts):
            raise Refusal('only items of the form {type: "text", text} can be sent: name a file in the text instead')
        text = "\n".join(map(str, texts))
    if not text.strip():
        raise Refusal("Empty message can't be sent to an agent")
    return distinct_from_tokens(text)


def _agent_id(value: object) -> str:
    if not isinstance(value, str) or not (AGENT_PATH.fullmatch(value) or UUID.fullmatch(value)):
        raise Refusal(f"invalid agent id {value}: use the agent_id that spawn_agent returned")
    return value


def _not_found(target: str) -> Refusal:
    return Refusal(f"agent with id {target} not found")


def _failure(output: str, target: str) -> Refusal:
    return _not_found(target) if output.endswith("not found") else Refusal(output)
