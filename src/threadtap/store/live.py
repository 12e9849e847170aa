"""The store as a proxy holds it for days, while people delete, move, fill and prune its folder."""

import math
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadtap.errors import ThreadtapError
from threadtap.folders import data_folder
from threadtap.log import log
from threadtap.store import connection
from threadtap.store.database import Store
from threadtap.wire.exchange import Exchange

IDLE_SECONDS = 2.0
LAST_WAIT_SECONDS = 10  # for a lock, once the proxy is ending
LOSSES_KEPT_SECONDS = 7 * 86_400
LOSS_NOTES = "lost-*-*"
Identity = tuple[int, int] | None  # a file's device and inode; None where there is no file


class LiveStore:
    """Opens the file when there is something to add, so a store that cannot be written does not stop Codex.

    It lets go of the file when idle, since on a full disk `prune` needs it to itself.
    """

    def __init__(self) -> None:
        self._path = connection.store_path()
        self._store: Store | None = None
        self._file: Identity = None  # the store that the last exchange went into
        self._logs: dict[Path, Identity] = {}  # SQLite's files beside it, while it is open
        self._used_at, self._gives_up_at = 0.0, math.inf
        self._lock_error = ""  # if the latest try met a lock
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._let_go_when_idle, name="threadtap-store", daemon=True).start()

    @property
    def is_locked_out(self) -> bool:
        return bool(self._lock_error)

    def add(self, exchange: Exchange) -> None:
        """Waits for as long as another program holds the lock."""
        while not self._try_to_add(exchange):
            log.warning(f"another program holds the lock of {self._path}; captures wait for it")
            time.sleep(connection.WRITERS_TURN_SECONDS)

    def hurry(self) -> None:
        """From now on, a lock is waited for only a little longer."""
        self._gives_up_at = time.monotonic() + LAST_WAIT_SECONDS

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._let_go()

    def _try_to_add(self, exchange: Exchange) -> bool:
        if self._lock_error and time.monotonic() > self._gives_up_at:
            raise ThreadtapError(self._lock_error)
        with self._lock:
            try:
                self._current().add(exchange)
                self._lock_error = ""
            except ThreadtapError as error:
                if connection.lacks_room(error):
                    self._let_go()
                self._lock_error = str(error) if connection.is_locked(error) else ""
                if not self._lock_error:
                    raise
            finally:
                self._used_at = time.monotonic()
        return not self._lock_error

    def _current(self) -> Store:
        """SQLite would write on into a file that has lost its name, and report success."""
        is_gone = self._file is not None and _identity(self._path) != self._file
        if is_gone or any(_identity(path) != known for path, known in self._logs.items()):
            self._let_go()
        if is_gone:
            self._file = None
            log.warning(f"the store {self._path} was deleted or moved; later exchanges go into a new one there")
        if self._store is None:
            self._store = Store.open(self._path.parent, write=True)
            self._file = _identity(self._path)
            self._logs = {path: _identity(path) for path in connection.log_files(self._path)}
        return self._store

    def _let_go(self) -> None:
        if self._store is None:
            return
        # Where only the main file was taken away, its logs would be read as the logs of the new one.
        has_moved = _identity(self._path) != self._file
        orphans = [path for path, known in self._logs.items() if has_moved and _identity(path) == known]
        self._store.close()
        self._store, self._logs = None, {}
        for orphan in orphans:
            orphan.unlink(missing_ok=True)

    def _let_go_when_idle(self) -> None:
        while not self._closed.wait(IDLE_SECONDS / 2):
            with self._lock:
                if time.monotonic() - self._used_at > IDLE_SECONDS:
                    self._let_go()


@dataclass(frozen=True)
class Losses:
    """The captures that proxies could not store, of those proxies that lost one in the last week."""

    count: int = 0
    latest_at: float | None = None


class LossNote:
    """Tells `status` of one proxy's losses. A full disk has room only for a file's name, so the count is in that."""

    def __init__(self) -> None:
        self._home, self._proxy = data_folder(), secrets.token_hex(4)
        self._path: Path | None = None
        for path in self._home.glob(LOSS_NOTES):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - LOSSES_KEPT_SECONDS:
                    path.unlink()

    def write(self, count: int) -> bool:
        """False if not even that is possible."""
        path = self._home / f"lost-{self._proxy}-{count}"
        with suppress(OSError):
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._path and self._path.exists():
                self._path.rename(path)
            self._path = path
            path.touch(mode=0o600)
            return True
        return False


def recent_losses() -> Losses:
    count, times = 0, []
    for path in data_folder().glob(LOSS_NOTES):
        with suppress(OSError, ValueError):
            written_at = path.stat().st_mtime
            if written_at >= time.time() - LOSSES_KEPT_SECONDS:
                count += int(path.name.rpartition("-")[2])
                times.append(written_at)
    return Losses(count, max(times, default=None))


def _identity(path: Path) -> Identity:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
