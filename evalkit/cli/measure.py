"""The commands that measure a home, prune it and read the results."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.common import Budget, DryRun, Json, Repeats, Scheduler, Seed, emit, here


def run(
    repeats: Repeats = 1,
    placebo: Annotated[
        bool, typer.Option("--placebo", help="Add an arm of irrelevant text of the same length.")
    ] = False,
    reserve: Annotated[
        bool, typer.Option("--reserve", help="Run the reserve split, which no prune has seen.")
    ] = False,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run the tasks with the home and without it."""
    from evalkit.workflows.run import run

    project = here(scheduler=scheduler)
    result = run(
        project,
        repeats=repeats,
        placebo=placebo,
        reserve=reserve,
        budget=budget,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


def ablate(
    trials: Annotated[
        int | None,
        typer.Option(min=0, help="Buy at most this many. Without it or a budget: 5,000."),
    ] = None,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Give the lessons in a new order each trial.")
    ] = False,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Score each lesson, spending only on open questions."""
    from evalkit.workflows.ablate import ablate

    project = here(scheduler=scheduler)
    result = ablate(
        project, trials=trials, shuffle=shuffle, budget=budget, seed=seed, dry_run=dry_run
    )
    emit(result, as_json)


def lessons(
    home: Annotated[Path | None, typer.Argument(help="A folder or file of lessons.")] = None,
    as_json: Json = False,
) -> None:
    """List the lessons, with their scores if they have any."""
    from evalkit.workflows.lessons import lessons

    emit(lessons(here(), home), as_json)


def prune(
    ids: Annotated[
        list[str] | None, typer.Argument(help="Lessons to retire by hand, with --reason.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why those lessons go.")] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Test the pruned home, and write it if it passes.")
    ] = False,
    untested: Annotated[
        bool, typer.Option("--untested", help="Also retire lessons that no task touches.")
    ] = False,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Propose what to retire, and with --apply do it."""
    from evalkit.workflows.prune import prune

    result = prune(
        here(scheduler=scheduler),
        *(ids or ()),
        reason=reason,
        apply=apply,
        untested=untested,
        budget=budget,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


def show(
    trial: Annotated[str, typer.Argument(help="A trial's id, or the start of it.")],
    as_json: Json = False,
) -> None:
    """Show one trial's prompt, lessons, reply and grade."""
    from evalkit.workflows.show import show

    emit(show(here(), trial), as_json)


def sql(
    query: Annotated[str, typer.Argument(help='Such as "select * from trials".')],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv or .parquet file to write.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Query the results with DuckDB's SQL."""
    from evalkit.workflows.sql import sql

    emit(sql(here(), query, output=output), as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (lessons, run, ablate, prune, show, sql)
}
