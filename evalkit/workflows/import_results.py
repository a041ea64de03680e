"""`evalkit import`: results made elsewhere, under the same statistics."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from evalkit.display import count
from evalkit.errors import InputError
from evalkit.files import digest
from evalkit.imported.sources import read_sources
from evalkit.imported.trials import USUAL_NAMES, Trial, read_trials
from evalkit.plans.comparison import Comparison, compared
from evalkit.plans.comparisons import Comparisons
from evalkit.plans.context import Context
from evalkit.stats.sample import PairedSample
from evalkit.store.imports import latest_imports
from evalkit.store.trials import stored_ids

Tasks = Mapping[str, list[Trial]]


def import_results(
    project: Context,
    *files: str | Path,
    baseline: str,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, str] | None = None,
    value: float | None = None,
) -> Comparisons:
    """Compare each arm in `files` with `baseline`, and keep the rows in the `imported` table.

    Files are tables, Inspect logs, Harbor jobs or skill-creator benchmarks. `columns` names the
    column for any of task, arm, success, cost and group. `where` keeps the rows with these values.
    `value` is the dollars that a success is worth, if not the project's.
    """
    columns, where = columns or {}, where or {}
    if not files:
        raise InputError("Name a file or folder of results.")
    if unknown := set(columns) - set(USUAL_NAMES):
        raise InputError(f"`columns` takes {', '.join(USUAL_NAMES)}, not {min(unknown)!r}.")
    if value is not None and not 0 < value < np.inf:
        raise InputError("The value of a success must be above zero.")
    known = [*columns.values(), *where, *(name for names in USUAL_NAMES.values() for name in names)]
    sources = read_sources([Path(file).expanduser() for file in files], known)
    trials, notes = read_trials(sources, baseline, columns, where)

    comparisons = _compare_all(project, trials, baseline, value)
    if comparisons[0].net is not None and value is None and not project.has_config:
        notes.append("A success counts as $1.00. Say what one is worth with --value.")

    source = ", ".join(
        [*(Path(file).resolve().name for file in files), *map("=".join, where.items())]
    )
    ids, store = [trial.id for trial in trials], project.store
    record = {"source": source, "baseline": baseline, "value": value, "trials": ids}
    with store.connect():
        held = stored_ids(store, "imported")
        if new := [trial._asdict() for trial in trials if trial.id not in held]:
            store.add("imported", new)
        if (key := digest(sorted(ids), baseline, value)) not in stored_ids(store, "imports"):
            store.add("imports", [record | {"id": key}])
    store.sync()
    notes.append(f"Read {count(len(trials), 'trial')}, of which {len(new):,} are new to the store.")
    return Comparisons(comparisons, tuple(notes))


def stored_imports(project: Context) -> Iterator[tuple[str, Comparisons]]:
    """The latest import of each source, newest first, with its name."""
    for source, baseline, value, rows in latest_imports(project.store):
        trials = [Trial(*row) for row in rows]
        yield source, Comparisons(_compare_all(project, trials, baseline, value))


def _compare_all(
    project: Context, trials: list[Trial], baseline: str, value: float | None
) -> tuple[Comparison, ...]:
    arms: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        arms[trial.arm][trial.task_id].append(trial)
    base, config = arms.pop(baseline), project.config
    for name, tasks in arms.items():
        if base.keys().isdisjoint(tasks):
            raise InputError(f"The arms {baseline!r} and {name!r} share no task.")
    worth, alpha = value or config.value_per_success, 0.05 / len(arms)
    return tuple(_compare(base, arms[name], worth, config.margin, alpha) for name in sorted(arms))


def _compare(base: Tasks, other: Tasks, value: float, margin: float, alpha: float) -> Comparison:
    ids = sorted(base.keys() & other.keys())
    sizes = [max(len(base[task]), len(other[task])) for task in ids]
    results = np.array(
        [
            [row for task, size in zip(ids, sizes, strict=True) for row in _spread(arm[task], size)]
            for arm in (base, other)
        ],
        float,
    )
    numbers: dict[object, int] = {}
    keys = (base[task][0].task_group or index for index, task in enumerate(ids))
    sample = PairedSample(
        task=np.repeat(np.arange(len(ids)), sizes),
        success=results[..., 0].T,
        cost=results[..., 1].T,
        value=np.full(len(ids), value),
        group=np.array([numbers.setdefault(key, len(numbers)) for key in keys]),
    )
    alone = len(base.keys() ^ other.keys())
    notes = [f"Left out {count(alone, 'task')} that only one arm ran."] if alone else []
    used = [[trial for task in ids for trial in arm[task]] for arm in (base, other)]
    names = [arm[0].arm for arm in used]
    result = compared(sample, names, ids, margin=margin, alpha=alpha, notes=notes)
    errors = [sum(trial.success is None for trial in arm) for arm in used]
    first, second = (
        replace(arm, trials=len(rows) - lost, errors=lost)
        for arm, rows, lost in zip(result.arms, used, errors, strict=True)
    )
    # A note's second sentence is advice for trials that evalkit runs itself.
    facts = tuple(note.partition(". ")[0].removesuffix(".") + "." for note in result.notes)
    total = sum(map(len, used))
    return replace(result, arms=(first, second), trials=total, errors=sum(errors), notes=facts)


def _spread(trials: list[Trial], size: int) -> list[tuple[float | None, float | None]]:
    """One arm's trials of a task as `size` rows, with the same means and share missing.

    Another tool's repeats are not paired with each other, and need not be equal in number.
    """
    ended = [(trial.success, trial.cost) for trial in trials if trial.success is not None]
    missing = -(-size * (len(trials) - len(ended)) // len(trials))
    if not ended:
        return [(None, None)] * size
    costs = [cost for _, cost in ended if cost is not None]
    cost = sum(costs) / len(costs) if 2 * len(costs) > len(ended) else None
    success = sum(success for success, _ in ended) / len(ended)
    return [(success, cost)] * (size - missing) + [(None, None)] * missing
