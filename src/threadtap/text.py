"""Text for people: made harmless, shortened and counted. And the ages that they write."""

import re
import sys
from collections.abc import Iterable
from datetime import datetime

from threadtap.errors import ThreadtapError

# C0 and C1 controls except tab and newline, and the marks that reorder text.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
AGE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(h|hours?|d|days?|w|weeks?)\s*", re.I)
LATEST_TIME = 1e11  # within what every date library can show
SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}


def inert(text: str) -> str:
    """Control characters as visible escapes, which are also valid inside a JSON string."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def in_a_line(text: str, longest: int = sys.maxsize) -> str:
    return clipped(" ".join(text.split()), longest)


def clock(seconds: float) -> str:
    """Local time; empty where a file has no time, or an impossible one."""
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}" if 0 < seconds < LATEST_TIME else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sized(size: int) -> str:
    """A number of bytes."""
    if size >= 1_000_000_000:
        return f"{size / 1e9:,.1f} GB"
    return f"{size // 1_000_000} MB" if size >= 10_000_000 else f"{size // 1000:,} kB"


def age_in_seconds(age: str, option: str) -> float:
    """`option` is where the user wrote it, for the error."""
    if not (found := AGE.fullmatch(age)):
        raise ThreadtapError(f"{option} takes hours, days or weeks, such as 12h, 30d or 8w, not {age!r}")
    return float(found[1]) * SECONDS[found[2][0].lower()]


def merged_spans(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """In order, with those that overlap as one."""
    result: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result
