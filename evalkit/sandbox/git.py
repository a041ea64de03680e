"""The repository in a workspace: one neutral commit, no remote and no history."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from evalkit.errors import InputError
from evalkit.sandbox.access import passed_on
from evalkit.sandbox.process import run_process

NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
# One file to copy for each trial, not thousands.
_INTO_ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "pack.compression=1")
# The last two let a copy of the repository trust its index, and so skip reading every file.
_CONFIG = """\
[user]
\tname = Developer
\temail = developer@example.com
[core]
\tlogAllRefUpdates = false
\tcheckStat = minimal
\ttrustctime = false
"""


async def git(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> str:
    """Run git outside the sandbox, so never in a repository that an agent has had."""
    env = passed_on(["PATH"]) | NEUTRAL | _DATES if env is None else env
    argv = ["git", *arguments]
    done = await run_process(argv, cwd=folder, env=env, timeout=1800, stdin=stdin, limit=2**30)
    if not done.ok:
        raise InputError(f"git {' '.join(arguments)}: {done.tail()}")
    return done.stdout.strip()


async def new_repository(folder: Path, given: Iterable[str] | None = None) -> None:
    """Start a repository with the folder's files staged: of the ignored, those `given`, or all."""
    await git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    with (folder / ".git/config").open("a") as config:
        config.write(_CONFIG)
    force = ["--force"] if given is None else []
    await git(folder, *_INTO_ONE_PACK, "add", "--all", *force)
    await _stage(folder, given or ())


async def commit(folder: Path, names: Iterable[str] = ()) -> str:
    """Commit what is staged, and the files `names`. Returns the commit's id."""
    await _stage(folder, names)
    tree = await git(folder, "write-tree")
    made = await git(folder, "commit-tree", "-m", "Initial commit", tree)
    await git(folder, "update-ref", "HEAD", made)
    return made


async def _stage(folder: Path, names: Iterable[str]) -> None:
    if listed := b"".join(os.fsencode(name) + b"\0" for name in names):
        await git(folder, "update-index", "--add", "--replace", "-z", "--stdin", stdin=listed)
