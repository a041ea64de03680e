"""Run a program so that it writes only inside its trial and cannot read the answers."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from evalkit.errors import AgentUnavailable
from evalkit.sandbox import access
from evalkit.sandbox.backends import Rules, bubblewrap, seatbelt
from evalkit.sandbox.process import Finished, run_process
from evalkit.sandbox.settings import SandboxSettings

_SYSTEM: Literal["bwrap", "sandbox-exec"] = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
_arguments = seatbelt if _SYSTEM == "sandbox-exec" else bubblewrap
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".rb")


class Sandbox:
    """`hidden` paths are unreadable, with the git history around them. Making one is free.

    A configured wrapper takes over all of that. In its words, `{workspace}` and `{scratch}` stand
    for the two folders to share with the program, and `{env}` for its variables' names, each
    after `--env`.
    """

    def __init__(
        self, settings: SandboxSettings, *, hidden: Sequence[Path], root: Path | None = None
    ) -> None:
        self.settings = settings
        self._root = root  # the project's folder
        self._hidden = list(hidden)
        self._covered = [root] if root else []
        self.granted = [(root or Path.cwd()) / Path(path).expanduser() for path in settings.read]
        self.copies: Sequence[Path] = ()  # of answers; withheld from every workspace
        self._known: dict[tuple[Path, ...], Rules] = {}
        self._withheld: dict[Path, Sequence[Path]] = {}

    @cached_property
    def kind(self) -> Literal["bwrap", "sandbox-exec", "wrapper", "none", "missing"]:
        if self.settings.kind == "none":
            return "none"
        if self.settings.wrapper:
            return "wrapper"
        return "missing" if self.problem else _SYSTEM

    @cached_property
    def problem(self) -> str | None:
        """Why this system's own sandbox does not work, if it does not."""
        if not (program := shutil.which(_SYSTEM)):
            return f"{_SYSTEM} is not installed (on Linux, install the package bubblewrap)"
        argv = [*_arguments(program, Rules(), Path("/"), False), "/bin/sh", "-c", ":"]
        probe = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
        return f"{_SYSTEM} fails here: {probe.stderr.strip()}" if probe.returncode else None

    @cached_property
    def environment(self) -> dict[str, str]:
        """The variables that every program gets. None of them is a key."""
        return access.base_environment()

    def require(self) -> None:
        if self.kind == "missing":
            raise AgentUnavailable(
                f"No sandbox: {self.problem}. Fix that, or under [sandbox] in evalkit.toml give a "
                '`wrapper`, or set `kind = "none"` to let programs run with all of your rights.'
            )

    def cover(self, repository: Path) -> None:
        """Hide a repository's history, and those of its files that no program needs."""
        self._covered.append(repository)
        self._known.clear()

    @contextmanager
    def withholding(self, workspace: Path, paths: Sequence[Path]) -> Iterator[None]:
        """Hide `paths` from what runs in `workspace`, except from a program that names them."""
        self._withheld[workspace] = paths
        try:
            yield
        finally:
            del self._withheld[workspace]

    async def run(
        self,
        argv: Sequence[str],
        *,
        workspace: Path,
        scratch: Path,
        timeout: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        network: bool = False,
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        hide: Sequence[Path] = (),
        limit: int | None = None,
    ) -> Finished:
        """Run `argv` in `workspace`, with `scratch` as its HOME. `read` names programs or data."""
        self.require()
        (scratch / "tmp").mkdir(exist_ok=True)
        places = {"HOME": str(scratch), "TMPDIR": str(scratch / "tmp"), "PWD": str(workspace)}
        env = {**self.environment, **places, **(env or {})}
        prefix: list[str] = []
        if self.kind == "wrapper":
            prefix = list(self._wrapper(workspace, scratch, env))
        elif self.kind != "none":
            rules = self._rules(tuple(read)).copy()
            rules.add(workspace.parent, "hide")  # the other trials
            withheld = {*hide, *self.copies, *self._withheld.get(workspace, ())}
            for path in withheld.difference(read, self.granted):
                rules.add(path, "hide")
            for path in (workspace, scratch, *write):
                rules.add(path, "write")
            prefix = _arguments(_SYSTEM, rules, workspace, network)
        return await run_process(
            [*prefix, *argv],
            cwd=workspace,
            env=env,
            timeout=timeout,
            stdin=stdin,
            limit=limit,
            supervised=self.kind == "bwrap",
        )

    def _wrapper(self, workspace: Path, scratch: Path, env: Mapping[str, str]) -> Iterator[str]:
        for word in self.settings.wrapper:
            if word == "{env}":
                yield from (part for name in env if name != "PATH" for part in ("--env", name))
            else:
                word = str(self._root / word) if self._root and word.startswith("./") else word
                yield word.replace("{workspace}", str(workspace)).replace("{scratch}", str(scratch))

    def _rules(self, read: tuple[Path, ...]) -> Rules:
        if read in self._known:
            return self._known[read]
        rules = self._known[read] = Rules()
        hidden = {Path(os.path.realpath(path)) for path in self._hidden}
        hidden |= {git for path in (*hidden, *self._covered) for git in _histories(path)}
        for path in self._covered:
            rules.add(path, "hide")
        for path in access.tool_paths(self.environment):
            rules.add(path, "read")
        needed = [need for program in read for need in access.program_paths(program)]
        for path in (*self.granted, *needed):
            real = Path(os.path.realpath(path))
            if path in self.granted or real.suffix in _SCRIPTS or hidden.isdisjoint(real.parents):
                rules.add(path, "read")
        for path in (*access.covered_folders(), *hidden):
            rules.add(path, "hide")
        rules.access.pop(Path("/"), None)  # the HOME of some containers
        return rules


def _histories(path: Path) -> Iterator[Path]:
    """The git folders that may hold old copies of `path`."""
    for folder in (path, *path.parents):
        if os.path.isdir(entry := folder / ".git"):  # noqa: PTH112 (never raises)
            yield entry
        elif os.path.isfile(entry):  # noqa: PTH113
            # A worktree or submodule: "gitdir: MAIN/.git/worktrees/NAME".
            target = (folder / entry.read_text().removeprefix("gitdir:").strip()).resolve()
            yield target.parents[1] if target.parent.name == "worktrees" else target
