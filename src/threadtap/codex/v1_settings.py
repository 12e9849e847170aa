"""The settings that make a V2 Codex behave as V1 does, where the proxy cannot."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from threadtap.codex.arguments import as_flags
from threadtap.codex.binary import attempt
from threadtap.wire.jsondata import JsonObject, lookup, to_json


@dataclass(frozen=True)
class Setting:
    key: str
    value: bool | int | str
    purpose: str
    rivals: tuple[str, ...] = ()  # other keys with which a user decides the same thing

    def __str__(self) -> str:
        """As `-c` takes it."""
        return f"{self.key}={to_json(self.value)}"

    def users_choice(self, config: JsonObject) -> str:
        """The `key=value` with which the user has decided this already, or nothing."""
        for key in (self.key, *self.rivals):
            value = lookup(config, *key.split("."))
            if value is not None:
                return f"{key}={to_json(value)}"
        return ""


# V2 follows this key too. Its own key would make Codex 0.146 forget a `multi_agent_v2 = true`.
SIX_CHILDREN = Setting(
    "agents.max_concurrent_threads_per_session",
    6,
    "allows six children, as V1 does",
    rivals=("agents.max_threads", "features.multi_agent_v2.max_concurrent_threads_per_session"),
)
WHOLE_REPLIES = Setting(
    "features.defer_mailbox_preemption", True, "keeps a child's answer from cutting off its parent's reply"
)
V1_SETTINGS = (SIX_CHILDREN, WHOLE_REPLIES)


def settings_to_add(codex: Path, config: JsonObject, wanted: Sequence[Setting] = V1_SETTINGS) -> list[Setting]:
    """Those that this binary has, and that the user's `config` leaves open."""
    return [setting for setting in wanted if not setting.users_choice(config) and _has(codex, setting)]


def _has(codex: Path, setting: Setting) -> bool:
    """Tries it, since a release refuses to start with some unknown keys and ignores others."""
    # In an empty home, the setting is the only thing that can fail, and there is no login to go online with.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = {**os.environ, "CODEX_HOME": home}
        listing = attempt(codex, "features", "list", *as_flags([str(setting)]), environment=environment)
    if listing.returncode:
        return False
    table, _, name = setting.key.partition(".")
    if table != "features":
        return True
    rows = [line.split() for line in listing.stdout.splitlines()]  # a name, a stage and a state
    return any(row[:1] == [name] and "removed" not in row for row in rows)
