"""Where threadtap keeps its settings and captures, and how it reads and writes a file of settings."""

import io
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadtap.errors import ThreadtapError

if TYPE_CHECKING:
    from dotenv.parser import Binding

PRIVATE = 0o600
MOST_BYTES_OF_SETTINGS = 1 << 20
DRAFT = ".{}.threadtap-"  # begins the name of a file that is yet to replace the named one
Stamp = tuple[int, int, int] | None
Saved = TypeVar("Saved")


def config_folder() -> Path:
    """THREADTAP_HOME holds both the settings and the captures, so that one variable moves everything."""
    if chosen := os.environ.get("THREADTAP_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("threadtap", appauthor=False)


def data_folder() -> Path:
    """Of the captures, and of all that is derived from them."""
    if os.environ.get("THREADTAP_HOME"):
        return config_folder()
    import platformdirs

    return platformdirs.user_data_path("threadtap", appauthor=False)


def content_of(path: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def stamp(path: Path) -> Stamp:
    """It changes whenever the file does."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size


def read_settings(path: Path, kind: str, most_bytes: int = MOST_BYTES_OF_SETTINGS) -> tuple[str, dict[str, Any]]:
    """The text and the tables of a TOML file of the user's. `kind` is such as `routes`, for the errors."""
    import tomllib  # slow to import

    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise ThreadtapError(f"the {kind} file {path} is over the limit of {most_bytes:,} bytes")
        text = content.decode("utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise ThreadtapError(f"the {kind} file {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ThreadtapError(f"the {kind} file {path} is not UTF-8 text; save it as that") from None
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("end of document", f"line {len(text.rstrip().splitlines())}")
        raise ThreadtapError(f"the {kind} file {path} is not valid TOML: {reason}") from None


def dotenv_lines(path: Path) -> "list[Binding]":
    """Those of a file of variables. A secrets manager may serve one through a pipe, which is not read."""
    if not path.is_file():
        return []
    from dotenv.parser import parse_stream  # unlike `dotenv_values`, it tells which line is wrong, and logs nothing

    return list(parse_stream(io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace"))))


def read_saved(path: Path, kind: type[Saved], fix: str) -> Saved | None:
    """A JSON file of our own, or None if there is no such file. `fix` says what to do about a damaged one."""
    if (content := content_of(path)) is None:
        return None
    import msgspec

    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ThreadtapError(f"{path} is damaged ({error}): {fix}") from None


def as_saved(value: object) -> bytes:
    """What `read_saved` reads back."""
    import msgspec

    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def replace_file(path: Path, content: bytes | None) -> None:
    """A reader sees the old content or the new, never a part. None removes the file.

    A symlink stays one, and the file keeps its permissions. A new file is for its owner alone.
    """
    if content == content_of(path):
        return
    target = path.resolve()
    if content is None:
        target.unlink()
        return
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=DRAFT.format(target.name))
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        draft.chmod(target.stat().st_mode if target.exists() else PRIVATE)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Those that `replace_file` left when it was killed. They hold whatever keys the file does."""
    target = path.resolve()
    for draft in target.parent.glob(f"{DRAFT.format(target.name)}*"):
        draft.unlink()
