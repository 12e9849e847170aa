"""A named cap on every buffer. Each is well above real use: a request with images can pass 30 MB."""

from threadtap.errors import ThreadtapError

MIB = 1 << 20
MAX_BODY_BYTES = 128 * MIB
MAX_DECOMPRESSED_BYTES = 128 * MIB
MAX_EVENT_BYTES = 64 * MIB
MAX_SOCKET_HISTORY_BYTES = 256 * MIB
MAX_BACKLOG_BYTES = 256 * MIB
MAX_NESTING = 200
MAX_BRIDGE_STEPS = 20_000


class LimitError(ThreadtapError):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"{what} is over the limit of {limit // MIB} MiB")
