"""`export`: a capture in a form that can be published."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.terminal import inert, warn
from threadtap.errors import ThreadtapError
from threadtap.sources import Sources, load_exchanges

if TYPE_CHECKING:
    from threadtap.redaction import Include
    from threadtap.wire.exchange import Exchange


class Format(StrEnum):
    json = "json"
    md = "md"
    har = "har"
    html = "html"


class Included(StrEnum):
    messages = "messages"
    text = "text"


def export(
    sources: Sources = None,
    form: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="Default: as the output's name says, else json."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Default: standard output.")
    ] = None,
    include: Annotated[
        Included | None,
        typer.Option(case_sensitive=False, help="Also keep what agents told each other, or all text."),
    ] = None,
) -> None:
    """Write a redacted capture, lab report, HAR or offline page."""
    from threadtap.export import notice
    from threadtap.redaction import redact

    if output and output.exists() and any(Path(name).exists() and output.samefile(name) for name in sources or ()):
        raise ThreadtapError(f"{output} is the capture itself, and redaction cannot be undone; choose another name")
    level: Include = None if include is None else "text" if include is Included.text else "messages"
    form = form or Format.__members__.get(output.suffix[1:].lower() if output else "", Format.json)
    document = render(redact(load_exchanges(sources), level), form, level)
    if output is None or output == Path("-"):
        sys.stdout.buffer.write(document.encode())
    else:
        output.write_text(document, encoding="utf-8")
        warn(f"wrote {output}")
    if level:
        warn(notice.caution(level))


def render(exchanges: Sequence["Exchange"], form: Format, include: "Include") -> str:
    from threadtap.analysis.classify import classify_all
    from threadtap.export import notice
    from threadtap.export.markdown import lab_report
    from threadtap.formats.har_writer import to_har
    from threadtap.formats.threadtap_json import to_envelope
    from threadtap.viewer.page import offline_page
    from threadtap.wire.jsondata import to_json

    withheld, caution = notice.withheld(include), notice.caution(include)
    about = f"{caution} Withheld: {'; '.join(withheld)}. {notice.PSEUDONYMS}".strip()
    match form:
        case Format.html:
            return offline_page(exchanges, about)
        case Format.md:
            return inert(lab_report(exchanges, include))
        case Format.har:
            return inert(to_json(to_har(exchanges, about))) + "\n"
    verdicts = [found.verdicts() for found in classify_all(exchanges)]
    notes = {"withheld": withheld, "caution": caution or None, "classifications": verdicts}
    return inert(to_json(to_envelope(exchanges, **notes))) + "\n"


def register(app: typer.Typer) -> None:
    app.command()(export)
