"""The options that commands share, and how a result leaves the program."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.display import Result

if TYPE_CHECKING:
    from evalkit.plans.context import Context

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Budget = Annotated[
    float | None, typer.Option(min=0, metavar="DOLLARS", help="Spend no more than this.")
]
Seed = Annotated[
    int,
    typer.Option(
        min=0, max=2**32, metavar="N", help="Seed for the order of trials and for the agent."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would buy, and buy nothing.")]
Repeats = Annotated[int, typer.Option(min=1, help="Trials of each task in each arm.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
]


def here(scheduler: str | None = None) -> "Context":
    """The project in this folder or above it. Its config is read when first needed."""
    from evalkit.plans.context import Context

    return Context(Path.cwd(), progress=True, scheduler=scheduler)


def emit(result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_json()))
    elif sys.stdout.isatty():
        from rich.console import Console

        Console().print(result)
    else:
        print(result)
    raise typer.Exit(result.exit_code)
