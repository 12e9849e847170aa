"""The `threadtap` command. Each group's file imports its machinery inside the command, so that start-up is quick."""

import importlib
import os
import sys
from typing import Annotated

import typer

from threadtap.cli.terminal import warn
from threadtap.errors import ThreadtapError

# Each group's module has a `register(app)`; this is also the order in `--help`.
GROUPS = ("run", "serve", "lab", "doctor", "view", "browse", "research", "manage", "transform", "export", "replay")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"threadtap {version('threadtap')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(name="threadtap", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback()
    def threadtap(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Keep the tasks that Codex's agents give each other readable, and study the traffic."""

    for group in GROUPS:
        importlib.import_module(f"threadtap.cli.{group}").register(app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="threadtap")
    except BrokenPipeError:
        # As in `threadtap ls | head`; without this Python complains again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (ThreadtapError, OSError) as error:
        warn(str(error))
        sys.exit(1)
