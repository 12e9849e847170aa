"""What `enable` would save, write and start. Making a plan changes nothing."""

import itertools
import os
from dataclasses import dataclass, replace

from threadtap.always_on.guard import foreign_provider
from threadtap.always_on.logins import present_login
from threadtap.always_on.models import catalog_content, everyday_codex, routes_for, settings_for
from threadtap.always_on.port import ask_proxy, is_listening, local_port
from threadtap.always_on.service import Service, available_service, proxies_with_passwords
from threadtap.always_on.setup import DEFAULT_PORT, Options, Setup, users_variables, variables_path
from threadtap.brake.limits import users_limits
from threadtap.codex.catalog import SETTING, catalog_path
from threadtap.codex.config import config_path
from threadtap.codex.config_file import ConfigChanges, ConfigFile, Settings, recorded_changes
from threadtap.codex.destination import API_URL, LOCAL_PORTS
from threadtap.codex.environment import dotenv_path, reaches_loopback
from threadtap.codex.launch import UsersCodex
from threadtap.codex.release import BASE_URL_SETTING, codex_release
from threadtap.codex.toml_edits import Key
from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.providers.routes import Routes
from threadtap.proxy.upstream import read_upstream
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.credentials import public_url


@dataclass(frozen=True)
class EnableRequest:
    """What the user asks of `enable`."""

    options: Options  # the earlier setup's, with those given now
    earlier: Setup | None
    upstream: str | None
    is_port_named: bool


@dataclass(frozen=True)
class Plan:
    codex: UsersCodex
    setup: Setup
    routes: Routes
    catalog: bytes | None
    service: Service | None
    before: ConfigFile
    after: ConfigFile
    record: ConfigChanges
    earlier_record: ConfigChanges | None
    adds_loopback: bool  # to NO_PROXY in Codex's `.env`


def make_plan(request: EnableRequest) -> Plan:
    options = request.options
    _check_request(request)
    routes = routes_for(options)
    service = available_service() if options.service else None
    codex = everyday_codex(options)
    _check_codex(codex)
    setup = _setup(codex, request)
    catalog = catalog_content(codex, options.mode, routes)
    settings: dict[Key, str | int | bool] = {codex.destination.url_key: setup.base_url}
    if catalog:
        settings[(SETTING,)] = str(catalog_path())
    for setting in settings_for(codex, options.mode, routes):
        settings[tuple(setting.key.split("."))] = setting.value
    before, earlier_record = ConfigFile.read(config_path()), recorded_changes()
    after, record = _edited(before, earlier_record, settings)
    if fault := foreign_provider(setup, after.config):
        raise ThreadtapError(str(fault))
    _warn_of_variables(setup, routes)
    # An editor may start Codex with none of this shell's variables.
    adds_loopback = not (reaches_loopback(os.environ) and reaches_loopback({}))
    if adds_loopback and dotenv_path().exists() and not dotenv_path().is_file():  # a secrets manager's pipe
        log.warning(f"add {LOOPBACK} to NO_PROXY wherever you start Codex, or your own proxy gets its calls")
        adds_loopback = False
    return Plan(codex, setup, routes, catalog, service, before, after, record, earlier_record, adds_loopback)


def _check_request(request: EnableRequest) -> None:
    options, earlier = request.options, request.earlier
    if earlier and not earlier.is_for_this_codex:
        raise ThreadtapError(f"threadtap is enabled for the Codex in {earlier.codex_home}: run `threadtap disable`")
    if "@" in (options.upstream_proxy or ""):
        raise ThreadtapError(f"a password is never saved: put that proxy's URL in {variables_path()}, as HTTPS_PROXY=…")
    _ = options.retention  # a mistake in a limit would stop the service
    users_limits(options.limits or None)


def _check_codex(codex: UsersCodex) -> None:
    destination = codex.destination
    if destination.provider in LOCAL_PORTS:
        raise ThreadtapError(
            f"config.toml cannot change the address of the built-in provider {destination.provider}: "
            "describe that server under [model_providers] with another name, or use `threadtap run`"
        )
    if destination.reads_old_variable and BASE_URL_SETTING.is_in(codex_release(codex.binary)) is False:
        raise ThreadtapError("this Codex release has no setting for its base URL: update it, or use `threadtap run`")
    if any(mark in destination.base_url for mark in "@?"):
        raise ThreadtapError(
            "Codex's base URL holds a login or a query, which threadtap would have to save: "
            "move it to the provider's http_headers or query_params"
        )


def _setup(codex: UsersCodex, request: EnableRequest) -> Setup:
    destination, earlier = codex.destination, request.earlier
    named = request.upstream or (earlier.named_upstream_for(destination) if earlier else None)
    upstream = (named or _found_upstream(codex, earlier)).strip()
    read_upstream(upstream)
    _check_not_the_proxy(upstream, request)
    home, login = str(config_path().parent), present_login(codex)
    setup = Setup(
        request.options, upstream, bool(named), public_url(destination.base_url), home, destination.provider, login
    )
    return _on_a_safe_port(earlier, setup, request) if earlier else setup


def _found_upstream(codex: UsersCodex, earlier: Setup | None) -> str:
    destination = codex.destination
    if earlier and earlier.is_upstream_named and earlier.provider == destination.provider:
        raise ThreadtapError(
            f"you named {earlier.upstream} for another login or address than Codex has now: "
            "give --upstream URL again, or run `threadtap disable` first to have it found"
        )
    if destination.login == "none" and destination.base_url == API_URL and not os.environ.get("CODEX_API_KEY"):
        raise ThreadtapError("the login decides the host: run `codex login` first, or name it with --upstream URL")
    destination = codex.in_workspace().destination
    if destination.residency:
        raise ThreadtapError(
            "your ChatGPT workspace has a data residency rule, which Codex drops for a changed base URL: "
            "use `threadtap run --forward`, or name the server with --upstream URL to go without the rule"
        )
    return destination.upstream(forward=False)


def _check_not_the_proxy(upstream: str, request: EnableRequest) -> None:
    """Our own edits are seen through, but the user may have pointed Codex at `serve` by hand."""
    port, earlier = local_port(upstream), request.earlier
    if port is None:
        return
    is_ours = port == request.options.port or (earlier and port == earlier.options.port)
    if is_ours or (ask_proxy(port) if is_listening(port) else port == DEFAULT_PORT):
        raise ThreadtapError(f"{upstream} is threadtap's own address: name the real server with --upstream URL")
    if not is_listening(port):
        log.warning(
            f"nothing listens at the upstream {upstream}. If that was a proxy, name the real server with --upstream"
        )


def _on_a_safe_port(earlier: Setup, setup: Setup, request: EnableRequest) -> Setup:
    """A Codex that is still running sends the earlier provider's key to the earlier port.

    One provider's key cannot be told from another's, so that port must not lead to the new upstream.
    """
    is_told_apart = "provider" not in (earlier.login.kind, setup.login.kind) and earlier.provider == setup.provider
    if is_told_apart or earlier.upstream == setup.upstream or earlier.options.port != setup.options.port:
        return setup
    if request.is_port_named:
        log.warning(f"quit every running Codex now: it would send its key for {earlier.upstream} to {setup.upstream}")
        return setup
    ports = itertools.chain(range(setup.options.port + 1, 1 << 16), itertools.count(DEFAULT_PORT))
    free = next(port for port in ports if not is_listening(port) and port != local_port(setup.upstream))
    log.warning(
        f"the proxy moves to port {free}, so that no running Codex sends its key for {earlier.upstream} elsewhere"
    )
    return replace(setup, options=replace(setup.options, port=free))


def _edited(before: ConfigFile, earlier: ConfigChanges | None, settings: Settings) -> tuple[ConfigFile, ConfigChanges]:
    after, record = before.without(earlier).with_settings(settings)
    if earlier and earlier.changes == record.changes == tuple(earlier.in_force(before.config)):
        return before, earlier  # the user may have moved our lines, or written beside them
    return after, record


def _warn_of_variables(setup: Setup, routes: Routes) -> None:
    listed = users_variables()
    missing = [name for name in [*routes.env_keys, *proxies_with_passwords()] if name not in listed]
    if missing and setup.options.service:
        lines = ", ".join(f"{name}=…" for name in missing)
        log.warning(f"threadtap saves no secret for the service: put {lines} in {variables_path()}")
