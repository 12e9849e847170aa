"""A turn can be on record twice: as traffic, and in Codex's rollout. It must count once.

The two forms give a call different ids, and differ on calls that failed. But both name the thread and the turn, and
Codex keeps one address for a whole turn. So a turn is taken whole from one of them.
"""

from collections.abc import Iterable

from threadtap.wire.exchange import Exchange


def of_other_turns(found: Iterable[Exchange], known: Iterable[Exchange]) -> list[Exchange]:
    """Those of `found` whose turn is not in `known`. What names no turn, or no thread, may be of any."""
    turns: dict[tuple[str, str], set[str]] = {}
    for exchange in known:
        if exchange.kind not in ("prewarm", "other"):
            turns.setdefault((exchange.session, exchange.turn.thread_id), set()).add(exchange.turn.turn_id)
    sessions = {session for session, _ in turns}

    def is_known(exchange: Exchange) -> bool:
        session, turn = exchange.session, exchange.turn
        if not turn.thread_id or (session, "") in turns:
            return session in sessions
        ids = turns.get((session, turn.thread_id))
        return ids is not None and (not turn.turn_id or "" in ids or turn.turn_id in ids)

    return [exchange for exchange in found if not is_known(exchange)]
