"""Keep keys, and text of unbounded size, out of what is stored."""

import os
import re
from collections.abc import Iterable

from evalkit.runner.trial import Outcome

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.I)
_LIMITS = {"error": 2_000, "detail": 20_000, "output": 2**22, "diff": 2**20, "transcript": 2**22}


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        # A `python` agent finds its own keys, so any variable named like one counts.
        named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
        found = {secret for secret in secrets if len(secret) >= 8}
        found |= {value for value in named if len(value) >= 12}
        self._secrets = sorted(found, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def outcome(self, outcome: Outcome) -> Outcome:
        changes = {}
        for name, limit in _LIMITS.items():
            if original := getattr(outcome, name):
                text = self.text(original)
                if len(text) > limit:
                    text = f"{text[: limit // 2]}\n[cut]\n{text[-limit // 2 :]}"
                if text != original:
                    changes[name] = text
        return outcome._replace(**changes) if changes else outcome  # type: ignore[arg-type]
