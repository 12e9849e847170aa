"""The matrix as Markdown, padded so that it also reads well in a terminal."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from threadtap.lab.matrix.runs import Row

HEADINGS = ("Model", "Settings", "Version", "Layout", "Spawn", "Child's task")
FORMS = {True: "encrypted", False: "plain", None: "-"}
METHOD = "Observed by running the real Codex client against a scripted loopback server."


def matrix_markdown(rows: Sequence[Row], per_release: int) -> str:
    releases = [rows[start : start + per_release] for start in range(0, len(rows), per_release)]
    sections = [*map(_table, releases), *(_changes(*pair) for pair in itertools.pairwise(releases))]
    return "\n\n".join([*("\n".join(section) for section in sections), METHOD])


def _table(rows: Sequence[Row]) -> Iterator[str]:
    lines = [
        HEADINGS,
        *((row.model + "*" * (not row.in_catalog), row.settings or "-", *_verdicts(row)) for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    yield f"## Codex {rows[0].codex}\n"
    for line in lines:
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
    if not all(row.in_catalog for row in rows):
        yield "\n(*) Not in this release's catalog, so Codex used its fallback for unknown models."
    yield from (f"\n{_name(row)} failed: {' '.join(row.error.split())}" for row in rows if row.error)


def _changes(before: Sequence[Row], after: Sequence[Row]) -> Iterator[str]:
    yield f"## From {before[0].codex} to {after[0].codex}\n"
    changed = [(old, new) for old, new in zip(before, after, strict=True) if _verdicts(old) != _verdicts(new)]
    yield from (f"- {_name(new)}: {', '.join(_verdicts(old))} -> {', '.join(_verdicts(new))}" for old, new in changed)
    if not changed:
        yield "- Every version, layout and encryption is the same."
    if dropped := {new.model for old, new in zip(before, after, strict=True) if old.in_catalog > new.in_catalog}:
        yield f"- No longer in the catalog: {', '.join(sorted(dropped))}."
    yield from _facts("Added", [fact for row in after for fact in row.added], len(after))
    yield from _facts("Removed", [fact for row in after for fact in row.removed], len(after))


def _facts(verb: str, facts: list[str], rows: int) -> Iterator[str]:
    groups: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for fact, count in sorted(Counter(facts).items()):
        kind, _, name = fact.partition(" ")
        groups[rows - count, kind].append(f"`{name}`")
    yield f"\n{verb} on the wire:" + ("\n" if facts else " nothing.")
    for (spared, kind), names in sorted(groups.items()):
        where = f"{rows - spared} of {rows} rows" if spared else "every row"
        yield f"- {kind}, in {where}: {', '.join(names)}"


def _verdicts(row: Row) -> tuple[str, ...]:
    return row.version, row.layout or "-", FORMS[row.spawn_encrypted], FORMS[row.child_task_encrypted]


def _name(row: Row) -> str:
    return f"{row.model} ({row.settings or 'no settings'})"
