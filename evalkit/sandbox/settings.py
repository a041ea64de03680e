"""The `[sandbox]` table of evalkit.toml."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SandboxSettings:
    kind: Literal["auto", "none"] = "auto"
    wrapper: tuple[str, ...] = ()  # a command prefix; see `Sandbox` for its placeholders
    read: tuple[str, ...] = ()  # further paths that programs may read
    env: tuple[str, ...] = ()  # further variables for `setup` commands
    check_network: bool = False
    check_timeout: float = 120.0
    setup_timeout: float = 1800.0

    def __post_init__(self) -> None:
        if self.check_timeout <= 0 or self.setup_timeout <= 0:
            raise ValueError("`check_timeout` and `setup_timeout` must be above zero")
        if self.wrapper and self.kind == "none":
            raise ValueError('give `wrapper` or `kind = "none"`, not both')
