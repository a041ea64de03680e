"""The `[rules]` table of evalkit.toml, which audit, prune and nightly share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    provisional_months: int = 6
    unused_months: int = 6
