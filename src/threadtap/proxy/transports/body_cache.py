"""Parses and encodes only what a request has gained since an earlier one. The result is that of doing all of it."""

from dataclasses import dataclass

from threadtap.wire.jsondata import JsonObject, encode_within_nesting, parse_object, same_json
from threadtap.wire.limits import MIB
from threadtap.wire.recent import Recent

WHAT = "its body"
LONGEST_KEPT = 16 * MIB
STAND_IN = b'{"input":[{}'  # for all that is known already


@dataclass(frozen=True, slots=True)
class Known:
    head: JsonObject  # the fields before `input`
    items: list[JsonObject]
    data: memoryview  # up to the end of the last item

    def leads_to(self, head: JsonObject, items: list[JsonObject]) -> bool:
        return same_json(self.items, items[: len(self.items)]) and same_json(self.head, head)


class BodyCache:
    def __init__(self) -> None:
        self._parsed: Recent[Known] = Recent()
        self._encoded: Recent[Known] = Recent()

    def parse(self, data: bytes) -> JsonObject:
        if known := self._parsed.take(lambda known: data.startswith(known.data)):
            gained = parse_object(STAND_IN + data[len(known.data) :], WHAT)
            body = known.head | gained | {"input": known.items + gained["input"][1:]}
        else:
            body = parse_object(data, WHAT)
        _remember(self._parsed, body, data)
        return body

    def encode(self, body: JsonObject) -> bytes:
        head, items, tail = _split(body)
        if known := self._encoded.take(lambda known: known.leads_to(head, items)):
            gained = encode_within_nesting({"input": [{}, *items[len(known.items) :]], **tail}, WHAT)
            data = b"".join([known.data, gained[len(STAND_IN) :]])
        else:
            data = encode_within_nesting(body, WHAT)
        _remember(self._encoded, body, data)
        return data


def _split(body: JsonObject) -> tuple[JsonObject, list[JsonObject], JsonObject]:
    if not isinstance(items := body.get("input"), list):
        return body, [], {}
    fields, at = list(body.items()), list(body).index("input")
    return dict(fields[:at]), items, dict(fields[at + 1 :])


def _remember(recent: Recent[Known], body: JsonObject, data: bytes) -> None:
    """Only if it is spelled as compactly as Codex spells it, since that tells where the items end."""
    head, items, tail = _split(body)
    ending = encode_within_nesting({"input": [{}], **tail}, WHAT)[len(STAND_IN) :]
    if items and len(data) <= LONGEST_KEPT and data.endswith(b"}" + ending):
        recent.keep(Known(head, items, memoryview(data)[: -len(ending)]))
