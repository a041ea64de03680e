"""The `[agent]`, `[judge]` and `[price]` tables of evalkit.toml."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal[
    "local", "openai", "anthropic", "python", "command", "claude-code", "codex", "gemini", "opencode"
]


@dataclass(frozen=True)
class AgentSettings:
    kind: Kind
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    target: str | None = None
    command: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    system: str | None = None
    max_tokens: int | None = None
    max_turns: int | None = None
    temperature: float | None = None
    timeout: float = 600.0
    retries: int = 5
    version: str | None = None  # change it to start a new series
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens. Cached tokens cost the input rate unless given their own."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
