"""The meters of a ChatGPT plan, which the server states beside a reply. They cover the whole account."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from threadtap.text import LATEST_TIME
from threadtap.wire.jsondata import JsonObject, as_object, as_text

EVENT = "codex.rate_limits"
PLANS_OWN_LIMIT = "codex"  # some models have a further limit, under another name
WINDOWS = ("primary", "secondary")
HEADER = re.compile(r"x-(codex(?:-[a-z0-9]+)*?)-(primary|secondary)-(used-percent|window-minutes|reset-at)")
UNITS = ((1440, "day"), (60, "hour"), (1, "minute"))
SAME_RESET_SECONDS = 600  # a server's time of reset wavers a little


@dataclass(frozen=True, slots=True)
class Meter:
    used_percent: float
    window_minutes: int | None
    resets_at: int | None  # Unix seconds
    limit: str = PLANS_OWN_LIMIT

    @property
    def name(self) -> str:
        limit = "" if self.limit == PLANS_OWN_LIMIT else f" for {self.limit}"
        return f"The plan's {window_name(self.window_minutes)} window{limit}"

    def as_json(self) -> JsonObject:
        named = {} if self.limit == PLANS_OWN_LIMIT else {"limit": self.limit}
        stated = {"window_minutes": self.window_minutes, "used_percent": self.used_percent}
        return stated | {"resets_at": self.resets_at} | named


def meters_in_events(events: Sequence[JsonObject]) -> list[Meter]:
    """The last word on each window."""
    windows: dict[tuple[str, str], JsonObject] = {}
    for event in events:
        if event.get("type") == EVENT:
            limit = as_text(event.get("metered_limit_name") or event.get("limit_name")) or PLANS_OWN_LIMIT
            stated = as_object(event.get("rate_limits"))
            windows |= {(limit, name): as_object(stated.get(name)) for name in WINDOWS}
    return _meters(windows)


def meters_in_headers(headers: Iterable[tuple[str, str]]) -> list[Meter]:
    windows: dict[tuple[str, str], JsonObject] = {}
    for name, value in headers:
        if found := HEADER.fullmatch(name.lower()):
            limit, window, field = found.groups()
            windows.setdefault((limit, window), {})[field.replace("-", "_")] = value
    return _meters(windows)


def _meters(windows: dict[tuple[str, str], JsonObject]) -> list[Meter]:
    meters = []
    for (limit, _), stated in windows.items():
        used = _number(stated.get("used_percent"))
        minutes = int(_number(stated.get("window_minutes")) or 0)
        resets_at = int(_number(stated.get("reset_at")) or 0)
        if used is not None and (used or minutes or resets_at):  # all zeros stand for a window that the plan lacks
            meters.append(Meter(used, minutes or None, resets_at or None, limit.lower().replace("-", "_")))
    return meters


def _number(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if 0 <= number < LATEST_TIME else None


def window_name(minutes: int | None) -> str:
    """Such as `5-hour`."""
    if not minutes:
        return "unnamed"
    length, unit = next((length, unit) for length, unit in UNITS if minutes % length == 0)
    return f"{minutes // length}-{unit}"
