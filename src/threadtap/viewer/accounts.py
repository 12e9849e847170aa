"""What a session's agents did and what it cost, in the page's terms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from threadtap.analysis.activity import ActivityBuilder
from threadtap.analysis.tree.agents import Agent
from threadtap.analysis.usage import AgentUsage, Prices, Totals, UsageBuilder
from threadtap.analysis.usage.calls import add_up, caveats, cost_text, dollars, totals_by_model
from threadtap.formats.live_rollouts import LiveRollouts
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject


class Accounts:
    def __init__(self, prices: Prices, rollouts: LiveRollouts | None = None) -> None:
        """`rollouts` tell what ran after a thread's last request. An export has only what its exchanges hold."""
        self._prices, self._rollouts = prices, rollouts
        self._usage, self._activity = UsageBuilder(), ActivityBuilder()

    def add(self, exchange: Exchange) -> None:
        self._usage.add(exchange)
        self._activity.add(exchange)

    def as_json(self, roots: Sequence[Agent]) -> JsonObject:
        if self._rollouts:
            self._activity.catch_up(self._rollouts)
        rows = self._usage.rows(roots, self._prices)
        calls = [call for row in rows for call in row.calls]
        actions = defaultdict(list)
        for action in self._activity.actions(roots):
            actions[action.agent].append(action.as_json())
        return {
            "totals": _totals(add_up(calls, self._prices)),
            "models": [(model, _totals(own)) for model, own in totals_by_model(calls, self._prices).items()],
            "agents": [(row.agent, _account(row) | {"actions": actions[row.agent]}) for row in rows],
        }


def _account(row: AgentUsage) -> JsonObject:
    return {
        "totals": _totals(row.totals),
        "misses": [asdict(miss) | {"cost": dollars(miss.cost)} for miss in row.cache_misses],
        "waste": [asdict(waste) | {"cost": dollars(waste.cost)} for waste in row.waste],
    }


def _totals(totals: Totals) -> JsonObject:
    has_counts = totals.calls_without_usage < totals.model_calls
    worded = {"cost": cost_text(totals), "caveats": " ".join(caveats(totals))}
    return (
        asdict(totals)
        | worded
        | {"is_priced": totals.cost is not None or totals.priced_cost > 0, "has_counts": has_counts}
    )
