"""The way to the server: its address, a proxy in between, and whose certificates to trust."""

import base64
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

import certifi

from threadtap.codex.environment import codex_variables, proxy_url
from threadtap.errors import ThreadtapError
from threadtap.wire.addresses import THIS_MACHINE

DEFAULT_PORTS = {"http": 80, "https": 443}
PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


@dataclass(frozen=True, slots=True)
class Endpoint:
    scheme: Literal["http", "https"]
    host: str
    port: int
    url: SplitResult

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def authorization(self) -> str:
        if self.url.username is None:
            return ""
        login = f"{unquote(self.url.username)}:{unquote(self.url.password or '')}"
        return f"Basic {base64.b64encode(login.encode()).decode()}"


def _endpoint(address: str, what: str, example: str) -> Endpoint:
    """The error never quotes the address, which may hold a password."""
    try:
        url = urlsplit(address.strip())
        if url.scheme in DEFAULT_PORTS and url.hostname:
            host = url.hostname.encode("idna").decode()
            return Endpoint(
                "https" if url.scheme == "https" else "http", host, url.port or DEFAULT_PORTS[url.scheme], url
            )
    except ValueError:
        pass
    raise ThreadtapError(f"{what} must be an http:// or https:// URL, such as {example}")


def read_upstream(base_url: str) -> Endpoint:
    upstream = _endpoint(base_url, "the upstream", "https://api.openai.com/v1")
    if upstream.url.username is not None or upstream.url.query:
        raise ThreadtapError("the upstream must have no login or query: Codex sends its own, and they are passed on")
    return upstream


def proxy_for(scheme: str, host: str, named: str | None) -> Endpoint | None:
    """The named proxy, else the one that Codex would take. An empty name means none."""
    what = "the upstream proxy"
    if named is None and host not in THIS_MACHINE:  # no proxy elsewhere can reach its loopback
        named, what = proxy_url(scheme, host, codex_variables()), "the proxy in your environment or in Codex's .env"
    if not named:
        return None
    return _endpoint(named if "://" in named else f"http://{named}", what, "http://127.0.0.1:8080")


def public_roots() -> Path:
    """The system's own, which a company may have added to. SSL_CERT_FILE adds to them, as it does for Codex."""
    system = Path(ssl.get_default_verify_paths().openssl_cafile)
    return system if system.is_file() else Path(certifi.where())


def client_tls(private_ca: bytes | None) -> ssl.SSLContext:
    """For the calls that threadtap makes itself. It trusts the public roots, and that CA."""
    context = ssl.create_default_context(cafile=public_roots())
    if private_ca:
        context.load_verify_locations(cadata=private_ca.decode())
    return context


def read_ca(path: Path | None) -> bytes:
    if path is None:
        return b""
    data = path.read_bytes()
    # Burp exports its CA as DER.
    certificates = b"\n".join(PEM_CERTIFICATE.findall(data)) or ssl.DER_cert_to_PEM_cert(data).encode()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates.decode("ascii"))
    except (ssl.SSLError, ValueError):
        raise ThreadtapError(f"{path} is not a certificate in PEM or DER form") from None
    return certificates + b"\n"
