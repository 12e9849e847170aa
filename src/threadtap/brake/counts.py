"""What the brake remembers: the counts so far and the user's orders, in one file that all proxies share.

A limit cannot count from the store, which may be off, pruned or broken. So the brake has a log of its own, with a
record on each line. Every process holds all the records in memory. To use them it locks the folder, reads the lines
that others have added, decides, adds its own lines and unlocks. That is exact across proxies, and takes some tens of
microseconds however old the file is. A record replaces the earlier one with its key, except that a tally adds to it.
When the log has grown, it is written anew without what has been idle for a week.

It is not SQLite, because the counts must outlive their file. If it is deleted or damaged, a running proxy writes it
again from memory. If it cannot be written, the new records wait in memory. Whatever may be missing is marked by
`is_in_doubt`, on which a limit refuses.

Every key is a digest, so the file holds no id, name or text, and `prune` has nothing to remove from it.
"""

import hashlib
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec

from threadtap.analysis.usage import COST_DIGITS
from threadtap.brake.limits import Allowance
from threadtap.folders import data_folder, replace_file
from threadtap.wire.meters import Meter

KEPT_SECONDS = 7 * 86_400
SPARE_BYTES, RECORD_BYTES = 1 << 20, 400  # the log is written anew once it is larger than these allow
LOCK_WAIT_SECONDS, LOCK_STEP_SECONDS = 2, 0.0002
MOST_UNSAVED = 20_000
EVERYONE, BEGAN, LOSS = "everyone", "began", "loss"
UNLIMITED = Allowance()
OrderKind = Literal["stop", "pause", "continue"]


class Record(msgspec.Struct, tag=str.lower, omit_defaults=True):
    key: str
    at: float


class Moment(Record):
    """When the file was begun, or was found damaged."""


class Order(Record):
    """The user's latest order for an agent, a session or everyone."""

    kind: OrderKind


class Team(Record):
    """A session."""

    prompt: str = ""  # the key of the tally of the user's latest prompt
    prompted_at: float = 0


class Member(Record):
    """A thread."""

    team: str
    parent: str = ""
    names: tuple[str, ...] = ()  # by which the user may call a child
    turn: str | None = None
    mark: str = ""  # of the latest prompt or task that it was given
    prompt: str = ""  # the tallies that its calls count towards
    task: str = ""
    is_counted: bool = False  # among a prompt's agents
    round: str = ""  # its latest tool calls with their results, and their place in its history
    round_place: str = ""


class Tally(Record):
    """What has been used of an allowance. One with a later `since` starts it afresh."""

    since: float = 0
    calls: int = 0
    tokens: int = 0
    cost: float = 0
    agents: int = 0
    repeats: int = 0
    unpriced_calls: int = 0
    allowed: Allowance = UNLIMITED  # the limits that a proxy last applied to it, by which `continue` goes

    @property
    def figures(self) -> tuple[int, int, float | None]:
        return self.calls, self.tokens, None if self.unpriced_calls else self.cost

    def plus(self, more: "Tally") -> "Tally":
        return Tally(
            self.key,
            more.at,
            self.since,
            self.calls + more.calls,
            self.tokens + more.tokens,
            round(self.cost + more.cost, COST_DIGITS),
            self.agents + more.agents,
            self.repeats + more.repeats,
            self.unpriced_calls + more.unpriced_calls,
            self.allowed if more.allowed == UNLIMITED else more.allowed,
        )


class Window(Record):
    """One of a plan's meters, as it was last stated."""

    account: str
    meter: Meter
    ends_at: float
    allowed: float | None = None  # as in a tally
    granted: float = 0  # the percent at which `continue` began the allowance again


Kind = TypeVar("Kind", bound=Record)
DECODER = msgspec.json.Decoder(Moment | Order | Team | Member | Tally | Window)
ENCODER = msgspec.json.Encoder()


def key_of(*names: object) -> str:
    return hashlib.blake2b(repr(names).encode(), digest_size=8).hexdigest()


def brake_folder() -> Path:
    return data_folder() / "brake"


def today(at: float) -> Tally:
    """An empty tally for the local day of that moment."""
    day = date.fromtimestamp(at)
    return Tally(f"day {day}", at, since=datetime(day.year, day.month, day.day).timestamp())


class Counts:
    def __init__(self, folder: Path | None, *, may_create: bool = True) -> None:
        """With no folder the counts stay in memory. Without `may_create` they do until the file exists."""
        self.may_create = may_create
        self.folder, self.path = folder, folder and folder / "counts.jsonl"
        self.fault = ""  # why the file cannot be used at present
        self.windows: dict[str, Window] = {}
        self._records: dict[str, Record] = {}
        self._unsaved: deque[Record] = deque(maxlen=MOST_UNSAVED)
        self._file: BinaryIO | None = None
        self._read_bytes = 0
        self._made: list[Path] = []
        self._opened_at = self._latest = time.time()

    def get(self, kind: type[Kind], key: str) -> Kind | None:
        return found if isinstance(found := self._records.get(key), kind) else None

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [record for record in self._records.values() if isinstance(record, kind)]

    def tally(self, key: str) -> Tally:
        return self.get(Tally, key) or Tally(key, 0)

    def put(self, *records: Record) -> None:
        """Only while `locked`."""
        for record in records:
            self._unsaved.append(record)
            self._apply(record)

    def now(self) -> float:
        """Later than every order and prompt, also after the clock was set back."""
        self._latest = max(time.time(), math.nextafter(self._latest, math.inf))
        return self._latest

    def is_in_doubt(self, tally: Tally) -> bool:
        """Whether some of its calls may have gone uncounted."""
        loss = self.get(Moment, LOSS)
        return bool((loss and tally.since < loss.at) or (self.fault and tally.since < self._opened_at))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Within it the records are up to date, and no other process changes them. A failure only sets `fault`."""
        with ExitStack() as stack:
            try:
                if self.folder and self.path:
                    self._lock(self.folder, stack)
                    self._catch_up(self.path)
                    self._save(self.path)
                self.fault = ""
            except OSError as error:
                self.fault = error.strerror or str(error)
            yield
            try:
                if self.path and not self.fault:
                    self._save(self.path)
            except OSError as error:
                self.fault = error.strerror or str(error)

    def refresh(self) -> None:
        with self.locked():
            pass

    def close(self) -> None:
        self._close_file()
        with suppress(OSError):  # only empty ones go, so that `--keep nothing` leaves no trace
            for folder in self._made:
                folder.rmdir()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._read_bytes = None, 0

    def _lock(self, folder: Path, stack: ExitStack) -> None:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            self._made = [each for each in (folder, folder.parent) if not each.exists()]
            for each in reversed(self._made):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        import fcntl  # Windows has none, and has failed by now, since it cannot open a folder

        give_up = time.monotonic() + (0 if self.fault else LOCK_WAIT_SECONDS)  # a stuck lock delays only one call
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= give_up:
                    raise OSError("another program holds its lock") from None
                time.sleep(LOCK_STEP_SECONDS)

    def _catch_up(self, path: Path) -> None:
        try:
            found = path.stat()
        except FileNotFoundError:
            self._close_file()
            if self.may_create:
                self._write_anew(path)
            return
        if not self._file or not os.path.samestat(found, os.fstat(self._file.fileno())):
            is_whole = self._read_anew(path)
        else:
            is_whole = found.st_size >= self._read_bytes and self._read_on(self._file, found.st_size)
        if not is_whole:
            self._apply(Moment(LOSS, self.now()))
            self._write_anew(path)

    def _read_on(self, file: BinaryIO, size: int) -> bool:
        """False if a line is damaged."""
        if size == self._read_bytes:
            return True
        is_whole = True
        for line in os.pread(file.fileno(), size - self._read_bytes, self._read_bytes).splitlines():
            try:
                self._apply(DECODER.decode(line))
            except (msgspec.DecodeError, ValueError, RecursionError):
                is_whole = False
        self._read_bytes = size
        return is_whole

    def _read_anew(self, path: Path) -> bool:
        """Reads a file that another process wrote. If that process began afresh, our records are added to it."""
        self._close_file()
        self._file = path.open("a+b", buffering=0)
        known, unsaved, began = self._lasting(), list(self._unsaved), self._records.get(BEGAN)
        self._records, self.windows = {}, {}
        self._unsaved.clear()
        is_whole = self._read_on(self._file, path.stat().st_size) and BEGAN in self._records
        for record in unsaved if began == self._records.get(BEGAN) else known:
            theirs = self._records.get(record.key)
            if isinstance(record, Tally) or record.key == BEGAN or not theirs or theirs.at <= record.at:
                self.put(record)
        return is_whole

    def _write_anew(self, path: Path) -> None:
        self._records.setdefault(BEGAN, Moment(BEGAN, time.time()))
        lasting = self._lasting()
        replace_file(path, content := ENCODER.encode_lines(lasting))
        self._close_file()
        self._records = {record.key: record for record in lasting}
        self._unsaved.clear()
        self._file = path.open("a+b", buffering=0)
        self._read_bytes = len(content)

    def _save(self, path: Path) -> None:
        if not (self._unsaved and self._file):
            return
        if self._read_bytes > SPARE_BYTES + RECORD_BYTES * len(self._records) or len(self._unsaved) == MOST_UNSAVED:
            self._write_anew(path)
            return
        lines = ENCODER.encode_lines(self._unsaved)
        if self._file.write(lines) != len(lines):
            self._file.truncate(self._read_bytes)
            raise OSError("its disk is full")
        self._read_bytes += len(lines)
        self._unsaved.clear()

    def _lasting(self) -> list[Record]:
        """Orders and windows are few, and can hold for longer than a week."""
        oldest = time.time() - KEPT_SECONDS
        return [
            each for each in self._records.values() if each.at > oldest or isinstance(each, Order | Moment | Window)
        ]

    def _apply(self, record: Record) -> None:
        earlier = self._records.get(record.key)
        if isinstance(record, Tally) and isinstance(earlier, Tally) and earlier.since >= record.since:
            record = earlier.plus(record)
        self._records[record.key] = record
        if isinstance(record, Window):
            self.windows[record.key] = record
        elif isinstance(record, (Order, Team)):
            self._latest = max(self._latest, record.at)
