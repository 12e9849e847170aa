"""The user service that keeps `serve` running: a systemd unit, or a launchd agent.

The manager itself listens on the port, and hands its socket to each `serve` that it starts. So no other program can
take the port while the proxy restarts.
"""

import ctypes
import json
import os
import plistlib
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.folders import config_folder, content_of, replace_file
from threadtap.log import log
from threadtap.text import in_a_line
from threadtap.wire.addresses import LOOPBACK

# -P keeps a module in the service's working folder from being taken for ours.
ARGUMENTS = ("-P", "-m", "threadtap", "serve", "--quiet")
# PATH is for asking Codex, which npm installs as a script.
PLAIN_VARIABLES = ("PATH", "PYTHONPATH")
PATH_VARIABLES = ("THREADTAP_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE")
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
MANAGER_SECONDS = 60
SYSTEMD_SOCKET = 3  # the first descriptor that systemd hands over
LAUNCHD_SOCKET = "Listeners"
SERVICE_UNIT = """\
# Written by `threadtap enable`, and removed by `threadtap disable`.
[Unit]
Description=threadtap, the proxy that Codex points at
Wants=threadtap.socket
After=threadtap.socket
PartOf=threadtap.socket
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart=always
RestartSec=2

[Install]
WantedBy=default.target
"""
SOCKET_UNIT = """\
# Written by `threadtap enable`, and removed by `threadtap disable`.
[Unit]
Description=The port of threadtap

[Socket]
ListenStream=127.0.0.1:{port}
# If the proxy cannot start, calls fail and do not wait, and the port is still held.
FlushPending=yes
TriggerLimitIntervalSec=0

[Install]
WantedBy=sockets.target
"""


class Systemd:
    manager, program = "systemd", "systemctl"
    log = "`journalctl --user -u threadtap`"
    restart_command = "systemctl --user restart threadtap"

    def __init__(self) -> None:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")
        self.paths = [folder / "threadtap.socket", folder / "threadtap.service"]

    def files(self, port: int) -> list[bytes]:
        """What `paths` must hold."""
        # systemd refuses a program whose path has a quotation mark or the like, but takes any path as an argument.
        if re.fullmatch(r"[\w/ .+@%-]+", sys.executable):
            program = [sys.executable]
        else:
            program = ["/bin/sh", "-c", 'exec "$@"', "sh", sys.executable.replace("$", "$$")]
        command = " ".join([*map(_quoted, program), *ARGUMENTS])
        environment = "\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in _variables().items())
        units = [SOCKET_UNIT.format(port=port), SERVICE_UNIT.format(command=command, environment=environment)]
        return [unit.encode() for unit in units]

    def start(self, port: int) -> None:
        """From its files, now and at each login. It may be running from earlier ones."""
        if not self.holds(port):  # a socket that is reloaded with another port stays active, and listens nowhere
            _try_to_run("systemctl", "--user", "stop", "threadtap.socket")
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", *self._units)
        _run("systemctl", "--user", "restart", "threadtap.service")

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", *self._units)

    def holds(self, port: int) -> bool:
        """Whether the manager listens there, whatever has become of `serve`."""
        said = _try_to_run("systemctl", "--user", "show", "--property=ActiveState,Listen", "threadtap.socket") or ""
        return "ActiveState=active" in said and f"{LOOPBACK}:{port} " in said

    def outlive_logins(self, is_wanted: bool) -> None:
        """This is linger. It holds for all of the user's services, so we switch it off only if we switched it on."""
        user, note = str(os.getuid()), config_folder() / "linger"
        try:
            if is_wanted and "yes" not in (_try_to_run("loginctl", "show-user", user, "--property=Linger") or ""):
                _run("loginctl", "--no-ask-password", "enable-linger", user)
                replace_file(note, b"`threadtap enable` switched linger on, and `threadtap disable` switches it off.\n")
                log.warning("switched on systemd's linger, so that the proxy also runs while you are logged out")
            elif not is_wanted and content_of(note):
                replace_file(note, None)
                _run("loginctl", "--no-ask-password", "disable-linger", user)
        except ThreadtapError as error:
            fix = f"The proxy runs only while you are logged in, until you run `sudo loginctl enable-linger {user}`"
            log.warning(f"{error}. {fix}" if is_wanted else str(error))

    @property
    def _units(self) -> list[str]:
        return [path.name for path in self.paths if path.exists()]


class Launchd:
    manager, program = "launchd", "launchctl"
    restart_command = "launchctl kickstart -k gui/$UID/threadtap"

    def __init__(self) -> None:
        self.paths = [Path.home() / "Library" / "LaunchAgents" / "threadtap.plist"]
        self.log = str(config_folder() / "service.log")

    def files(self, port: int) -> list[bytes]:
        agent = {
            "Label": "threadtap",
            "ProgramArguments": [sys.executable, *ARGUMENTS],
            "EnvironmentVariables": _variables(),
            "Sockets": {LAUNCHD_SOCKET: {"SockFamily": "IPv4", "SockNodeName": LOOPBACK, "SockServiceName": str(port)}},
            "RunAtLoad": True,
            "KeepAlive": True,
            "ThrottleInterval": 2,
            "ProcessType": "Interactive",  # otherwise launchd throttles its CPU and disk
            "StandardErrorPath": self.log,
        }
        return [plistlib.dumps(agent)]

    def start(self, port: int) -> None:
        self.stop()
        _run("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.paths[0]))

    def stop(self) -> None:
        """`bootout` fails for an agent that is not loaded, and can return before a loaded one has gone."""
        if self._is_loaded():
            _run("launchctl", "bootout", f"gui/{os.getuid()}/threadtap")
        give_up = time.monotonic() + MANAGER_SECONDS
        while self._is_loaded() and time.monotonic() < give_up:
            time.sleep(0.2)

    def holds(self, port: int) -> bool:
        return f"<string>{port}</string>".encode() in self.paths[0].read_bytes() and self._is_loaded()

    def outlive_logins(self, is_wanted: bool) -> None:
        """launchd runs an agent only while its user is logged in."""

    def _is_loaded(self) -> bool:
        return _try_to_run("launchctl", "print", f"gui/{os.getuid()}/threadtap") is not None


Service = Systemd | Launchd


def available_service() -> Service:
    for service in (Launchd(), Systemd()):
        if shutil.which(service.program):
            return service
    raise ThreadtapError("this system has neither systemd nor launchd: add --no-service, and run `threadtap serve`")


def installed_service() -> Service | None:
    services: list[Service] = [Launchd(), Systemd()]
    return next((service for service in services if any(map(Path.exists, service.paths))), None)


def managers_socket() -> socket.socket | None:
    """The listening socket that the manager has handed to this process, as sd_listen_fds(3) and launch(3) describe."""
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        descriptor = SYSTEMD_SOCKET
    elif sys.platform == "darwin":
        descriptors, count = ctypes.POINTER(ctypes.c_int)(), ctypes.c_size_t()
        activate = ctypes.CDLL(None).launch_activate_socket
        if activate(LAUNCHD_SOCKET.encode(), ctypes.byref(descriptors), ctypes.byref(count)) or not count.value:
            return None
        descriptor = descriptors[0]
    else:
        return None
    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    if listener.type != socket.SOCK_STREAM or listener.getsockname()[:1] != (LOOPBACK,):
        raise ThreadtapError(
            f"the service manager must listen on a TCP port of {LOOPBACK}, not {listener.getsockname()}"
        )
    return listener


def proxies_with_passwords() -> list[str]:
    return [name for name, value in os.environ.items() if name.upper() in PROXY_VARIABLES and "@" in value]


def _variables() -> dict[str, str]:
    """Those of this shell that `serve` needs, except any that hold a password."""
    proxies = [name for upper in PROXY_VARIABLES for name in (upper, upper.lower())]
    plain = [*PLAIN_VARIABLES, *(name for name in proxies if name not in proxies_with_passwords())]
    paths = {name: Path(os.environ[name]).expanduser() for name in PATH_VARIABLES if os.environ.get(name)}
    variables = {name: str(path.absolute()) for name, path in {"CODEX_HOME": codex_home(), **paths}.items()}
    return variables | {name: os.environ[name] for name in plain if os.environ.get(name)}


def _quoted(word: str) -> str:
    """systemd reads JSON's escapes and `\\xff` for a byte that is not UTF-8, and gives % a meaning of its own."""
    return os.fsencode(json.dumps(word, ensure_ascii=False)).decode(errors="backslashreplace").replace("%", "%%")


def _run(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=MANAGER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ThreadtapError(f"`{' '.join(command)}` failed: {error}") from None
    if done.returncode:
        reason = in_a_line(done.stderr) or f"exit code {done.returncode}"
        raise ThreadtapError(f"`{' '.join(command)}` failed: {reason}")
    return done.stdout


def _try_to_run(*command: str) -> str | None:
    """None if it fails."""
    try:
        return _run(*command)
    except ThreadtapError:
        return None
