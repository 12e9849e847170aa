"""Where mitmproxy's defaults do not suit model traffic, and no option reaches."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import options
from mitmproxy.proxy import server
from mitmproxy.proxy.layers import websocket
from mitmproxy.proxy.layers.http import _http1
from wsproto.events import CloseConnection, Event, Message
from wsproto.frame_protocol import CloseReason

from threadtap.wire.limits import MAX_BODY_BYTES, LimitError

IDLE_SECONDS = 24 * 3600  # a model, or a wait for a child, can be silent for far longer than mitmproxy's 10 minutes


class WholeMessages(websocket.WebsocketConnection):
    """mitmproxy collects a message without bound, and cuts an edit where the frames were, even inside a character."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._held: list[Any] = []
        self._held_size = 0

    def events(self) -> Generator[Event, None, None]:
        for event in super().events():
            if not isinstance(event, Message) or (event.message_finished and not self._held):
                yield event
                continue
            self._held.append(event.data)
            self._held_size += len(event.data)
            if self._held_size > MAX_BODY_BYTES:
                self._held = []
                yield CloseConnection(
                    CloseReason.MESSAGE_TOO_BIG, f"threadtap: {LimitError('a message', MAX_BODY_BYTES)}"
                )
                return
            if event.message_finished:
                whole, self._held, self._held_size = event.data[:0].join(self._held), [], 0
                yield replace(event, data=whole)


class JoinedChunks(ChunkedReader):
    """Hands on all the chunks that have arrived as one. A model sends one per token, and each costs a trip through
    mitmproxy's layers."""

    _after: h11.EndOfMessage | h11.ProtocolError | None = None

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        pieces = []
        try:
            while not self._after and (event := super().__call__(buf)):
                if isinstance(event, h11.Data):
                    pieces.append(event.data)
                else:
                    self._after = event
        except h11.ProtocolError as error:
            self._after = error
        if pieces:
            return h11.Data(b"".join(pieces))
        if isinstance(self._after, Exception):
            raise self._after
        return self._after


def tune(settings: options.Options) -> None:
    vars(_http1).update(ChunkedReader=JoinedChunks)
    websocket.WebsocketConnection = WholeMessages  # type: ignore[misc]
    websocket.Fragmentizer.FRAGMENT_SIZE = 4 * MAX_BODY_BYTES
    # A local answer must not wait for, or depend on, a connection to the server.
    settings.update(connection_strategy="lazy")
    if "tcp_timeout" in settings:
        settings.update(tcp_timeout=IDLE_SECONDS)
    else:
        vars(server).update(TCP_TIMEOUT=IDLE_SECONDS)  # before it had the option
