"""A team's activity on a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from threadtap.analysis.activity import Action
from threadtap.analysis.headlines import SHORT_ID
from threadtap.analysis.tree.agents import Agent
from threadtap.cli.views.lines import Line, shortened

MOST_LINES = 4
KIND_STYLES = {"command": "cyan", "file": "green", "tool": "blue", "script": "yellow"}
KIND_WIDTH, OUTCOME_WIDTH = 9, 10


def activity_lines(
    agents: Sequence[Agent], actions: Sequence[Action], labels: Mapping[str, str], full: bool
) -> Iterator[Line]:
    """`labels` are by path, for the whole team."""
    by_agent = defaultdict(list)
    for action in actions:
        by_agent[action.session, action.thread, action.agent].append(action)
    has_several_sessions = len({agent.session for agent in agents}) > 1
    for index, agent in enumerate(agents):
        yield from [[]] if index else []
        yield [(agent.label, "bold"), (f"  session {agent.session}" * has_several_sessions, "dim")]
        own = by_agent[agent.session, agent.thread, agent.path]
        for action in own:
            yield from _action_lines(action, full)
        if not own:
            nothing = "none of its requests is in the capture" if agent.stated_thread is None else "nothing recorded"
            yield [(f"  {nothing}", "dim")]
    yield from _shared_files(actions, labels)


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
