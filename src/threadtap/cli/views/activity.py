"""A team's activity on a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from threadtap.analysis.activity import Action, Activity, FileHistory
from threadtap.analysis.agents import SHORT_ID
from threadtap.cli.views.lines import Line, shortened
from threadtap.cli.views.listing import SHORT_SESSION
from threadtap.text import clock
from threadtap.wire.jsondata import JsonObject

MOST_LINES = 4
KIND_STYLES = {"command": "cyan", "file": "green", "tool": "blue", "script": "yellow"}
PATCH_STYLES = {"+": "green", "-": "red"}
KIND_WIDTH, OUTCOME_WIDTH = 9, 10


def activity_lines(team: Sequence[Activity], labels: Mapping[str, str], full: bool) -> Iterator[Line]:
    """`labels` are by path, also for the agents that are not shown."""
    has_several_sessions = len({each.agent.session for each in team}) > 1
    for index, each in enumerate(team):
        if index:
            yield []
        yield [(each.agent.label, "bold"), (f"  session {each.agent.session}" if has_several_sessions else "", "dim")]
        for action in each.actions:
            yield from _action_lines(action, full)
        if not each.actions:
            nothing = "none of its requests is in the capture" if each.agent.key is None else "nothing recorded"
            yield [(f"  {nothing}", "dim")]
    yield from _shared_files([action for each in team for action in each.actions], labels)


def file_lines(history: FileHistory, file: str, full: bool) -> Iterator[Line]:
    if not history.changes:
        yield [f"No recorded patch changed {file}."]
    for actions in history:
        if actions and actions is history.possible:
            yield from (
                [],
                [("Possible: these name the file, and Codex does not record what a command writes", "yellow")],
            )
        for agent, action in actions:
            yield [clock(action.at), "  ", (agent.label, "bold"), (f"  session {agent.session[:SHORT_SESSION]}", "dim")]
            yield from _action_lines(action, full)
            if full and action.kind == "file":
                patch = shortened(action.patch, None) or ["(the capture does not have the patch)"]
                yield from ([("      " + line, PATCH_STYLES.get(line[:1], ""))] for line in patch)


def file_records(history: FileHistory, full: bool) -> Iterator[JsonObject]:
    for actions in history:
        for _, action in actions:
            patch = {"patch": action.patch or None} if full else {}
            yield action.as_json() | {"possible": actions is history.possible} | patch


def _action_lines(action: Action, full: bool) -> Iterator[Line]:
    first, *others = shortened(action.text, None if full else MOST_LINES) or [""]
    yield [
        (f"  {action.exchange[:SHORT_ID]:<{SHORT_ID}}  ", "dim"),
        (action.kind.ljust(KIND_WIDTH), KIND_STYLES[action.kind]),
        (f"{action.outcome} ".ljust(OUTCOME_WIDTH), "red" if action.exit_code else ""),
        first,
    ]
    margin = " " * (SHORT_ID + KIND_WIDTH + OUTCOME_WIDTH + 4)
    yield from ([margin, line] for line in others)
    if action.note:
        yield [margin, (f"({action.note})", "dim")]


def _shared_files(actions: Sequence[Action], labels: Mapping[str, str]) -> Iterator[Line]:
    shared: dict[tuple[str, str], Action] = {}
    for action in (action for action in actions if action.also_changed_by):
        shared.setdefault((action.session, action.text), action)
    if shared:
        yield from ([], [("Changed by more than one agent", "yellow")])
    for action in shared.values():
        changers = ", ".join(labels[path] for path in (action.agent, *action.also_changed_by))
        yield [f"  {action.text}  ", (changers, "bold")]
