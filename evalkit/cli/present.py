"""The commands that show results: demo and report."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.common import Json, emit, here


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where the example is copied.")
    ] = Path("evalkit-demo"),
    trials: Annotated[int, typer.Option(min=0, help="The most trials for scoring lessons.")] = 1200,
    as_json: Json = False,
) -> None:
    """Measure an example home on a real local model. It needs no key."""
    from evalkit.workflows.demo import demo

    emit(demo(folder, trials=trials, progress=True), as_json)


def report(as_json: Json = False) -> None:
    """Write results/report.html and results/report.md from the stored trials."""
    from evalkit.workflows.report import report

    emit(report(here()), as_json)


COMMANDS: dict[str, Callable[..., None]] = {"demo": demo, "report": report}
