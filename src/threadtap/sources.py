"""The one way in which commands and the API find their input: stored ids, files, folders or standard input."""

import heapq
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

from threadtap.analysis.agents import Agent
from threadtap.analysis.search import Hit, Query, texts_of
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tree import bring_up_to_date, roots_of
from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.formats.at_work import CodexNow
from threadtap.ledger import words
from threadtap.ledger.database import Ledger
from threadtap.ledger.listing import session_ids
from threadtap.ledger.rows import read_stored
from threadtap.ledger.selection import Selection, project_of
from threadtap.log import log
from threadtap.progress import tracked
from threadtap.store.database import Store
from threadtap.text import counted
from threadtap.wire.doubles import of_other_turns
from threadtap.wire.exchange import IN_FLIGHT, Exchange

Names = Sequence[str] | str | None
MANY_FILES = 10
NUMBERED = re.compile(r"(.*)#(-?[0-9]{1,9})", re.S)
NOTHING_STORED = "nothing is stored yet; capture a session with `threadtap run -- codex`, or name a file"
OPENING_EXCHANGES = 3  # a session's prewarm and its first call, with one to spare
LATEST_LOOKED_AT = 50  # some are the hidden ones that make up a title
EVERYTHING = Selection()


@dataclass
class Source:
    """Stored sessions, which are read when they are asked for, or exchanges in memory."""

    selection: Selection  # it names the sessions, unless all the stored ones are meant
    store: Store | None = None
    held: Sequence[Exchange] = ()
    exchange: str | None = None  # its id, if the user named one exchange
    around: Sequence[Exchange] = ()  # the rest of the file from which that one was picked
    now: CodexNow = field(default_factory=lambda: CodexNow(codex_home()))
    closing: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def ledger(self) -> Ledger:
        if self.store and not self.exchange:
            return self.closing.enter_context(Ledger.open(self.store))
        return Ledger.of(self._sessions_in_memory(deltas=False))

    def exchanges(self, deltas: bool = True) -> list[Exchange]:
        if self.store is None:
            return list(self.held)
        if self.exchange:
            return [self.store.exchange(self.exchange)]
        exchanges = [each for id in self.selection.sessions or () for each in self.store.exchanges(id, deltas=deltas)]
        if not exchanges:
            raise ThreadtapError("that session's first call is still in flight; `threadtap tree` shows it")
        return exchanges

    def calls_in_flight(self) -> int:
        """Those that `exchanges` lacks."""
        calls = self.store.in_flight() if self.store and not self.exchange else []
        return sum(call.is_model_call and call.session in (self.selection.sessions or ()) for call in calls)

    def sessions(self, *, deltas: bool = False) -> Iterator[Session]:
        """The selected ones, the earliest first. Stored ones come one at a time, to spare the memory."""
        if self.store and self.selection.sessions is None:
            ids = session_ids(self.ledger, self.selection)[::-1]
            return (read_stored(self.store, id, deltas=deltas) for id in tracked(ids, "Reading", many=MANY_FILES))
        if self.store and not self.exchange:
            sessions = [read_stored(self.store, id, deltas=deltas) for id in self.selection.sessions or ()]
        else:
            sessions = self._sessions_in_memory(deltas)
        return (each for each in sessions if self.selection.has_project(each.folder, each.repository))

    def _sessions_in_memory(self, deltas: bool) -> list[Session]:
        exchanges = self.exchanges(deltas)
        running = self.now.running_calls(self.around or exchanges)
        for index, exchange in enumerate(exchanges):
            if exchange.id in running:
                exchanges[index] = replace(exchange, cut_short="", stated=exchange.stated | {IN_FLIGHT: True})
        return read_sessions(exchanges)

    def whole_sessions(self) -> Iterator[Session]:
        """The same, but where one exchange was named, with the rest of its session."""
        named = [each for each in self.around if each.session in (self.selection.sessions or ())]
        return replace(self, held=named or self.held, exchange=None).sessions()

    def roots(self, session: Session) -> list[Agent]:
        """As they are at this moment."""
        roots = roots_of(session)
        bring_up_to_date(roots, self.now.state_of)
        return roots

    def search(self, query: Query, limit: int) -> list[Hit]:
        """The latest hits."""
        hits: list[Hit] = []
        for updated_at, texts in self._searched(query):
            if len(hits) >= limit and updated_at < hits[-1].started_at:
                break
            found = (hit for hit in texts() if self.selection.has_time(hit.started_at) and query.matches(hit.text))
            latest = islice(found, min(limit, sys.maxsize))  # islice takes no larger number
            hits = sorted([*hits, *latest], key=lambda hit: -hit.started_at)[:limit]
        return hits

    def _searched(self, query: Query) -> Iterator[tuple[float, Callable[[], list[Hit]]]]:
        """Each session's time and a way to its texts. Stored sessions come the latest first."""
        if self.store is None or self.selection.sessions is not None:
            yield from ((math.inf, partial(texts_of, session)) for session in self.sessions())
            return
        selected = set(session_ids(self.ledger, self.selection)) if self.selection.is_narrowed else None
        marks = self.store.marks()
        for each in tracked(self.store.sessions(), "Searching"):
            if each.id in marks and (selected is None or each.id in selected):
                yield each.updated_at, partial(words.texts_that_may_match, self.store, each.id, marks[each.id], query)


@contextmanager
def open_source(sources: Names, selection: Selection = EVERYTHING, *, everywhere: bool = False) -> Iterator[Source]:
    """With no name it is the latest stored session, or all of them if the selection narrows them down."""
    names = [sources] if isinstance(sources, str) else list(sources or [""])
    files = [name for name in names if is_file(name)]
    numbered = NUMBERED.fullmatch(names[0])
    if files or len(names) > 1:
        others = [exchange for name in names if name not in files for exchange in read_exchanges(name)]
        held = _once_each([*others, *(_read_files(files) if files else ())])
        yield Source(replace(selection, sessions=tuple(dict.fromkeys(each.session for each in held))), held=held)
    elif numbered and is_file(numbered[1]):
        exchanges = _once_each(_read_files([numbered[1]]))
        chosen = exchanges[_index(numbered, len(exchanges))]
        yield Source(replace(selection, sessions=(chosen.session,)), None, [chosen], chosen.id, exchanges)
    else:
        with Store.open() as store, ExitStack() as closing:
            if not sources and (everywhere or selection.is_narrowed):
                yield Source(selection, store, closing=closing)
                return
            prefix = numbered[1] if numbered else names[0]
            session, exchange = _look_up(store, prefix) if prefix else (_latest_session(store), None)
            if numbered:
                ids = [exchange] if exchange else [each.id for each in store.listed(session)]
                exchange = ids[_index(numbered, len(ids))]
            yield Source(replace(selection, sessions=(session,)), store, exchange=exchange, closing=closing)


def read_exchanges(sources: Names, deltas: bool = True) -> list[Exchange]:
    with open_source(sources) as source:
        return source.exchanges(deltas)


def read_one_exchange(source: str | None) -> Exchange:
    exchanges = read_exchanges(source)
    if len(exchanges) > 1:
        raise ThreadtapError(several_exchanges(source, exchanges))
    return exchanges[0]


def file_by_file(names: Sequence[str]) -> Iterator[list[Exchange]]:
    from threadtap.codex.secret_files import SecretFiles
    from threadtap.formats.detection import EXPECTED  # reading the store needs none of the file readers
    from threadtap.formats.files import list_files, read_files
    from threadtap.translate.from_rollouts import fold_rollouts
    from threadtap.wire.withholding import CaptureCleaner

    files = list_files(names)
    cleaner, secrets = CaptureCleaner(of_files=True), SecretFiles().all()
    is_empty = True
    for batch in fold_rollouts(tracked(read_files(files), "Reading", len(files), MANY_FILES)):
        is_empty = False
        yield [cleaner.clean(exchange, secrets) for exchange in batch]
    if is_empty:
        raise ThreadtapError(f"{', '.join(names)} holds no capture; expected {EXPECTED}")


def _read_files(names: Sequence[str]) -> list[Exchange]:
    batches = list(file_by_file(names))
    exchanges = [exchange for batch in batches for exchange in batch]
    return exchanges if len(batches) == 1 else sorted(exchanges, key=lambda exchange: exchange.started_at)


def _once_each(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Sources can overlap. Where a turn is there both as traffic and in a rollout, the traffic counts."""
    unique = {exchange.id: exchange for exchange in exchanges}.values()
    traffic = [exchange for exchange in unique if exchange.transport != "rollout"]
    rollouts = [exchange for exchange in unique if exchange.transport == "rollout"]
    if not traffic or not rollouts:
        return list(unique)
    from threadtap.redaction.masks import stored_pseudonym  # most commands need no redaction

    others = of_other_turns(rollouts, traffic)
    others = of_other_turns(others, [each for each in traffic if each.redacted], stored_pseudonym)
    if left_out := len(rollouts) - len(others):
        log.warning(f"left out {counted(left_out, 'exchange')} of the rollouts, whose turns are also there as traffic")
    return list(heapq.merge(traffic, others, key=lambda exchange: exchange.started_at))


def several_exchanges(source: str | None, exchanges: Sequence[Exchange]) -> str:
    name = source or exchanges[0].session
    return f"{name} holds {len(exchanges)} exchanges; pick one, as in '{name}#1' or '{name}#-1' for the last"


def is_file(name: str) -> bool:
    return name == "-" or os.path.exists(name)  # noqa: PTH110 (Path takes "" for ".", and raises on a long name)


def _latest_session(store: Store) -> str:
    """Which the user is told, since it may be of another project than the one that they have in mind."""
    stored = [(not each.is_title, each.updated_at, each.id) for each in store.sessions(LATEST_LOOKED_AT)]
    in_flight = [(not each.makes_title, each.started_at, each.session) for each in store.in_flight()]
    if not stored and not in_flight:
        raise ThreadtapError(NOTHING_STORED)
    *_, latest = max([*stored, *in_flight], key=lambda each: each[:2])
    for opening in read_sessions(store.exchanges(latest, deltas=False, limit=OPENING_EXCHANGES)):
        if project := project_of(opening.folder, opening.repository):
            log.info(f"The latest session is in {project}.")
    return latest


def _look_up(store: Store, prefix: str) -> tuple[str, str | None]:
    if found := store.resolve(prefix):
        return found.session, found.exchange
    raise ThreadtapError(f"{prefix!r} is neither a file nor the start of a stored id; `threadtap ls` lists the ids")


def _index(numbered: re.Match[str], count: int) -> int:
    number = int(numbered[2])
    if not 1 <= abs(number) <= count:
        raise ThreadtapError(f"there is no {numbered[0]}: the numbers go from 1 to {count}, or back from -1")
    return number - 1 if number > 0 else number
