"""The project's own code that grades a task. A set seals its hash, and it stays where it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from evalkit.files import digest
from evalkit.tasksets.task import Task
from evalkit.usercode import check_scripts, contents, own_module, sources


def with_code(tasks: Sequence[Task], root: Path) -> list[Task]:
    """The tasks, with the hashes of their code as it is now."""

    @cache
    def of_scripts(*scripts: Path) -> str | None:
        return digest(contents(scripts)) if scripts else None

    @cache
    def of_grader(grader: str) -> str | None:
        return digest(sources(grader, root)) if own_module(grader, root) else None

    def hashed(task: Task) -> Task:
        commands = " ".join(filter(None, [task.setup, task.check]))
        check = of_scripts(*check_scripts(commands, root)) if commands else None
        grader = of_grader(task.grader)
        if (check, grader) == (task.check_code, task.grader_code):
            return task
        return replace(task, check_code=check, grader_code=grader)

    return list(map(hashed, tasks))
