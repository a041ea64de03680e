"""Read tasks from a user's files. Every row becomes a task or is named in the error."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.errors import InputError
from evalkit.tasksets.columns import ALIASES, Columns
from evalkit.tasksets.dialects import inspect_sample
from evalkit.tasksets.fields import build_task
from evalkit.tasksets.places import Places
from evalkit.tasksets.sources import Source, answer_files, sources, task_files
from evalkit.tasksets.task import Task

MAX_TASKS = 1_000_000
_SHOWN = 20
_FAULTS = (ValueError, RecursionError, OSError)


@dataclass(frozen=True)
class TaskFile:
    tasks: list[Task]
    ignored: list[str]  # columns that no field uses
    sources: list[Path]  # the files and folders that hold answers


def read_tasks(
    *paths: Path,
    root: Path,
    columns: Mapping[str, str] | None = None,
    grader: str | None = None,
    private: Iterable[Path] = (),
    problem: Callable[[Task], str | None] = lambda task: None,
) -> TaskFile:
    """`root` is the project's folder, and `private` what no workspace may be given."""
    files = list(dict.fromkeys(file for path in paths for file in task_files(path)))
    folders = [(path if path.is_dir() else path.parent).resolve() for path in paths]
    bounds = [root, *(folder.parent if folder.name == "evals" else folder for folder in folders)]
    answers = [path for file in files for path in answer_files(file) if path.exists()]
    places = Places(bounds, [*private, *answers])
    faults = _Faults()
    rows: list[tuple[Source, int | None, dict[str, Any]]] = []
    ignored: dict[str, None] = {}
    for file in files:
        named = Columns(columns or {})
        first = len(rows)
        try:
            for source in sources(file, named, places):
                for line, cells in source.rows:
                    try:
                        for plain in source.rewrite(cells):
                            fields = inspect_sample(named.fields(plain), source.flat)
                            places.keep_back(fields, source.base)
                            rows.append((source, line, fields))
                    except _FAULTS as fault:
                        faults.add(fault, source.file, line)
                    if len(rows) > MAX_TASKS:
                        raise InputError(f"holds more than {MAX_TASKS:,} tasks", file)
        except _FAULTS as fault:
            faults.add(fault, file, None)
        if len(rows) > first and not faults.count:
            _require_columns(named, [fields for *_, fields in rows[first:]], file)
        ignored |= named.ignored

    tasks: dict[str, Task] = {}
    origins: dict[str, tuple[Path, int | None]] = {}
    for source, line, fields in rows:
        try:
            located = places.of(fields, source.base, source.flat)
            task = build_task(fields, flat=source.flat, grader=grader, **located)
            if task.id in origins:
                file, other = origins[task.id]
                twin = f"the id {task.id!r}" if "id" in fields else "this prompt, with no id,"
                where = f"on line {other}" if other and file == source.file else f"in {file}"
                raise ValueError(f"duplicate id: {twin} is also {where}")
            origins[task.id] = source.file, line
            if reason := problem(task):
                raise ValueError(reason)
            tasks[task.id] = task
        except _FAULTS as fault:
            faults.add(fault, source.file, line, fields.get("id"))
    faults.report()
    if not tasks:
        raise InputError("holds no tasks", paths[0])
    answers += {task.hidden.path for task in tasks.values() if task.hidden and not task.hidden.only}
    answers += {source.file for source, *_ in rows}
    return TaskFile(list(tasks.values()), list(ignored), answers)


def _require_columns(columns: Columns, rows: list[dict[str, Any]], file: Path) -> None:
    """A missing column is one fault, not one a row."""
    found = f"its columns are {', '.join(sorted(columns.seen)[:30])}"
    for field, names in columns.named.items():
        for name in set(names) - columns.seen:
            raise InputError(f"has no column {name!r} for the {field}; {found}", file)
    if not any("prompt" in fields for fields in rows):
        usual = ", ".join(["prompt", *ALIASES["prompt"].split()[:2]])
        raise InputError(f"has no prompts ({usual}); {found}. Name one with --prompt", file)
    gradable = {"expected", "forbidden", "rubric", "check", "grader"}
    if columns.ignored and not any(gradable & fields.keys() for fields in rows):
        raise InputError(f"has no expected answers; {found}. Name one with --expected", file)


class _Faults:
    def __init__(self) -> None:
        self.count = 0
        self._places: dict[str, list[str]] = {}

    def add(self, fault: Exception, file: Path, line: int | None, task: object = None) -> None:
        self.count += 1
        message = "is nested too deeply" if isinstance(fault, RecursionError) else str(fault)
        place = f"{file}:{line}" if line else f"{file}"
        label = f" (task {task[:60]})" if isinstance(task, str) else ""
        self._places.setdefault(message, []).append(place + label)

    def report(self) -> None:
        lines = [
            f"{place}: {message}"
            for message, places in self._places.items()
            for place in places[:5]
        ][:_SHOWN]
        if self.count > len(lines):
            lines.append(f"and {self.count - len(lines):,} more")
        if lines:
            raise InputError("\n".join(lines))
