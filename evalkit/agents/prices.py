"""Tokens to dollars, by the project's own price or else by the genai-prices table."""

from dataclasses import dataclass

from evalkit.agents.protocol import Usage
from evalkit.agents.settings import Price


@dataclass(frozen=True)
class Pricing:
    price: Price | None = None

    def cost(
        self, usage: Usage | None, model: str | None, provider: str | None = None
    ) -> tuple[float | None, str | None]:
        """Dollars and their source, or two Nones. Long-context rates assume one request."""
        if usage is None:
            return None, None
        if self.price:
            tokens = (usage.input, usage.output, usage.cache_read, usage.cache_write)
            dollars = sum(n * rate for n, rate in zip(tokens, self.price.rates, strict=True))
            return dollars / 1e6, self.price.source
        if not model:
            return None, None
        import genai_prices

        listed = genai_prices.Usage(
            input_tokens=usage.total_input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        try:
            total = genai_prices.calc_price(listed, model, provider_id=provider).total_price
        except LookupError:
            return None, None
        return float(total), f"genai-prices {genai_prices.__version__}"
