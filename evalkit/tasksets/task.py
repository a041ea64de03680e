"""One task, and the hashes that say when its trials can be reused."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from evalkit.files import digest


@dataclass(frozen=True)
class Folder:
    """Files that belong to a task, with the hash of their names and content."""

    path: Path
    hash: str


@dataclass(frozen=True)
class Task:
    id: str
    prompt: str
    expected: tuple[str, ...] = ()
    grader: str = "includes"
    forbidden: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    group: str | None = None
    split: Literal["dev", "eval", "reserve"] = "eval"
    value: float | None = None
    covers: tuple[str, ...] = ()
    rubric: str | None = None
    probe: bool = False
    files: Folder | None = None
    repo: str | None = None
    commit: str | None = None
    setup: str | None = None
    check: str | None = None
    hidden: Folder | None = None  # copied over the workspace after the agent ends

    @property
    def has_workspace(self) -> bool:
        return bool(self.files or self.repo or self.setup or self.check)

    @cached_property
    def hash(self) -> str:
        """Covers what needs a new trial when it changes. Other grading can be redone."""
        folders = [folder and folder.hash for folder in (self.files, self.hidden)]
        return digest(self.id, self.prompt, self.commit, self.setup, self.check, folders)
