"""Where a capture holds which tokens."""

from collections.abc import Sequence

from threadtap.analysis.tokens import TokenFinder
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.token import Token

PLACE = ("position", "holder", "session", "exchange", "thread", "side", "path")


def token_records(given: Sequence[Token], exchanges: Sequence[Exchange]) -> list[JsonObject]:
    """Every later request repeats a token, so each thread reports it once for each kind of place."""
    records: list[JsonObject] = [token.as_json() | dict.fromkeys(PLACE) for token in given]
    finder, seen = TokenFinder(), set()
    for exchange in exchanges:
        thread = exchange.turn.thread_id or None
        for side, found in finder.find(exchange):
            if (key := (exchange.session, thread, found.text, found.position, found.holder)) not in seen:
                seen.add(key)
                place = (found.position, found.holder, exchange.session, exchange.id, thread, side, found.path)
                records.append(found.token.as_json() | dict(zip(PLACE, place, strict=True)))
    return records
