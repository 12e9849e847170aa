"""A turn can be on record twice: as traffic, and in Codex's rollout. It must count once.

The two forms give a call different ids, and differ on calls that failed. But both name the thread and the turn, and
Codex keeps one address for a whole turn. So a turn is taken whole from one of them.
"""

from collections.abc import Callable, Iterable

from threadtap.wire.exchange import Exchange


def of_other_turns(
    found: Iterable[Exchange], known: Iterable[Exchange], as_known: Callable[[str], str] = str
) -> list[Exchange]:
    """Those of `found` whose turn is not in `known`. What names no turn, or no thread, may be of any.

    `as_known` gives an id as `known` spells it.
    """
    turns: dict[tuple[str, str], set[str]] = {}
    for exchange in known:
        if exchange.kind not in ("prewarm", "other"):
            turns.setdefault((exchange.session, exchange.turn.thread_id), set()).add(exchange.turn.turn_id)
    if not (sessions := {session for session, _ in turns}):
        return list(found)

    def is_known(exchange: Exchange) -> bool:
        session, thread, turn = map(as_known, (exchange.session, exchange.turn.thread_id, exchange.turn.turn_id))
        if not thread or (session, "") in turns:
            return session in sessions
        ids = turns.get((session, thread))
        return ids is not None and (not turn or "" in ids or turn in ids)

    return [exchange for exchange in found if not is_known(exchange)]
