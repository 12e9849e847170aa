"""What a Codex on this machine is doing between two calls, which the wire does not show.

Codex holds a thread's rollout open for as long as the thread is loaded, and writes to it when a turn starts and ends.
So a thread is at work if its last turn has not ended and a Codex has the file open. A killed Codex has not.
"""

import mmap
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from threadtap.formats.rollout.threads import time_in_id
from threadtap.wire.exchange import TURN_STATUS, Exchange
from threadtap.wire.metadata import UUID

TurnState = Literal["working", "ended", "interrupted", "unknown"]
# These cannot stand inside a JSON string, where each quote is escaped.
TURN_STARTED = b'"payload":{"type":"task_started"'
TURN_ENDED = re.compile(rb'"payload":\{"type":"(task_complete|turn_aborted)"')
LINE_TIME = re.compile(rb'\{"timestamp":"([^"]+)"')


class LastTurn(NamedTuple):
    state: TurnState  # `working` only says that no end is written
    ended_at: float = 0


class CodexNow:
    """Looks at the processes once, when it is first asked."""

    def __init__(self, codex_home: Path) -> None:
        self._home = codex_home

    def state_of(self, thread: str) -> TurnState:
        if not UUID.fullmatch(thread):
            return "unknown"
        path = self.loaded.get(thread) or find_rollout(self._home, thread)
        state = last_turn(path).state if path else "working"
        return "unknown" if state == "working" and thread not in self.loaded else state

    def running_calls(self, exchanges: Iterable[Exchange]) -> set[str]:
        """The ids of the calls in which these rollouts end, and for which a Codex is still waiting."""
        last = {each.turn.thread_id: each for each in exchanges if each.transport == "rollout"}
        return {
            each.id
            for thread, each in last.items()
            if TURN_STATUS not in each.stated and each.ending != "completed" and self.state_of(thread) == "working"
        }

    @cached_property
    def loaded(self) -> dict[str, Path | None]:
        """The threads that a Codex has loaded, with their rollouts."""
        import psutil  # most sessions have ended, and need no look

        loaded: dict[str, Path | None] = {}
        for process in psutil.process_iter(["name"]):
            if "codex" not in (process.info["name"] or "").lower():
                continue
            with suppress(psutil.Error):
                for path in (Path(file.path) for file in process.open_files()):
                    if path.name.startswith("rollout-") and (thread := UUID.search(path.name)):
                        loaded[thread[0]] = path
                # With `--ephemeral` there is no rollout, but a command that is running still names its thread.
                for command in process.children(recursive=True):
                    with suppress(psutil.Error):
                        loaded.setdefault(command.environ().get("CODEX_THREAD_ID", ""), None)
        return loaded


def find_rollout(home: Path, thread: str) -> Path | None:
    """A thread's id starts with the time when it began, so years of other days' folders need no search."""
    if not (seconds := time_in_id(thread)):
        return None
    with suppress(OSError, OverflowError, ValueError):
        began = datetime.fromtimestamp(seconds, UTC)
        days = [began + timedelta(days=shift) for shift in (0, -1, 1)]  # the folder has Codex's local date
        for folder in (*(f"sessions/{day:%Y/%m/%d}" for day in days), "archived_sessions"):
            if paths := list((home / folder).glob(f"rollout-*-{thread}*.jsonl")):
                return max(paths, key=lambda path: path.stat().st_mtime)
    return None


def last_turn(rollout: Path) -> LastTurn:
    """Reads only as far back as that turn's start."""
    with suppress(OSError, ValueError), rollout.open("rb") as file:  # noqa: SIM117
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as lines:
            if (start := lines.rfind(TURN_STARTED)) < 0:
                return LastTurn("unknown")
            if not (ending := TURN_ENDED.search(lines, start)):
                return LastTurn("working")
            stamp = LINE_TIME.match(lines, lines.rfind(b"\n", 0, ending.start()) + 1)
            at = datetime.fromisoformat(stamp[1].decode()).timestamp() if stamp else 0
            return LastTurn("interrupted" if ending[1] == b"turn_aborted" else "ended", at)
    return LastTurn("unknown")
