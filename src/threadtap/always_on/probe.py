"""Asking what listens on a loopback port."""

import contextlib
import http.client
import os
import socket
from dataclasses import dataclass, field, fields
from urllib.parse import urlsplit

from threadtap.codex.environment import LOOPBACK
from threadtap.proxy.settings import STATUS_PATH
from threadtap.wire.jsondata import embedded_object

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
    except OSError:
        return False
    return True


def ask_proxy(port: int) -> ProxyState | None:
    """None unless a `threadtap serve` answers there."""
    try:
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=ANSWER_SECONDS)) as connection:
            connection.request("GET", STATUS_PATH)
            answer = embedded_object(connection.getresponse().read(LONGEST_ANSWER))
        return ProxyState(**{each.name: answer[each.name] for each in fields(ProxyState)})
    except (OSError, http.client.HTTPException, KeyError):
        return None
