"""What `run` has to tell. Codex owns the terminal, so it goes to a log at once and to stderr afterwards."""

import contextlib
import logging
import os
import time
from collections import defaultdict

from threadtap.analysis.session import Session
from threadtap.analysis.tree import bring_up_to_date, roots_of
from threadtap.analysis.usage import Charge, Totals
from threadtap.analysis.wording import log_line
from threadtap.cli.proxy_options import Keep
from threadtap.cli.terminal import say
from threadtap.cli.views.lines import print_lines
from threadtap.cli.views.tree import print_tree
from threadtap.cli.views.usage import cost_summary, meter_lines
from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.folders import data_folder
from threadtap.formats.at_work import CodexNow
from threadtap.log import log
from threadtap.prices import Prices
from threadtap.text import clock, in_a_line, inert
from threadtap.wire.exchange import Exchange
from threadtap.wire.limits import MIB
from threadtap.wire.meters import Meter

LOG_NAME, LOG_BYTES = "run.log", MIB
NO_TRAFFIC = "no traffic came through. If Codex did call a model, it went around the proxy: see `threadtap doctor`"


class RunReport:
    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self._sessions: dict[str, Session] = {}
        self._charges: defaultdict[str, list[Charge]] = defaultdict(list)  # by session
        self._meters: list[Meter] = []
        self._notices: list[str] = []

    def add(self, exchange: Exchange) -> None:
        self._sessions.setdefault(exchange.session, Session(exchange.session, keeps_calls=False)).add(exchange)
        if exchange.is_model_call:
            self._charges[exchange.session].append(Charge.of(exchange))
        self._meters = exchange.meters or self._meters
        if self._keep is Keep.everything and not exchange.is_routine:
            _log(log_line(exchange))

    def notice(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text not in self._notices:
            self._notices.append(text)
        if self._keep is Keep.everything:
            _log(f"warning: {text}")

    def print(self) -> None:
        """Never fails, since the exit status is Codex's, and the terminal may be gone."""
        with contextlib.suppress(OSError):
            try:
                self._print_tree()
            except ThreadtapError as error:
                self._notices.append(str(error))
            for text in self._notices if self._notices or self._sessions else [NO_TRAFFIC]:
                log.warning(text)

    def _print_tree(self) -> None:
        sessions = [session for session in self._sessions.values() if not session.is_title]
        # The TUI warms up each new session, also one that the user then leaves without a prompt.
        sessions = [session for session in sessions if self._charges[session.id]] or sessions
        roots = [root for session in sessions for root in roots_of(session)]
        if not roots:
            return
        bring_up_to_date(roots, CodexNow(codex_home()).state_of)
        say(stderr=True)
        print_tree(roots, stderr=True)
        say(stderr=True)
        self._print_cost([charge for session in sessions for charge in self._charges[session.id]])
        print_lines(meter_lines(self._meters), stderr=True)
        if self._keep is not Keep.nothing and not self._notices:
            named = f" {roots[-1].session}" if self._keep is Keep.everything else ""  # else stored by a pseudonym
            say(f"To look closer: threadtap view{named}", stderr=True)

    def _print_cost(self, charges: list[Charge]) -> None:
        try:
            totals = Totals.of(charges, Prices.load())
        except ThreadtapError as error:
            log.warning(str(error))
            return
        if totals.states_tokens:
            say(cost_summary(totals), stderr=True)


def _log(line: str) -> None:
    path = data_folder() / LOG_NAME
    with contextlib.suppress(OSError):  # the store is in the same folder, and has warned
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(clock(time.time()), in_a_line(inert(line)), file=file)
            is_full = file.tell() > LOG_BYTES
        if is_full:
            path.replace(f"{path}.1")
