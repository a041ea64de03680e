"""Anthropic's Messages API."""

from typing import Any

from evalkit.agents.http import HttpAgent
from evalkit.agents.protocol import Stop, Usage

DEFAULT_MAX_TOKENS = 4096  # the API has no default


class Anthropic(HttpAgent):
    default_url = "https://api.anthropic.com"
    default_key_env = "ANTHROPIC_API_KEY"

    def endpoint(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": self.key} if self.key else {})

    def body(self, system: str, prompt: str) -> dict[str, Any]:
        return {
            "max_tokens": self.settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": [{"role": "user", "content": prompt}],
        } | ({"system": system} if system else {})

    def read(self, answer: Any) -> tuple[str, Stop]:
        text = "".join(block["text"] for block in answer["content"] if block["type"] == "text")
        cut_short = answer.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
        return text, "truncated" if cut_short else "done"

    def usage(self, counts: Any) -> Usage:
        return Usage(
            int(counts["input_tokens"]),  # cached tokens not included
            int(counts["output_tokens"]),
            int(counts.get("cache_read_input_tokens") or 0),
            int(counts.get("cache_creation_input_tokens") or 0),
            int((counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0),
        )
