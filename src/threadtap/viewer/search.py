"""Search, with one hit for each message: in the model call that first held it, and never in the bridge's own items."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from threadtap.analysis.item_text import item_title
from threadtap.analysis.tree import stored_tree
from threadtap.analysis.tree.agents import all_agents
from threadtap.store.database import Store
from threadtap.store.listing import ExchangeSummary
from threadtap.store.search import Hit
from threadtap.store.search_index import contains
from threadtap.viewer.outcome import outcome_of
from threadtap.viewer.requests import ReadSide, conversation_side, read_side
from threadtap.viewer.sessions import shown_title
from threadtap.viewer.values import is_bridge_item, value_text
from threadtap.wire.exchange import Exchange
from threadtap.wire.items import read_notification
from threadtap.wire.jsondata import JsonObject, as_object, as_text


@dataclass(frozen=True, slots=True)
class FoundMessage:
    session: str
    thread: str
    exchange: str
    at: float
    item: JsonObject
    text: str

    def place(self, agent: str, session_title: str) -> JsonObject:
        where = {"session": self.session, "session_title": session_title, "agent": agent}
        return where | {"exchange": self.exchange, "at": self.at}


class Messages:
    """Is given each thread's exchanges in order."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], ReadSide] = {}
        self._found: dict[tuple[str, str], FoundMessage] = {}

    def skip_to(self, previous: Exchange | None) -> None:
        """Says which request comes before the next exchange, where not every one is added."""
        self._latest.clear()
        if previous:
            self._read(previous)

    def add(self, exchange: Exchange) -> None:
        if not _is_searched(exchange.local, exchange.client.reply.status):
            return
        earlier, read = self._read(exchange)
        is_set_up_anew = not earlier or (earlier.instructions, earlier.tools) != (read.instructions, read.tools)
        set_up = [*read.instructions, *read.tools] if is_set_up_anew else []
        reason = outcome_of(exchange).reason
        errors = [{"type": "error", "content": reason}] if reason else []
        self._keep(exchange, [*set_up, *read.gained, *read.output, *errors])

    def latest_first(self) -> list[FoundMessage]:
        return sorted(self._found.values(), key=lambda message: message.at)[::-1]

    def _read(self, exchange: Exchange) -> tuple[ReadSide | None, ReadSide]:
        thread = exchange.session, exchange.turn.thread_id
        earlier = self._latest.get(thread)
        self._latest[thread] = read_side(conversation_side(exchange).of(exchange) or exchange.client, earlier)
        return earlier, self._latest[thread]

    def _keep(self, exchange: Exchange, items: Iterable[JsonObject]) -> None:
        thread = exchange.turn.thread_id
        for item in (item for item in items if not is_bridge_item(item)):
            text = value_text(item)
            # A child's answer comes again as mail or as a notification, and a reply comes again as history.
            reported = "".join(map(as_text, as_object(read_notification(item).get("status")).values()))
            key = exchange.session, (reported or text).strip()
            if text and (key not in self._found or exchange.started_at < self._found[key].at):
                self._found[key] = FoundMessage(exchange.session, thread, exchange.id, exchange.started_at, item, text)


def search_store(store: Store, query: str, limit: int) -> JsonObject:
    """The store's index says where to look. It knows texts and not messages, so it is asked until there are enough."""
    reader, asked = _HitReader(store), limit + 1
    while True:
        hits = store.search(query, limit=asked)
        found = [each for each in reader.messages(hits) if contains(f"{item_title(each.item)} {each.text}", query)]
        if len(found) > limit or len(hits) < asked:
            return {"hits": list(_as_hits(store, found[:limit])), "has_more": len(found) > limit}
        asked *= 2


class _HitReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._messages = Messages()
        self._calls: dict[str, list[ExchangeSummary]] = {}  # by session
        self._read: set[str] = set()

    def messages(self, hits: list[Hit]) -> list[FoundMessage]:
        for hit in reversed(hits):
            previous, call = self._model_call(hit)
            if call and call not in self._read:
                self._read.add(call)
                self._messages.skip_to(self._store.exchange(previous) if previous else None)
                self._messages.add(self._store.exchange(call))
        return self._messages.latest_first()

    def _model_call(self, hit: Hit) -> tuple[str | None, str | None]:
        """What a bridge step held first, the model reads in the thread's next call. Also gives the call before."""
        if hit.session not in self._calls:
            self._calls[hit.session] = self._store.summaries(hit.session)
        previous, is_past_hit = None, False
        for each in (each for each in self._calls[hit.session] if each.thread == hit.thread):
            is_past_hit |= each.id == hit.exchange
            if _is_searched(each.local, each.status):
                if is_past_hit:
                    return previous, each.id
                previous = each.id
        return None, None


def _is_searched(is_local: bool, status: int | None) -> bool:
    return not is_local or (status or 0) >= 400


def _as_hits(store: Store, messages: list[FoundMessage]) -> Iterator[JsonObject]:
    titles = {session.id: shown_title(session.title) for session in store.sessions()}
    sessions = {message.session for message in messages}
    labels = {(id, agent.thread): agent.label for id in sessions for agent in all_agents(stored_tree(store, id))}
    for message in messages:
        place = message.place(labels.get((message.session, message.thread), ""), titles.get(message.session, ""))
        yield place | {"title": item_title(message.item), "text": message.text}
