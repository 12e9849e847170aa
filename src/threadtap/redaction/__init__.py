"""Redaction by allow-list. A result is an ordinary exchange, so every command can read it."""

from threadtap.redaction.exchanges import Include, redact, redact_for_export, redact_for_the_store

__all__ = ["Include", "redact", "redact_for_export", "redact_for_the_store"]
