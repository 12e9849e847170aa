"""What earlier releases of threadtap stored differently. That is only in imported rollouts, and in a HAR."""

from collections.abc import Iterable, Sequence

from threadtap.wire.exchange import Exchange, Mode, Request
from threadtap.wire.tools import PLAIN_NAMESPACE, tool_lists


def is_misread_summary(answer: str, summary: str, exchange: Exchange) -> bool:
    """The first release took the call that writes a summary for an ordinary one, and so the summary for an answer."""
    return exchange.transport == "rollout" and bool(answer) and summary.endswith(f"\n{answer}")


def cut_differently(stored: Iterable[Exchange], found: Sequence[Exchange]) -> set[str]:
    """The ids of stored calls that today's reading of the same turns does not have.

    A call's id is its place in its rollout, so it changes wherever a release finds a call more or fewer before it.
    """
    calls = {(exchange.id, exchange.started_at) for exchange in found}
    spans: dict[tuple[str, str], tuple[float, float]] = {}
    for exchange in found:
        turn = exchange.turn.thread_id, exchange.turn.turn_id
        start, _ = spans.get(turn, (exchange.started_at, 0))
        spans[turn] = start, exchange.ended_at

    def is_in_a_found_turn(exchange: Exchange) -> bool:
        span = spans.get((exchange.turn.thread_id, exchange.turn.turn_id))
        return span is not None and span[0] <= exchange.started_at <= span[1]

    return {each.id for each in stored if (each.id, each.started_at) not in calls and is_in_a_found_turn(each)}


def mode_in_first_har(request: Request) -> Mode:
    """The first release did not write the mode of a request that it had changed, but the tools tell."""
    names = (tool.get("name") for _, listed in tool_lists(request.body or {}) for tool in listed)
    return "plain" if PLAIN_NAMESPACE in names else "v1"
