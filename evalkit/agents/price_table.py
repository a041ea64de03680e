"""The genai-prices table, which is slow and large to load."""

from datetime import UTC, datetime

import genai_prices
from genai_prices.types import PriceCalculation, StartDateConstraint

from evalkit.agents.prices import Listing
from evalkit.agents.protocol import Usage


def look_up(usage: Usage, model: str, provider: str | None) -> PriceCalculation:
    tokens = genai_prices.Usage(
        input_tokens=usage.total_input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
    )
    if provider and "://" in provider:
        return genai_prices.calc_price(tokens, model, provider_api_url=provider)
    return genai_prices.calc_price(tokens, model, provider_id=provider)


def listing_now(model: str, provider: str | None) -> Listing | None:
    try:
        empty = look_up(Usage(), model, provider)
    except LookupError:
        return None
    fee, prices = float(empty.total_price), empty.model.prices
    tokens = (Usage(1), Usage(0, 1), Usage(0, 0, 1), Usage(0, 0, 0, 1))
    rates = [float(look_up(token, model, provider).total_price) - fee for token in tokens]
    limits = [each.constraint for each in prices] if isinstance(prices, list) else []
    today = datetime.now(UTC).date()
    is_final = all(
        isinstance(limit, StartDateConstraint) and limit.start_date <= today
        for limit in filter(None, limits)
    )
    return Listing(fee, rates, f"genai-prices {genai_prices.__version__}", is_final)
