"""A turn can be on record twice: as traffic, and in Codex's rollout. It must count once.

The two forms give a call different ids, and differ on calls that failed. But both name the thread and the turn, and
Codex keeps one address for a whole turn. So a turn is taken whole from one of them. They need not agree on the
session: before Codex 0.141, a review's rollout does not name the one that started it.
"""

from collections.abc import Callable, Iterable

from threadtap.wire.exchange import Exchange


def of_other_turns(
    found: Iterable[Exchange], known: Iterable[Exchange], as_known: Callable[[str], str] = str
) -> list[Exchange]:
    """Those of `found` whose turn is not in `known`. What names no turn, or no thread, may be of any.

    `as_known` gives an id as `known` spells it.
    """
    calls = [exchange for exchange in known if exchange.kind not in ("prewarm", "other")]
    if not calls:
        return list(found)
    sessions = {call.session for call in calls}
    without_threads = {call.session for call in calls if not call.thread_key}
    turns: dict[str, set[str]] = {}
    for call in calls:
        turns.setdefault(call.thread_key, set()).add(call.turn.turn_id)

    def is_known(exchange: Exchange) -> bool:
        session, thread, turn = map(as_known, (exchange.session, exchange.thread_key, exchange.turn.turn_id))
        if not thread or session in without_threads:
            return session in sessions
        ids = turns.get(thread)
        return ids is not None and (not turn or "" in ids or turn in ids)

    return [exchange for exchange in found if not is_known(exchange)]
