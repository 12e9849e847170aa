"""The record of what `enable` has changed in Codex's config.toml.

The file may hold keys, so no copy of it is kept: only the values that were replaced.
"""

import copy
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

from threadtap.errors import ThreadtapError
from threadtap.folders import config_folder, content_of
from threadtap.wire.jsondata import JsonObject, as_object, lookup

RECORD_NAME = "config-changes.json"


@dataclass(frozen=True)
class ConfigChange:
    key: tuple[str, ...]  # the tables, then the name
    ours: str  # in TOML
    theirs: str | None  # what it replaced, as they spelled it

    def holds_in(self, config: JsonObject) -> bool:
        """False once the user has changed or removed it."""
        return lookup(config, *self.key) == toml_value(self.ours)


@dataclass(frozen=True)
class Splice:
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class ConfigChanges:
    path: str
    changes: tuple[ConfigChange, ...]
    digest: str  # of the file as we wrote it
    way_back: tuple[Splice, ...] | None  # from that text to the one before it; None if there was no file

    @property
    def keys(self) -> list[tuple[str, ...]]:
        return [change.key for change in self.changes]

    def encoded(self) -> bytes:
        return orjson.dumps(asdict(self), option=orjson.OPT_INDENT_2)

    def in_force(self, config: JsonObject) -> list[ConfigChange]:
        return [change for change in self.changes if change.holds_in(config)]


def record_path() -> Path:
    return config_folder() / RECORD_NAME


def recorded_changes() -> ConfigChanges | None:
    if (content := content_of(record_path())) is None:
        return None
    try:
        saved = orjson.loads(content)
        changes = tuple(ConfigChange(tuple(each["key"]), each["ours"], each["theirs"]) for each in saved["changes"])
        way_back = None if saved["way_back"] is None else tuple(Splice(**each) for each in saved["way_back"])
        return ConfigChanges(saved["path"], changes, saved["digest"], way_back)
    except (ValueError, LookupError, TypeError):
        raise ThreadtapError(
            f"{record_path()} is damaged: delete it, and take threadtap's settings out of Codex's config.toml by hand"
        ) from None


def changes_in_force(path: Path, config: JsonObject) -> list[ConfigChange]:
    """`config` is what the file at `path` holds."""
    record = recorded_changes()
    return record.in_force(config) if record and Path(record.path).resolve() == path.resolve() else []


def without_changes(config: JsonObject, changes: list[ConfigChange]) -> JsonObject:
    theirs = copy.deepcopy(config)
    for change in changes:
        table = as_object(lookup(theirs, *change.key[:-1]))
        if change.theirs is None:
            del table[change.key[-1]]
        else:
            table[change.key[-1]] = toml_value(change.theirs)
    return theirs


def toml_value(text: str) -> object:
    return tomllib.loads(f"value = {text}")["value"]
