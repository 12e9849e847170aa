"""`threadtap run`: one run of the user's Codex, through a proxy that lives as long as it does."""

import sys
from typing import Annotated

import typer

from threadtap.cli import proxy_options
from threadtap.cli.proxy_options import Keep, ModeName
from threadtap.errors import ThreadtapError


def run(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- codex ARGS", help="Codex's command line. Default: codex.", show_default=False),
    ] = None,
    mode: proxy_options.ModeOption = ModeName.v1,
    upstream: proxy_options.UpstreamOption = None,
    keep: proxy_options.KeepOption = Keep.everything,
    forward: proxy_options.ForwardOption = False,
    transform: proxy_options.TransformOption = None,
    refuse_ciphertext: proxy_options.RefuseCiphertextOption = False,
    upstream_proxy: proxy_options.UpstreamProxyOption = None,
    upstream_ca: proxy_options.UpstreamCaOption = None,
) -> None:
    """Run your Codex through the proxy, then print what its agents told each other."""
    import contextlib
    import tempfile
    from pathlib import Path

    from threadtap.cli.views.run_report import RunReport
    from threadtap.codex.arguments import split_command
    from threadtap.codex.binary import find_codex
    from threadtap.codex.launch import UsersCodex
    from threadtap.codex.process import exit_like, run_in_foreground
    from threadtap.proxy.master import running_proxy
    from threadtap.proxy.recorder import keeping

    program, arguments = split_command(words or [])
    codex = UsersCodex.inspect(find_codex(program), arguments)
    if not upstream:
        if codex.may_log_in and sys.stdin and sys.stdin.isatty():
            raise ThreadtapError("the login decides the host: run `codex login` first, or name it with --upstream URL")
        codex = codex.in_workspace()
        upstream = codex.route.upstream(forward)
    settings = proxy_options.proxy_settings(
        upstream,
        mode,
        transform,
        upstream_ca,
        forward=forward,
        refuse_ciphertext=refuse_ciphertext,
        upstream_proxy=upstream_proxy,
    )
    report = RunReport(keep)
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(keeping(keep, report.add, report.notice))
        proxy = stack.enter_context(running_proxy(settings, sink, report.notice))
        if proxy.ca_file:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="threadtap-")))
            detour = codex.to_forward_proxy(proxy.proxy_url, proxy.ca_file, upstream, folder)
        else:
            detour = codex.to_reverse_proxy(proxy.base_url)
        status = run_in_foreground(codex.command(detour, like_v1=mode is ModeName.v1), detour.variables)
    report.print()
    exit_like(status)
