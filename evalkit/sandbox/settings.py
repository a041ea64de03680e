"""The `[sandbox]` table of evalkit.toml."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SandboxSettings:
    kind: Literal["auto", "none"] = "auto"
    wrapper: tuple[str, ...] = ()
