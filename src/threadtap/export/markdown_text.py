"""Captured text as Markdown that stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

MOST_ROWS = 40  # a bug tracker takes some 64,000 characters


def code(value: object) -> str:
    """Only a code span keeps a tracker from making links, mentions and markup of a text."""
    text = " ".join(str(value).split())
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks}{' ' * ('`' in text)}{text}{' ' * ('`' in text)}{ticks}" if text else ""


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Cells are Markdown already."""
    lines = [" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in rows]
    if len(lines) > MOST_ROWS:
        lines[MOST_ROWS // 2 : -MOST_ROWS // 2] = [f"… {len(lines) - MOST_ROWS:,} more"]
    yield from (f"| {line} |" for line in (" | ".join(heads), " | ".join(["---"] * len(heads)), *lines))
    yield ""
