"""What makes threadtap's own HAR reopen as the same exchanges: the fields that HAR has no place for."""

import re
from dataclasses import replace

from threadtap.formats.bodies import Saved
from threadtap.wire.exchange import Exchange, Mode, Reply, Request, Side, stated_session
from threadtap.wire.exchange_json import EXCHANGE_FIELDS, exchange_from_json
from threadtap.wire.jsondata import JsonObject, as_object, as_text
from threadtap.wire.tools import PLAIN_NAMESPACE, tool_lists

OWN = "_threadtap"
CLIENT_SIDE, LOCAL = "Codex's side", "answered by threadtap"
SERVER_SIDE = "the server's side of a request that threadtap rewrote"
COMMENT = re.compile(f"(?P<id>.+): (?P<side>{CLIENT_SIDE}|{LOCAL}|{SERVER_SIDE})")


def own_fields(exchange: Exchange, *, is_server_side: bool) -> JsonObject:
    side = (is_server_side and exchange.rewritten) or exchange.client
    request = {"method": side.request.method, "url": side.request.url, "delta_from": side.request.delta_from}
    return {
        "comment": f"{exchange.id}: {SERVER_SIDE if is_server_side else LOCAL if exchange.local else CLIENT_SIDE}",
        OWN: {
            **{name: getattr(exchange, name) for name in EXCHANGE_FIELDS},
            "client": {"request": request, "reply": {"status": side.reply.status}},
        },
    }


def is_own(entry: JsonObject) -> bool:
    return COMMENT.fullmatch(as_text(entry.get("comment"))) is not None


class OwnEntries:
    """Joins the two sides of each exchange."""

    def __init__(self) -> None:
        self._exchanges: dict[str, Exchange] = {}
        self._first_id = ""

    def exchanges(self) -> list[Exchange]:
        return list(self._exchanges.values())

    def add(self, entry: JsonObject, saved: Saved) -> None:
        id, _, which = entry["comment"].rpartition(": ")
        side = Side(saved.request or Request(), saved.reply or Reply())
        self._first_id = self._first_id or id
        if OWN in entry:
            exchange = _restored(exchange_from_json(as_object(entry[OWN])), side)
        else:  # the first release wrote only the comment
            session = stated_session(side.request) or self._first_id
            mode = _mode_behind(side) if which != CLIENT_SIDE else "observe"
            exchange = Exchange(id, session, saved.started_at or 0, side, local=which == LOCAL, mode=mode)
            exchange = replace(exchange, first_event_ms=saved.first_event_ms, duration_ms=saved.duration_ms)
        if which == SERVER_SIDE and id in self._exchanges:
            exchange = replace(self._exchanges[id], rewritten=exchange.client, mode=exchange.mode)
        self._exchanges[id] = exchange


def _restored(stated: Exchange, side: Side) -> Exchange:
    asked = stated.client.request
    request = replace(side.request, method=asked.method, url=asked.url, delta_from=asked.delta_from)
    return replace(stated, client=Side(request, replace(side.reply, status=stated.client.reply.status)))


def _mode_behind(rewritten: Side) -> Mode:
    names = (tool.get("name") for _, tools in tool_lists(rewritten.request.body or {}) for tool in tools)
    return "plain" if PLAIN_NAMESPACE in names else "v1"
