"""The user's own function, plain or async, run in this process."""

import asyncio
import concurrent.futures
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalkit.agents.kinds import AgentSetup
from evalkit.agents.protocol import Agent, Outage, Reply, Request
from evalkit.agents.reported import reported_reply
from evalkit.errors import AgentUnavailable
from evalkit.files import digest
from evalkit.homes.memory import Memory
from evalkit.usercode import source_files, sources

_imported: dict[str, str] = {}  # target -> the version that this process has loaded


class PythonAgent(Agent):
    needs_workspace = True

    def __init__(self, setup: AgentSetup) -> None:
        self._setup = setup
        self._target = setup.settings.target or ""

    def version(self) -> str:
        return digest(sources(self._target, self._setup.root))

    async def start(self) -> None:
        module, _, name = self._target.partition(":")
        root = self._setup.root
        if str(root) in sys.path:
            sys.path.remove(str(root))
        sys.path.insert(0, str(root))
        self._forget_outdated_modules(root)
        importlib.invalidate_caches()
        try:
            self._function = getattr(importlib.import_module(module), name)
        except (Exception, SystemExit) as error:
            raise AgentUnavailable(
                f'Cannot load "{self._target}" as module:function from {root}. {_describe(error)}'
            ) from None

    def _forget_outdated_modules(self, root: Path) -> None:
        """A notebook outlives edits, and a trial must run the code that it is filed under."""
        version = self.version()
        edited = _imported.get(self._target, version) != version
        _imported[self._target] = version
        for path in source_files(self._target, root):
            if path.is_relative_to(root):
                parts = path.relative_to(root).with_suffix("").parts
                name = ".".join(parts).removesuffix(".__init__")
                if edited or getattr(sys.modules.get(name), "__file__", None) != str(path):
                    sys.modules.pop(name, None)
                # Bytecode is trusted by size and whole seconds, so it can miss a quick edit.
                Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)

    async def solve(self, request: Request, memory: Memory) -> Reply:
        limit = asyncio.timeout(self._setup.settings.timeout)
        try:
            async with limit:
                if inspect.iscoroutinefunction(self._function):
                    answer = await self._function(request)
                else:
                    answer = await _in_thread(self._function, request)
                    answer = await answer if inspect.isawaitable(answer) else answer
        except (Outage, AgentUnavailable):
            raise
        except (Exception, SystemExit) as error:
            if limit.expired():
                return Reply(stop="timeout")
            raise Outage(f"the agent raised {_describe(error)}", retry=False) from None
        return reported_reply(answer, self._setup)


def _in_thread(function: Callable[[Request], Any], request: Request) -> asyncio.Future[Any]:
    """A daemon thread, unlike a pool's, cannot keep the program alive when a call never returns."""
    result: concurrent.futures.Future[Any] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result.set_result(function(request))
        except (Outage, AgentUnavailable) as error:
            result.set_exception(error)
        except BaseException as error:
            result.set_exception(Outage(f"the agent raised {_describe(error)}", retry=False))

    threading.Thread(target=call, daemon=True).start()
    return asyncio.wrap_future(result)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
