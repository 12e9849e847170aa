"""JSON from the wire, read without trusting its shape."""

from typing import Any

import orjson

from threadtap.errors import ThreadtapError
from threadtap.wire.limits import MAX_NESTING

JsonObject = dict[str, Any]
ORJSON_NESTING = 254


def parse_object(source: bytes | str, what: str) -> JsonObject:
    """The object in `source`, or an error that starts with `what`."""
    try:
        value = orjson.loads(source)
    except orjson.JSONDecodeError as error:
        raise ThreadtapError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ThreadtapError(f"{what} is not a JSON object")
    return value


def embedded_object(source: object) -> JsonObject:
    """The object inside a JSON string such as a call's arguments; empty if it holds anything else."""
    if not isinstance(source, str | bytes):
        return {}
    try:
        return as_object(orjson.loads(source))
    except orjson.JSONDecodeError:
        return {}


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()


def encode_within_nesting(value: object, what: str) -> bytes:
    """orjson's own limit does the counting, many times faster than a walk in Python."""
    padding = ORJSON_NESTING - MAX_NESTING
    for _ in range(padding):
        value = [value]
    try:
        return orjson.dumps(value)[padding:-padding]
    except orjson.JSONEncodeError:
        raise ThreadtapError(f"{what} is nested deeper than the limit of {MAX_NESTING} levels") from None
