"""Something that stands between Codex and its upstream, as the proxy, `status` and `doctor` report it."""

from dataclasses import dataclass

ENABLE_AGAIN = "Run `threadtap enable` again."


@dataclass(frozen=True)
class Problem:
    code: str
    summary: str
    fix: str
    stops_codex: bool = False  # otherwise Codex works, and this is a warning

    def __str__(self) -> str:
        return f"{self.summary} {self.fix}"
