"""The user's own program: the request as JSON on stdin, and the reply on stdout."""

import json
import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.agents.program import ProgramAgent
from evalkit.agents.protocol import Outage, Reply, Request, Usage
from evalkit.errors import AgentUnavailable
from evalkit.files import digest
from evalkit.homes.memory import Memory

MAX_OUTPUT_BYTES = 8 * 2**20
_CANNOT_START = (126, 127)  # as shells report it


class CommandAgent(ProgramAgent):
    @cached_property
    def _argv(self) -> list[str]:
        return self.command()

    def version(self) -> str:
        """A hash of the scripts that the command names. An interpreter is not among them."""
        files = [Path(word) for word in self._argv if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
        texts = [path.read_bytes() for path in files if path.stat().st_size < 2**20]
        return digest([text for text in texts if b"\0" not in text])

    def place(self, memory: Memory) -> Mapping[str, bytes]:
        return memory.files

    async def attempt(
        self, request: Request, memory: Memory, workspace: Path, scratch: Path
    ) -> Reply:
        named = [Path(word) for word in (*self._argv, *sys.path) if word.startswith("/")]
        done = await self.sandbox.run(
            self._argv,
            workspace=workspace,
            scratch=scratch,
            timeout=self.settings.timeout,
            env={"EVALKIT_PROJECT": str(self.root), "PYTHONPATH": str(self.root), **self.env},
            stdin=json.dumps({**asdict(request), "workspace": str(workspace)}).encode() + b"\n",
            network=True,
            read=[self.root, *named],
            limit=MAX_OUTPUT_BYTES,
        )
        if done.cut == "flood":
            return Reply(stop="crashed", transcript=f"printed over 8 MiB\n{done.stderr}")
        reply = self._read(done.stdout)
        if done.ok:
            return replace(reply, transcript=done.stderr or None)
        if done.code == os.EX_TEMPFAIL:
            raise Outage(done.tail(), cost=reply.cost or 0.0)
        unstarted = done.code in _CANNOT_START or done.stderr.startswith(("bwrap: ", "sandbox-"))
        if unstarted and not self._has_worked:
            hint = "If it needs files that the sandbox hides, list them as `read` in [sandbox]."
            raise AgentUnavailable(f"{self._argv[0]} cannot start: {done.tail()}\n{hint}")
        return replace(reply, stop="timeout" if done.cut else "crashed", transcript=done.tail())

    def _read(self, stdout: str) -> Reply:
        text = stdout.strip()
        for candidate in (text, text.rpartition("\n")[2]):  # a log may come before it
            with suppress(ValueError, RecursionError):
                answer = json.loads(candidate)
                if isinstance(answer, dict) and "output" in answer:
                    return self._reply(answer)
        return Reply(text, model=self.settings.model)

    def _reply(self, answer: dict[str, Any]) -> Reply:
        numbers = {name: answer.get(name) for name in ("input_tokens", "output_tokens", "cost")}
        for name, value in numbers.items():
            if value is not None and not (type(value) in (int, float) and 0 <= value < math.inf):
                raise AgentUnavailable(f"The agent's `{name}` must be a number, not {value!r}.")
        *tokens, cost = numbers.values()
        usage = None if tokens == [None, None] else Usage(*(int(n or 0) for n in tokens))
        model = answer.get("model") or self.settings.model
        cost, source = self.pricing.cost(usage, model) if cost is None else (cost, "agent")
        output = answer["output"]
        return Reply(
            output if isinstance(output, str) else json.dumps(output), usage, cost, source, model
        )
