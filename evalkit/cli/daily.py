"""The commands for every day: compare homes, run unattended, and read others' results."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from evalkit.cli.common import Budget, DryRun, Json, Repeats, Scheduler, Seed, emit, here
from evalkit.errors import InputError


def compare(
    baseline: Annotated[
        str, typer.Argument(help="A folder, file, git revision, snapshot id, date or `none`.")
    ],
    others: Annotated[
        list[str] | None, typer.Argument(help="The same kinds. Default: the home as it is now.")
    ] = None,
    repeats: Repeats = 1,
    explain: Annotated[
        bool, typer.Option("--explain", help="Buy trials to find which change flips each task.")
    ] = False,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Compare versions of a home with the first one given."""
    from evalkit.workflows.compare import compare

    result = compare(
        here(scheduler=scheduler),
        baseline,
        *(others or ()),
        repeats=repeats,
        explain=explain,
        budget=budget,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


def nightly(
    budget: Budget = None,
    trials: Annotated[
        int | None,
        typer.Option(min=0, help="Buy at most this many. Without it or a budget: 4 a task."),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write a prune to the home, if its check passes.")
    ] = False,
    fail_on: Annotated[
        Any, typer.Option(parser=str.lower, metavar="hurts|regression", help="Exit with 1 on this.")
    ] = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Add a night's trials to the evidence; audit, prune and report."""
    from evalkit.workflows.nightly import nightly

    result = nightly(
        here(scheduler=scheduler),
        budget=budget,
        trials=trials,
        apply=apply,
        fail_on=fail_on,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Its column, if not the usual.")]


def import_results(
    files: Annotated[
        list[Path],
        typer.Argument(help="Tables, Inspect logs, Harbor jobs or skill-creator benchmarks."),
    ],
    baseline: Annotated[str, typer.Option(metavar="ARM", help="The arm to compare others with.")],
    task: Column = None,
    arm: Column = None,
    success: Column = None,
    cost: Column = None,
    group: Column = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep only these rows.")
    ] = None,
    value: Annotated[
        float | None, typer.Option(metavar="DOLLARS", help="What a success is worth.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Analyse results that another tool made."""
    from evalkit.workflows.import_results import import_results

    named = {"task": task, "arm": arm, "success": success, "cost": cost, "group": group}
    filters = {}
    for name, sign, wanted in (text.partition("=") for text in where or ()):
        if not sign or name.strip() in filters:
            raise InputError(f"--where takes COLUMN=VALUE, once for each column; see {name!r}.")
        filters[name.strip()] = wanted.strip()
    columns = {role: column for role, column in named.items() if column}
    result = import_results(
        here(), *files, baseline=baseline, columns=columns, where=filters, value=value
    )
    emit(result, as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    "compare": compare,
    "nightly": nightly,
    "import": import_results,
}
