"""The calls that are in flight. Each proxy lists its own in a small file beside the store, and removes it when idle."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from threadtap.wire.exchange import IN_FLIGHT, Exchange, Request, Side, Transport, named_agent
from threadtap.wire.phrases import TITLE_SOURCE

# A proxy that is killed leaves its file behind, so a list counts only while it keeps being renewed.
RENEW_SECONDS, STALE_SECONDS = 2, 10
FILE_NAME = "running-{}.json"


@dataclass(frozen=True, slots=True)
class RunningCall:
    """A text is empty where the request does not say."""

    id: str  # which its exchange will have
    session: str
    thread: str
    parent: str
    agent_name: str  # a V2 agent's path
    model: str
    request_kind: str
    started_at: float
    makes_title: bool = False  # so its session is a hidden one
    turn: str = ""
    transport: Transport = "http"
    folder: str = ""  # its working directory

    @classmethod
    def of(cls, exchange: Exchange, folder: str = "") -> "RunningCall":
        return cls(
            exchange.id,
            exchange.session,
            exchange.turn.thread_id,
            exchange.turn.parent_thread_id,
            named_agent(exchange.client.request),
            exchange.model.name,
            exchange.turn.request_kind,
            exchange.started_at,
            exchange.makes_title,
            exchange.turn.turn_id,
            exchange.transport,
            folder,
        )

    def exchange(self) -> Exchange:
        """One whose ending is `running`, with as much of its request as is known."""
        turn = {
            "thread_id": self.thread,
            "turn_id": self.turn,
            "parent_thread_id": self.parent,
            "agent_name": self.agent_name,
            "request_kind": self.request_kind,
            "thread_source": TITLE_SOURCE if self.makes_title else "",
        }
        body = {"model": self.model, "input": [], "client_metadata": turn, "generate": self.request_kind != "prewarm"}
        side, stated = Side(Request(body=body)), {IN_FLIGHT: True, "cwd": self.folder}
        return Exchange(self.id, self.session, self.started_at, side, transport=self.transport, stated=stated)


class RunningList:
    """One proxy's file."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME.format(secrets.token_hex(8))
        with suppress(OSError):
            for path in filter(_is_stale, home.glob(FILE_NAME.format("*"))):
                path.unlink()

    def write(self, calls: Sequence[RunningCall]) -> None:
        """A folder that cannot be written is the store's to report."""
        unfinished = self._path.with_suffix(".new")
        with suppress(OSError):
            if not calls:
                unfinished.unlink(missing_ok=True)
                self._path.unlink(missing_ok=True)
                return
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished.touch(mode=0o600)
            unfinished.write_bytes(orjson.dumps(calls))
            unfinished.replace(self._path)


def read_running(home: Path) -> list[RunningCall]:
    """Those of every proxy, the oldest first."""
    calls = []
    for path in home.glob(FILE_NAME.format("*")):
        with suppress(OSError, ValueError, TypeError):  # just removed, or written by another release
            if not _is_stale(path):
                calls += [RunningCall(**fields) for fields in orjson.loads(path.read_bytes())]
    return sorted(calls, key=lambda call: call.started_at)


def _is_stale(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > STALE_SECONDS
