"""Which calls a question is about: a time, a project, and some sessions or all."""

import json
import math
import os
import re
import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path, PureWindowsPath
from typing import Self

from threadtap.errors import ThreadtapError
from threadtap.text import AGE, age_in_seconds

DAYS_AGO = {"today": 0, "yesterday": 1}
DATE_ALONE = re.compile(r"\d{4}-?\d\d-?\d\d")
MOMENTS = "today, yesterday, a date or time such as 2026-12-29 or 2026-12-29T14:00, or an age such as 12h, 7d or 4w"
Moment = str | float | date | None


@dataclass(frozen=True, slots=True)
class Selection:
    since: float = -math.inf
    until: float = math.inf  # the first moment that is left out
    folders: tuple[str, ...] = ()  # each of which may be how a session names the project
    sessions: tuple[str, ...] | None = None

    @classmethod
    def parse(cls, since: Moment = None, until: Moment = None, project: str | os.PathLike[str] | None = None) -> Self:
        """A day counts whole at either end. A number is Unix seconds."""
        start = -math.inf if since is None else _moment(since, "--since", days_later=0)
        end = math.inf if until is None else _moment(until, "--until", days_later=1)
        if start >= end:
            raise ThreadtapError(f"--since {since} is not before --until {until}")
        return cls(start, end, () if project is None else _names_of(project))

    @property
    def is_narrowed(self) -> bool:
        return bool(self.folders) or (self.since, self.until) != (-math.inf, math.inf)

    def has_project(self, folder: str, repository: str) -> bool:
        return not self.folders or folder in self.folders or project_of(folder, repository) in self.folders

    def has_time(self, at: float) -> bool:
        return self.since <= at < self.until


def project_of(folder: str, repository: str = "") -> str:
    """The root of the repository that holds a working directory, else that directory."""
    if repository or not os.path.isabs(folder):  # noqa: PTH117 (an empty path is not ".")
        return repository or folder
    roots = (each for each in (Path(folder), *Path(folder).parents) if os.path.exists(each / ".git"))  # noqa: PTH110
    return str(next(roots, folder))


def project_name(project: str | None) -> str:
    """Its last part, on whichever system the capture was made."""
    return PureWindowsPath(project or "").name or project or ""


def _names_of(given: str | os.PathLike[str]) -> tuple[str, ...]:
    folder = os.path.expanduser(given)  # noqa: PTH111 (Path raises for an unknown user)
    spellings = (os.path.abspath(folder), os.path.realpath(folder))  # noqa: PTH100 (the first keeps its symlinks)
    return tuple(dict.fromkeys(name for each in spellings for name in (project_of(each), each)))


def _moment(given: str | float | date, option: str, days_later: int) -> float:
    if isinstance(given, int | float):
        return given
    text = str(given).strip().lower()
    if AGE.fullmatch(text):
        return time.time() - age_in_seconds(text, option)
    try:
        if text not in DAYS_AGO and not DATE_ALONE.fullmatch(text):
            return datetime.fromisoformat(text.upper()).timestamp()
        day = date.today() - timedelta(DAYS_AGO[text]) if text in DAYS_AGO else date.fromisoformat(text)
        return datetime.combine(day + timedelta(days_later), datetime.min.time()).timestamp()
    except (ValueError, OverflowError):
        raise ThreadtapError(f"{option} takes {MOMENTS}, not {given!r}") from None


def where(selection: Selection, time: str = "c.started_at") -> str:
    """The condition in SQL, for a table `c` whose rows each belong to a session."""
    sessions = f"SELECT key FROM sessions s WHERE {where_session(selection)}"
    in_time = f"{time} >= :since AND {time} < :until"
    return (
        f"{in_time} AND c.session IN ({sessions})" if selection.folders or selection.sessions is not None else in_time
    )


def where_session(selection: Selection) -> str:
    conditions = ["s.ended_at >= :since AND s.started_at < :until"]
    if selection.folders:
        conditions.append("EXISTS (SELECT 1 FROM json_each(:folders) WHERE value IN (s.project, s.folder))")
    if selection.sessions is not None:
        conditions.append("s.id IN (SELECT value FROM json_each(:sessions))")
    return " AND ".join(conditions)


def parameters(selection: Selection) -> dict[str, object]:
    lists = {"folders": json.dumps(selection.folders), "sessions": json.dumps(selection.sessions)}
    return {"since": selection.since, "until": selection.until, **lists}
