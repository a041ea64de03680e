"""Tokens to dollars, by the project's own price or else by the genai-prices table."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from evalkit import __version__
from evalkit.agents.protocol import Usage
from evalkit.agents.settings import Price
from evalkit.files import digest, write_atomically

_LOWEST_TIER = 30_000  # input tokens; below this, every listed price is linear
_PRINT_LISTING = """
import gc, json, os, sys
gc.disable()
from evalkit.agents.price_table import listing_now
print(json.dumps(listing_now(*json.loads(sys.argv[1]))), flush=True)
os._exit(0)  # with no time spent on freeing the table
"""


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
        listed = model and _listing(model, provider)
        if not (model and listed):
            return None, None
        if usage.total_input >= _LOWEST_TIER or usage.cache_write_1h:
            from evalkit.agents.price_table import look_up

            return float(look_up(usage, model, provider).total_price), listed.source
        return listed.fee + _at_rates(usage, listed.rates), listed.source


def listed_rates(model: str | None) -> tuple[str | None, list[float] | None]:
    """The table's name and its rates, as `Price.rates` has them, or two Nones."""
    listed = model and _listing(model, None)
    return (listed.source, [rate * 1e6 for rate in listed.rates]) if listed else (None, None)


def _at_rates(usage: Usage, rates: Sequence[float]) -> float:
    return (
        usage.input * rates[0]
        + usage.output * rates[1]
        + usage.cache_read * rates[2]
        + usage.cache_write * rates[3]
    )


class Listing(NamedTuple):
    fee: float  # a request
    rates: list[float]  # a token
    source: str
    is_final: bool  # it changes neither with the time of day nor on a date to come


def _listing(model: str, provider: str | None) -> Listing | None:
    kept = _kept(model, provider)
    return kept if kept is None or kept.is_final else _at(model, provider, int(time.time() // 60))


@lru_cache
def _at(model: str, provider: str | None, minute: int) -> Listing | None:
    from evalkit.agents.price_table import listing_now

    return listing_now(model, provider)


@cache
def _kept(model: str, provider: str | None) -> Listing | None:
    """Looked up once for each version of the table, by a process that does not stay."""
    from importlib.metadata import version

    from platformdirs import user_cache_path

    key = digest(__version__, version("genai-prices"), model, provider)
    file = user_cache_path("evalkit") / "prices" / f"{key}.json"
    with suppress(OSError, ValueError, TypeError):
        return _read(file.read_bytes())
    asked = json.dumps([model, provider])
    done = subprocess.run([sys.executable, "-P", "-c", _PRINT_LISTING, asked], capture_output=True)
    if done.returncode:
        return _at(model, provider, 0)
    with suppress(OSError):
        write_atomically(file, done.stdout)
    return _read(done.stdout)


def _read(content: bytes) -> Listing | None:
    fields = json.loads(content)
    return Listing(*fields) if fields else None
