"""One proxy's brake. The proxy tells it of each request in three steps.

1. `see`, before the request is translated, notes a new prompt. A stop refuses here, so it also ends the bridge's steps.
2. `admit`, when the request is about to leave for a model, holds it, refuses it, or counts it. Checking and counting
   are one step under one lock, which makes counts of calls and agents exact. Bridge steps and prewarms never get here.
3. `settle`, when the reply has ended, adds its tokens and cost, and notes the plan's meters.

Calls are counted whether or not a limit is set, so a limit that is added at noon knows of the morning.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from cachetools import LRUCache
from msgspec import structs

from threadtap.analysis.usage import Charge, Totals
from threadtap.brake import prompts, verdicts
from threadtap.brake.counts import BEGAN, Counts, Member, Moment, Tally, Window, key_of, today
from threadtap.brake.limits import Edited, Limits, users_prices
from threadtap.brake.now import AgentNow
from threadtap.brake.verdicts import Payer, Refusal
from threadtap.brake.watching import Watched, total_key
from threadtap.codex.secret_files import SecretFiles
from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.prices import Prices
from threadtap.store.database import Store
from threadtap.wire.exchange import Exchange, Model, header
from threadtap.wire.meters import SAME_RESET_SECONDS, meters_in_events
from threadtap.wire.usage import BYTES_PER_TOKEN, Tokens

Verdict = Refusal | Literal["go", "wait"]
MOST_WATCHED = 2000
UNSTATED_WINDOW_MINUTES = 300
STORE_COUNTED = "store counted"


@dataclass(slots=True)
class CountedCall:
    payer: Payer
    agent: Watched
    is_compaction: bool
    tallies: list[Tally] = field(default_factory=list)  # empty copies of those that it counts towards, once admitted
    model: Model | None = None  # the one that was asked for, if a cost limit is set


class Brake:
    def __init__(self, limits: Limits | Edited[Limits], folder: Path | None, keeps_nothing: bool = False) -> None:
        """With no folder, it shares no counts with other proxies, and takes no orders."""
        self.counts = Counts(folder, may_create=not keeps_nothing)
        self._limits = limits
        self._prices = users_prices(Prices())
        self._secrets = SecretFiles()
        self._watched: LRUCache[str, Watched] = LRUCache(MOST_WATCHED)
        self._unpriced: dict[Model, Charge] = {}  # the replies that had no price, by the model that was asked for

    @property
    def limits(self) -> Limits:
        return self._limits if isinstance(self._limits, Limits) else self._limits.now()

    def see(self, asked: Exchange) -> CountedCall:
        """`asked` has only its request, as Codex sent it."""
        given = prompts.unanswered(asked)
        self.counts.may_create = self.counts.may_create or self.limits != Limits()
        with self.counts.locked():
            payer = prompts.find_payer(self.counts, asked, given)
        if self.counts.fault:
            log.warning(f"stop and pause cannot reach this proxy: {self.counts.path}: {self.counts.fault}")
        known = self._watched.get(payer.member.key)
        agent = known if known and known.latest else Watched.of(asked, payer)
        agent.asks(asked, given.item if given else None)
        agent.payer = replace(payer, account=agent.payer.account)
        if not asked.makes_title:
            self._watched[payer.member.key] = agent
        if (parent := self.counts.get(Member, payer.member.parent)) and parent.key not in self._watched:
            self._watched[parent.key] = agent.parent(parent)
        return CountedCall(payer, agent, asked.kind == "compaction")

    def order_on(self, call: CountedCall) -> Verdict:
        """Goes by the orders as they were last read, and takes no lock."""
        if not (order := verdicts.order_for(self.counts, call.payer)):
            return "go"
        return verdicts.refusal_by_user(order, call.payer) if order.kind == "stop" else "wait"

    def admit(self, call: CountedCall, sent: Exchange) -> Verdict:
        """`sent` also has the request as it is to leave."""
        counts, limits = self.counts, self.limits
        lacks_price = self._why_no_price(sent.model) if limits.has_cost_limit else ""
        if limits.day.given:
            self._count_the_store()
        with counts.locked():
            member = counts.get(Member, call.payer.member.key) or call.payer.member
            call.payer = call.agent.payer = payer = replace(call.payer, member=member, account=_account(sent))
            if (ordered := self.order_on(call)) != "go":
                return ordered
            if member.task and limits.agent.repeats and not call.is_compaction:
                prompts.count_round(counts, member, sent.model_body)
            now = time.time()
            allowances = verdicts.allowances(counts, limits, payer, now).values()
            tallies = [Tally(tally.key, now, tally.since, allowed=allowed) for tally, allowed in allowances]
            if refusal := verdicts.refusal_by_limit(counts, limits, payer, now, lacks_price):
                # `continue` has no limits file, and goes by those that were last applied.
                windows = [each for each in counts.windows.values() if each.account == payer.account]
                counts.put(*tallies, *(structs.replace(each, allowed=limits.plan.used_percent) for each in windows))
                return refusal
            call.tallies, call.model = tallies, sent.model if limits.has_cost_limit else None
            self._spend(call, Tally("", now, calls=1))
            prompts.count_newcomer(counts, payer)
        return "go"

    def settle(self, call: CountedCall | None, ended: Exchange, size: int) -> None:
        """`ended` needs only the two ends of its reply. A prewarm has no `call`, but may state the meters."""
        if ended.meters or (call and call.tallies):
            with self.counts.locked():
                self._note_meters(ended)
                if call and call.tallies:
                    self._count_reply(call, ended, size)
        if call:
            call.agent.gets(ended)

    def agents(self, calling: Mapping[str, str]) -> list[AgentNow]:
        """`calling` says what the open calls are doing, by their members' keys."""
        limits, secrets = self.limits, self._secrets.all()
        watched = list(self._watched.items())
        return [agent.shown(self.counts, limits, secrets, calling.get(key, "")) for key, agent in watched]

    def _spend(self, call: CountedCall, used: Tally) -> None:
        totals = [Tally(total_key(key), used.at) for key in (call.payer.member.key, call.payer.member.team)]
        self.counts.put(*(tally.plus(used) for tally in (*call.tallies, *totals)))
        call.agent.spends(used)

    def _count_reply(self, call: CountedCall, ended: Exchange, size: int) -> None:
        charge = Charge.of(ended)
        if charge.tokens:
            call.agent.prompt_tokens = charge.prompt_tokens
            self._spend(call, used := self._tally_of(charge))
            if used.unpriced_calls and call.model:
                self._unpriced[call.model] = charge
        elif ended.ending in ("completed", "cut_off") or ended.stop_cause:
            # A server that states no tokens must not escape the limits. They get a guess, which `top` does not show.
            guess = max(call.agent.prompt_tokens, size // BYTES_PER_TOKEN)
            used = self._tally_of(replace(charge, prompt_tokens=guess, tokens=Tokens(guess)))
            self.counts.put(*(tally.plus(used) for tally in call.tallies))

    def _tally_of(self, charge: Charge) -> Tally:
        used = Totals.of([charge], self._prices.now())
        return Tally("", time.time(), tokens=used.tokens, cost=used.priced_cost, unpriced_calls=int(used.cost is None))

    def _why_no_price(self, model: Model) -> str:
        """A server may also answer with another model or tier than it was asked for."""
        known = self._prices.now()
        if self._prices.mistake:
            return self._prices.mistake
        charges = filter(None, (Charge(model, time.time(), 0, Tokens()), self._unpriced.get(model)))
        if not (unpriced := Totals.of(charges, known).unpriced_models):
            return ""
        name = unpriced[0] or "a call that names no model"
        return f"no price is known for {name}. To go on, the user can add it to {self._prices.path}"

    def _count_the_store(self) -> None:
        """Adds today's stored calls that are older than the counts, as on the day of an upgrade. It runs once."""
        day, began = today(time.time()), self.counts.get(Moment, BEGAN)
        if not began or began.at < day.since or self.counts.get(Moment, STORE_COUNTED):
            return
        with suppress(ThreadtapError), Store.open() as store:
            for session in (each for each in store.sessions() if each.updated_at >= day.since):
                for exchange in store.exchanges(session.id, deltas=False):
                    is_missed = day.since <= exchange.started_at and exchange.ended_at < began.at
                    if is_missed and exchange.origin == "live" and exchange.is_model_call:
                        day = day.plus(self._tally_of(Charge.of(exchange))).plus(Tally("", day.at, calls=1))
        with self.counts.locked():
            if not self.counts.get(Moment, STORE_COUNTED):  # as another proxy may have done meanwhile
                self.counts.put(day, Moment(STORE_COUNTED, day.at))

    def _note_meters(self, ended: Exchange) -> None:
        """Replies overtake each other, and a socket's headers are from when it opened. Neither may lower a meter."""
        now, account = time.time(), _account(ended)
        is_from_upgrade = ended.transport == "websocket" and not meters_in_events(ended.client.reply.events)
        for meter in ended.meters:
            ends_at = meter.resets_at or now + 60 * (meter.window_minutes or UNSTATED_WINDOW_MINUTES)
            key = key_of(account, meter.limit, meter.window_minutes)
            window = Window(key, now, account, meter, ends_at, self.limits.plan.used_percent)
            earlier = self.counts.windows.get(key)
            if earlier and now < earlier.ends_at:
                may_be_older = is_from_upgrade or ended.started_at < earlier.at
                if may_be_older and meter.used_percent < earlier.meter.used_percent:
                    continue
                if abs(earlier.ends_at - ends_at) < SAME_RESET_SECONDS:
                    window.granted = earlier.granted
            self.counts.put(window)


def _account(exchange: Exchange) -> str:
    """Whose plan pays. Another login or provider may share the counts, and has nothing to do with this plan."""
    request = exchange.client.request
    named = header(request.headers, "chatgpt-account-id") or urlsplit(request.url).hostname
    return "" if exchange.routing else key_of(named)
