"""`export`: a capture in a form that can be published."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.options import Sources
from threadtap.errors import ThreadtapError
from threadtap.export import Format
from threadtap.log import log
from threadtap.progress import shown_by
from threadtap.text import counted

if TYPE_CHECKING:
    from threadtap.export.collector import Collector
    from threadtap.redaction import Include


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
    to: Annotated[
        str | None, typer.Option(metavar="URL", help="Send the traces to this OpenTelemetry collector, over OTLP/HTTP.")
    ] = None,
) -> None:
    """Write a redacted capture, lab report, HAR, offline page or OpenTelemetry traces."""
    from threadtap.export import notice
    from threadtap.export.documents import render
    from threadtap.export.traces import spans_of
    from threadtap.redaction import redact_for_export
    from threadtap.sources import open_source

    if output and output.exists() and any(Path(name).exists() and output.samefile(name) for name in sources or ()):
        raise ThreadtapError(f"{output} is the capture itself, and redaction cannot be undone; choose another name")
    level: Include = None if include is None else "text" if include is Included.text else "messages"
    if to is not None and form not in (None, Format.otlp):
        raise ThreadtapError(f"a collector takes only traces: leave out --format {form}, or --to")
    collector = None if to is None else _collector(to)
    named = Format.__members__.get(output.suffix[1:].lower() if output else "", Format.json)
    with open_source(sources) as source:
        redacted = redact_for_export(source.exchanges(), level)
        if in_flight := source.calls_in_flight():
            log.warning(f"the session is still at work, and the export lacks {counted(in_flight, 'call')} in flight")
    if output or not collector:
        _write(render(redacted.exchanges, Format.otlp if collector else form or named, level), output)
    if collector:
        spans = list(spans_of(redacted.exchanges))
        collector.send(spans, notice.in_one_line(level))
        traces = counted(len({span.trace_id for span in spans}), "trace")
        log.warning(f"sent {traces} with {counted(len(spans), 'span')} to {collector}")
    if level:
        log.warning(f"masked {counted(redacted.masked_secrets, 'secret')}")
        log.warning(notice.caution(level))


def _write(document: Iterable[str], output: Path | None) -> None:
    if output is None or output == Path("-"):
        with shown_by(None) if sys.stdout.isatty() else nullcontext():  # a bar would be drawn into the document
            sys.stdout.buffer.writelines(map(str.encode, document))
    else:
        with output.open("wb") as file:
            file.writelines(map(str.encode, document))
        log.warning(f"wrote {output}")


def _collector(url: str) -> "Collector":
    try:
        from threadtap.export.collector import Collector
    except ImportError:
        raise ThreadtapError(
            "--to needs OpenTelemetry's exporter, which is the extra `otlp`: in the checkout, run "
            "`pip install '.[otlp]'` or `pipx install --force '.[otlp]'`. --format otlp writes a file without it"
        ) from None
    return Collector(url)
