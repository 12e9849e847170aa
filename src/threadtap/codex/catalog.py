"""The model catalog, whose `multi_agent_version` gives each model its default."""

from collections.abc import Mapping
from pathlib import Path

from threadtap.codex.binary import ask
from threadtap.wire.jsondata import JsonObject, as_objects, parse_object

VERSION = "multi_agent_version"


def bundled_catalog(codex: Path, environment: Mapping[str, str] | None = None) -> JsonObject:
    return parse_object(ask(codex, "debug", "models", "--bundled", environment=environment), "Codex's model catalog")


def v2_models(catalog: JsonObject) -> list[str]:
    return [str(model.get("slug")) for model in as_objects(catalog.get("models")) if model.get(VERSION) == "v2"]


def with_v1_pinned(catalog: JsonObject) -> JsonObject:
    models = as_objects(catalog.get("models"))
    return {
        **catalog,
        "models": [{**model, VERSION: "v1"} if model.get(VERSION) == "v2" else model for model in models],
    }
