"""Tokens to dollars, by the project's own price or else by the genai-prices table."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from evalkit.agents.protocol import Usage
from evalkit.agents.settings import Price

_LOWEST_TIER = 30_000  # input tokens; below this, every listed price is linear


@dataclass(frozen=True)
class Pricing:
    price: Price | None = None

    def cost(
        self, usage: Usage | None, model: str | None, provider: str | None = None
    ) -> tuple[float | None, str | None]:
        """Dollars and their source, or two Nones. Long-context rates assume one request.

        `provider` is an id in the table, or an API's address.
        """
        if usage is None:
            return None, None
        if self.price:
            return _at_rates(usage, self.price.rates) / 1e6, self.price.source
        listed = model and _listing(model, provider, int(time.time() // 60))
        if not (model and listed):
            return None, None
        if usage.total_input >= _LOWEST_TIER or usage.cache_write_1h:
            return _look_up(usage, model, provider), listed.source
        return listed.fee + _at_rates(usage, listed.rates), listed.source


def listed_rates(model: str | None) -> tuple[str | None, list[float] | None]:
    """The table's name and its rates, as `Price.rates` has them, or two Nones."""
    listed = model and _listing(model, None, int(time.time() // 60))
    return (listed.source, [rate * 1e6 for rate in listed.rates]) if listed else (None, None)


def _at_rates(usage: Usage, rates: Sequence[float]) -> float:
    return (
        usage.input * rates[0]
        + usage.output * rates[1]
        + usage.cache_read * rates[2]
        + usage.cache_write * rates[3]
    )


class _Listing(NamedTuple):
    fee: float  # a request
    rates: list[float]  # a token
    source: str


@lru_cache
def _listing(model: str, provider: str | None, minute: int) -> _Listing | None:
    """A look-up takes longer than a request does. Prices change by date and by time of day."""
    from genai_prices import __version__

    try:
        fee = _look_up(Usage(), model, provider)
    except LookupError:
        return None
    tokens = (Usage(1), Usage(0, 1), Usage(0, 0, 1), Usage(0, 0, 0, 1))
    rates = [_look_up(token, model, provider) - fee for token in tokens]
    return _Listing(fee, rates, f"genai-prices {__version__}")


def _look_up(usage: Usage, model: str, provider: str | None) -> float:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.total_input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
    )
    if provider and "://" in provider:
        return float(genai_prices.calc_price(tokens, model, provider_api_url=provider).total_price)
    return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
