"""From settings to an agent. A kind's module is imported only when it is used."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from evalkit.agents.prices import Pricing
from evalkit.agents.protocol import Agent
from evalkit.agents.settings import AgentSettings
from evalkit.sandbox.sandbox import Sandbox

_CLASSES = {
    "local": "LocalAgent",
    "openai": "OpenAI",
    "anthropic": "Anthropic",
    "python": "PythonAgent",
    "command": "CommandAgent",
    "claude-code": "ClaudeCode",
    "codex": "Codex",
    "gemini": "Gemini",
    "opencode": "OpenCode",
}


@dataclass(frozen=True)
class AgentSetup:
    settings: AgentSettings
    root: Path  # the project's folder
    pricing: Pricing
    sandbox: Sandbox


def make_agent(setup: AgentSetup) -> Agent:
    kind = setup.settings.kind
    module = import_module(f"evalkit.agents.{kind.replace('-', '_')}")
    agent: Agent = getattr(module, _CLASSES[kind])(setup)
    return agent
