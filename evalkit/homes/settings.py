"""The `[lessons]` table of evalkit.toml: how a home is split."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class HomeSettings:
    units: dict[str, Literal["item", "section", "file"]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    pin: tuple[str, ...] = ()
