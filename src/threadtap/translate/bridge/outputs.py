"""The outputs of a script's cells, joined into the one output that the model expects."""

import re

from threadtap.translate.bridge.cells import PAUSED
from threadtap.wire.items import text_part
from threadtap.wire.jsondata import JsonObject, as_objects, as_text
from threadtap.wire.phrases import SCRIPT_ERROR, WALL_TIME

PAUSE_ERROR = re.compile(rf"\n?{re.escape(SCRIPT_ERROR + PAUSED)}\Z")


def parts_of(output: JsonObject) -> list[JsonObject]:
    """A heading, then what the script printed."""
    value = output.get("output")
    return [text_part(value)] if isinstance(value, str) else as_objects(value) or [text_part("")]


def heading_of(output: JsonObject) -> str:
    return as_text(parts_of(output)[0].get("text"))


def seconds_in(output: JsonObject) -> float:
    found = WALL_TIME.search(heading_of(output))
    return float(found[0]) if found else 0


def ends_in_pause(output: JsonObject) -> bool:
    return as_text(parts_of(output)[-1].get("text")).endswith(SCRIPT_ERROR + PAUSED)


def printed_before_pause(output: JsonObject) -> list[JsonObject]:
    """Codex may have merged the pause's message into the text before it, while cutting that to size."""
    parts = parts_of(output)[1:]
    rest = PAUSE_ERROR.sub("", as_text(parts[-1].get("text"))) if parts else ""
    return parts[:-1] + ([text_part(rest)] if rest else [])


def joined(earlier: list[JsonObject], last: list[JsonObject], seconds: float) -> str | list[JsonObject]:
    """As Codex does, gives a bare string when nothing was printed."""
    heading = WALL_TIME.sub(f"{seconds:.1f}", as_text(last[0].get("text")), count=1)
    printed = [*earlier, *last[1:]]
    return [text_part(heading), *printed] if printed else heading
