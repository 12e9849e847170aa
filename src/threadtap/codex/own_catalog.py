"""The model catalog that Codex has now, and the one that threadtap gives it in its place."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadtap.codex.binary import codex_version
from threadtap.codex.catalog import SETTING, bundled_catalog, with_v1_pinned
from threadtap.codex.config import codex_home
from threadtap.codex.launch import UsersCodex
from threadtap.errors import ThreadtapError
from threadtap.folders import config_folder, content_of
from threadtap.wire.jsondata import JsonObject, as_objects, as_text, embedded_object, parse_object

Extension = Callable[[JsonObject], JsonObject]


@dataclass(frozen=True)
class UsersCatalog:
    content: JsonObject
    source: str  # as a sentence names it


def catalog_path() -> Path:
    """The copy that `enable` points Codex at."""
    return config_folder() / "models.json"


def present_catalog(codex: UsersCodex) -> UsersCatalog:
    """The one that a plain `codex` reads."""
    if SETTING in codex.set_by_enable:
        return UsersCatalog(parse_object(catalog_path().read_bytes(), str(catalog_path())), "threadtap's catalog")
    return users_catalog(codex)


def users_catalog(codex: UsersCodex) -> UsersCatalog:
    if named := as_text(codex.config.get(SETTING)):
        path = codex_home() / Path(named).expanduser()
        if (content := content_of(path)) is None:
            raise ThreadtapError(f"{path}, which Codex's {SETTING} names, does not exist")
        return UsersCatalog(parse_object(content, str(path)), f"the catalog {path}")
    if models := _fetched_models(codex):
        return UsersCatalog({"models": models}, "the catalog that Codex last fetched")
    return UsersCatalog(bundled_catalog(codex.binary), "the bundled catalog")


def own_catalog(codex: UsersCodex, *, pin_v1: bool, extend: Extension | None = None) -> JsonObject | None:
    """None where Codex's own will do. V1 is pinned last, so that it holds for the added models too."""
    if not pin_v1 and extend is None:
        return None
    catalog = users_catalog(codex).content
    if extend:
        catalog = extend(catalog)
    return with_v1_pinned(catalog) if pin_v1 else catalog


def _fetched_models(codex: UsersCodex) -> list[JsonObject]:
    """Those of the user's ChatGPT plan. Codex does not use what another release has fetched."""
    if codex.destination.login != "chatgpt":
        return []
    cache = embedded_object(content_of(codex_home() / "models_cache.json") or b"")
    fetched_by = cache.get("client_version")
    if fetched_by and fetched_by != codex_version(codex.binary).partition("-")[0]:
        return []
    return as_objects(cache.get("models"))
