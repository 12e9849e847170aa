"""Finds the rollout that another refers to, by the id that ends its name."""

import re
from collections.abc import Iterable
from pathlib import Path

from threadtap.wire.metadata import UUID

FILE_NAME = re.compile(rf".*({UUID.pattern})\.jsonl(?:\.\w+)?", re.I)
CODEX_FOLDERS = ("sessions", "archived_sessions")
DEEPEST = 4  # sessions/YYYY/MM/DD/FILE


class Neighbours:
    """Looks among the files that are being read, beside a file, and in the rest of the Codex home that holds it."""

    def __init__(self, named: Iterable[Path]) -> None:
        self._paths: dict[str, Path] = {}
        self._searched: set[Path] = set()
        self._note(named)

    def path_of(self, file_id: str, referrer: Path | None) -> Path | None:
        if referrer and file_id not in self._paths:
            above = referrer.absolute().parents[:DEEPEST]
            self._search(above[0], "*")
            for home in (folder.parent for folder in above if folder.name in CODEX_FOLDERS):
                for name in CODEX_FOLDERS:
                    self._search(home / name, "**/rollout-*")
        return self._paths.get(file_id)

    def _search(self, folder: Path, pattern: str) -> None:
        if folder / pattern not in self._searched:
            self._searched.add(folder / pattern)
            self._note(folder.glob(pattern))

    def _note(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if (found := FILE_NAME.fullmatch(path.name)) and path.is_file():
                self._paths.setdefault(found[1].lower(), path)
