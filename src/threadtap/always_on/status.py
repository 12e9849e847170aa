"""Whether threadtap is enabled and running, and whatever stands between Codex and its upstream."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from threadtap.always_on.guard import ENABLE_AGAIN, Problem, changed_login, foreign_provider, port_taken, providers_at
from threadtap.always_on.logins import present_login
from threadtap.always_on.models import catalog_content, everyday_codex, routes_for, settings_for, uses_our_catalog
from threadtap.always_on.port import ProxyState, ask_proxy, is_listening, is_taken, local_port
from threadtap.always_on.service import Service, installed_service
from threadtap.always_on.setup import Setup, enter_setup, saved_options, saved_setup
from threadtap.brake.limits import Limits, users_limits
from threadtap.brake.now import Now, running_now
from threadtap.codex.catalog import SETTING, catalog_path
from threadtap.codex.config import config_path
from threadtap.codex.config_file import ConfigFile
from threadtap.codex.destination import chosen_provider, provider_table
from threadtap.codex.environment import reaches_loopback
from threadtap.codex.launch import UsersCodex
from threadtap.errors import ThreadtapError
from threadtap.folders import content_of, data_folder
from threadtap.ledger.database import Ledger
from threadtap.ledger.plan import latest_meters
from threadtap.ledger.selection import Selection
from threadtap.log import collected
from threadtap.providers.routes import Routes
from threadtap.store.database import Store
from threadtap.store.live import Losses, recent_losses
from threadtap.store.retention import store_bytes
from threadtap.text import counted, sized
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.credentials import public_url
from threadtap.wire.exchange import Mode
from threadtap.wire.jsondata import JsonObject, as_text
from threadtap.wire.meters import Meter

LARGE_STORE_BYTES = 1_000_000_000
FIRST_USER_PORT = 1024  # `serve` runs as the user, who cannot listen below it


@dataclass(frozen=True)
class Status:
    setup: Setup | None
    proxy: ProxyState | None  # None: it is not running
    port: int | None
    service: Service | None
    routes: list[str]
    last_traffic: float | None
    store_bytes: int
    lost_captures: int
    running_agents: int
    plan: list[Meter]
    limits: Limits | None  # None: the file is wrong
    problems: list[Problem]

    @property
    def is_ok(self) -> bool:
        return not any(problem.stops_codex for problem in self.problems)

    @property
    def mode(self) -> str | None:
        source = self.proxy or (self.setup and self.setup.options)
        return source.mode if source else None

    @property
    def upstream(self) -> str | None:
        source = self.proxy or self.setup
        return source.upstream if source else None


def read_status() -> Status:
    setup, problems = saved_setup(), []
    if setup and not setup.is_for_this_codex:
        summary = f"It is enabled for the Codex in {setup.codex_home}, but CODEX_HOME here names another."
        problems.append(Problem("other-codex-home", summary, "This report is about the enabled one."))
    if setup:
        enter_setup(setup)
    config: JsonObject = {}
    try:
        config = ConfigFile.read(setup.config_path if setup else config_path()).config
    except ThreadtapError as error:
        problems.append(Problem("config", f"{error}.", "Correct that file.", stops_codex=True))
    codex_url = as_text(provider_table(config, chosen_provider(config)).get("base_url"))
    port = setup.options.port if setup else local_port(codex_url)
    proxy = ask_proxy(port) if port else None
    if dead := dead_proxy(codex_url, setup, proxy):
        problems.append(dead)
    routes = None
    if setup:
        try:
            with collected():
                routes = routes_for(setup.options)
        except ThreadtapError as error:
            problems.append(Problem("routes", f"The routes cannot be read: {error}.", "`serve` needs them to start."))
        problems += _stale_proxy(setup, proxy, routes)
        problems += _changes_in_codex(setup, config, routes)
    if (size := store_bytes()) > LARGE_STORE_BYTES and not (setup and setup.options.retention.max_bytes):
        fix = "Set a limit with `threadtap enable --max-size 1GB`, or run `threadtap prune --older-than 30d`."
        problems.append(Problem("large-store", f"The store is large: {sized(size)}.", fix))
    losses = recent_losses()
    problems += _lost_captures(losses)
    now, limits = running_now(), None
    try:
        limits = users_limits(saved_options(setup).limits or None).now()
    except ThreadtapError as error:
        fix = "Correct it. Until then no proxy starts, and a running one keeps its last good limits."
        problems.append(Problem("limits", f"The limits cannot be read: {error}.", fix))
    problems += _brake_problems(now, proxy)
    return Status(
        setup,
        proxy,
        port if setup or proxy else None,
        installed_service() if setup else None,
        proxy.routes if proxy else [route.name for route in routes or ()],
        (proxy and proxy.last_traffic) or _last_stored(),
        size,
        losses.count,
        len(now.agents),
        _plan(now),
        limits,
        problems,
    )


def _plan(now: Now) -> list[Meter]:
    """The proxies know the meters also where they keep no captures, and the ledger knows those of imported rollouts."""
    meters = list(now.meters)
    with contextlib.suppress(ThreadtapError), Store.open() as store, Ledger.open(store) as ledger:
        meters += latest_meters(ledger, Selection())
    # Of two statements on one window, the later has the later reset, or else is fuller.
    meters.sort(key=lambda meter: (meter.window_minutes or 0, meter.resets_at or 0, meter.used_percent))
    return list({(meter.limit, meter.window_minutes): meter for meter in meters}.values())


def dead_proxy(codex_url: str, setup: Setup | None, proxy: ProxyState | None) -> Problem | None:
    """`proxy` is the answer from the setup's port. Codex may also have been pointed at one by hand."""
    port = local_port(codex_url)
    if port is None:
        return None
    summary = f"Codex points at {public_url(codex_url)}, which is not answering."
    if setup and port == setup.options.port:
        if proxy:
            return None
        if is_taken(port):
            return port_taken(port)
        service = installed_service()
        start = f"Run `{service.restart_command}` and see {service.log}" if service else "Start `threadtap serve`"
        return Problem("not-answering", summary, f"{start}, or run `threadtap disable`.", stops_codex=True)
    if port < FIRST_USER_PORT or is_listening(port, "localhost" if "//localhost" in codex_url else LOOPBACK):
        return None
    fix = f"Start what belongs there, such as `threadtap serve --port {port} --upstream URL`, or correct that address."
    return Problem("not-answering", summary, fix, stops_codex=True)


def _brake_problems(now: Now, proxy: ProxyState | None) -> Iterator[Problem]:
    if now.is_all_paused:
        yield Problem("paused", "Every session is paused, so each call waits.", "Run `threadtap continue --all`.")
    if proxy and not proxy.has_brake:
        summary = f"The proxy (process {proxy.pid}) is of an older release, which knows no limits, stop or pause."
        yield Problem("stale-proxy", summary, "Run `threadtap enable` again, or restart `threadtap serve`.")


def _lost_captures(losses: Losses) -> Iterator[Problem]:
    if losses.count:
        latest = time.strftime("%Y-%m-%d at %H:%M", time.localtime(losses.latest_at))
        summary = f"The proxy has lost {counted(losses.count, 'capture')}, the latest on {latest}."
        yield Problem("lost-captures", summary, "Its log has the cause, such as a full disk.")
    elif (home := data_folder()).exists() and not os.access(home, os.W_OK):  # where no proxy can leave a note
        yield Problem("lost-captures", f"Captures are lost, since {home} is read-only.", "Make it writable.")


def _stale_proxy(setup: Setup, proxy: ProxyState | None, routes: Routes | None) -> Iterator[Problem]:
    if proxy and routes is not None and proxy.setup != setup.digest_with(routes):
        fix = ENABLE_AGAIN if setup.options.service else "Restart `threadtap serve`, with no options."
        summary = f"The proxy (process {proxy.pid}) runs with other options or routes than the saved ones."
        yield Problem("stale-proxy", summary, fix, stops_codex=proxy.upstream != setup.upstream)


def _changes_in_codex(setup: Setup, config: JsonObject, routes: Routes | None) -> Iterator[Problem]:
    provider = chosen_provider(config)
    if foreign := foreign_provider(setup, config):
        yield foreign
    elif provider not in providers_at(setup.options.port, config):
        cause = "has another address now" if provider == setup.provider else f"has taken the place of {setup.provider}"
        yield Problem("bypassed", f"Codex goes around the proxy: the provider {provider} {cause}.", ENABLE_AGAIN)
    elif not reaches_loopback(os.environ):
        yield Problem("bypassed", "Codex sends its calls for threadtap to your own HTTP proxy.", ENABLE_AGAIN)
    else:
        try:
            codex = everyday_codex(setup.options)
            difference = "" if codex.destination.login == "none" else setup.login.difference(present_login(codex))
            if login := changed_login(setup, difference):
                yield login
            if routes is not None:
                yield from _outdated(codex, setup.options.mode, routes)
        except ThreadtapError as error:
            yield _codex_fails(error)


def _outdated(codex: UsersCodex, mode: Mode, routes: Routes) -> Iterator[Problem]:
    if catalog_content(codex, mode, routes) != content_of(catalog_path()):
        summary = "The model catalog that threadtap gave Codex is outdated: Codex or its models have changed."
        yield Problem("outdated-catalog", summary, ENABLE_AGAIN)
    for setting in settings_for(codex, mode, routes):
        if setting.key.rpartition(".")[2] not in codex.set_by_enable:
            yield Problem("missing-setting", f"Codex lacks {setting}, which {setting.purpose}.", ENABLE_AGAIN)


def _codex_fails(error: ThreadtapError) -> Problem:
    if uses_our_catalog() and (SETTING in str(error) or not catalog_path().exists()):
        summary = f"Codex cannot start with the catalog that threadtap gave it: {error}."
        return Problem("outdated-catalog", summary, ENABLE_AGAIN, stops_codex=True)
    return Problem("codex", f"Codex could not be checked: {error}.", "See `threadtap doctor`.")


def _last_stored() -> float | None:
    with contextlib.suppress(ThreadtapError), Store.open() as store:  # `doctor` reports a broken store
        return next((session.updated_at for session in store.sessions() if session.origin == "live"), None)
    return None
