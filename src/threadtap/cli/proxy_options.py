"""The options that `run` and `serve` share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from threadtap.proxy.settings import ProxySettings


class ModeName(StrEnum):
    v1 = "v1"
    plain = "plain"
    observe = "observe"


class Keep(StrEnum):
    everything = "everything"
    redacted = "redacted"
    nothing = "nothing"


MODE_HELP = "What the server sees. v1: a V1 client. plain: V2 without encryption. observe: what Codex sent."
ModeOption = Annotated[ModeName, typer.Option("--mode", case_sensitive=False, help=MODE_HELP)]
UpstreamOption = Annotated[
    str | None, typer.Option("--upstream", metavar="URL", help="The server's base URL. Default: the one Codex uses.")
]
KeepOption = Annotated[
    Keep, typer.Option("--keep", case_sensitive=False, help="What reaches the disk. Credentials never do.")
]
ForwardOption = Annotated[
    bool, typer.Option("--forward", help="Be an HTTPS proxy that opens only the upstream's traffic.")
]
TransformOption = Annotated[
    list[str] | None,
    typer.Option(
        "--transform", metavar="PROGRAM", help="A jq program for each request that goes upstream. Repeatable."
    ),
]
RefuseCiphertextOption = Annotated[
    bool,
    typer.Option("--refuse-ciphertext", help="Fail a thread that holds an encrypted task, for providers that drop it."),
]
UpstreamProxyOption = Annotated[
    str | None,
    typer.Option("--upstream-proxy", metavar="URL", help="Reach the server through this proxy. Default: HTTPS_PROXY."),
]
UpstreamCaOption = Annotated[
    Path | None,
    typer.Option(
        "--upstream-ca",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="Also trust this CA upstream. Default: CODEX_CA_CERTIFICATE or SSL_CERT_FILE.",
    ),
]


def proxy_settings(
    upstream: str, mode: ModeName, transforms: Sequence[str] | None, upstream_ca: Path | None, **others: Any
) -> "ProxySettings":
    """`others` are further fields of the settings."""
    from threadtap.codex.environment import users_ca
    from threadtap.errors import ThreadtapError
    from threadtap.proxy.settings import ProxySettings
    from threadtap.transforms import load_transform

    if mode is ModeName.observe and others.get("refuse_ciphertext"):
        raise ThreadtapError("--refuse-ciphertext needs --mode v1 or --mode plain")
    programs = tuple(map(load_transform, transforms or ()))
    return ProxySettings(upstream, mode.value, transforms=programs, upstream_ca=upstream_ca or users_ca(), **others)
