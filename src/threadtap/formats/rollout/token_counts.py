"""The usage of each reply, from the two kinds of lines that count tokens."""

from threadtap.wire.jsondata import JsonObject, as_object

COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens", "total_tokens")


class TokenCounts:
    """Takes those lines in order, and gives each usage once, as the server states one."""

    def __init__(self) -> None:
        self._totals: JsonObject = {}
        self._is_told = False  # whether the next rise of the totals has had a record of its own

    def of_reply(self, record: JsonObject) -> JsonObject | None:
        usage = _usage(as_object(record.get("usage")))
        self._is_told |= usage is not None
        return usage

    def gained(self, count: JsonObject) -> JsonObject | None:
        """None for a repeat, and for the estimate that Codex writes after a compaction or a rollback."""
        info = as_object(count.get("info"))
        before, totals = self._totals, as_object(info.get("total_token_usage"))
        if not info or (totals and totals == before):
            return None
        was_told, self._is_told, self._totals = self._is_told, False, totals
        risen = {name: _count(totals, name) - _count(before, name) for name in COUNTS}
        return None if was_told else _usage(as_object(info.get("last_token_usage")) or risen)


def _usage(counts: JsonObject) -> JsonObject | None:
    read, cached, written, reasoning, total = (_count(counts, name) for name in COUNTS)
    if not read and not written:
        return None
    return {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": total,
    }


def _count(counts: JsonObject, name: str) -> int:
    return max(0, value) if isinstance(value := counts.get(name), int) else 0
