"""What `enable` saves, and `serve`, `run` and `status` read."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from threadtap.always_on.logins import SavedLogin
from threadtap.codex.config import codex_home
from threadtap.codex.destination import Destination
from threadtap.errors import ThreadtapError
from threadtap.folders import as_saved, config_folder, dotenv_lines, read_saved
from threadtap.providers.routes import Routes
from threadtap.store.retention import Retention
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.credentials import public_url
from threadtap.wire.exchange import Mode

DEFAULT_PORT = 8741


@dataclass(frozen=True)
class Options:
    """As the user gives them on the command line. Paths are absolute."""

    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = DEFAULT_PORT
    mode: Mode = "v1"
    keep: Literal["everything", "redacted", "nothing"] = "everything"
    routes: str | None = None
    max_age: str | None = None
    max_size: str | None = None
    upstream_proxy: str | None = None
    upstream_ca: str | None = None
    codex: str | None = None
    service: bool = True
    limits: str | msgspec.UnsetType = msgspec.UNSET  # then left out of the saved file, whose digest so stays the same

    def given(self, **options: Any) -> "Options":
        """With each of these that is not None."""
        chosen = {name: _as_option(value) for name, value in options.items() if value is not None}
        if chosen.get("mode") == "observe":  # it cannot route, so saved routes are set aside
            chosen.setdefault("routes", None)
        return replace(self, **chosen)

    @property
    def retention(self) -> Retention:
        return Retention.parse(self.max_age, self.max_size)


@dataclass(frozen=True)
class Setup:
    options: Options
    upstream: str
    is_upstream_named: bool  # with --upstream
    found_url: str  # where Codex's own settings pointed
    codex_home: str
    provider: str
    login: SavedLogin

    @property
    def base_url(self) -> str:
        """What Codex is pointed at."""
        return f"http://{LOOPBACK}:{self.options.port}{urlsplit(self.upstream).path.rstrip('/')}"

    @property
    def config_path(self) -> Path:
        return Path(self.codex_home, "config.toml")

    @property
    def is_for_this_codex(self) -> bool:
        return Path(self.codex_home).resolve() == codex_home().resolve()

    def digest_with(self, routes: Routes) -> str:
        """By this, a running proxy says what it was started with. A route's `repr` has no secrets."""
        return hashlib.sha256(as_saved(self) + repr(routes).encode()).hexdigest()[:16]

    def named_upstream_for(self, destination: Destination) -> str | None:
        """The upstream that the user named, as long as Codex has the provider and the login that it was named for."""
        is_same_place = (destination.provider, public_url(destination.base_url)) == (self.provider, self.found_url)
        still_holds = self.is_upstream_named and is_same_place and self.login.fits(destination.login)
        return self.upstream if still_holds else None


def setup_path() -> Path:
    return config_folder() / "enabled.json"


def variables_path() -> Path:
    return config_folder() / "service.env"


def saved_setup() -> Setup | None:
    return read_saved(setup_path(), Setup, "run `threadtap disable`, then `threadtap enable`")


def setup_of_this_codex() -> Setup | None:
    """None also where CODEX_HOME names another Codex than the enabled one."""
    setup = saved_setup()
    return setup if setup and setup.is_for_this_codex else None


def saved_options(setup: Setup | None) -> Options:
    return setup.options if setup else Options()


def users_variables() -> dict[str, str]:
    """A service has none of the shell's variables, and we store no key. So the user may list them in a file."""
    lines = dotenv_lines(variables_path())
    for line in lines:
        if line.error or (line.key and (line.value is None or not line.key.isidentifier())):
            written = line.original.string  # with the blank lines before it
            number = line.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise ThreadtapError(f"{variables_path()}, line {number}: write NAME=value")
    return {line.key: line.value or "" for line in lines if line.key}


def load_users_variables() -> None:
    """Only for a process that starts no agent, whose commands would inherit them."""
    for name, value in users_variables().items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def borrowing_users_variables() -> Iterator[None]:
    lent = users_variables().keys() - os.environ.keys()
    load_users_variables()
    try:
        yield
    finally:
        for name in lent:
            del os.environ[name]


def enter_setup(setup: Setup) -> None:
    """Gives this process the service's view, from whichever shell it was started."""
    os.environ["CODEX_HOME"] = setup.codex_home
    load_users_variables()


def _as_option(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value.absolute())
    return value.value if isinstance(value, Enum) else value
