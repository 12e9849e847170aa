"""Serves the page and a store's data on loopback, to whoever has the secret in its address, and takes orders."""

import os
import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, quote

import orjson

from threadtap.errors import ThreadtapError
from threadtap.store.database import Store
from threadtap.viewer.answers import Answers
from threadtap.viewer.now import ORDERS, give_order
from threadtap.viewer.page import served_page
from threadtap.wire.addresses import LOOPBACK

HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Viewer(ThreadingHTTPServer):
    def __init__(self, store: Store, port: int = 0, file: str = "") -> None:
        """`file` names what the store was read from, unless it is the one that proxies write to."""
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            raise ThreadtapError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        self.answers, self.file = Answers(store), file
        self.secret = secrets.token_urlsafe(18)
        self.hosts = [f"{name}:{self.server_port}" for name in (LOOPBACK, "localhost")]

    def url(self, session: str = "", exchange: str | None = None) -> str:
        place = f"#{quote(session, safe='')}/{quote(exchange or '', safe='')}" if session else ""
        return f"http://{self.hosts[0]}/{self.secret}/{place}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Only a browser that has gone away gets here."""


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._admitted_route()) is None:
            return
        if not route:
            self._send(HTTPStatus.OK, "text/html", served_page(self.server.file).encode())
        elif route in ORDERS:
            self._send(HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", b"An order is a POST.")
        else:
            self._send_answer(self.server.answers.answer, route)

    def do_POST(self) -> None:
        if (route := self._admitted_route()) is None:
            return
        if self.server.file or self.headers.get("Sec-Fetch-Site") not in (None, "same-origin"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Only the page of a live viewer gives orders.")
        elif route not in ORDERS:
            self._send(HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", b"Only an order is a POST.")
        else:
            self._send_answer(give_order, route)

    def _admitted_route(self) -> str | None:
        """None if the request was refused."""
        secret, slash, route = self.path.partition("?")[0].removeprefix("/").partition("/")
        host = self.headers.get("Host", "")
        if host not in self.server.hosts or self.headers.get("Origin") not in (None, f"http://{host}"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"The viewer serves only its own page.")
        elif not slash or not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the whole address that `threadtap view` printed.")
        else:
            return route
        return None

    def _send_answer(self, answer: Callable[[str, dict[str, str]], object], route: str) -> None:
        try:
            data = orjson.dumps(answer(route, dict(parse_qsl(self.path.partition("?")[2]))))
        except Exception as error:
            self._send(HTTPStatus.BAD_REQUEST, "text/plain", str(error).encode())
        else:
            self._send(HTTPStatus.OK, "application/json", data)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since each address holds the secret."""

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        headers = HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
