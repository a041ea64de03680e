"""Set tasks aside as a reserve that nothing is scored or pruned on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from evalkit.errors import InputError
from evalkit.files import digest
from evalkit.tasksets.task import Task


def reserve(tasks: Sequence[Task], fraction: float, earlier: Sequence[Task] = ()) -> list[Task]:
    """Move whole groups from `eval` until about `fraction` of the held-out tasks are reserved.

    What the `earlier` version reserved stays reserved, and what it scored on is not taken.
    """
    if not 0 <= fraction < 1:
        raise InputError("--reserve takes a fraction below 1, such as 0.2")
    held_out = [task for task in tasks if task.split != "dev" and not task.probe]
    sizes = Counter(map(_unit, held_out))
    chosen = {_unit(task) for task in (*earlier, *tasks) if task.split == "reserve"}
    seen = {_unit(task) for task in tasks if task.split == "dev"}
    if any(task.split == "reserve" for task in earlier):
        seen |= set(map(_unit, earlier))
    short = fraction * len(held_out) - sum(sizes[unit] for unit in chosen)
    for unit in sorted(sizes.keys() - seen - chosen, key=digest):
        if sizes[unit] <= 2 * short:  # taking it brings the count nearer
            chosen.add(unit)
            short -= sizes[unit]
    if fraction and not 0 < len(chosen & sizes.keys()) < len(sizes):
        raise InputError(f"--reserve {fraction:g} cannot split {len(sizes)} groups of tasks in two")
    return [
        replace(task, split="reserve")
        if task.split == "eval" and not task.probe and _unit(task) in chosen
        else task
        for task in tasks
    ]


def _unit(task: Task) -> str:
    return f"group {task.group}" if task.group else f"task {task.id}"
