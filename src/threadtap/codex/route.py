"""Where Codex sends its model calls, and how to send them somewhere else."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadtap.codex.arguments import Arguments, as_flags
from threadtap.codex.binary import attempt
from threadtap.codex.config import lookup
from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, as_object, as_text, to_json

Login = Literal["chatgpt", "api-key", "provider", "none"]  # provider: whatever the provider's own table says
BUILT_IN = "openai"
API_URL = "https://api.openai.com/v1"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
LOCAL_URL = "CODEX_OSS_BASE_URL"
LOGIN_STORE = "cli_auth_credentials_store"


@dataclass(frozen=True)
class Route:
    provider: str
    login: Login
    base_url: str  # empty where Codex works it out by itself

    def settings_for(self, base_url: str) -> list[str]:
        url = to_json(base_url)
        if self.provider in LOCAL_PORTS:
            return []
        if self.provider == BUILT_IN:
            return [f"openai_base_url={url}"]
        if "." in self.provider:  # Codex splits a key at every dot, quoted or not
            return [f"model_providers={{{to_json(self.provider)}={{base_url={url}}}}}"]
        return [f"model_providers.{self.provider}.base_url={url}"]

    def variables_for(self, base_url: str) -> dict[str, str]:
        """Codex lets no setting change its local providers."""
        return {LOCAL_URL: base_url} if self.provider in LOCAL_PORTS else {}


def find_route(codex: Path, arguments: Arguments, config: JsonObject) -> Route:
    provider = _provider(arguments, config)
    if provider in LOCAL_PORTS:
        port = os.environ.get("CODEX_OSS_PORT") or LOCAL_PORTS[provider]
        return Route(provider, "provider", os.environ.get(LOCAL_URL) or f"http://localhost:{port}/v1")
    table = as_object(lookup(config, "model_providers", provider))
    if provider == BUILT_IN:
        table = {"base_url": config.get("openai_base_url"), "requires_openai_auth": True}
    base_url = as_text(table.get("base_url"))
    if not table or provider.startswith("amazon-bedrock"):
        return Route(provider, "provider", base_url)
    shares_login = bool(table.get("requires_openai_auth"))
    login = _login(codex, arguments, config) if shares_login or not base_url else "none"
    default_url = CHATGPT_URL if login == "chatgpt" else API_URL
    return Route(provider, login if shares_login else "provider", base_url or default_url)


def _provider(arguments: Arguments, config: JsonObject) -> str:
    if not arguments.has("--oss"):
        return as_text(config.get("model_provider")) or BUILT_IN
    if local := arguments.value("--local-provider") or as_text(config.get("oss_provider")):
        return local
    raise ThreadtapError(f"--oss does not say which server: add --local-provider {' or '.join(LOCAL_PORTS)}")


def _login(codex: Path, arguments: Arguments, config: JsonObject) -> Login:
    """`login status` answers offline and at once, unlike the app server. It prints part of the key."""
    if arguments.is_exec and os.environ.get("CODEX_API_KEY"):
        return "api-key"
    store = [f"{LOGIN_STORE}={to_json(config[LOGIN_STORE])}"] if LOGIN_STORE in config else []
    status = attempt(codex, "login", "status", *as_flags(store))
    if status.returncode:
        return "none"
    return "api-key" if "API key" in status.stdout + status.stderr else "chatgpt"
