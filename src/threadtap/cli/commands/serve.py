"""`threadtap serve`: a proxy that stays up, for a Codex that is started elsewhere."""

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli import proxy_options
from threadtap.cli.signals import stopping_signals
from threadtap.cli.stderr import never_blocking
from threadtap.cli.terminal import say
from threadtap.errors import ThreadtapError
from threadtap.log import log

if TYPE_CHECKING:
    from threadtap.codex.launch import UsersCodex
    from threadtap.wire.exchange import Exchange, Mode, Sink

PORT_HELP = "0 picks a free one. Default: 8741."
PLAYBACK_HELP = "Answer from this recording (a stored session or a file), with no upstream."


def serve(
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="P", help=PORT_HELP)] = None,
    upstream: proxy_options.UpstreamOption = None,
    mode: proxy_options.ModeOption = None,
    routes: proxy_options.RoutesOption = None,
    limits: proxy_options.LimitsOption = None,
    keep: proxy_options.KeepOption = None,
    max_age: proxy_options.MaxAgeOption = None,
    max_size: proxy_options.MaxSizeOption = None,
    forward: proxy_options.ForwardOption = False,
    transform: proxy_options.TransformOption = None,
    refuse_ciphertext: proxy_options.RefuseCiphertextOption = False,
    upstream_proxy: proxy_options.UpstreamProxyOption = None,
    upstream_ca: proxy_options.UpstreamCaOption = None,
    playback: Annotated[str | None, typer.Option(metavar="SESSION", help=PLAYBACK_HELP)] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no line for each model call.")] = False,
) -> None:
    """Run the proxy on a loopback port until Ctrl-C.

    Prints its URL on stdout; on stderr, the Codex setting that points at it, then a line for each model call.
    After `enable`, the upstream and the options that it saved are the defaults.
    """
    from threadtap.always_on.launching import proxy_settings
    from threadtap.always_on.models import routes_for
    from threadtap.always_on.service import managers_socket
    from threadtap.always_on.serving import Serving, check_free, check_port, setup_to_serve
    from threadtap.always_on.setup import saved_options
    from threadtap.analysis.wording import log_line
    from threadtap.brake.limits import Limits
    from threadtap.cli.views.serve_advice import print_advice
    from threadtap.folders import data_folder
    from threadtap.providers.routes import Routes
    from threadtap.proxy.master import running_proxy
    from threadtap.proxy.recorder import keeping

    if playback is not None and (upstream or forward or routes):
        raise ThreadtapError("--playback needs no upstream: leave out --upstream, --forward and --routes")
    setup = None if forward or playback is not None else setup_to_serve(upstream)
    options = saved_options(setup).given(port=port, mode=mode, routes=routes, limits=limits, keep=keep)
    options = options.given(max_age=max_age, max_size=max_size, upstream_proxy=upstream_proxy, upstream_ca=upstream_ca)
    codex, listener = None, managers_socket()
    if listener and not setup and port is None:
        options = options.given(port=listener.getsockname()[1])
    with contextlib.ExitStack() as stack:
        stack.enter_context(never_blocking())
        if playback is not None:
            upstream, recorded_mode = _start_playback(stack, playback)
            options = options.given(mode=recorded_mode)
        elif setup:
            upstream = setup.upstream
        else:
            if upstream is None:
                codex = _users_codex()
                upstream = codex.destination.upstream(forward)
            check_port(options.port, upstream)
        check_free(options.port, listener)
        serving = Serving(setup, options, upstream, Routes() if playback else routes_for(options))
        settings = proxy_settings(
            upstream,
            options,
            serving.routes,
            transform,
            port=options.port,
            forward=forward,
            refuse_ciphertext=refuse_ciphertext,
            ca_folder=data_folder() / "ca" if forward else None,
            gate=None if forward else serving.gate_rules,
        )
        if playback is not None:  # it spends nothing, so only limits that are named for it apply
            settings = replace(settings, shares_brake=False, limits=settings.limits if limits else Limits())

        def watch(exchange: "Exchange") -> None:
            serving.note(exchange)
            if not quiet and not exchange.is_routine:
                log.info(log_line(exchange))

        wait_for_signal = stack.enter_context(stopping_signals())
        sink = stack.enter_context(keeping(options.keep, watch))
        if playback is not None:
            sink = _as_played_back(sink)
        proxy = stack.enter_context(running_proxy(settings, sink, listener))
        stack.enter_context(serving.upkeep())
        say(proxy.proxy_url if forward else proxy.base_url)
        heading = f"mode {options.mode}, in front of {'a recording' if playback else upstream}"
        if setup and (options.port, options.mode) == (setup.options.port, setup.options.mode):
            log.warning(f"{heading}. `threadtap enable` has pointed Codex at it.")
        else:
            log.warning(f"{heading}. Point Codex at it:")
            print_advice(proxy, settings, codex)
        wait_for_signal()


def _as_played_back(sink: "Sink") -> "Sink":
    return lambda exchange: sink(replace(exchange, origin="playback"))


def _start_playback(stack: contextlib.ExitStack, source: str) -> tuple[str, "Mode"]:
    from threadtap.replay.playback import playback_server, recorded_mode
    from threadtap.sources import read_exchanges

    exchanges = read_exchanges(source)
    return stack.enter_context(playback_server(exchanges)), recorded_mode(exchanges)


def _users_codex() -> "UsersCodex":
    from threadtap.codex.binary import find_codex
    from threadtap.codex.launch import UsersCodex

    try:
        return UsersCodex.inspect(find_codex(), []).in_workspace()
    except ThreadtapError as error:
        raise ThreadtapError(f"name the server with --upstream, since Codex cannot be asked: {error}") from None
