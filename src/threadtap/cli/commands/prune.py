"""`import` and `prune`: what goes into the store besides live traffic, and what leaves it."""

import re
import time
from collections import Counter
from itertools import chain, groupby
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.terminal import say, say_json_lines, warn
from threadtap.errors import ThreadtapError
from threadtap.sources import read_with_progress

if TYPE_CHECKING:
    from threadtap.store.database import Store

AGE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(h|hours?|d|days?|w|weeks?)\s*", re.I)
SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}
Json = Annotated[bool, typer.Option("--json", help="Print a JSON line for each session.")]


def register(app: typer.Typer) -> None:
    app.command("import")(import_files)
    app.command()(prune)


def import_files(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="A capture file, a folder, or - for standard input.")
    ],
    as_json: Json = False,
) -> None:
    """Store captures from Burp, mitmproxy, HAR or Codex's rollouts.

    Credentials are removed first. Importing a file again adds only what is new.
    """
    from threadtap.store.database import Store

    found: Counter[str] = Counter()
    added: Counter[str] = Counter()
    batches = read_with_progress(files)
    first = next(batches)  # a file that cannot be read creates no store
    with Store.open(write=True) as store:
        for session, group in groupby(chain(first, chain.from_iterable(batches)), key=lambda each: each.session):
            exchanges = sorted(group, key=lambda exchange: exchange.started_at)
            found[session] += len(exchanges)
            if any(exchange.transport == "rollout" for exchange in exchanges) and _has_traffic(store, session):
                warn(f"session {session} is already stored as traffic; its rollouts would count each reply twice")
                exchanges = [exchange for exchange in exchanges if exchange.transport != "rollout"]
            added[session] += store.add_all(exchanges)
    if as_json:
        say_json_lines({"session": id_, "exchanges": count, "added": added[id_]} for id_, count in found.items())
        return
    for session, count in found.items():
        say(f"{session}  {_counted(count, 'exchange')}, {added[session]} new")
    say(f"Added {_counted(added.total(), 'exchange')} to {store.path}")


def prune(
    sessions: Annotated[
        list[str] | None, typer.Argument(metavar="SESSION", help="The start of a session's id.")
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Sessions with no exchange within this time: 12h, 30d, 8w. 0d is all."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the sessions and delete nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Delete stored sessions, and free their space on disk."""
    from threadtap.store.database import Store

    if not sessions and older_than is None:
        raise ThreadtapError("say what to delete: a session's id, or an age such as --older-than 30d")
    before = float("inf") if older_than is None else time.time() - _seconds(older_than)
    with Store.open() as store:
        named = {_session(store, prefix) for prefix in sessions or ()}
        doomed = [each for each in store.sessions() if each.updated_at < before and (not named or each.id in named)]
    freed = 0
    if doomed and not dry_run:
        with Store.open(write=True) as store:
            freed = store.prune([each.id for each in doomed])
    if as_json:
        say_json_lines({"session": each.id, "exchanges": each.exchanges, "deleted": not dry_run} for each in doomed)
        return
    for each in doomed:
        day = time.strftime("%Y-%m-%d", time.localtime(each.updated_at))
        say(f"{each.id}  {day}  {_counted(each.exchanges, 'exchange')}  {each.title[:60]}".rstrip())
    count = _counted(len(doomed), "session")
    say(f"Would delete {count}." if dry_run else f"Deleted {count} and freed {freed // 1000:,} kB.")


def _has_traffic(store: "Store", session: str) -> bool:
    return any(summary.transport != "rollout" for summary in store.summaries(session))


def _seconds(age: str) -> float:
    if not (found := AGE.fullmatch(age)):
        raise ThreadtapError(f"--older-than takes hours, days or weeks, such as 12h, 30d or 8w, not {age!r}")
    return float(found[1]) * SECONDS[found[2][0].lower()]


def _session(store: "Store", prefix: str) -> str:
    # An unset shell variable must not name the only session.
    if not prefix or not (found := store.resolve(prefix)):
        raise ThreadtapError(f"no stored session's id starts with {prefix!r}; nothing was deleted")
    if found.exchange:
        raise ThreadtapError(f"{prefix} is an exchange; prune deletes whole sessions, and this one is {found.session}")
    return found.session


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
