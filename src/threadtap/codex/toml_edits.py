"""Setting a key in a TOML text and taking it out again, so that all else stays as its author wrote it."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit

Key = Sequence[str]  # the tables, then the name
MARK = " # added by `threadtap enable`"
MARKED_HEADER = rf"^(\[[^\n]*\]){re.escape(MARK)}$"
NO_KEY_FOLLOWS = r"(?=(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*(?:\[|\Z))"


def written_value(text: str, key: Key) -> str | None:
    """As the text spells it, such as `'a'` or `"a"`."""
    found: Any = tomlkit.parse(text)
    for name in key:
        if not isinstance(found, dict) or name not in found:
            return None
        found = found[name]
    return str(tomlkit.item(found).as_string())


def with_value(text: str, key: Key, value: str) -> str:
    """`value` is TOML, and `text` ends with a line break unless it is empty."""
    document = tomlkit.parse(text)
    table: Any = document
    for name in key[:-1]:
        if name not in table:
            table[name] = {}
        table = table[name]
    table[key[-1]] = tomlkit.value(value)
    return _tidied(text, document.as_string())


def without_key(text: str, key: Key) -> str:
    """A table header that we added goes with its last key. The comments under it stay."""
    document = tomlkit.parse(text)
    table: Any = document
    for name in key[:-1]:
        table = table[name]
    del table[key[-1]]
    return re.sub(rf"(?:^\n)?{MARKED_HEADER}\n{NO_KEY_FOLLOWS}", "", document.as_string(), flags=re.M)


def without_marks(text: str) -> str:
    """For the lines that the user has made their own."""
    return re.sub(f"{re.escape(MARK)}$", "", text, flags=re.M)


def _tidied(before: str, after: str) -> str:
    """Marks the lines that tomlkit has inserted, and moves them to where a person would put them.

    To tomlkit, the comment above a header is the end of the table before it, so a new line parts the two.
    """
    old, new = before.split("\n")[:-1], after.split("\n")[:-1]
    at = next((index for index, line in enumerate(old) if line != new[index]), len(old))
    inserted = new[at : at + len(new) - len(old)]
    if not inserted or old[:at] + inserted + old[at:] != new:  # the change is within a line
        return after
    added = [line + MARK for line in inserted if line]
    is_table = added[0].startswith("[")
    if at < len(old) or not is_table:
        at = _above_comments(old, at)
    if is_table and at:
        added.insert(0, "")
    tidy = "".join(f"{line}\n" for line in old[:at] + added + old[at:])
    # What looked like a comment may have been the end of a long string.
    return tidy if _same_meaning(tidy, after) else after


def _above_comments(lines: list[str], at: int) -> int:
    """A comment that opens the file stays first, since it may be a title or a `#:schema` line."""
    top = at
    while top and lines[top - 1].lstrip().startswith("#"):
        top -= 1
    while top and not lines[top - 1].strip():
        top -= 1
    return top or at


def _same_meaning(text: str, other: str) -> bool:
    try:
        return tomllib.loads(text) == tomllib.loads(other)
    except tomllib.TOMLDecodeError:
        return False
