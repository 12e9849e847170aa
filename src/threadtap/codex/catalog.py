"""The model catalog, whose `multi_agent_version` gives each model its default."""

from pathlib import Path

from threadtap.codex.binary import Environment, ask
from threadtap.wire.jsondata import JsonObject, as_objects, as_text, parse_object, to_json

VERSION = "multi_agent_version"
SETTING = "model_catalog_json"


def bundled_catalog(codex: Path, environment: Environment = None) -> JsonObject:
    return parse_object(ask(codex, "debug", "models", "--bundled", environment=environment), "Codex's model catalog")


def find_model(catalog: JsonObject, name: str) -> JsonObject:
    """As in Codex: the longest slug that starts the name, also after a `vendor/`. Empty if there is none."""
    names = (name, name.partition("/")[2])
    fitting = [model for model in _models(catalog) if any(each.startswith(_slug(model)) for each in names)]
    return max(fitting, key=lambda model: len(_slug(model)), default={})


def default_model(catalog: JsonObject) -> str:
    listed = [model for model in _models(catalog) if model.get("visibility") == "list"]
    return _slug(min(listed, key=lambda model: model.get("priority", 0), default={}))


def v2_models(catalog: JsonObject) -> list[str]:
    return [_slug(model) for model in _models(catalog) if model.get(VERSION) == "v2"]


def with_v1_pinned(catalog: JsonObject) -> JsonObject:
    models = [{**model, VERSION: "v1"} if model.get(VERSION) == "v2" else model for model in _models(catalog)]
    return {**catalog, "models": models}


def write_catalog(catalog: JsonObject, path: Path) -> str:
    """Returns the setting that uses the file."""
    path.write_text(to_json(catalog), encoding="utf-8")
    return catalog_setting(path)


def catalog_setting(path: Path) -> str:
    return f"{SETTING}={to_json(str(path.absolute()))}"


def write_v1_catalog(catalog: JsonObject, path: Path) -> str:
    return write_catalog(with_v1_pinned(catalog), path)


def _models(catalog: JsonObject) -> list[JsonObject]:
    return as_objects(catalog.get("models"))


def _slug(model: JsonObject) -> str:
    return as_text(model.get("slug"))
