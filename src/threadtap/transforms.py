"""jq programs, bundled or the user's, as functions."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import jq
import orjson

from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, to_json

SUFFIX = ".jq"
DECLARED_INPUT = re.compile(r"^#\s*input:\s*(request|reply)\s*$", re.M | re.I)
LONGEST_ERROR = 300  # jq's messages quote the input


class Transform:
    """Calling it rewrites a request's body, which it never edits in place."""

    def __init__(self, name: str, source: str) -> None:
        self.name = name
        self.wants = declared[1].lower() if (declared := DECLARED_INPUT.search(source)) else None
        try:
            jq.compile(source)  # alone first, so that an error quotes only the user's text
            # The binding would turn each number into a double; as text, those that the program left alone are exact.
            self._program = jq.compile(f"{source}\n| tojson")
        except ValueError as error:
            raise ThreadtapError(f"{name} is not a valid jq program: {error}") from None

    def __call__(self, body: JsonObject) -> JsonObject:
        results = list(islice(self.results(body), 2))
        if len(results) != 1 or not isinstance(results[0], dict):
            raise ThreadtapError(f"the transform {self.name} must give one JSON object: the request to send")
        return results[0]

    def results(self, value: object) -> Iterator[Any]:
        try:
            yield from map(orjson.loads, self._program.input_text(to_json(value)))
        except ValueError as error:
            raise ThreadtapError(f"the transform {self.name} failed: {str(error)[:LONGEST_ERROR]}") from None


def load_program(name: str) -> Transform:
    """From a file, else from the bundled program of that name."""
    bundled = {each.name: each for each in files("threadtap_transforms").iterdir() if each.name.endswith(SUFFIX)}
    file = Path(name) if Path(name).exists() else bundled.get(name.removesuffix(SUFFIX) + SUFFIX)
    if file is None:
        names = ", ".join(sorted(each.removesuffix(SUFFIX) for each in bundled))
        raise ThreadtapError(f"{name!r} is neither a file nor a bundled jq program ({names})")
    try:
        return Transform(name, file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise ThreadtapError(f"cannot read the jq program {name}: {error}") from None


def load_transform(name: str) -> Transform:
    """A program that rewrites requests."""
    if (transform := load_program(name)).wants == "reply":
        raise ThreadtapError(f"{name} reads a reply, so it cannot rewrite a request; run it with `threadtap transform`")
    return transform
