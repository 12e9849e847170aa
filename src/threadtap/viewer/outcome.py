"""What became of a call. Its HTTP status does not say: a reply can fail, or stop short, under 200."""

from dataclasses import dataclass
from typing import Literal

from threadtap.analysis.tokens import masked_text
from threadtap.wire.events import failure, last_response
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import as_object, as_text


@dataclass(frozen=True, slots=True)
class Outcome:
    kind: Literal["ok", "failed", "cut"]
    reason: str = ""


def outcome_of(exchange: Exchange) -> Outcome:
    reply = exchange.client.reply
    if reason := failure(reply) or as_text(exchange.stated.get("error")):
        return Outcome("failed", masked_text(reason))
    if exchange.cut_short:
        return Outcome("cut", masked_text(exchange.cut_short))
    response = last_response(reply.events)
    if response.get("status") == "incomplete":
        reason = as_text(as_object(response.get("incomplete_details")).get("reason")) or "no reason given"
        return Outcome("cut", f"the server left the reply incomplete: {reason}")
    return Outcome("ok")
