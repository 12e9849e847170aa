"""What a capture lacks, so that the page does not show it as empty or as zero."""

from collections.abc import Callable

from threadtap.wire.events import usage
from threadtap.wire.exchange import Exchange

ROLLOUT = "From a rollout, which has no headers, tools or stream events, and only Codex's side."
REDACTED = "Redacted: what was withheld shows as a placeholder."
# Each is true of an exchange that has it.
PARTS: dict[str, Callable[[Exchange], object]] = {
    "request bodies": lambda exchange: exchange.client.request.body,
    "headers": lambda exchange: exchange.client.request.headers or exchange.client.reply.headers,
    "replies": lambda exchange: exchange.client.reply.events or exchange.client.reply.status,
    "token counts": lambda exchange: exchange.server and any(usage(exchange.server.reply)),
    "timings": lambda exchange: exchange.duration_ms is not None,
}


class Gaps:
    def __init__(self) -> None:
        self._remarks: set[str] = set()
        self._is_imported = False
        self._lacking = list(PARTS)

    def add(self, exchange: Exchange) -> None:
        if exchange.redacted:
            self._remarks.add(REDACTED)
        if exchange.transport == "rollout":
            self._remarks.add(ROLLOUT)
        elif exchange.origin == "import":
            self._is_imported = True
        self._lacking = [name for name in self._lacking if not PARTS[name](exchange)]

    def sentences(self) -> list[str]:
        lacks = [f"This capture has no {', no '.join(self._lacking)}."] if self._is_imported and self._lacking else []
        return [*sorted(self._remarks), *lacks]
