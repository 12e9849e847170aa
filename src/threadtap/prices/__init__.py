"""What tokens cost at API prices: as the provider states it, else by the user's file, else by the provider's list.

A price belongs to a provider, and not to a model. Where none of these gives it, the cost is unknown.
"""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from threadtap.folders import config_folder
from threadtap.prices import lists
from threadtap.prices.rates import DAY, FREE, Price
from threadtap.prices.rates import Rates as Rates
from threadtap.wire.addresses import looks_local
from threadtap.wire.exchange import Model, tier_named
from threadtap.wire.usage import Tokens

ESTIMATE = "an estimate at API prices, also for a ChatGPT login"
GPT_VERSION = re.compile(r"\bgpt-(?!35)(\d\d?)(?:[.-](\d\d?)\b)?")  # Azure spells 3.5 as 35
# The name of a model that anyone can run has its size, as in `qwen3:8b`, or is a file's or an Ollama tag.
OPEN_WEIGHTS = re.compile(r"^gpt-oss|[-:_x][\d.]+[bm]\b|\.gguf$|:latest$")


class Prices:
    def __init__(self, own: Mapping[str, Rates | Sequence[Price]] | None = None) -> None:
        """`own` is by the name of a model or a route."""
        self._own: dict[str, Sequence[Price]] = {}
        for name, entry in (own or {}).items():
            self._own[name.lower()] = [Price(entry)] if isinstance(entry, Rates) else entry
        self._found: dict[Model, list[Price]] = {}

    @classmethod
    def load(cls, file: str | os.PathLike[str] | None = None) -> "Prices":
        """With the user's own prices in `file`. The default is `prices.toml` among the settings, if it is there."""
        path = prices_path() if file is None else Path(os.path.expanduser(file))  # noqa: PTH111
        if file is None and not path.exists():
            return cls()
        from threadtap.prices.own import read_prices  # TOML is slow to import

        return cls(read_prices(path))

    def cost(self, model: Model, tokens: Tokens, at: float, prompt_tokens: int | None = None) -> float | None:
        """In USD. None if it is not known. Tokens that are not those of one call need the length of its prompt."""
        if tokens.stated_cost is not None:
            return tokens.stated_cost
        rates = self.rates(model, tokens.input if prompt_tokens is None else prompt_tokens, at)
        return rates.cost(tokens) if rates else None

    def rates(self, model: Model, prompt_tokens: int, at: float) -> Rates | None:
        """For a call with so long a prompt, at that time. None if they are not known."""
        if not DAY <= at < math.inf:  # the capture has no time, and must still cost the same tomorrow
            at = lists.renewed_at()
        for price in reversed(self._prices(model)):
            if price.fits(prompt_tokens, at):
                return price.rates
        return None

    def steps(self, model: Model) -> tuple[int, ...]:
        """The lengths of a prompt past which the model has other rates, in order."""
        return tuple(sorted({price.over for price in self._prices(model) if price.over}))

    def period(self, model: Model) -> int:
        """The model's rates change only at whole multiples of so many seconds of Unix time."""
        return math.gcd(DAY, *(second for price in self._prices(model) for second in price.hours))

    def is_local(self, model: Model) -> bool:
        """Whether it runs on this machine. The prices file may give it a price all the same."""
        if not looks_local(_hostname(model)):
            return False
        if model.route:
            return True
        # Codex's own server may be a gateway to OpenAI, so here only the model's name can tell.
        for name in (model.served_name, model.name):
            bare = name.lower().rpartition("/")[2]
            if OPEN_WEIGHTS.search(bare):
                return True
            if bare.startswith("gpt-") or lists.listed_prices(lists.OPENAI, bare):
                return False
            if lists.is_listed_anywhere(name):
                return True
        return False

    def _prices(self, model: Model) -> list[Price]:
        """Those of its tier."""
        if (found := self._found.get(model)) is None:
            of_all_tiers, tier = self._look_up(model), tier_named(model.tier)
            found = [price for price in of_all_tiers if price.tier == tier]
            if of_all_tiers and all(price.rates and not _charges(price.rates) for price in of_all_tiers):
                found = [Price(FREE)]  # whatever tier is asked of it
            self._found[model] = found
        return found

    def _look_up(self, model: Model) -> Sequence[Price]:
        own = self._own_of(model.name, model.route)
        is_local = self.is_local(model)
        provider = lists.provider_at(_hostname(model)) or ("" if model.route else lists.OPENAI)
        # What follows a colon picks a router's offer of the model, and a reply may leave it out.
        if model.served_name.lower() in (model.name.lower(), model.name.lower().rsplit(":", 1)[0]):
            return own or ([Price(FREE)] if is_local else lists.listed_prices(provider, model.name))
        own_of_served = self._own_of(*lists.spellings(model.served_name))
        if is_local:
            return own_of_served or own or [Price(FREE)]
        return own_of_served or lists.listed_prices(provider, model.served_name) or own

    def _own_of(self, *names: str) -> Sequence[Price]:
        return next((self._own[name.lower()] for name in names if name and name.lower() in self._own), ())


def prices_path() -> Path:
    return config_folder() / "prices.toml"


def cache_seconds(model: Model) -> int:
    """How long the server keeps a prefix that is not used."""
    version = GPT_VERSION.search(model.served_name.lower())
    return 1800 if version and (int(version[1]), int(version[2] or 0)) >= (5, 6) else 300


def _hostname(model: Model) -> str:
    return model.host_without_port.lower().removesuffix(".")


def _charges(rates: Rates) -> bool:
    return any((rates.input, rates.cached, rates.output, rates.cache_writes))
