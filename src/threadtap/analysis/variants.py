"""A session of replays as an experiment: each variant of the query, and how often each outcome came of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from threadtap.analysis.wording import outcome
from threadtap.wire.exchange import Exchange
from threadtap.wire.history import Item
from threadtap.wire.tools import qualified_name

NO_CALL = "none"


@dataclass(frozen=True, slots=True)
class Variant:
    name: str
    exchanges: list[Exchange]  # which sent the same query

    @property
    def changes(self) -> list[str]:
        return self.exchanges[0].transforms

    @property
    def model(self) -> str:
        return self.exchanges[0].model.name

    def results(self) -> dict[str, list[str]]:
        """Each outcome with its count, the commonest first, and each figure as its median and range."""
        answered = [each for each in self.exchanges if each.ending == "completed"]
        calls = [next(iter(tool_calls(each)), None) for each in answered]
        tokens = [each.tokens for each in self.exchanges if each.tokens]
        return {
            "status": _counts(map(outcome, self.exchanges)),
            "first call": _counts(form_of(call) if call else NO_CALL for call in calls),
            "payload": _counts("encrypted" if is_encrypted(call) else "plain text" for call in calls if call),
            "tokens in": _spread([each.input for each in tokens]),
            "cached": _spread([each.cached for each in tokens]),
            "tokens out": _spread([each.output for each in tokens]),
            "time, ms": _spread([each.duration_ms for each in answered if each.duration_ms is not None]),
        }


def variants_of(exchanges: Iterable[Exchange]) -> list[Variant]:
    """Of one session, numbered in the order in which they were first sent."""
    groups: dict[tuple[str, ...], list[Exchange]] = {}
    for exchange in sorted(exchanges, key=lambda each: each.started_at):
        if exchange.origin == "replay":
            groups.setdefault((exchange.model.name, *exchange.transforms), []).append(exchange)
    return [Variant(f"variant {number}", group) for number, group in enumerate(groups.values(), 1)]


def tool_calls(exchange: Exchange) -> list[Item]:
    return [item for item in map(Item, exchange.client.reply.output) if item.kind == "call"]


def is_encrypted(call: Item) -> bool:
    return call.agent_call is not None and call.agent_call.encrypted


def form_of(call: Item) -> str:
    """Its type and its tool, with the agent tools that a script names."""
    nested = ", ".join(name for _, name in call.nested)
    return f"{call.json.get('type')} {qualified_name(call.json)}".strip() + (f" ({nested})" if nested else "")


def _counts(outcomes: Iterable[str]) -> list[str]:
    return [f"{count} {name}" for name, count in Counter(outcomes).most_common()]


def _spread(values: list[float]) -> list[str]:
    if not values:
        return []
    low, middle, high = (f"{value:,.0f}" for value in (min(values), median(values), max(values)))
    return [middle if low == high else f"{middle} ({low} to {high})"]
