"""What a `python` or `command` agent hands back: text, or a dict with `output` and its usage."""

import json
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real

from evalkit.agents.kinds import AgentSetup
from evalkit.agents.protocol import Outage, Reply, Usage
from evalkit.errors import AgentUnavailable


def reported_reply(answer: object, setup: AgentSetup) -> Reply:
    if isinstance(answer, str):
        return Reply(answer)
    if not isinstance(answer, Mapping) or answer.get("output") is None:
        found = "a dict without `output`" if isinstance(answer, Mapping) else type(answer).__name__
        raise broken(f"the agent gave {found}, not text or a dict with `output`")
    output = answer["output"]
    text = output if isinstance(output, str) else json.dumps(output, default=str)
    tokens = _amount(answer, "input_tokens"), _amount(answer, "output_tokens")
    usage = None if tokens == (None, None) else Usage(*(int(count or 0) for count in tokens))
    model = str(answer["model"]) if answer.get("model") else None
    if (cost := _amount(answer, "cost")) is not None:
        return Reply(text, usage, cost, "agent", model)
    return Reply(text, usage, *setup.pricing.cost(usage, model or setup.settings.model), model)


def broken(message: str) -> Outage:
    """For a fault in the user's own code, which may come after it has paid for a model."""
    return Outage(message, retry=False, maybe_billed=True)


def edited_meanwhile() -> AgentUnavailable:
    """A trial must run the code that it is filed under."""
    return AgentUnavailable("The agent's code was edited during this call. Run it again.")


def _amount(answer: Mapping[str, object], name: str) -> float | None:
    value = answer.get(name)
    if value is None:
        return None
    if not isinstance(value, Real | Decimal) or not 0 <= float(value) < 1e15:
        raise broken(f"the agent's `{name}` is {value!r}, not a number from 0 up")
    return float(value)
