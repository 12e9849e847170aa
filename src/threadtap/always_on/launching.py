"""A proxy with the user's options, and one run of their Codex through it: for `run`, and for the live checks."""

import errno
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadtap.always_on.models import catalog_for, settings_for
from threadtap.always_on.setup import Options
from threadtap.brake.limits import users_limits
from threadtap.codex.catalog import SETTING, users_catalog, write_catalog
from threadtap.codex.environment import forwarded_url, needs_localhost, users_ca
from threadtap.codex.launch import UsersCodex
from threadtap.errors import ThreadtapError
from threadtap.providers.routes import Routes
from threadtap.proxy.master import running_proxy
from threadtap.proxy.settings import ProxySettings
from threadtap.transforms import load_transform
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.exchange import Sink


@dataclass(frozen=True)
class Launch:
    command: list[str]
    variables: dict[str, str]


def proxy_settings(
    upstream: str, options: Options, routes: Routes, transforms: Sequence[str] | None = None, **others: Any
) -> ProxySettings:
    """`others` are further fields of the settings."""
    if options.mode == "observe" and others.get("refuse_ciphertext"):
        raise ThreadtapError("--refuse-ciphertext needs --mode v1, native or plain")
    return ProxySettings(
        upstream,
        options.mode,
        routes=routes,
        transforms=tuple(map(load_transform, transforms or ())),
        upstream_proxy=options.upstream_proxy,
        upstream_ca=Path(options.upstream_ca) if options.upstream_ca else users_ca(),
        limits=users_limits(options.limits or None),
        shares_brake=True,
        keeps_nothing=options.keep == "nothing",
        **others,
    )


@contextmanager
def through_proxy(codex: UsersCodex, settings: ProxySettings, sink: Sink) -> Iterator[Launch]:
    """How to start Codex so that it calls through a proxy, which lives as long as the block."""
    needs_forward = bool(codex.destination.residency)
    forwarded = forwarded_url(settings.upstream, forward=settings.forward, needs_forward=needs_forward)
    with ExitStack() as stack:

        def new_folder() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="threadtap-")))

        for_the_mode = _codex_settings(codex, settings, new_folder)
        proxy = stack.enter_context(running_proxy(replace(settings, forward=bool(forwarded)), sink))
        if forwarded and proxy.ca_file:
            redirection = codex.to_forward_proxy(proxy.proxy_url, proxy.ca_file, forwarded, new_folder())
        elif needs_localhost():
            _reserve_on_ipv6(proxy.port, stack)
            redirection = codex.to_reverse_proxy(proxy.base_url.replace(LOOPBACK, "localhost", 1))
        else:
            redirection = codex.to_reverse_proxy(proxy.base_url)
        if settings.routes:
            redirection = codex.with_quiet_fallback(redirection)
        yield Launch(codex.command(redirection.settings + for_the_mode), redirection.variables)


def _reserve_on_ipv6(port: int, stack: ExitStack) -> None:
    """Codex may try `localhost` there first, and another program that listened there would get its login."""
    try:
        stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:  # any other error means that this system has no IPv6
            raise ThreadtapError(f"another program has port {port} of localhost: try again") from None


def _codex_settings(codex: UsersCodex, proxy: ProxySettings, new_folder: Callable[[], Path]) -> list[str]:
    """A folder is made only if it is needed, so that a plain run starts on a full disk."""
    settings = [str(setting) for setting in settings_for(codex, proxy.mode, proxy.routes)]
    catalog = catalog_for(codex, proxy.mode, proxy.routes)
    if catalog is None and SETTING in codex.set_by_enable:  # that one was made for another mode
        catalog = users_catalog(codex).content
    return settings if catalog is None else [*settings, write_catalog(catalog, new_folder() / "models.json")]
