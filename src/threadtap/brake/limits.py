"""The limits, and the file in which the user sets them."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from threadtap.errors import ThreadtapError
from threadtap.folders import config_folder, read_settings, stamp
from threadtap.log import log
from threadtap.prices import Prices, prices_path

Content = TypeVar("Content")
FILE_NAME = "limits.toml"
LONGEST_FILE = 32_000  # bytes
LARGEST_LIMIT = 10**18
SAVING_SECONDS = 0.5  # how long an editor may leave a file empty or missing while it saves
KEYS = {
    "prompt": ("calls", "tokens", "cost", "agents"),
    "agent": ("calls", "tokens", "cost", "repeats"),
    "day": ("calls", "tokens", "cost"),
    "plan": ("used_percent",),
}


class Allowance(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """One table of the file. None is no limit."""

    calls: int | None = None
    tokens: int | None = None  # in and out
    cost: float | None = None  # USD
    agents: int | None = None
    repeats: int | None = None
    used_percent: float | None = None

    @cached_property
    def given(self) -> dict[str, float]:
        return {name: limit for name, limit in msgspec.structs.asdict(self).items() if limit is not None}


class Limits(msgspec.Struct, frozen=True, omit_defaults=True):
    """Such as `Limits(prompt=Allowance(calls=20))`."""

    prompt: Allowance = Allowance()
    agent: Allowance = Allowance()
    day: Allowance = Allowance()
    plan: Allowance = Allowance()

    @property
    def has_cost_limit(self) -> bool:
        return any(each.cost is not None for each in (self.prompt, self.agent, self.day))

    def __str__(self) -> str:
        tables = ((table, getattr(self, table).given) for table in KEYS)
        return ", ".join(f"{table}.{name} = {limit:_}" for table, given in tables for name, limit in given.items())


class Edited(Generic[Content]):
    """What a file of the user's says now. A wrong edit leaves the last good content."""

    def __init__(self, path: Path, read: Callable[[], Content], content: Content, warning: str = "") -> None:
        self.path, self._read, self._content, self._warning = path, read, content, warning
        self.mistake = ""
        self.stamp: object = "unread"  # of the file when it was last read
        self._noticed_at = math.inf  # when a change was first seen that is not yet read

    def now(self) -> Content:
        found = stamp(self.path)
        if found != self.stamp and not self._may_be_half_saved():
            self.stamp, self._noticed_at = found, math.inf
            try:
                self._content, self.mistake = self._read(), ""
            except ThreadtapError as error:
                self.mistake = str(error)
                if self._warning:
                    log.warning(f"{error}. {self._warning}")
        return self._content

    def _may_be_half_saved(self) -> bool:
        self._noticed_at = min(self._noticed_at, time.time())
        with suppress(OSError):
            exists = self.path.exists()
            changed = (self.path if exists else self.path.parent).stat()
            age = abs(time.time() - min(changed.st_ctime, self._noticed_at))
            return not (exists and changed.st_size) and age < SAVING_SECONDS
        return False


def users_limits(named: str | Path | None = None) -> Edited[Limits]:
    """Those in the named file, else in the default one if it exists. A mistake in it now is an error."""
    path = Path(named).expanduser() if named else config_folder() / FILE_NAME

    def read() -> Limits:
        is_there = path.exists() or path.is_symlink()
        return read_limits(path) if named or is_there else Limits()

    return Edited(path, read, read(), "The last good limits still hold")


def users_prices(at_first: Prices) -> Edited[Prices]:
    return Edited(prices_path(), Prices.load, at_first)


def read_limits(path: Path) -> Limits:
    import tomllib  # slow to import

    text, _ = read_settings(path, "limits", LONGEST_FILE)
    lines = text.replace("\r\n", "\n").split("\n")
    # tomllib does not say where a value stands. The first line with which the file goes wrong is the one to name.
    limits = Limits()
    for number, line in enumerate(lines, 1):
        try:
            if line.partition("#")[0].strip():
                limits = _limits(tomllib.loads("\n".join(lines[:number])))
        except (ThreadtapError, tomllib.TOMLDecodeError) as error:
            mistake = error if isinstance(error, ThreadtapError) else "a limit is a number, on one line"
            raise ThreadtapError(f"the limits file {path}, line {number}: {mistake}") from None
    return limits


def _limits(document: dict[str, Any]) -> Limits:
    tables: dict[str, dict[str, Any]] = {table: {} for table in KEYS}
    for written, given in document.items():
        table = written.lower()
        if table not in KEYS or not isinstance(given, dict):
            raise ThreadtapError(f"`{written}` is not one of the tables {', '.join(f'[{each}]' for each in KEYS)}")
        for name, value in ((name.lower(), value) for name, value in given.items()):
            if name not in KEYS[table]:
                raise ThreadtapError(f"[{table}] has no `{name}`; it takes {', '.join(KEYS[table])}")
            if name in tables[table]:
                raise ThreadtapError(f"[{table}] sets `{name}` twice")
            tables[table][name] = _limit(name, value)
    return Limits(**{table: Allowance(**given) for table, given in tables.items()})


def _limit(name: str, value: Any) -> float:
    least, most = 1 if name == "repeats" else 0, 100 if name == "used_percent" else LARGEST_LIMIT
    is_count = name not in ("cost", "used_percent")
    if type(value) not in (int, float) or not least <= value <= most or (is_count and value != math.floor(value)):
        bounds = f"from {least} {'to 100' if most == 100 else 'up'}"
        raise ThreadtapError(f"`{name}` must be a {'whole ' if is_count else ''}number {bounds}, with no quotes")
    return int(value) if is_count else float(value)
