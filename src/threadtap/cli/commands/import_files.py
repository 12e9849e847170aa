"""`import`: other tools' captures, into the store."""

from itertools import chain
from typing import Annotated

import typer

from threadtap.cli.options import JsonBySession
from threadtap.cli.terminal import say, say_json_lines
from threadtap.text import counted


def import_files(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="A capture file, a folder, or - for standard input.")
    ],
    as_json: JsonBySession = False,
) -> None:
    """Store captures from Burp, mitmproxy, HAR or Codex's rollouts.

    Credentials are removed first. Importing a file again adds only what is new.
    """
    from threadtap.importing import import_exchanges
    from threadtap.ledger.database import Ledger
    from threadtap.sources import file_by_file
    from threadtap.store.database import Store

    batches = file_by_file(files)
    first = next(batches)  # a file that cannot be read creates no store
    with Store.open(write=True) as store:
        imported = import_exchanges(store, chain(first, chain.from_iterable(batches)))
        Ledger.open(store).db.close()  # now, so that the first question is answered at once
    found, added = imported.found, imported.added
    if as_json:
        say_json_lines({"session": id_, "exchanges": count, "added": added[id_]} for id_, count in found.items())
        return
    for session, count in found.items():
        say(f"{session}  {counted(count, 'exchange')}, {added[session]} new")
    say(f"Added {counted(added.total(), 'exchange')} to {store.path}")
