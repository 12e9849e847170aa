"""What one proxy can tell `top`. It holds the user's words, so it stays in memory."""

import time
from collections import deque
from dataclasses import dataclass, field, replace

import msgspec

from threadtap.analysis.agents import ROOT
from threadtap.analysis.calls import folder_in
from threadtap.analysis.tokens import masked_text
from threadtap.brake.counts import Counts, Member, Tally
from threadtap.brake.limits import Limits
from threadtap.brake.now import AgentNow
from threadtap.brake.verdicts import Payer, all_gauges, gauges, order_for
from threadtap.text import in_a_line
from threadtap.wire.credentials import credentials_of
from threadtap.wire.events import output_items
from threadtap.wire.exchange import Exchange, Request, named_agent
from threadtap.wire.history import Item
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import as_text, embedded_object
from threadtap.wire.known_secrets import KnownSecrets
from threadtap.wire.withholding import Named

SHOWN_CHARACTERS = 200
KEPT_CHARACTERS = 4000  # more than is shown, so that the search for secrets finds them whole
RATE_SECONDS = 60
WITH_ITS_AGENTS = "working with its agents"


@dataclass(slots=True)
class Watched:
    """An agent that has called through this proxy."""

    row: AgentNow
    payer: Payer
    sender: Request  # without its body
    latest: str = ""  # the id of its latest request
    prompt_tokens: int = 0  # as last stated
    spent: deque[Tally] = field(default_factory=deque)  # in the last minute
    is_fit_to_show: bool = False  # whether the row's texts are clipped, and free of secrets

    @classmethod
    def of(cls, asked: Exchange, payer: Payer) -> "Watched":
        turn, request = asked.turn, asked.client.request
        path = (named_agent(request) or turn.thread_id) if turn.parent_thread_id else ROOT
        heard = [Item(item) for item in input_items(request.body) if item.get("role") == "user" or "recipient" in item]
        row = AgentNow(asked.session, path, turn.thread_id, turn.parent_thread_id or None, folder_in(heard) or None)
        watched = cls(row, payer, request)
        watched.asks(asked, next((item for item in reversed(heard) if item.kind == "prompt" or item.is_task), None))
        return watched

    def parent(self, member: Member) -> "Watched":
        """After a restart, a parent that waits may be known only through its child."""
        row, thread = self.row, self.row.parent_thread or ""
        above = row.agent.rpartition("/")[0]
        path = ROOT if not member.parent else above if above.startswith(f"{ROOT}/") else thread
        waiting = AgentNow(row.session, path, thread, None, row.project, doing=WITH_ITS_AGENTS)
        return Watched(waiting, Payer(row.session, member, member.prompt), Request())

    def asks(self, asked: Exchange, task: Item | None) -> None:
        row = self.row
        self.latest, self.sender = asked.id, replace(asked.client.request, body=None)
        row.at, row.cause, row.doing = time.time(), None, WITH_ITS_AGENTS  # shown only if no model call follows
        if task:
            row.task, self.is_fit_to_show = (task.mail.payload if task.mail else task.text)[:KEPT_CHARACTERS], False

    def spends(self, used: Tally) -> None:
        self.spent.append(used)
        while self.spent[0].at < used.at - RATE_SECONDS:
            self.spent.popleft()

    def gets(self, ended: Exchange) -> None:
        if ended.id != self.latest or ended.kind == "bridge_step":
            return
        row, reply = self.row, ended.model_reply
        row.at, row.cause = time.time(), ended.stop_cause or None
        calls = [item for item in output_items(reply.events) if "call_id" in item]
        if calls and ended.ending == "completed":
            call = Item(calls[-1])
            given = as_text(embedded_object(call.given).get("cmd")) or call.given
            row.doing, self.is_fit_to_show = f"{call.name}: {given[:KEPT_CHARACTERS]}", False
        else:
            row.doing = "" if row.cause or ended.answer is not None else "between calls"

    def shown(self, counts: Counts, limits: Limits, secrets: Named, calling: str) -> AgentNow:
        """`calling` says what its open call is doing, if it has one."""
        if not self.is_fit_to_show:
            known = KnownSecrets({*secrets, *credentials_of(self.sender)}, and_logins=True)
            self.row.task = _fit_to_show(self.row.task or "", known) or None
            self.row.doing = _fit_to_show(self.row.doing, known)
            self.is_fit_to_show = True
        row = msgspec.structs.replace(self.row, is_calling=bool(calling), doing=calling or self.row.doing)
        if row.doing or row.cause:
            self._add_figures(row, counts, limits)
            order = order_for(counts, self.payer)
            if order and order.kind == "pause" and not row.cause:
                row.status = "paused"
            elif order or row.cause:
                row.status, row.cause = "stopped", row.cause or "stop"
        return row

    def _add_figures(self, row: AgentNow, counts: Counts, limits: Limits) -> None:
        now = time.time()
        total, minute = counts.tally(total_key(self.payer.member.key)), Tally("", now)
        for spent in (spent for spent in self.spent if spent.at > now - RATE_SECONDS):
            minute = minute.plus(spent)
        row.calls, row.tokens, row.cost = total.figures
        row.calls_per_minute, row.tokens_per_minute, row.cost_per_minute = minute.figures
        row.session_figures = counts.tally(total_key(self.payer.member.team)).figures
        row.gauges = all_gauges(counts, limits, self.payer, now)
        if nearest := max(gauges(counts, limits, self.payer, now), key=lambda gauge: gauge.share, default=None):
            row.limit, row.limit_used_percent = nearest.key, round(100 * nearest.share, 1)


def total_key(key: str) -> str:
    """For the tally of all that an agent or a session has spent."""
    return f"total {key}"


def _fit_to_show(text: str, secrets: KnownSecrets) -> str:
    return in_a_line(masked_text(secrets.blank(text)), SHOWN_CHARACTERS)
