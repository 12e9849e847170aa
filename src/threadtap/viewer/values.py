"""An item or a tool as the page shows it."""

import re

from threadtap.analysis.item_text import item_text, item_title
from threadtap.analysis.tokens import Sighting, item_tokens, masked
from threadtap.store.search_index import searchable_text
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.items import text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text
from threadtap.wire.phrases import SETTING_OPENINGS
from threadtap.wire.placeholders import opens_with
from threadtap.wire.tools import TOOL_LIST_ITEMS

PART_LISTS = ("content", "output")
# Only pictures that the capture itself holds, in forms that cannot run anything.
PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")


def value_json(value: JsonObject) -> JsonObject:
    parts = [part for name in PART_LISTS for part in as_objects(value.get(name))]
    images = [_picture(part) for part in parts if part.get("type") == "input_image"]
    value = _without_pictures(value) if any(images) else value
    return {
        "title": item_title(value),
        "text": value_text(value),
        "json": masked(value),
        "images": images,
        "tokens": [token_json(sighting) for sighting in item_tokens(value)],
        "bridge": is_bridge_item(value),
        "preamble": _is_preamble(value),
    }


def value_text(value: JsonObject) -> str:
    is_tool = "description" in value
    return searchable_text(value) if is_tool else item_text(value)


def token_json(sighting: Sighting) -> JsonObject:
    return sighting.token.as_json() | {"position": sighting.position, "holder": sighting.holder}


def is_bridge_item(item: object) -> bool:
    return as_text(as_object(item).get("call_id")).startswith(PROXY_CALL)


def _is_preamble(item: JsonObject) -> bool:
    is_setting = item.get("role") == "user" and opens_with(text_of(item), SETTING_OPENINGS)
    is_instruction = item.get("role") in ("developer", "system") or item.get("type") == "instructions"
    return is_setting or is_instruction or item.get("type") in TOOL_LIST_ITEMS


def _picture(part: object) -> str:
    url = as_text(as_object(part).get("image_url"))
    return url if PICTURE.fullmatch(url) else ""


def _without_pictures(item: JsonObject) -> JsonObject:
    """Base64 is long, and is full of runs that look like tokens."""

    def short(part: JsonObject) -> JsonObject:
        url = _picture(part)
        return part | {"image_url": f"{url.partition(',')[0]},… ({len(url):,} characters)"} if url else part

    return item | {name: list(map(short, item[name])) for name in PART_LISTS if isinstance(item.get(name), list)}
