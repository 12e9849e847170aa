"""Keeps the tasks that Codex's agents give each other readable, and reads the captures. See docs/api.md.

The public names are those of `api.py`. That is imported when one is first used, so that commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadtap.api import *  # noqa: F403
else:  # a type checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        api = import_module("threadtap.api")
        if name not in ("__all__", *api.__all__):
            raise AttributeError(f"module 'threadtap' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return list(import_module("threadtap.api").__all__)
