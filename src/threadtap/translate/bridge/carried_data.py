"""Data that rides in Codex's history, so that a restarted proxy needs nothing else.

Listing the agents under a path that does not exist is a silent no-op, so the path is free to carry the data.
"""

import base64
import binascii
import zlib

import orjson

from threadtap.errors import ThreadtapError
from threadtap.translate.bridge.steps import BridgeStep
from threadtap.wire.compression import decompress
from threadtap.wire.jsondata import JsonObject, as_text, embedded_object, to_json

TOOL = "list_agents"
PATH = "/root/threadtap_"


def carrying(data: JsonObject) -> str:
    """The arguments of a call that carries `data`. A path may hold only lower-case letters, digits and `_`."""
    packed = base64.b32encode(zlib.compress(orjson.dumps(data))).decode().lower().replace("=", "_")
    return to_json({"path_prefix": PATH + packed})


def carrying_call(step: BridgeStep, namespace: str, data: JsonObject) -> JsonObject:
    where = {"name": TOOL, "namespace": namespace, "call_id": step.call_id}
    return {"type": "function_call", **where, "arguments": carrying(data)}


def carried(call: JsonObject) -> JsonObject:
    """Empty for any other call."""
    path = as_text(embedded_object(call.get("arguments")).get("path_prefix")) if call.get("name") == TOOL else ""
    if not path.startswith(PATH):
        return {}
    try:
        return embedded_object(decompress(base64.b32decode(path[len(PATH) :].upper().replace("_", "=")), "deflate"))
    except (binascii.Error, ValueError, ThreadtapError):
        return {}  # an agent whose name starts the same way
