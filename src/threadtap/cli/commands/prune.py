"""`prune`: deleting stored sessions."""

import time
from typing import Annotated

import typer

from threadtap.cli.options import JsonBySession
from threadtap.cli.terminal import say, say_json_lines
from threadtap.errors import ThreadtapError
from threadtap.text import counted


def prune(
    sessions: Annotated[
        list[str] | None, typer.Argument(metavar="SESSION", help="The start of a session's id.")
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Sessions with no exchange within this time: 12h, 30d, 8w. 0d is all."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the sessions and delete nothing.")] = False,
    as_json: JsonBySession = False,
) -> None:
    """Delete stored sessions, and free their space on disk."""
    from threadtap.store.database import Store
    from threadtap.store.housekeeping import age_in_seconds, prune_sessions, sessions_to_prune

    if not sessions and older_than is None:
        raise ThreadtapError("say what to delete: a session's id, or an age such as --older-than 30d")
    idle_seconds = None if older_than is None else age_in_seconds(older_than, "--older-than")
    with Store.open() as store:
        doomed = sessions_to_prune(store, sessions or (), idle_seconds)
    freed = prune_sessions([each.id for each in doomed]) if doomed and not dry_run else 0
    if as_json:
        say_json_lines({"session": each.id, "exchanges": each.exchanges, "deleted": not dry_run} for each in doomed)
        return
    for each in doomed:
        day = time.strftime("%Y-%m-%d", time.localtime(each.updated_at))
        say(f"{each.id}  {day}  {counted(each.exchanges, 'exchange')}  {each.title[:60]}".rstrip())
    count = counted(len(doomed), "session")
    say(f"Would delete {count}." if dry_run else f"Deleted {count} and freed {freed // 1000:,} kB.")
