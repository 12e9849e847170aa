"""What becomes of each live exchange."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from threadtap.store.database import Store
from threadtap.wire.exchange import Exchange, Sink


@contextmanager
def keeping(keep: str, watch: Sink = lambda exchange: None) -> Iterator[Sink]:
    """The proxy's sink. `watch` sees every exchange, unredacted, even while the store fails."""
    redact: Callable[[Exchange], Exchange] | None = None
    if keep == "redacted":
        from threadtap.redaction import Redactor

        redact = Redactor().exchange
    store: Store | None = None

    def sink(exchange: Exchange) -> None:
        nonlocal store
        try:
            if keep != "nothing":
                # Opened here, so that a store that cannot be written warns instead of stopping Codex.
                store = store or stack.enter_context(Store.open(write=True))
                store.add(redact(exchange) if redact else exchange)
        finally:
            watch(exchange)

    with ExitStack() as stack:
        yield sink
