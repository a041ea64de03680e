"""The commands that come before a measurement: init, draft, freeze and doctor."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.common import Json, emit, here
from evalkit.errors import InputError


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
        float, typer.Option(metavar="FRACTION", help="Keep these groups from all scoring.")
    ] = 0.0,
    as_json: Json = False,
) -> None:
    """Seal tasks, their files and their graders as a frozen set."""
    from evalkit.workflows.freeze import freeze

    if not all("=" in pair for pair in column or ()):
        raise InputError("--column takes FIELD=COLUMN, such as group=topic")
    columns = dict(pair.split("=", 1) for pair in column or ())
    for field, source in (("prompt", prompt), ("expected", expected), ("id", id)):
        if source is not None:
            columns[field] = source
    emit(freeze(here(), tasks, name=name, columns=columns, grader=grader, reserve=reserve), as_json)


COMMANDS: dict[str, Callable[..., None]] = {"freeze": freeze}
