"""mitmproxy, embedded: on loopback, on a thread of its own, with only the addons that it needs."""

import asyncio
import contextlib
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mitmproxy import master

from threadtap.brake.checking import Brake
from threadtap.brake.counts import brake_folder
from threadtap.codex.secret_files import SecretFiles
from threadtap.errors import ThreadtapError
from threadtap.log import repeats_limited
from threadtap.proxy.connections import Connections
from threadtap.proxy.failsafe import crashes_reported
from threadtap.proxy.gate import Gate
from threadtap.proxy.internals import Embedded
from threadtap.proxy.memory import rare_collections
from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.recorder import Recorder
from threadtap.proxy.relay import Relay
from threadtap.proxy.settings import ProxySettings
from threadtap.proxy.upstream import Endpoint, proxy_for, public_roots, read_ca, read_upstream
from threadtap.wire.addresses import LOOPBACK, THIS_MACHINE
from threadtap.wire.exchange import Sink
from threadtap.wire.limits import MAX_BODY_BYTES

if TYPE_CHECKING:
    from threadtap.proxy.routing.router import Router

CA_CERTIFICATE = "mitmproxy-ca-cert.pem"


@dataclass(frozen=True)
class RunningProxy:
    port: int
    base_url: str  # for the forward proxy, the upstream's own
    ca_file: Path | None  # what Codex must trust to use the forward proxy

    @property
    def proxy_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"


@contextlib.contextmanager
def running_proxy(
    settings: ProxySettings, sink: Sink | None, listener: socket.socket | None = None
) -> Iterator[RunningProxy]:
    """One at a time in a process, since mitmproxy's context is global.

    `sink` is called on a worker thread. `listener` is a socket that listens on the port already.
    """
    upstream = read_upstream(settings.upstream)
    via = proxy_for(upstream.scheme, upstream.host, settings.upstream_proxy)
    if via and via.host in THIS_MACHINE and via.port == settings.port:  # that is how Codex is pointed at us
        settings = replace(settings, upstream_proxy="")
    connections = Connections(settings, upstream)
    private_ca = read_ca(settings.upstream_ca)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listener or _listen(settings.port))
        port = listener.getsockname()[1]
        stack.enter_context(repeats_limited())
        stack.enter_context(crashes_reported())
        stack.enter_context(rare_collections())
        chosen = _options(settings, upstream)
        if private_ca or settings.forward:  # otherwise it writes nothing, and starts on a full disk
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="threadtap-")))
            (roots := scratch / "roots.pem").write_bytes(public_roots().read_bytes() + b"\n" + private_ca)
            chosen.update(confdir=str(settings.ca_folder or scratch), ssl_verify_upstream_trusted_ca=str(roots))
        secrets = SecretFiles(settings.routes.credentials)
        router = _router(settings, private_ca, secrets)
        pipeline = Pipeline(
            settings.mode,
            settings.transforms,
            refuse_ciphertext=settings.refuse_ciphertext,
            router=router,
            secrets=secrets,
        )
        brake = Brake(settings.limits, brake_folder() if settings.shares_brake else None, settings.keeps_nothing)
        relay = Relay(pipeline, sink and Recorder(sink, secrets), brake)
        relay.is_watched = connections.is_upstream
        started: Future[master.Master] = Future()
        gates = [Gate(settings.gate)] if settings.gate else []
        serve = _serve(listener, chosen, [*gates, relay, connections], settings.forward, router, started)
        thread = threading.Thread(target=asyncio.run, args=(serve,), name="threadtap-proxy", daemon=True)
        thread.start()
        proxy = started.result()
        try:
            if settings.forward:
                yield RunningProxy(port, settings.upstream, _ca_for_codex(Path(proxy.options.confdir), private_ca))
            else:
                yield RunningProxy(port, f"http://{LOOPBACK}:{port}{upstream.url.path.rstrip('/')}", None)
        finally:
            proxy.shutdown()
            thread.join()


def _router(settings: ProxySettings, private_ca: bytes, secrets: SecretFiles) -> "Router | None":
    if not settings.routes:
        return None
    from threadtap.proxy.routing.client import ProviderClient  # aiohttp would slow every start
    from threadtap.proxy.routing.router import Router

    return Router(settings.routes, ProviderClient(settings.upstream_proxy, private_ca), secrets)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ThreadtapError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another") from None


def _options(settings: ProxySettings, upstream: Endpoint) -> dict[str, object]:
    if settings.ca_folder:
        settings.ca_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {
        "mode": ["regular" if settings.forward else f"reverse:{upstream.scheme}://{upstream.authority}"],
        "confdir": os.devnull,
        "ssl_verify_upstream_trusted_ca": str(public_roots()),
        "keep_host_header": True,  # the guard reads it first
        "body_size_limit": str(MAX_BODY_BYTES),
        "http2": False,
        "upstream_cert": False,
    }


def _ca_for_codex(confdir: Path, private_ca: bytes) -> Path:
    """Codex takes one file of extra roots, and still needs the user's own for the hosts that are tunnelled."""
    (path := confdir / "codex-ca.pem").write_bytes((confdir / CA_CERTIFICATE).read_bytes() + private_ca)
    return path


async def _serve(
    listener: socket.socket,
    chosen: dict[str, object],
    addons: list[object],
    forward: bool,
    router: "Router | None",
    started: Future[master.Master],
) -> None:
    if sys.version_info >= (3, 12):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)  # as `Master.run` would
    async with contextlib.AsyncExitStack() as stack:
        try:
            proxy = Embedded(chosen, addons, opens_tls=forward)
            await proxy.start(listener)
            if router:
                await stack.enter_async_context(router.gateway.serving())
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(proxy.master)
        await proxy.serve_until_shutdown()
