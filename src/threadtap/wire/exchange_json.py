"""An Exchange as plain JSON. The store's records and the JSON export are both built on this shape."""

from dataclasses import fields, replace
from typing import TypeGuard

from threadtap.errors import ThreadtapError
from threadtap.text import LATEST_TIME
from threadtap.wire.exchange import Exchange, Reply, Request
from threadtap.wire.jsondata import JsonObject

SIDES = ("client", "rewritten")
EXCHANGE_FIELDS, REQUEST_FIELDS, REPLY_FIELDS = (
    [each.name for each in fields(kind) if each.name not in SIDES] for kind in (Exchange, Request, Reply)
)
TIMES = ("started_at", "first_event_ms", "duration_ms")


def is_time(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 0 <= value < LATEST_TIME


def exchange_to_json(exchange: Exchange) -> JsonObject:
    """The containers down to `request` and `reply` are new; bodies and events are the exchange's own."""
    encoded = {name: getattr(exchange, name) for name in EXCHANGE_FIELDS}
    for name in SIDES:
        side = getattr(exchange, name)
        encoded[name] = side and {
            "request": {field: getattr(side.request, field) for field in REQUEST_FIELDS},
            "reply": {field: getattr(side.reply, field) for field in REPLY_FIELDS},
        }
    return encoded


def exchange_from_json(encoded: JsonObject) -> Exchange:
    """Checks each field, since people edit exports. Unknown fields are ignored, and absent ones get their default."""
    import msgspec  # a command that opens no exchange starts sooner without it

    try:
        exchange = msgspec.convert(encoded, Exchange)
    except msgspec.ValidationError as error:
        raise ThreadtapError(f"an exchange is not valid: {error}") from None
    if not exchange.id or not exchange.session:
        raise ThreadtapError("an exchange needs an `id` and a `session`")
    # msgspec makes a float of a whole number, which would be written back as other JSON.
    whole = {name: encoded[name] for name in TIMES if type(encoded.get(name)) is int}
    return replace(exchange, **whole) if whole else exchange
