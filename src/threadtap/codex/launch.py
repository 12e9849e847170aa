"""The command line and the variables that send one run of the user's Codex through the proxy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from threadtap.codex.arguments import Arguments
from threadtap.codex.binary import ask
from threadtap.codex.config import effective_config, lookup, setting_table
from threadtap.codex.environment import bypassing_proxies, kept_for_the_shell, through_proxy, users_ca
from threadtap.codex.route import Route, find_route
from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, to_json

ELSEWHERE = ("--remote", "--cloud")
NO_DAEMON = "--no-daemon"
# V2 follows this key too. Its own key would make Codex 0.146 forget a `multi_agent_v2 = true`.
SIX_CHILDREN = "agents.max_concurrent_threads_per_session=6"
CHILD_LIMITS = (
    "agents.max_concurrent_threads_per_session",
    "agents.max_threads",
    "features.multi_agent_v2.max_concurrent_threads_per_session",
)


@dataclass(frozen=True)
class Detour:
    settings: list[str]
    variables: dict[str, str]


@dataclass(frozen=True)
class UsersCodex:
    binary: Path
    arguments: Arguments
    route: Route
    config: JsonObject = field(repr=False)

    @classmethod
    def inspect(cls, binary: Path, words: Sequence[str]) -> "UsersCodex":
        arguments = Arguments(words)
        for flag in filter(arguments.has, ELSEWHERE):
            raise ThreadtapError(f"with {flag} another process calls the model: point that one at `threadtap serve`")
        config = effective_config(binary, arguments)
        return cls(binary, arguments, find_route(binary, arguments, config), config)

    def to_reverse_proxy(self, base_url: str) -> Detour:
        return Detour(self.route.settings_for(base_url), self.route.variables_for(base_url) | bypassing_proxies())

    def to_forward_proxy(self, proxy_url: str, ca_file: Path, upstream: str, folder: Path) -> Detour:
        """Codex takes one file of extra CAs, so ours joins the user's in `folder`."""
        bundle = folder / "ca.pem"
        bundle.write_bytes(b"\n".join(path.read_bytes() for path in (ca_file, users_ca()) if path))
        variables = through_proxy(proxy_url, bundle, upstream)
        settings, for_the_shell = kept_for_the_shell(variables, self.config)
        if upstream != self.route.base_url:
            settings += self.route.settings_for(upstream)
            variables |= self.route.variables_for(upstream)
        return Detour(settings, variables | for_the_shell)

    def command(self, detour: Detour, v1_limits: bool) -> list[str]:
        settings = list(detour.settings)
        if v1_limits and all(lookup(self.config, *key.split(".")) is None for key in CHILD_LIMITS):
            settings.append(SIX_CHILDREN)
        if any("model_provider" in setting_table(setting) for setting in self.arguments.settings):
            # Codex 0.146 may drop the user's `-c`, and would then call a provider that is not rerouted.
            settings.append(f"model_provider={to_json(self.route.provider)}")
        return [str(self.binary), *self._without_daemon(), *self.arguments.with_settings(settings)]

    def _without_daemon(self) -> list[str]:
        """The shared daemon outlives the proxy, and ignores this run's variables."""
        if self.arguments.is_exec or self.arguments.has(NO_DAEMON):
            return []
        return [NO_DAEMON] if NO_DAEMON in ask(self.binary, "--help") else []
