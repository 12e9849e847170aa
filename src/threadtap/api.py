"""The Python API: the names that `import threadtap` gives, and those of its functions that find their own input."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from threadtap.analysis.activity import Action, list_activity
from threadtap.analysis.agents import Agent, Event
from threadtap.analysis.classify import Classification, Form, classify
from threadtap.analysis.conversation import AgentStep, Conversation, read_conversation
from threadtap.analysis.diff import Change
from threadtap.analysis.session import read_sessions
from threadtap.analysis.session_diff import SessionDiff, diff_sessions
from threadtap.analysis.tokens import read_token
from threadtap.analysis.tree import build_tree
from threadtap.analysis.usage import Totals
from threadtap.errors import ThreadtapError
from threadtap.ledger import listing
from threadtap.ledger.selection import Moment, Selection
from threadtap.ledger.sums import Accounts, AgentUsage, CacheMiss, Waste, accounts_of
from threadtap.log import collected
from threadtap.prices import Prices
from threadtap.redaction import redact
from threadtap.sources import EVERYTHING, Source, open_source
from threadtap.text import inert
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.token import Token

__all__ = [
    "Action",
    "Agent",
    "AgentStep",
    "AgentUsage",
    "CacheMiss",
    "Change",
    "Classification",
    "Conversation",
    "Event",
    "Exchange",
    "Form",
    "Reply",
    "Request",
    "SessionDiff",
    "Side",
    "ThreadtapError",
    "Token",
    "Totals",
    "Waste",
    "build_tree",
    "classify",
    "diff_sessions",
    "list_activity",
    "list_calls",
    "list_sessions",
    "measure_usage",
    "open_capture",
    "read_conversation",
    "read_token",
    "redact",
]

PathOrId = str | os.PathLike[str]
Sources = PathOrId | Iterable[PathOrId] | None


def open_capture(source: Sources = None) -> list[Exchange]:
    """The exchanges of a file, a folder, a stored id, or several of these. The default is the latest stored session.

    `"SOURCE#3"` is its third exchange. What had to be left out of a damaged file is reported as a Python warning.
    """
    with _opened(source, EVERYTHING, everywhere=False) as opened:
        return opened.exchanges()


def measure_usage(
    exchanges: Iterable[Exchange], prices: Prices | PathOrId | None = None, since: float = 0
) -> list[AgentUsage]:
    """A row for each agent, the root's first. `prices` may name a prices file, and `since` is in Unix seconds."""
    known = prices if isinstance(prices, Prices) else Prices.load(prices)
    with accounts_of(read_sessions(exchanges), known, since) as accounts:
        return list(accounts.by_agent())


def list_sessions(
    source: Sources = None, *, since: Moment = None, until: Moment = None, project: PathOrId | None = None
) -> list[JsonObject]:
    """The rows of `threadtap ls --json`, the latest first. The default is every stored session."""
    with _opened(source, Selection.parse(since, until, project), everywhere=True) as opened:
        sessions = listing.list_sessions(opened.ledger, opened.selection, Prices.load(), opened.now.state_of)
        return [session.as_json() for session in sessions]


def list_calls(
    source: Sources = None, *, since: Moment = None, until: Moment = None, project: PathOrId | None = None
) -> list[JsonObject]:
    """The rows of `threadtap usage --by call --json`, the earliest first. The default is every stored session."""
    with _opened(source, Selection.parse(since, until, project), everywhere=True) as opened:
        return [row.as_json() for row in Accounts(opened.ledger, opened.selection, Prices.load()).sums(["call"])]


@contextmanager
def _opened(source: Sources, selection: Selection, *, everywhere: bool) -> Iterator[Source]:
    given = [source] if isinstance(source, str | os.PathLike) else source
    names = None if given is None else [os.path.expanduser(name) for name in given]  # noqa: PTH111 (also for ids)
    if names == []:  # such as a pattern that matched nothing, which must not stand for the latest session
        raise ThreadtapError("the list of sources is empty")
    with collected() as problems, open_source(names, selection, everywhere=everywhere) as opened:
        yield opened
    for problem in problems:
        warnings.warn(inert(problem), stacklevel=4)
