"""Everything that commands print goes through here, so that captured text cannot steer the terminal."""

import re
import sys
from collections.abc import Iterable

import orjson

# C0 and C1 controls except tab and newline, and the marks that reorder text.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Control characters as visible escapes, which are also valid inside a JSON string."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str = "", *, stderr: bool = False) -> None:
    print(inert(text), file=sys.stderr if stderr else sys.stdout, flush=True)


def warn(text: str) -> None:
    say(f"threadtap: {text}", stderr=True)


def say_json_lines(records: Iterable[object]) -> None:
    for record in records:
        say(orjson.dumps(record).decode())
