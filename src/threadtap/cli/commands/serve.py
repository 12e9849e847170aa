"""`threadtap serve`: a proxy that stays up, for a Codex that is started elsewhere."""

import contextlib
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli import proxy_options
from threadtap.cli.proxy_options import Keep, ModeName
from threadtap.cli.signals import stop_on_signals
from threadtap.cli.stderr import never_blocking
from threadtap.cli.terminal import say, source_reader, warn
from threadtap.errors import ThreadtapError

if TYPE_CHECKING:
    from threadtap.codex.launch import UsersCodex
    from threadtap.proxy.master import RunningProxy

DEFAULT_PORT = 8741
PLAYBACK_HELP = "Answer from this recording (a stored session or a file), with no upstream."


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 picks a free one.")] = DEFAULT_PORT,
    upstream: proxy_options.UpstreamOption = None,
    mode: proxy_options.ModeOption = ModeName.v1,
    keep: proxy_options.KeepOption = Keep.everything,
    forward: proxy_options.ForwardOption = False,
    transform: proxy_options.TransformOption = None,
    refuse_ciphertext: proxy_options.RefuseCiphertextOption = False,
    upstream_proxy: proxy_options.UpstreamProxyOption = None,
    upstream_ca: proxy_options.UpstreamCaOption = None,
    playback: Annotated[str | None, typer.Option(metavar="SESSION", help=PLAYBACK_HELP)] = None,
) -> None:
    """Run the proxy on a loopback port until Ctrl-C.

    Prints its URL on stdout; on stderr, the Codex setting that points at it, then a line for each exchange.
    """
    from threadtap.analysis.headlines import describe
    from threadtap.proxy.master import running_proxy
    from threadtap.proxy.recorder import keeping
    from threadtap.store.connection import default_home

    codex = None
    with contextlib.ExitStack() as stack:
        stack.enter_context(never_blocking())
        if playback is not None:
            if upstream or forward:
                raise ThreadtapError("--playback needs no upstream: leave out --upstream and --forward")
            upstream, mode = _start_playback(stack, playback)
        elif upstream is None:
            codex = _users_codex()
            upstream = codex.route.upstream(forward)
        settings = proxy_options.proxy_settings(
            upstream,
            mode,
            transform,
            upstream_ca,
            port=port,
            forward=forward,
            refuse_ciphertext=refuse_ciphertext,
            upstream_proxy=upstream_proxy,
            ca_folder=default_home() / "ca" if forward else None,
        )
        sink = stack.enter_context(keeping(keep, lambda exchange: say(describe(exchange), stderr=True), warn))
        proxy = stack.enter_context(running_proxy(settings, sink, warn))
        stop = stop_on_signals()
        say(proxy.proxy_url if forward else proxy.base_url)
        warn(f"mode {mode}, in front of {'a recording' if playback else upstream}. Point Codex at it:")
        say(_how_to_use(proxy, upstream, codex), stderr=True)
        if mode is ModeName.v1 and (advice := _settings_advice(codex)):
            say(advice, stderr=True)
        while not stop.wait(0.5):  # on Windows an endless wait misses Ctrl-C
            pass


def _start_playback(stack: contextlib.ExitStack, source: str) -> tuple[str, ModeName]:
    from threadtap.replay.playback.server import playback_server, recorded_mode

    exchanges = source_reader().exchanges(source)
    return stack.enter_context(playback_server(exchanges, warn)), ModeName(recorded_mode(exchanges))


def _users_codex() -> "UsersCodex":
    from threadtap.codex.binary import find_codex
    from threadtap.codex.launch import UsersCodex

    try:
        return UsersCodex.inspect(find_codex(), []).in_workspace()
    except ThreadtapError as error:
        raise ThreadtapError(f"name the server with --upstream, since Codex cannot be asked: {error}") from None


def _how_to_use(proxy: "RunningProxy", upstream: str, codex: "UsersCodex | None") -> str:
    from threadtap.codex.environment import kept_for_the_shell, through_proxy

    def command(variables: dict[str, str], settings: list[str]) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        return "  " + " ".join([*assignments, "codex", *(f"-c {shlex.quote(setting)}" for setting in settings)])

    if proxy.ca_file:
        variables = through_proxy(proxy.proxy_url, proxy.ca_file, upstream)
        return command(variables, kept_for_the_shell(variables, {})[0])
    if codex:
        route = codex.route
        return command(route.variables_for(proxy.base_url), route.settings_for(proxy.base_url))
    keys = {"openai_base_url": "OpenAI or a ChatGPT login", "model_providers.ID.base_url": "your provider ID"}
    return "\n".join(f"{command({}, [f'{key}={proxy.base_url}'])}  # {use}" for key, use in keys.items())


def _settings_advice(codex: "UsersCodex | None") -> str:
    from threadtap.codex.v1_settings import V1_SETTINGS, settings_to_add

    if codex:
        heading, settings = "To match V1, also give it:", settings_to_add(codex.binary, codex.config)
    else:
        heading, settings = "To match V1, also give it these, if `threadtap doctor` lists them:", list(V1_SETTINGS)
    lines = [f"  -c {setting}  # {setting.purpose}" for setting in settings]
    return "\n".join([heading, *lines]) if lines else ""
