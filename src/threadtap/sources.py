"""The one way in which commands find their input: stored ids, files, folders or standard input."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.terminal import warn
from threadtap.errors import ThreadtapError

if TYPE_CHECKING:
    from threadtap.store.database import Store
    from threadtap.wire.exchange import Exchange, Side

SOURCE_HELP = (
    "A stored session or exchange (the start of its id), a file, a folder, or - for standard input. "
    "SOURCE#3 is its third exchange."
)
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help=f"{SOURCE_HELP} Default: the latest session.", show_default=False),
]
Names = Sequence[str] | str | None
NUMBERED = re.compile(r"(.*)#(-?[0-9]{1,9})", re.S)
FEWEST_FILES_FOR_A_BAR = 10


class SideName(StrEnum):
    client = "client"
    server = "server"

    def of(self, exchange: "Exchange") -> "Side | None":
        """None for the server's side of a request that the proxy answered."""
        return exchange.client if self is SideName.client else exchange.server


class Source:
    """Either one stored session or exchange, which is read when asked for, or exchanges in memory."""

    def __init__(
        self,
        sessions: list[str],
        exchange: str | None,
        *,
        store: "Store | None" = None,
        held: Sequence["Exchange"] = (),
    ) -> None:
        self.sessions = sessions
        self.exchange = exchange  # its id, if the user named one exchange
        self.stored = store is not None
        self._store, self._held = store, held

    @cached_property
    def store(self) -> "Store":
        from threadtap.store.database import Store

        return self._store or Store.in_memory(self._held)

    def exchanges(self, deltas: bool = True) -> list["Exchange"]:
        if not self.stored:
            return list(self._held)
        if self.exchange:
            return [self.store.exchange(self.exchange)]
        return [exchange for session in self.sessions for exchange in self.store.exchanges(session, deltas=deltas)]


@contextmanager
def open_source(sources: Names) -> Iterator[Source]:
    from threadtap.store.database import Store

    names = [sources] if isinstance(sources, str) else list(sources or [""])
    if all(map(_is_file, names)):
        yield _in_memory(_read(names))
    elif len(names) > 1:
        files = [name for name in names if _is_file(name)]
        others = [exchange for name in names if name not in files for exchange in load_exchanges(name)]
        yield _in_memory([*others, *(_read(files) if files else ())])
    elif (numbered := NUMBERED.fullmatch(names[0])) and _is_file(numbered[1]):
        exchanges = _read([numbered[1]])
        chosen = exchanges[_index(numbered, len(exchanges))]
        yield Source([chosen.session], chosen.id, held=[chosen])
    else:
        with Store.open() as store:
            session, exchange = _look_up(store, numbered[1] if numbered else names[0])
            if numbered:
                ids = [exchange] if exchange else [summary.id for summary in store.summaries(session)]
                exchange = ids[_index(numbered, len(ids))]
            yield Source([session], exchange, store=store)


def load_exchanges(sources: Names, deltas: bool = True) -> list["Exchange"]:
    with open_source(sources) as source:
        return source.exchanges(deltas)


def load_exchange(source: str | None) -> "Exchange":
    exchanges = load_exchanges(source)
    if len(exchanges) > 1:
        name = source or exchanges[0].session
        raise ThreadtapError(
            f"{name} holds {len(exchanges)} exchanges; pick one, as in '{name}#1' or '{name}#-1' for the last"
        )
    return exchanges[0]


def read_with_progress(names: Sequence[str]) -> Iterator[list["Exchange"]]:
    """Each file's exchanges in turn."""
    from threadtap.formats.files import list_files, read_files

    files = list_files(names)
    batches = read_files(files, warn)
    if len(files) >= FEWEST_FILES_FOR_A_BAR and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        batches = iter(track(batches, "Reading", total=len(files), console=Console(stderr=True), transient=True))
    is_empty = True
    for batch in filter(None, batches):
        is_empty = False
        yield batch
    if is_empty:
        from threadtap.formats.detection import EXPECTED

        raise ThreadtapError(f"{', '.join(names)} holds no capture; expected {EXPECTED}")


def _is_file(name: str) -> bool:
    return name == "-" or os.path.exists(name)  # noqa: PTH110 (Path takes "" for ".", and raises on a long name)


def _read(names: Sequence[str]) -> list["Exchange"]:
    batches = list(read_with_progress(names))
    exchanges = [exchange for batch in batches for exchange in batch]
    return exchanges if len(batches) == 1 else sorted(exchanges, key=lambda exchange: exchange.started_at)


def _in_memory(exchanges: list["Exchange"]) -> Source:
    distinct = list({exchange.id: exchange for exchange in exchanges}.values())
    return Source(list(dict.fromkeys(exchange.session for exchange in distinct)), None, held=distinct)


def _look_up(store: "Store", prefix: str) -> tuple[str, str | None]:
    if not prefix:
        for latest in store.sessions(limit=1):
            return latest.id, None
        raise ThreadtapError("nothing is stored yet; capture a session with `threadtap run -- codex`, or name a file")
    if found := store.resolve(prefix):
        return found.session, found.exchange
    raise ThreadtapError(f"{prefix!r} is neither a file nor the start of a stored id; `threadtap ls` lists the ids")


def _index(numbered: re.Match[str], count: int) -> int:
    number = int(numbered[2])
    if not 1 <= abs(number) <= count:
        raise ThreadtapError(f"there is no {numbered[0]}: the numbers go from 1 to {count}, or back from -1")
    return number - 1 if number > 0 else number
