"""What changed: between Codex's side and the server's, and since the thread's previous request."""

from dataclasses import dataclass

from threadtap.analysis.diff import Change, diff_sides
from threadtap.viewer.requests import ReadSide
from threadtap.wire.events import usage
from threadtap.wire.exchange import Side
from threadtap.wire.jsondata import as_objects

FRAMING = ("content-length", "transfer-encoding")  # these follow from the body, and are no change of their own
USAGE = ("input", "cached", "output")


@dataclass(frozen=True, slots=True)
class Rewrites:
    settings: list[Change]  # headers, parameters and tools
    items: list[Change]
    reply: list[Change]


def rewrites(client: ReadSide, server: ReadSide, *, only_gained: bool) -> Rewrites:
    sides = (each.with_history(each.gained if only_gained else as_objects(each.history)) for each in (client, server))
    changes = _real_changes(*sides)
    reply = [change for change in changes if change.section == "reply"]
    if server.is_chat:  # its chunks hold no items to compare
        reply = [change for change in reply if change.name == "status"]
    told, used = (dict(zip(USAGE, usage(each.side.reply), strict=True)) for each in (client, server))
    return Rewrites(
        settings=[change for change in changes if change.section not in ("item", "reply")],
        items=[change for change in changes if change.section == "item"],
        reply=reply + [Change("reply", "changed", "usage", told, used)] * (told != used),
    )


def changes_since(earlier: ReadSide, later: ReadSide) -> list[Change]:
    """`later` was read against `earlier`."""
    before = earlier.with_history([] if later.extends else as_objects(earlier.history))
    return _real_changes(Side(before.request), Side(later.with_history(later.gained).request))


def _real_changes(before: Side, after: Side) -> list[Change]:
    return [each for each in diff_sides(before, after) if each.section != "header" or each.name not in FRAMING]
