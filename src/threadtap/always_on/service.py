"""The user service that starts `serve` at login and restarts it: a systemd unit, or a launchd agent."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.folders import config_folder

# -P keeps a module in the service's working folder from being taken for ours.
COMMAND = (sys.executable, "-P", "-m", "threadtap", "serve", "--quiet")
# PATH is for asking Codex, which npm installs as a script.
PLAIN_VARIABLES = ("PATH", "PYTHONPATH")
PATH_VARIABLES = ("THREADTAP_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
MANAGER_SECONDS = 60
UNIT = """\
# Written by `threadtap enable`, and removed by `threadtap disable`.
[Unit]
Description=threadtap, the proxy that Codex points at
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart=always
RestartSec=2

[Install]
WantedBy=default.target
"""


class Service(ABC):
    manager: str
    program: str
    path: Path
    log: str  # where the user reads why it failed
    restart_command: str

    @abstractmethod
    def definition(self, variables: Mapping[str, str]) -> bytes: ...

    @abstractmethod
    def start(self) -> None:
        """From the file at `path`, now and at each login. It is not running."""

    @abstractmethod
    def restart(self) -> None:
        """From the file at `path`, which may have changed. It may be running."""

    @abstractmethod
    def stop(self) -> None:
        """Now and for later logins."""

    def _tell(self, *words: str) -> None:
        command = [self.program, *words]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=MANAGER_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ThreadtapError(f"`{' '.join(command)}` failed: {error}") from None
        if done.returncode:
            reason = " ".join(done.stderr.split()) or f"exit code {done.returncode}"
            raise ThreadtapError(f"`{' '.join(command)}` failed: {reason}")


class Systemd(Service):
    NAME = "threadtap.service"
    manager, program = "systemd", "systemctl"
    log = "`journalctl --user -u threadtap`"
    restart_command = "systemctl --user restart threadtap"

    def __init__(self) -> None:
        self.path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user", self.NAME)

    def definition(self, variables: Mapping[str, str]) -> bytes:
        command = " ".join([_quoted(COMMAND[0]), *COMMAND[1:]])
        environment = "\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items())
        return os.fsencode(UNIT.format(command=command, environment=environment))

    def start(self) -> None:
        self._tell("--user", "daemon-reload")
        self._tell("--user", "enable", "--now", self.NAME)

    def restart(self) -> None:
        self._tell("--user", "daemon-reload")
        self._tell("--user", "enable", self.NAME)
        self._tell("--user", "restart", self.NAME)

    def stop(self) -> None:
        self._tell("--user", "disable", "--now", self.NAME)


class Launchd(Service):
    LABEL = "threadtap"
    manager, program = "launchd", "launchctl"
    restart_command = f"launchctl kickstart -k gui/$UID/{LABEL}"

    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self.LABEL}.plist"
        self.log = str(config_folder() / "service.log")

    def definition(self, variables: Mapping[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self.LABEL,
                "ProgramArguments": list(COMMAND),
                "EnvironmentVariables": dict(variables),
                "RunAtLoad": True,
                "KeepAlive": True,
                "ThrottleInterval": 2,
                "ProcessType": "Interactive",  # otherwise launchd throttles its CPU and disk
                "StandardErrorPath": self.log,
            }
        )

    def start(self) -> None:
        self._tell("bootstrap", f"gui/{os.getuid()}", str(self.path))

    def restart(self) -> None:
        self.stop()
        self.start()

    def stop(self) -> None:
        """`bootout` fails for an agent that is not loaded, and can return before a loaded one has gone."""
        if not self._is_loaded():
            return
        self._tell("bootout", self._target)
        give_up = time.monotonic() + MANAGER_SECONDS
        while self._is_loaded() and time.monotonic() < give_up:
            time.sleep(0.2)

    @property
    def _target(self) -> str:
        return f"gui/{os.getuid()}/{self.LABEL}"

    def _is_loaded(self) -> bool:
        try:
            self._tell("print", self._target)
        except ThreadtapError:
            return False
        return True


def available_service() -> Service:
    for service in (Launchd(), Systemd()):
        if shutil.which(service.program):
            return service
    raise ThreadtapError("this system has neither systemd nor launchd: add --no-service, and run `threadtap serve`")


def installed_service() -> Service | None:
    return next((service for service in (Launchd(), Systemd()) if service.path.exists()), None)


def service_variables() -> dict[str, str]:
    """Those of this shell that `serve` needs, except any that hold a password."""
    proxies = [name for upper in PROXY_VARIABLES for name in (upper, upper.lower())]
    plain = [*PLAIN_VARIABLES, *(name for name in proxies if name not in proxies_with_passwords())]
    paths = {name: Path(os.environ[name]).expanduser() for name in PATH_VARIABLES if os.environ.get(name)}
    variables = {name: str(path.absolute()) for name, path in {"CODEX_HOME": codex_home(), **paths}.items()}
    return variables | {name: os.environ[name] for name in plain if os.environ.get(name)}


def proxies_with_passwords() -> list[str]:
    return [name for name, value in os.environ.items() if name.upper() in PROXY_VARIABLES and "@" in value]


def _quoted(word: str) -> str:
    """systemd reads JSON's escapes, and gives % a meaning of its own."""
    return json.dumps(word, ensure_ascii=False).replace("%", "%%")
