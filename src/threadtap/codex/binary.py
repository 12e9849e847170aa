"""Finding Codex, and asking it short questions."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from threadtap.errors import ThreadtapError

ANSWER_SECONDS = 30
INSTALL = "install it (npm install -g @openai/codex), or name the binary by its path"


def find_codex(named: str | None = None) -> Path:
    """The named program, else the `codex` on PATH, else the one of the `codex` extra."""
    name = os.path.expanduser(named or "codex")  # noqa: PTH111 (Path would drop a leading "./")
    if found := shutil.which(name):
        return Path(found).absolute()
    if name != "codex":
        raise ThreadtapError(f"{named} is not a program that can be run")
    try:
        from codex_cli_bin import bundled_codex_path
    except ImportError:
        raise ThreadtapError(f"there is no codex on PATH: {INSTALL}") from None
    return Path(bundled_codex_path())


def ask(codex: Path, *arguments: str, environment: Mapping[str, str] | None = None) -> str:
    """The output of a subcommand that needs no network."""
    what = f"`{codex} {' '.join(arguments)}`"
    try:
        done = subprocess.run(
            [codex, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ThreadtapError(f"{what} did not finish in {ANSWER_SECONDS} s") from None
    if done.returncode:
        raise ThreadtapError(f"{what} failed: {done.stderr.strip()[-500:] or f'exit code {done.returncode}'}")
    return done.stdout


def codex_version(codex: Path, environment: Mapping[str, str] | None = None) -> str:
    name, _, version = ask(codex, "--version", environment=environment).strip().partition(" ")
    if not name.startswith("codex"):
        raise ThreadtapError(f"{codex} is not the Codex CLI")
    return version
