"""OpenAI's Chat Completions API, and the servers that copy it."""

from typing import Any

from evalkit.agents.http import HttpAgent
from evalkit.agents.protocol import Stop, Usage


class OpenAI(HttpAgent):
    default_url = "https://api.openai.com/v1"
    default_key_env = "OPENAI_API_KEY"

    def endpoint(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def body(self, system: str, prompt: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": system}] if system else []
        body: dict[str, Any] = {"messages": [*messages, {"role": "user", "content": prompt}]}
        if self.settings.max_tokens:
            # OpenAI's reasoning models refuse the old name; many other servers know only that.
            name = "max_completion_tokens" if self.is_official else "max_tokens"
            body[name] = self.settings.max_tokens
        return body

    def read(self, answer: Any) -> tuple[str, Stop]:
        choice = answer["choices"][0]
        content = choice["message"].get("content") or ""
        if not isinstance(content, str):
            content = "".join(part.get("text", "") for part in content)
        return content, "truncated" if choice.get("finish_reason") == "length" else "done"

    def usage(self, counts: Any) -> Usage:
        details = counts.get("prompt_tokens_details") or {}
        read, write = (int(details.get(k) or 0) for k in ("cached_tokens", "cache_write_tokens"))
        prompt = int(counts["prompt_tokens"])  # cached tokens included
        # Some servers, such as xAI's, leave reasoning out of `completion_tokens`.
        total = int(counts.get("total_tokens") or 0)
        output = max(int(counts["completion_tokens"]), total - prompt)
        return Usage(prompt - read - write, output, read, write)
