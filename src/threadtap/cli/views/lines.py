"""Lines with colour. Text and style stay apart until the end, so captured text is never read as markup."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

import typer

from threadtap.text import clipped, counted, inert

Piece = str | tuple[str, str]  # a text, or a text and its style: bold, dim or a colour
Line = Sequence[Piece]
NARROWEST = 20
LONGEST_SHORTENED_LINE = 160


def print_lines(lines: Iterable[Line], *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for line in lines:
        print(as_text(line, colour=colour), file=stream)
    stream.flush()


def as_text(line: Line, *, colour: bool = False) -> str:
    """Always one line: a name with a line break in it cannot pose as the next row."""
    painted = []
    for text, style in ((piece, "") if isinstance(piece, str) else piece for piece in line):
        text = inert(text).replace("\n", " ")
        painted.append(_painted(text, style) if colour and style and text else text)
    return "".join(painted).rstrip()


def _painted(text: str, style: str) -> str:
    if style == "bold":
        return typer.style(text, bold=True)
    if style == "dim":
        return typer.style(text, dim=True)
    return typer.style(text, fg=style)


def terminal_width(*, stderr: bool = False) -> int | None:
    """None for a pipe, where a wrapped line would only hinder grep."""
    stream = sys.stderr if stderr else sys.stdout
    return (os.get_terminal_size(stream.fileno()).columns or None) if stream.isatty() else None


def wrapped(text: str, width: int | None) -> list[str]:
    lines = inert(text).expandtabs(4).split("\n")
    if width is None:
        return lines
    from rich.console import Console
    from rich.text import Text

    console = Console()
    return [part.plain for line in lines for part in Text(line).wrap(console, max(width, NARROWEST))]


def shortened(text: str, most_lines: int | None) -> list[str]:
    """The first lines of a text, none of them long; all of it for None."""
    lines = text.strip("\r\n").replace("\r\n", "\n").split("\n") if text else []
    if most_lines is None:
        return lines
    kept = [clipped(line, LONGEST_SHORTENED_LINE) for line in lines[:most_lines]]
    if len(lines) > most_lines:
        kept.append(f"… {counted(len(lines) - most_lines, 'more line')} (--full)")
    return kept


def table(heads: Sequence[str], rows: Sequence[Line]) -> Iterator[Line]:
    """A head that starts with `>` has its column set to the right. A column without any text is left out."""
    cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [index for index in range(len(heads)) if any(row[index][0] for row in cells)]
    cells.insert(0, [(head.lstrip(">"), "dim") for head in heads])
    widths = {index: max(_width(row[index][0]) for row in cells) for index in used}
    for row in cells:
        line = []
        for index, width in widths.items():
            text, style = row[index]
            padding = " " * (width - _width(text))
            line.append((f"{padding}{text}  " if heads[index].startswith(">") else f"{text}{padding}  ", style))
        yield line


def _width(text: str) -> int:
    """In a terminal's cells, as it will be printed."""
    if text.isascii() and text.isprintable():
        return len(text)
    from rich.cells import cell_len  # slow to import, and most tables need none of it

    return cell_len(inert(text).replace("\n", " "))


def elapsed(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
