"""Puts the brake between the adapters and the server: it holds calls, lets them go and ends them.

All of it runs on the proxy's event loop. A new order arrives in two ways. The command that gave it connects to the
proxy's socket, and the proxy also looks for itself for as long as it has a call open.
"""

import asyncio
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import msgspec

from threadtap.brake.checking import Brake, CountedCall, Verdict
from threadtap.brake.now import address_of
from threadtap.brake.verdicts import Refusal
from threadtap.proxy.in_flight import Draft

LOOK_SECONDS = 0.25


class Adapter(Protocol):
    def keep_waiting(self) -> bool:
        """For a held call. False if Codex has left."""

    def release(self, refusal: Refusal | None) -> None:
        """Sends a held call on, or refuses it."""

    def cut(self, refusal: Refusal) -> None:
        """Ends a call that is at the server."""


@dataclass(slots=True)
class OpenCall:
    call: CountedCall
    draft: Draft
    adapter: Adapter | None = None  # once it is held or at the server


class Braking:
    def __init__(self, brake: Brake) -> None:
        self._brake = brake
        self._open: dict[str, OpenCall] = {}  # by their drafts' ids
        self._timer: asyncio.TimerHandle | None = None
        self._socket_path = brake.counts.folder and brake.counts.folder / f"{os.getpid()}-{secrets.token_hex(4)}.sock"
        self._listening: asyncio.Task[None] | None = None

    def see(self, draft: Draft) -> Refusal | None:
        """For every request, before it is translated."""
        asked = draft.asked()
        if asked.kind == "prewarm":
            return None
        call = self._brake.see(asked)
        for earlier in [each for each in self._open.values() if each.call.agent is call.agent and each.call.tallies]:
            # A stream can close after its last event, and so after the thread's next request has come.
            if (ended := earlier.draft.outline()).ending == "completed":
                self._brake.settle(self._open.pop(earlier.draft.id).call, ended, earlier.draft.size)
        self._open[draft.id] = OpenCall(call, draft)
        self._listen()
        return _refusal_in(self._brake.order_on(call))

    def admit(self, draft: Draft, adapter: Adapter) -> Refusal | None:
        """For a request that is ready to leave. If `draft.is_held` then, the adapter must wait for `release`."""
        if not (opened := self._open.get(draft.id)):
            return None
        verdict = self._brake.admit(opened.call, draft.asked())
        opened.adapter, draft.is_held = adapter, verdict == "wait"
        self._look_soon()
        return _refusal_in(verdict)

    def settle(self, draft: Draft) -> None:
        opened = self._open.pop(draft.id, None)
        if not draft.is_held and (opened or draft.asked().kind == "prewarm"):
            self._brake.settle(opened.call if opened else None, draft.outline(), draft.size)

    def close(self) -> None:
        for pending in (self._timer, self._listening):
            if pending:
                pending.cancel()
        if self._socket_path:
            with suppress(OSError):
                self._socket_path.unlink()
        self._brake.counts.close()

    def _look_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look)

    def _look(self) -> None:
        self._timer = None
        if self._open:
            self._look_soon()
            self._obey()

    def _obey(self) -> None:
        self._brake.counts.refresh()
        for opened in list(self._open.values()):
            call, draft, adapter = opened.call, opened.draft, opened.adapter
            if adapter and draft.is_held:
                if adapter.keep_waiting() and self._brake.order_on(call) != "wait":
                    refusal = self.admit(draft, adapter)
                    if not draft.is_held:
                        draft.restart_clock()
                        adapter.release(refusal)
            elif adapter and call.tallies and (refusal := _refusal_in(self._brake.order_on(call))):
                adapter.cut(refusal)

    def _listen(self) -> None:
        """From the first call on, and again if the folder was deleted. The brake warns of one that cannot be used."""
        path = self._socket_path
        if not path or self._brake.counts.fault or path.exists():
            return
        listener = socket.socket(socket.AF_UNIX)
        try:
            with address_of(path) as address:
                listener.bind(address)
            path.chmod(0o600)
            listener.listen()
        except OSError:
            listener.close()
            return
        if self._listening:
            self._listening.cancel()
        self._listening = asyncio.create_task(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_unix_server(self._answer, sock=listener)
        await server.serve_forever()

    def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._obey()
        doing = {
            each.call.payer.member.key: "waiting in a pause" if each.draft.is_held else "calling the model"
            for each in self._open.values()
            if each.adapter
        }
        writer.write(msgspec.json.encode(self._brake.agents(doing)))
        writer.close()


def _refusal_in(verdict: Verdict) -> Refusal | None:
    return verdict if isinstance(verdict, Refusal) else None
