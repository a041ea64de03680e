"""What a coding CLI says that it did and spent, and what that costs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from evalkit.agents.prices import Pricing
from evalkit.agents.protocol import Stop, Usage

MAX_LOG_BYTES = 256 * 2**20
_SPOKEN = (
    *("message", "item", "part", "state", "data"),
    *("content", "text", "thinking", "command", "output", "aggregated_output", "error"),
)

Event = dict[str, Any]


@dataclass(frozen=True)
class Charge:
    model: str | None
    usage: Usage
    cost: float | None = None  # as the agent itself priced it
    fallback: float | None = None  # the same, where that is less exact than the price table
    is_total: bool = False  # of several requests
    is_guess: bool = False


@dataclass
class Account:
    """What a CLI's output and session files say about one run."""

    output: str = ""
    model: str | None = None
    stop: Stop | None = None  # None: it did not reach an ending of its own
    error: str | None = None  # the provider's, if that is the last thing that happened
    charges: list[Charge] = field(default_factory=list)
    calls: list[tuple[str, Any]] = field(default_factory=list)  # tools, with their arguments


def bill(
    charges: list[Charge], pricing: Pricing, model: str | None
) -> tuple[Usage | None, float | None, str | None]:
    if not charges:
        return None, None, None
    usage = Usage(*map(sum, zip(*(astuple(charge.usage) for charge in charges), strict=True)))
    costs, sources = zip(*(_price(charge, pricing, model) for charge in charges), strict=True)
    if None in costs:
        return usage, None, None
    guess = ["estimate"] if any(charge.is_guess for charge in charges) else []
    return usage, sum(costs), " + ".join([*sorted(set(sources)), *guess])


def _price(charge: Charge, pricing: Pricing, model: str | None) -> tuple[float | None, str | None]:
    if charge.cost is not None and not pricing.price:
        return charge.cost, "agent"
    # A total priced as one request could cross into the long-context rates.
    parts = 1 + charge.usage.total_input // 100_000 if charge.is_total else 1
    share = Usage(*(round(tokens / parts) for tokens in astuple(charge.usage)))
    cost, source = pricing.cost(share, charge.model or model)
    return (charge.fallback, "agent") if cost is None else (cost * parts, source)


def json_lines(text: str) -> Iterator[Event]:
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                yield event


def transcript(stdout: str) -> str:
    """What was said and done, without the bookkeeping that fills most of each CLI's events."""

    def parts(node: Any) -> Iterator[str]:
        for item in node if isinstance(node, list) else ():
            yield from parts(item)
        if not isinstance(node, dict) or node.get("type") == "item.started":
            return
        if tool := node.get("name") or node.get("tool") or node.get("tool_name"):
            yield f"[{tool}]"
        for key, value in node.items():
            if key in ("input", "parameters", "changes"):
                yield json.dumps(value, ensure_ascii=False)
            elif key in _SPOKEN:
                yield from [value] if isinstance(value, str) else parts(value)

    return "\n".join(filter(None, parts(list(json_lines(stdout)))))


def session_logs(home: Path, pattern: str) -> Iterator[list[Event]]:
    """The records of each session that the CLI logged in its HOME, subagents' too."""
    for path in sorted(home.glob(pattern)):
        if path.is_file() and not path.is_symlink() and path.stat().st_size < MAX_LOG_BYTES:
            yield list(json_lines(path.read_text(errors="replace")))
