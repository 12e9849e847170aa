"""Finding Codex, and asking it short questions."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from threadtap.errors import ThreadtapError

Environment = Mapping[str, str] | None
ANSWER_SECONDS = 30
LONGEST_COMPLAINT = 500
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


def attempt(codex: Path, *arguments: str, environment: Environment = None) -> subprocess.CompletedProcess[str]:
    """Runs a subcommand that needs no network."""
    try:
        return subprocess.run(
            [codex, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ThreadtapError(f"`{codex} {' '.join(arguments)}` did not finish in {ANSWER_SECONDS} s") from None


def ask(codex: Path, *arguments: str, environment: Environment = None) -> str:
    done = attempt(codex, *arguments, environment=environment)
    if done.returncode:
        reason = complaint(done.stderr) or f"exit code {done.returncode}"
        raise ThreadtapError(f"`{codex} {' '.join(arguments)}` failed: {reason}")
    return done.stdout


def complaint(stderr: str) -> str:
    """What a failed Codex printed, without its start-up warnings and backtrace."""
    lines = stderr.partition("Stack backtrace:")[0].splitlines()
    return "\n".join(line for line in lines if not line.startswith("WARNING")).strip()[-LONGEST_COMPLAINT:]


def codex_version(codex: Path, environment: Environment = None) -> str:
    name, _, version = ask(codex, "--version", environment=environment).strip().partition(" ")
    if not name.startswith("codex"):
        raise ThreadtapError(f"{codex} is not the Codex CLI")
    return version
