"""The proxy's port, and who has it. Whatever listens there is sent Codex's credentials.

Any program can answer as threadtap does. So an answer counts only if the system says that a `threadtap serve` of
this user listens there.
"""

import contextlib
import os
import socket
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import msgspec

from threadtap.always_on.service import installed_service
from threadtap.proxy.settings import STATUS_PATH
from threadtap.wire.addresses import LOOPBACK

ANSWER_SECONDS = 5
LONGEST_ANSWER = 1 << 20


@dataclass
class ProxyState:
    """What `serve` says of itself. Any program on this machine may ask, so it holds nothing secret."""

    mode: str
    upstream: str
    routes: list[str]
    setup: str = ""  # the digest of the saved setup that it runs with, if any
    pid: int = field(default_factory=os.getpid)
    last_traffic: float | None = None
    has_brake: bool = False  # a proxy of an older release may still be running


def local_port(url: str) -> int | None:
    """The port, if the URL could be a proxy of ours."""
    try:
        parts = urlsplit(url)
        return parts.port if parts.scheme == "http" and parts.hostname in (LOOPBACK, "localhost") else None
    except ValueError:
        return None


def is_listening(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_connection((host, port), ANSWER_SECONDS).close()
    except OSError as error:
        return isinstance(error, TimeoutError)  # its queue is full
    return True


def serve_process(port: int) -> int | None:
    """The id of this user's `threadtap serve` that listens there."""
    import psutil

    user = psutil.Process().username()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if "serve" in words and any("threadtap" in word for word in words) and process.username() == user:
                sockets = process.net_connections("tcp4")
                if any(each.status == psutil.CONN_LISTEN and each.laddr == (LOOPBACK, port) for each in sockets):
                    return int(process.pid)
    return None


def is_taken(port: int) -> bool:
    """By a program that is neither the proxy nor its service manager."""
    service = installed_service()
    return is_listening(port) and not serve_process(port) and not (service and service.holds(port))


def ask_proxy(port: int) -> ProxyState | None:
    """None unless a `threadtap serve` answers there."""
    give_up, reply = time.monotonic() + ANSWER_SECONDS, b""
    try:
        with socket.create_connection((LOOPBACK, port), ANSWER_SECONDS) as connection:
            connection.sendall(f"GET {STATUS_PATH} HTTP/1.1\r\nhost: {LOOPBACK}\r\nconnection: close\r\n\r\n".encode())
            while time.monotonic() < give_up and (more := connection.recv(LONGEST_ANSWER - len(reply))):
                reply += more
        state = msgspec.json.decode(reply.partition(b"\r\n\r\n")[2], type=ProxyState)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
    return state if state.pid == serve_process(port) else None
