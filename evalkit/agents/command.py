"""The user's own program: the request as JSON on stdin, and the reply on stdout."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from evalkit.agents.program import ProgramAgent
from evalkit.agents.protocol import Outage, Reply, Request
from evalkit.agents.reported import reported_reply
from evalkit.errors import AgentUnavailable
from evalkit.files import digest
from evalkit.homes.memory import Memory
from evalkit.usercode import sources

MAX_OUTPUT_BYTES = 8 * 2**20
_CANNOT_START = (126, 127)  # as shells report it


class CommandAgent(ProgramAgent):
    @cached_property
    def _argv(self) -> list[str]:
        return self.command()

    def version(self) -> str:
        """A hash of the scripts that the command names, and of the modules that they import."""
        texts = []
        for before, word in pairwise(["", *self._argv]):
            path = Path(word)
            if before == "-m":
                texts += sources(word, self.root) + sources(f"{word}.__main__", self.root)
            elif path.is_absolute() and os.path.isfile(path) and path.stat().st_size < 2**20:  # noqa: PTH113
                texts.append(path.read_bytes())
                texts += sources(path.stem, path.parent) if path.suffix == ".py" else []
        return digest([text for text in texts if b"\0" not in text])  # not the interpreter

    def place(self, memory: Memory) -> Mapping[str, bytes]:
        return memory.files

    async def attempt(
        self, request: Request, memory: Memory, workspace: Path, scratch: Path
    ) -> Reply:
        done = await self.sandbox.run(
            self._argv,
            workspace=workspace,
            scratch=scratch,
            timeout=self.settings.timeout,
            env={"EVALKIT_PROJECT": str(self.root), "PYTHONPATH": str(self.root), **self.env},
            stdin=json.dumps({**asdict(request), "workspace": str(workspace)}).encode() + b"\n",
            network=True,
            read=[self.root, *self.paths_in([*self._argv, *sys.path])],
            limit=MAX_OUTPUT_BYTES,
        )
        if done.cut == "flood":
            return Reply(stop="crashed", transcript=f"printed over 8 MiB\n{done.stderr}")
        if done.ok:
            return replace(self._read(done.stdout), transcript=done.stderr or None)
        reply = Reply()
        with suppress(Outage):
            reply = self._read(done.stdout)  # for what it says that it spent
        if done.code == os.EX_TEMPFAIL:
            raise Outage(done.tail(), cost=reply.cost or 0.0)
        unstarted = done.code in _CANNOT_START or done.stderr.startswith(("bwrap: ", "sandbox-"))
        if unstarted and not self.has_worked:
            hint = "If it needs files that the sandbox hides, list them as `read` in [sandbox]."
            raise AgentUnavailable(f"{self._argv[0]} cannot start: {done.tail()}\n{hint}")
        return replace(reply, stop="timeout" if done.cut else "crashed", transcript=done.tail())

    def _read(self, stdout: str) -> Reply:
        text = stdout.strip()
        for candidate in (text, text.rpartition("\n")[2]):  # a log may come before it
            with suppress(ValueError, RecursionError):
                answer = json.loads(candidate)
                if isinstance(answer, dict) and "output" in answer:
                    return reported_reply(answer, self.setup)
        return Reply(text)
