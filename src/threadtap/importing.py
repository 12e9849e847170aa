"""Files into the store. It may have a rollout in part: Codex appends to one for as long as its thread is used."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from threadtap.codex.config import codex_home
from threadtap.formats.at_work import CodexNow
from threadtap.log import log
from threadtap.redaction.masks import stored_pseudonym
from threadtap.store.database import ListedExchange, Store
from threadtap.text import counted
from threadtap.wire.doubles import of_other_turns
from threadtap.wire.exchange import TURN_STATUS, Exchange
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import to_json
from threadtap.wire.older_forms import cut_differently


@dataclass(frozen=True)
class Imported:
    """Numbers of exchanges, by session."""

    found: Counter[str] = field(default_factory=Counter)
    added: Counter[str] = field(default_factory=Counter)


def import_exchanges(store: Store, exchanges: Iterable[Exchange]) -> Imported:
    imported = Imported()
    for session, group in groupby(exchanges, key=lambda exchange: exchange.session):
        batch = sorted(group, key=lambda exchange: exchange.started_at)
        imported.found[session] += len(batch)
        batch = _not_running(session, batch)
        # A proxy with `--keep redacted` stores its turns under pseudonyms.
        homes = _homes_of(store, session, batch, stored_pseudonym)
        redacted = [exchange for home in homes for exchange in store.exchanges(home, deltas=False)]
        batch = _not_stored(batch, redacted, "in redacted form", stored_pseudonym)
        if traffic := [exchange for exchange in batch if exchange.transport != "rollout"]:
            imported.added[session] += _add_traffic(store, session, traffic)
        if rollouts := [exchange for exchange in batch if exchange.transport == "rollout"]:
            imported.added[session] += _add_rollouts(store, session, rollouts)
    return imported


def _not_running(session: str, found: list[Exchange]) -> list[Exchange]:
    """A proxy may be about to store such a call, and a rollout does not say whether one is."""
    if running := CodexNow(codex_home()).running_calls(found):
        log.warning(f"left out {counted(len(running), 'call')} of session {session} for which Codex is still waiting")
    return [exchange for exchange in found if exchange.id not in running]


def _homes_of(store: Store, session: str, found: Sequence[Exchange], as_known: Callable[[str], str] = str) -> set[str]:
    """The sessions in which the store may have their turns.

    An old review's rollout is a session of its own, while its traffic is in the session that started it.
    """
    threads = {exchange.thread_key for exchange in found if exchange.thread_key}
    homes = set(map(as_known, {session, *threads}))
    if any(exchange.turn.subagent_kind and exchange.thread_key == session for exchange in found):
        homes |= store.sessions_with(as_known(session))
    return homes


def _listed_in_homes(store: Store, session: str, found: Sequence[Exchange]) -> list[ListedExchange]:
    return [each for home in _homes_of(store, session, found) for each in store.listed(home)]


def _not_stored(
    found: Sequence[Exchange], known: Sequence[Exchange], how: str, as_known: Callable[[str], str] = str
) -> list[Exchange]:
    """Of one session. It warns of the others, and `how` says in which form the store has their turns."""
    new = of_other_turns(found, known, as_known)
    if left_out := len(found) - len(new):
        log.warning(f"left out {counted(left_out, 'exchange')} of session {found[0].session}, already stored {how}")
    return new


def _add_traffic(store: Store, session: str, found: Sequence[Exchange]) -> int:
    listed = _listed_in_homes(store, session, found)
    rollouts = [store.exchange(each.id, deltas=False) for each in listed if each.transport == "rollout"]
    new = _not_stored(found, rollouts, "from rollouts; to store the traffic instead, prune that session first")
    return store.add_all(new) if _come_last(new, rollouts) else store.insert(session, new)


def _add_rollouts(store: Store, session: str, found: Sequence[Exchange]) -> int:
    """Returns how many exchanges the session has gained. `found` is in the order of time."""
    in_flight = store.in_flight(session)  # first, so that a call that ends meanwhile is not missed by both
    # Sessions that ran side by side come a few files at a time, so the other threads are opened only if they must be.
    threads = {"", *(exchange.turn.thread_id for exchange in found)}
    listed = _listed_in_homes(store, session, found)
    anywhere = [store.exchange(each.id, deltas=False) for each in listed if each.thread in threads]
    stored = [exchange for exchange in anywhere if exchange.session == session]
    rollouts = {exchange.id: exchange for exchange in stored if exchange.transport == "rollout"}
    traffic = [exchange for exchange in anywhere if exchange.transport != "rollout"]
    uncaptured = _not_stored(found, [*traffic, *in_flight], "as traffic")
    outdated = cut_differently(rollouts.values(), uncaptured)
    # An exchange keeps its id while the log grows, and may gain its reply, its usage and how its turn ended.
    # An older copy of the file takes none of that back.
    kept = {id: exchange for id, exchange in rollouts.items() if id not in outdated}
    news = [each for each in uncaptured if each.id not in kept or _fullness(each) > _fullness(kept[each.id])]
    outdated |= kept.keys() & {exchange.id for exchange in news}
    if not outdated and _come_last(news, stored):
        return store.add_all(news)
    return max(0, store.insert(session, news, outdated))


def _fullness(exchange: Exchange) -> tuple[bool, int, int, bool]:
    """Orders the states that one call goes through while its rollout grows."""
    replies = [side.reply.events for side in (exchange.client, exchange.rewritten) if side]
    told = len(to_json([replies, exchange.stated]))
    items = len(raw_input(exchange.client.request.body))
    return TURN_STATUS in exchange.stated, told, items, exchange.turn.request_kind == "compaction"


def _come_last(news: Sequence[Exchange], stored: Sequence[Exchange]) -> bool:
    """Whether each is later than all that is stored of its thread."""
    latest = {exchange.turn.thread_id: exchange.started_at for exchange in stored}
    return all(each.started_at >= latest.get(each.turn.thread_id, each.started_at) for each in news)
