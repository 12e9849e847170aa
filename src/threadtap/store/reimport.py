"""Importing a rollout that the store has in part: Codex appends to one for as long as its thread is used."""

from collections.abc import Sequence

from threadtap.store.database import Store
from threadtap.wire.exchange import Exchange
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import to_json


def add_rollouts(store: Store, session: str, found: Sequence[Exchange]) -> int:
    """Returns how many exchanges the session has gained. `found` is in the order of time."""
    threads = {exchange.turn.thread_id for exchange in found}
    if threads.isdisjoint(thread.id for thread in store.threads(session)):
        return store.add_all(found)
    stored = store.exchanges(session)
    merged = _without_first_imports({exchange.id: exchange for exchange in stored}, found)
    for exchange in found:
        # An exchange keeps its id while the log grows, and may gain its reply, its usage and how its turn ended.
        # An older copy of the file takes none of that back.
        if exchange.id not in merged or _fullness(exchange) > _fullness(merged[exchange.id]):
            merged[exchange.id] = exchange
    in_order = sorted(merged.values(), key=lambda exchange: exchange.started_at)
    if _only_appends(in_order, stored):
        return store.add_all(found)
    store.replace_session(session, in_order)
    return max(0, len(in_order) - len(stored))


def _without_first_imports(stored: dict[str, Exchange], found: Sequence[Exchange]) -> dict[str, Exchange]:
    """The first release of threadtap gave the same calls other ids, so they are known by their thread and time."""
    known = {exchange.turn.thread_id for exchange in found if exchange.id in stored}
    spans: dict[str, tuple[float, float]] = {}
    for exchange in found:
        if (thread := exchange.turn.thread_id) not in known:
            start, _ = spans.get(thread, (exchange.started_at, 0))
            spans[thread] = start, exchange.started_at + (exchange.duration_ms or 0) / 1000

    def is_found_again(exchange: Exchange) -> bool:
        span = spans.get(exchange.turn.thread_id)
        return span is not None and span[0] <= exchange.started_at <= span[1]

    return {id: exchange for id, exchange in stored.items() if not is_found_again(exchange)}


def _fullness(exchange: Exchange) -> tuple[int, int, bool]:
    replies = [side.reply.events for side in (exchange.client, exchange.rewritten) if side]
    told = len(to_json([replies, exchange.stated]))
    return told, len(raw_input(exchange.client.request.body)), exchange.turn.request_kind == "compaction"


def _only_appends(merged: list[Exchange], stored: list[Exchange]) -> bool:
    """Whether each thread starts with the very exchanges that are stored."""
    old, new = _by_thread(stored), _by_thread(merged)
    return all(new.get(thread, [])[: len(run)] == run for thread, run in old.items())


def _by_thread(exchanges: list[Exchange]) -> dict[str, list[int]]:
    threads: dict[str, list[int]] = {}
    for exchange in exchanges:
        threads.setdefault(exchange.turn.thread_id, []).append(id(exchange))
    return threads
