"""What the coding CLIs share: a clean HOME, the user's login, the bill and the kinds of ending."""

import asyncio
import json
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

from evalkit.agents.delivery import Delivery, Reader
from evalkit.agents.kinds import AgentSetup
from evalkit.agents.login import lend_login, tokens_in
from evalkit.agents.program import ProgramAgent
from evalkit.agents.protocol import Outage, Reply, Request, Stop, Usage
from evalkit.errors import AgentUnavailable, InputError
from evalkit.homes.memory import Memory
from evalkit.sandbox.access import passed_on
from evalkit.sandbox.folders import make_room
from evalkit.sandbox.git import commit, new_repository
from evalkit.sandbox.process import Finished

MAX_OUTPUT_BYTES = 64 * 2**20
_REFUSED = re.compile(
    r"(?<![\w:.-])40[1-4](?![\w/-])|not logged in|api key not valid|insufficient_quota"
    r"|quota exceeded\. check|credit balance|usage limit|model.?not.?found",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(r"context.?(length|window|overflow)|prompt is too long|token count", re.I)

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


class CodingAgent(ProgramAgent):
    program: ClassVar[str]
    reader: ClassVar[Reader]
    keys: ClassVar[tuple[str, ...]]  # the variable that the CLI takes its key from, then others
    endpoints: ClassVar[tuple[str, ...]] = ()  # variables that say where such a key belongs
    needs_model: ClassVar[bool] = False
    limits_turns: ClassVar[bool] = True

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        settings = self.settings
        if unknown := settings.options.keys() - {"args", "translate"}:
            raise InputError(f"[agent.options] takes `args` and `translate`, not `{min(unknown)}`")
        self.arguments = settings.options.get("args", [])
        if not (isinstance(self.arguments, list) and all(type(a) is str for a in self.arguments)):
            raise InputError("`args` in [agent.options] must be a list of strings")
        if self.needs_model and not settings.model:
            raise InputError(
                f'kind "{settings.kind}" needs `model`, or arms may get different ones'
            )
        if settings.max_turns and not self.limits_turns:
            raise InputError(
                f"{self.reader.name} has no turn limit; use `timeout`, not `max_turns`"
            )
        self.key = self.env.pop(settings.api_key_env or "", None)
        found = passed_on(self.key_names())
        if settings.base_url:
            # The provider's own key and login go to another server only when the config says so.
            named = [found[name] for name in settings.env if name in found]
            self.key = self.key or next(iter(named), "none")
        elif not self.key:
            self.env |= found | passed_on(self.endpoints)
        if self.key:
            self.env[self.key_names()[0]] = self.key
        self.login = {} if self.key or found else self.login_files()
        self.secrets += (*found.values(), *tokens_in(self.login.values()))

    def key_names(self) -> tuple[str, ...]:
        return self.keys

    def login_files(self) -> dict[str, Path]:
        """The user's stored login, by its place in a trial's HOME."""
        raise NotImplementedError

    def prepare(self, workspace: Path, home: Path) -> tuple[list[str], dict[str, str]]:
        """Write the CLI's settings into `home`. Gives its arguments and variables."""
        raise NotImplementedError

    def read(self, done: Finished, home: Path) -> Account:
        raise NotImplementedError

    def version(self) -> str:
        return self._version

    @cached_property
    def _version(self) -> str:
        async def ask() -> Finished:
            async with self.folders(None) as (workspace, home):
                return await self._run(["--version"], workspace, home, timeout=120)

        with ThreadPoolExecutor(1) as thread:  # the caller's may be running a loop
            done = thread.submit(asyncio.run, ask()).result()
        if not done.ok:
            raise AgentUnavailable(f"{self.reader.name} cannot start: {done.tail()}")
        return done.stdout.strip()

    def _deliver(self, memory: Memory) -> Delivery:
        return Delivery(self.reader, memory, translate=bool(self.settings.options.get("translate")))

    def place(self, memory: Memory) -> Mapping[str, bytes]:
        delivery = self._deliver(memory)
        delivery.require_readable()
        return delivery.files

    def loaded(self, memory: Memory) -> frozenset[str]:
        return self._deliver(memory).loaded()

    async def start(self) -> None:
        await super().start()
        self.version()
        url = urlsplit(self.settings.base_url or "")
        proxied = any(name.lower().endswith("_proxy") for name in self.env)
        if url.hostname and not proxied and self.sandbox.kind != "wrapper":
            # Some CLIs would wait for a dead address until the timeout, in every trial.
            port = url.port or (443 if url.scheme == "https" else 80)
            try:
                _, link = await asyncio.wait_for(asyncio.open_connection(url.hostname, port), 10)
            except OSError as error:
                raise AgentUnavailable(f"Cannot reach {url.geturl()}: {error}") from None
            link.close()

    async def attempt(
        self, request: Request, memory: Memory, workspace: Path, scratch: Path
    ) -> Reply:
        if not (workspace / ".git").exists():  # without a repository, parent folders are read
            await new_repository(workspace)
            await commit(workspace)
        delivery = self._deliver(memory)
        for name, content in delivery.notes.items():
            make_room(scratch, f"memory/{name}").write_bytes(content)
        arguments, env = self.prepare(workspace, scratch)
        prompt = "\n\n".join(filter(None, (self.settings.system, request.prompt)))
        with lend_login(self.login, scratch):
            done = await self._run(
                [*arguments, *self.arguments],
                workspace,
                scratch,
                timeout=self.settings.timeout,
                env=self.env | env,
                stdin=prompt.encode(errors="replace"),
                network=True,
                write=list(self.login.values()),
            )
        for token in tokens_in(self.login.values()):  # it may have been renewed just now
            done = replace(done, stdout=done.stdout.replace(token, "[key]"))
        try:
            account = self.read(done, scratch)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            message = f"cannot read the output of {self.reader.name} {self.version()}: {error!r}"
            raise Outage(message, retry=False) from None
        usage, cost, source = self._bill(account.charges)
        stop = self._ending(account, done, cost or 0.0)
        transcript = f"{done.stdout}\n{done.stderr}"
        opened = delivery.opened([(tool, json.dumps(given)) for tool, given in account.calls])
        model = account.model or self.settings.model
        return Reply(account.output, usage, cost, source, model, stop, transcript, opened)

    async def _run(self, arguments: list[str], workspace: Path, home: Path, **how: Any) -> Finished:
        command = self.command(self.program)
        return await self.sandbox.run(
            [*command, *arguments],
            workspace=workspace,
            scratch=home,
            read=self.paths_in(command),
            limit=MAX_OUTPUT_BYTES,
            **how,
        )

    def _ending(self, account: Account, done: Finished, cost: float) -> Stop:
        name, error = self.reader.name, account.error
        if error and _OVERFLOW.search(error):
            return "overflow"
        # One refusal among working trials may be a login that another trial has just renewed.
        if error and _REFUSED.search(error) and not (self.login and self.has_worked and not cost):
            raise AgentUnavailable(
                f"{name} was refused; check its login, credit and model: {error}"
            )
        if error:
            raise Outage(error, retry=not done.cut, cost=cost)
        if done.cut == "timeout":
            if not account.charges and not account.calls and not account.output:
                raise Outage("the model never answered within the timeout", retry=False)
            return "timeout"
        if not (account.stop or done.stdout.strip() or self.has_worked):
            raise AgentUnavailable(f"{name} cannot start: {done.tail()}")
        return account.stop or "crashed"

    def _bill(self, charges: list[Charge]) -> tuple[Usage | None, float | None, str | None]:
        if not charges:
            return None, None, None
        usage = Usage(*map(sum, zip(*(astuple(charge.usage) for charge in charges), strict=True)))
        costs, sources = zip(*map(self._price, charges), strict=True)
        if None in costs:
            return usage, None, None
        guess = ["estimate"] if any(charge.is_guess for charge in charges) else []
        return usage, sum(costs), " + ".join([*sorted(set(sources)), *guess])

    def _price(self, charge: Charge) -> tuple[float | None, str | None]:
        if charge.cost is not None and not self.pricing.price:
            return charge.cost, "agent"
        # A total priced as one request could cross into the long-context rates.
        parts = 1 + charge.usage.total_input // 100_000 if charge.is_total else 1
        share = Usage(*(round(tokens / parts) for tokens in astuple(charge.usage)))
        cost, source = self.pricing.cost(share, charge.model or self.settings.model)
        return (charge.fallback, "agent") if cost is None else (cost * parts, source)


def json_lines(text: str) -> Iterator[Event]:
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                yield event


def session_logs(home: Path, pattern: str) -> Iterator[list[Event]]:
    """The records of each session that the CLI logged in its HOME, subagents' too."""
    for path in sorted(home.glob(pattern)):
        if path.is_file() and not path.is_symlink() and path.stat().st_size < 4 * MAX_OUTPUT_BYTES:
            yield list(json_lines(path.read_text(errors="replace")))


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)
