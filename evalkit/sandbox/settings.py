"""The `[sandbox]` table of evalkit.toml."""

import math
from typing import Literal

from msgspec import Struct

Isolation = Literal["auto", "none"]


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Isolation = "auto"
    wrapper: tuple[str, ...] = ()  # a command prefix; see `Sandbox` for its placeholders
    read: tuple[str, ...] = ()  # further paths that programs may read
    env: tuple[str, ...] = ()  # further variables for `setup` commands
    keep: tuple[str, ...] = ()  # a task's own files that only look like memory
    check_network: bool = False
    check_timeout: float = 120.0
    setup_timeout: float = 1800.0

    def __post_init__(self) -> None:
        if not (0 < self.check_timeout < math.inf and 0 < self.setup_timeout < math.inf):
            raise ValueError("`check_timeout` and `setup_timeout` must be numbers above zero")
        if self.wrapper and self.kind == "none":
            raise ValueError('give `wrapper` or `kind = "none"`, not both')

    def identity(self) -> list[object]:
        """What can change a trial's result. It is empty under the defaults."""
        names, defaults = ("keep", "check_network", "check_timeout"), SandboxSettings()
        return [(x, getattr(self, x)) for x in names if getattr(self, x) != getattr(defaults, x)]
