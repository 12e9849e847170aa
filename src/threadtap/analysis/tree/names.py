"""Finds an agent by what a user would call it."""

from collections.abc import Callable, Sequence

from threadtap.analysis.tree.agents import Agent
from threadtap.errors import ThreadtapError

MOST_NAMES_LISTED = 12
SHORTEST_PART_OF_AN_ID = 4


def agents_named(agents: Sequence[Agent], name: str) -> list[Agent]:
    """The agent of that name, once for each session that has it. No match, or an ambiguous one, is an error."""
    wanted = name.strip().lower()
    may_be_id = len(wanted) >= SHORTEST_PART_OF_AN_ID
    ways: tuple[Callable[[Agent], bool], ...] = (
        lambda agent: wanted in (agent.path.lower(), agent.label.lower(), agent.thread.lower()),
        lambda agent: agent.path.lower().endswith(f"/{wanted}"),
        lambda agent: wanted == agent.nickname.lower(),
        # The bridge ends each name with a hash, which nobody wants to type.
        lambda agent: agent.path.startswith("/") and agent.path.rpartition("/")[2].lower().startswith(wanted),
        lambda agent: wanted == agent.role.lower(),
        lambda agent: may_be_id and (agent.thread.endswith(wanted) or agent.thread.startswith(wanted)),
    )
    for way in ways if wanted else ():
        found = list(filter(way, agents))
        if len({agent.path for agent in found}) > 1:
            raise AmbiguousNameError(f"{name!r} fits several agents: {_listed(found)}")
        if found:
            return found
    raise ThreadtapError(f"no agent is called {name!r}; there {'is' if len(agents) == 1 else 'are'} {_listed(agents)}")


class AmbiguousNameError(ThreadtapError):
    pass


def _listed(agents: Sequence[Agent]) -> str:
    labels = list(dict.fromkeys(agent.label for agent in agents))
    more = len(labels) - MOST_NAMES_LISTED
    return (", ".join(labels[:MOST_NAMES_LISTED]) or "none") + f" and {more:,} more" * (more > 0)
