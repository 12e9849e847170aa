"""Codex's config.toml with threadtap's settings, and without them. Nothing here writes it."""

import hashlib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

import tomlkit

from threadtap.codex import toml_edits
from threadtap.codex.config_changes import ConfigChange, ConfigChanges, Splice, toml_value
from threadtap.errors import ThreadtapError
from threadtap.folders import content_of
from threadtap.wire.jsondata import JsonObject, lookup

Settings = Mapping[tuple[str, ...], str | int | bool]
BOM = "\ufeff"


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str | None  # None: there is no such file

    @classmethod
    def read(cls, path: Path) -> "ConfigFile":
        try:
            content = content_of(path)
            found = cls(path, None if content is None else content.decode())
            tomlkit.parse(found._plain_text)
        except ValueError as error:
            raise ThreadtapError(f"{path} is not valid TOML: {error}") from None
        return found

    @property
    def content(self) -> bytes | None:
        return None if self.text is None else self.text.encode()

    @property
    def config(self) -> JsonObject:
        """It holds secrets."""
        return tomlkit.parse(self._plain_text).unwrap()

    def with_settings(self, settings: Settings) -> tuple["ConfigFile", ConfigChanges]:
        text, changes, config = self._plain_text, [], self.config
        if tomlkit.parse(text).as_string() != text:
            raise ThreadtapError(f"{self.path} cannot be edited in its order: put its [[tables]] of one name together")
        for key, value in settings.items():
            if lookup(config, *key) != value:
                change = ConfigChange(key, tomlkit.item(value).as_string(), toml_edits.written_value(text, key))
                text = self._edited(text, change)
                changes.append(change)
        edited = self._with_plain_text(text) if changes else self
        way_back = None if self.text is None else tuple(_splices(edited.text or "", self.text))
        return edited, ConfigChanges(str(self.path), tuple(changes), edited._digest, way_back)

    def without(self, record: ConfigChanges | None) -> "ConfigFile":
        """The very bytes from before, if nobody has touched the file since. Otherwise their edits stay."""
        if record is None or self.text is None:
            return self
        if self._digest == record.digest:
            return replace(self, text=None if record.way_back is None else _spliced(self.text, record.way_back))
        text = self._plain_text
        for change in reversed(record.in_force(self.config)):
            if change.theirs is None:
                text = toml_edits.without_key(text, change.key)
            else:
                text = toml_edits.with_value(text, change.key, change.theirs)
        text = toml_edits.without_marks(text)
        return self if text == self._plain_text else self._with_plain_text(text)

    def _edited(self, text: str, change: ConfigChange) -> str:
        try:
            edited = toml_edits.with_value(text, change.key, change.ours)
            if lookup(tomllib.loads(edited), *change.key) == toml_value(change.ours):
                return edited
        except (ValueError, TypeError):
            pass
        raise ThreadtapError(f"cannot add {'.'.join(change.key)} to {self.path}: set it there yourself, and try again")

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.content or b"").hexdigest()

    @property
    def _has_crlf(self) -> bool:
        text = self.text or ""
        return 0 < text.count("\r\n") == text.count("\n")

    @property
    def _plain_text(self) -> str:
        """With no BOM, and with each line ended by the one line break that tomlkit writes."""
        text = (self.text or "").removeprefix(BOM)
        if self._has_crlf:
            text = text.replace("\r\n", "\n")
        return text if text.endswith("\n") or not text else f"{text}\n"

    def _with_plain_text(self, text: str) -> "ConfigFile":
        if self._has_crlf:
            text = text.replace("\n", "\r\n")
        return replace(self, text=BOM + text if (self.text or "").startswith(BOM) else text)


def _splices(edited: str, original: str) -> Iterator[Splice]:
    """Compares lines, then the characters of those that differ: a changed line may also hold a key."""
    new, old = edited.splitlines(keepends=True), original.splitlines(keepends=True)
    for kind, first, last, old_first, old_last in SequenceMatcher(None, new, old, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        offset = sum(map(len, new[:first]))
        ours, theirs = "".join(new[first:last]), "".join(old[old_first:old_last])
        for kind, start, end, old_start, old_end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
            if kind != "equal":
                yield Splice(offset + start, offset + end, theirs[old_start:old_end])


def _spliced(text: str, splices: tuple[Splice, ...]) -> str:
    for splice in reversed(splices):
        text = text[: splice.start] + splice.text + text[splice.end :]
    return text
