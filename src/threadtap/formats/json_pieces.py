"""A JSON document written in pieces, so that it is never whole in memory."""

from collections.abc import Iterator

from threadtap.wire.jsondata import to_json


def json_pieces(value: object) -> Iterator[str]:
    """Each list in an object, which may be given as an iterator, is written a member at a time."""
    if isinstance(value, dict) and value:
        for index, (name, member) in enumerate(value.items()):
            yield f"{',' if index else '{'}{to_json(name)}:"
            yield from json_pieces(member)
        yield "}"
    elif isinstance(value, list | Iterator):
        yield "["
        for index, member in enumerate(value):
            yield from (",", to_json(member)) if index else (to_json(member),)
        yield "]"
    else:
        yield to_json(value)
