"""The commands, file changes and other tool calls of each agent.

Each tool call is told by the best account of it: the rollout's, else its output's. Never by a script's text.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, NamedTuple, cast

from threadtap.analysis.agents import Agent, all_agents
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tool_calls import ToolCall
from threadtap.analysis.tree import roots_of
from threadtap.codex.config import codex_home
from threadtap.formats.live_rollouts import LiveRollouts
from threadtap.text import in_a_line
from threadtap.translate.bridge import cells
from threadtap.wire import phrases
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, embedded_object
from threadtap.wire.placeholders import TEXT_PLACEHOLDER, opens_with
from threadtap.wire.tool_actions import ToolAction, command_line, exit_code_of, read_action, refusal_in, tool_line

ActionKind = Literal["command", "file", "tool", "script"]
Noted = tuple[ToolAction, str]  # with a note on what the capture leaves open
COMMAND_TOOLS = ("exec_command", "shell", "shell_command", "container.exec", "local_shell")
PATCH_TOOL = "apply_patch"
READING_TOOLS = ("update_plan", "view_image", "web_search", "tool_search")
PATCH_COMMAND = re.compile(r"\bapply_?patch\b")  # Codex takes either spelling in a shell
CHANGES = {"A": "add", "M": "update", "D": "delete"}
PATCH_CHANGES = {"Add File": "add", "Update File": "update", "Delete File": "delete", "Move to": "add"}
LONGEST_REASON = 200

UNKNOWN_RUNS = "the capture does not say which commands this script ran"
NO_RESULT = "the capture has no result, so it may not have run"
NO_EXIT_CODE = "no exit code: it was stopped, or was still running"
WITHHELD = "its result is redacted"
ATTEMPTED = "the script attempted it, and the capture does not say how it ended"
FAILED = "failed"
NOT_RUN = "Codex did not run it"


@dataclass(frozen=True, slots=True)
class Action:
    session: str
    thread: str
    agent: str  # its path
    kind: ActionKind
    text: str  # the command, the file's path, the tool with its arguments, or the script
    exit_code: int | None
    exchange: str  # whose reply asked for it
    at: float  # Unix seconds
    change: str | None = None  # to a file: add, update or delete
    note: str | None = None  # that it failed, or what the capture does not say of it
    also_changed_by: tuple[str, ...] = ()  # the team's other agents that changed this file
    patch: str = field(default="", repr=False)  # of a file, where the capture has it
    call_id: str = field(default="", repr=False)  # of the tool call that led to it

    @property
    def outcome(self) -> str:
        return self.change or ("" if self.exit_code is None else f"exit {self.exit_code}")

    @property
    def may_write(self) -> bool:
        """Whether it can have changed a file without a record of that."""
        only_reads = self.kind == "tool" and self.text.startswith(READING_TOOLS)
        return self.kind != "file" and not only_reads and not (self.note or "").startswith((FAILED, NOT_RUN))

    def as_json(self) -> JsonObject:
        fields = {name: value for name, value in asdict(self).items() if name not in ("patch", "call_id")}
        return fields | {"also_changed_by": list(self.also_changed_by)}


@dataclass(frozen=True, slots=True)
class Activity:
    agent: Agent
    actions: list[Action]


class FileHistory(NamedTuple):
    """Each in the order of time."""

    changes: list[tuple[Agent, Action]]
    possible: list[tuple[Agent, Action]]  # Codex does not record what a command writes, and these name the file


def history_of_file(team: Iterable[Activity], file: str) -> FileHistory:
    """`file` is a whole path, the end of one, or starts with a dot for the current folder."""
    path = os.path.abspath(file) if file.startswith(("./", "../")) else posixpath.normpath(file)  # noqa: PTH100
    named = re.compile(rf"(?<![\w.-]){re.escape(posixpath.basename(path))}(?![\w-]|\.\w)")
    history = FileHistory([], [])
    for agent, action in sorted(
        ((each.agent, action) for each in team for action in each.actions), key=lambda pair: pair[1].at
    ):
        if action.kind == "file" and f"/{action.text}".endswith(f"/{path}"):
            history.changes.append((agent, action))
        elif action.may_write and named.search(action.text):
            history.possible.append((agent, action))
    return history


def list_activity(exchanges: Iterable[Exchange]) -> list[Action]:
    """The commands, file changes and other tool calls of each agent, in order, the root's first."""
    found = (activity_of(session, roots_of(session)) for session in read_sessions(exchanges))
    return [action for team in found for activity in team for action in activity.actions]


def activity_of(session: Session, roots: Sequence[Agent]) -> list[Activity]:
    """In the order of the tree."""
    team = [Activity(agent, list(_actions_of(session, agent))) for agent in all_agents(roots)]
    shared = shared_files(action for activity in team for action in activity.actions)
    for activity in team:
        for index, action in enumerate(activity.actions):
            if action.kind == "file" and action.text in shared:
                others = tuple(agent for agent in shared[action.text] if agent != action.agent)
                activity.actions[index] = replace(action, also_changed_by=others)
    return team


def catch_up(session: Session, rollouts: LiveRollouts | None = None) -> None:
    """Adds what no exchange could state, such as a command that ended after its thread's last request."""
    rollouts = rollouts or LiveRollouts(codex_home())
    for thread in session.threads.values():
        if any(call.exchange.origin == "live" and not call.exchange.redacted for call in thread.calls):
            thread.tool_calls.add_actions(map(read_action, rollouts.news(thread.id)))


def shared_files(actions: Iterable[Action]) -> dict[str, list[str]]:
    """The agents of one team that changed a file, where they are several."""
    changers: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for action in actions:
        if action.kind == "file":
            changers[action.text][action.agent] = None
    return {file: list(agents) for file, agents in changers.items() if len(agents) > 1}


def _actions_of(session: Session, agent: Agent) -> Iterator[Action]:
    thread = session.thread_of(agent)
    calls = thread.tool_calls.calls if thread else []
    for call, result in zip(calls, _results(calls), strict=True):
        for action, note in _findings(call, result):
            yield Action(
                session=agent.session,
                thread=agent.thread,
                agent=agent.path,
                kind=cast(ActionKind, action.kind),
                text=masked_text(action.text),
                exit_code=action.exit_code,
                exchange=call.exchange.id,
                at=action.at or call.exchange.ended_at,
                change=action.change or None,
                note=masked_text(note) or None,
                patch=masked_text(action.patch),
                call_id=call.item.call_id,
            )


@dataclass(slots=True)
class Result:
    """What an output says of the call. A command's own text comes after the heading, and can say nothing."""

    text: str
    exit_code: int | None
    process: str  # the id of one that is still running
    patched: str  # Codex's list of the files that it changed

    @classmethod
    def of(cls, text: str) -> "Result":
        older = embedded_object(text) if text.startswith('{"output"') else {}  # how early releases wrote it
        heading, _, printed = text.partition(phrases.SCRIPT_OUTPUT)
        code, running = phrases.EXIT_CODE.search(heading), phrases.PROCESS_RUNNING.search(heading)
        patched = phrases.PATCHED_FILES.match(as_text(older.get("output")) or printed or heading)
        return cls(
            text=text,
            exit_code=exit_code_of(int(code[1]) if code else as_object(older.get("metadata")).get("exit_code")),
            process=running[1] if running else "",
            patched=patched[1] if patched else "",
        )

    @property
    def is_redacted(self) -> bool:
        return TEXT_PLACEHOLDER.match(self.text) is not None


def _results(calls: Sequence[ToolCall]) -> list[Result | None]:
    """A command that outlasts its call gives its exit code to a later `write_stdin`."""
    results = [Result.of(call.outputs[-1].text) if call.outputs else None for call in calls]
    running: dict[str, Result] = {}
    for call, result in zip(calls, results, strict=True):
        if result and call.name == "write_stdin":
            command = running.get(str(call.arguments.get("session_id")))
            if command and result.exit_code is not None:
                command.exit_code = result.exit_code
        elif result and result.process:
            running[result.process] = result
    return results


def _findings(call: ToolCall, result: Result | None) -> Iterator[Noted]:
    recorded = [(action, _note(action)) for action in sorted(call.recorded, key=lambda action: action.at)]
    command = _command_in(call.arguments) if call.name in COMMAND_TOOLS else ""
    if call.is_script:
        yield from _of_script(call, result, recorded)
    elif recorded:
        yield from recorded
    elif result is None:
        yield _as_tool(call), NO_RESULT if call.item.call_id else ""  # one without an id was the server's to run
    elif result.patched and (call.name == PATCH_TOOL or PATCH_COMMAND.search(command)):
        patch = command or as_text(call.arguments.get("input")) or call.item.given
        yield from ((_file(call, line[2:], CHANGES[line[0]], patch), "") for line in result.patched.splitlines())
    elif call.name in COMMAND_TOOLS:
        yield _of_command(call, command, result)
    elif call.name == PATCH_TOOL:
        yield _as_tool(call), WITHHELD if result.is_redacted else FAILED
    else:
        yield _as_tool(call), _refused(result.text) if opens_with(result.text, phrases.UNSUPPORTED_CALL) else ""


def _of_command(call: ToolCall, command: str, result: Result) -> Noted:
    action = ToolAction("command", command or call.item.given, exit_code=result.exit_code)
    if result.is_redacted:
        return action, WITHHELD
    if result.exit_code is not None or result.process or phrases.WAS_ABORTED.match(result.text):
        return action, _note(action)
    return ToolAction("tool", tool_line(call.name, command or call.item.given)), _refused(result.text)


def _of_script(call: ToolCall, result: Result | None, recorded: list[Noted]) -> Iterator[Noted]:
    marks = [as_object(output.json.get(phrases.MARKS)) for output in call.outputs]
    is_fully_listed = any(each.get(phrases.ALL_CALLS_LISTED) is True for each in marks)
    source = as_text(cells.data_in(call.item.json, cells.JOB_LINE).get("code")) or call.item.given
    is_shown = not call.is_fully_recorded and not is_fully_listed
    if is_shown:
        yield ToolAction("script", source), UNKNOWN_RUNS if result or recorded else NO_RESULT
    yield from recorded
    kinds = {action.kind for action, _ in recorded}
    for attempt in (attempt for each in marks for attempt in as_objects(each.get(phrases.ATTEMPTED_CALLS))):
        unrecorded = [] if call.is_fully_recorded else _attempted(call, attempt)
        yield from ((action, ATTEMPTED) for action in unrecorded if action.kind not in kinds)
    # Codex logs no call that it refuses or cannot begin. Only the error that such a call throws tells of it.
    has_recorded_failure = any(action.failed for action, _ in recorded)
    if result and opens_with(result.text, phrases.SCRIPT_FAILED) and not has_recorded_failure:
        error = result.text.rpartition(phrases.SCRIPT_ERROR)[2]
        if refusal := refusal_in(error):
            yield refusal, _note(refusal)
        elif not is_shown:
            yield ToolAction("script", source), f"{FAILED}: {_reason(error)}"


def _attempted(call: ToolCall, attempt: JsonObject) -> Iterator[ToolAction]:
    name, arguments = as_text(attempt.get("name")), attempt.get("arguments")
    if name in COMMAND_TOOLS and (command := _command_in(as_object(arguments))):
        yield ToolAction("command", command)
    elif name == PATCH_TOOL and (headings := phrases.PATCH_HEADING.findall(as_text(arguments))):
        yield from (_file(call, path, PATCH_CHANGES[change], as_text(arguments)) for change, path in headings)
    elif not name.endswith(("_agent", "__send_input")):
        yield ToolAction("tool", tool_line(name, arguments))


def _as_tool(call: ToolCall) -> ToolAction:
    given = call.item.given
    if call.name == PATCH_TOOL:
        headings = phrases.PATCH_HEADING.findall(as_text(call.arguments.get("input")) or given)
        given = " ".join(path for _, path in headings) or given
    return ToolAction("tool", tool_line(call.name, given))


def _file(call: ToolCall, path: str, change: str, patch: str) -> ToolAction:
    whole = posixpath.join(call.folder, as_text(call.arguments.get("workdir")), path)
    sections = phrases.PATCH_SECTION.findall(patch)
    own = (each for each in sections if path in (found for _, found in phrases.PATCH_HEADING.findall(each)))
    return ToolAction("file", posixpath.normpath(whole), change=change, patch="".join(own))


def _command_in(arguments: JsonObject) -> str:
    return command_line(arguments.get("cmd") or arguments.get("command"))


def _note(action: ToolAction) -> str:
    if action.failed:
        return f"{FAILED}: {_reason(action.reason)}" if action.reason else FAILED
    return NO_EXIT_CODE if action.kind == "command" and action.exit_code is None else ""


def _refused(output: str) -> str:
    return f"{NOT_RUN}: {_reason(output)}"


def _reason(output: str) -> str:
    if TEXT_PLACEHOLDER.match(output):
        return WITHHELD
    return in_a_line(output[: 2 * LONGEST_REASON], LONGEST_REASON)
