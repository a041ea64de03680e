"""The commands that come before a measurement: init, draft, freeze and doctor."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.common import Budget, DryRun, Json, Seed, emit, here
from evalkit.errors import InputError


def init(
    home: Annotated[Path | None, typer.Option(help="The home, if it is not found here.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="KIND", help="The kind of agent.")] = None,
    model: Annotated[str | None, typer.Option(help="The agent's model.")] = None,
    as_json: Json = False,
) -> None:
    """Start a project around the home in this folder."""
    from evalkit.workflows.init import init

    def choose(kinds: list[str]) -> str:
        return str(typer.prompt(f"Which agent? Found {', '.join(kinds)}", default=kinds[0]))

    asking = choose if sys.stdin.isatty() and sys.stdout.isatty() and not as_json else None
    emit(init(here(), Path.cwd(), home=home, agent=agent, model=model, choose=asking), as_json)


def draft(
    source: Annotated[
        str | None, typer.Argument(help="git or lessons. By default git, where it has tests.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder to write to: tasks/.")] = None,
    limit: Annotated[int | None, typer.Option(help="The most to draft. From git, 20.")] = None,
    repo: Annotated[Path | None, typer.Option(help="Another repository than this one.")] = None,
    check: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Runs the tests; {tests} is their files.")
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Installs what the tests need.")
    ] = None,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Write tasks from git history, or probes from lessons, for you to review."""
    from evalkit.workflows.draft import draft

    result = draft(
        here(),
        source,
        out=out and out.absolute(),
        limit=limit,
        repo=repo and repo.absolute(),
        check=check,
        setup=setup,
        budget=budget,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


def _column(holds: str) -> object:
    return typer.Option(metavar="COLUMN", help=f"The column that holds {holds}.")


def freeze(
    tasks: Annotated[list[Path], typer.Argument(help="Task files, or folders of tasks.")],
    name: Annotated[
        str | None, typer.Option(help="By default, the next version of the project's set.")
    ] = None,
    prompt: Annotated[str | None, _column("the prompt, or a template of {{columns}}")] = None,
    expected: Annotated[str | None, _column("the expected answer")] = None,
    id: Annotated[str | None, _column("the task's id")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=COLUMN", help="The column of another field.")
    ] = None,
    grader: Annotated[
        str | None,
        typer.Option(
            help="For tasks that name none: includes, exact, regex, number, number:0.01, json, "
            "judge or module:function."
        ),
    ] = None,
    reserve: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="Keep these groups from all scoring.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Seal tasks, their files and their graders as a frozen set."""
    from evalkit.workflows.freeze import freeze

    if not all("=" in pair for pair in column or ()):
        raise InputError("--column takes FIELD=COLUMN, such as group=topic")
    gc.disable()  # on a large set it takes a quarter of the time, and finds nothing to free
    columns = dict(pair.split("=", 1) for pair in column or ())
    for field, source in (("prompt", prompt), ("expected", expected), ("id", id)):
        if source is not None:
            columns[field] = source
    paths = [path.absolute() for path in tasks]
    emit(freeze(here(), paths, name=name, columns=columns, grader=grader, reserve=reserve), as_json)


def doctor(
    budget: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="DOLLARS", help="The budget to forecast for. The pilot keeps within it."
        ),
    ] = None,
    effect: Annotated[
        float, typer.Option(help="The gain in success for which to count the nights needed.")
    ] = 0.1,
    seed: Seed = 0,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Check the set-up with a small pilot, and forecast what a budget can show."""
    from evalkit.workflows.doctor import doctor

    emit(doctor(here(), budget=budget, effect=effect, seed=seed, dry_run=dry_run), as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    "init": init,
    "draft": draft,
    "freeze": freeze,
    "doctor": doctor,
}
