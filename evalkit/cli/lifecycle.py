"""The commands that look after a home."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evalkit.cli.common import Budget, DryRun, Json, Repeats, Seed, emit, here

OtherHome = Annotated[
    Path | None, Option("--home", help="A folder or file of lessons, instead of the project's.")
]


def audit(
    home: Annotated[Path | None, Argument(help="A folder or file of lessons.")] = None,
    gate: Annotated[bool, Option("--gate", help="Exit 1 if anything is to be fixed now.")] = False,
    everything: Annotated[bool, Option("--all", help="List every finding.")] = False,
    as_json: Json = False,
) -> None:
    """Find stale, repeated and contradictory lessons. Needs no project or key."""
    from evalkit.workflows.audit import audit

    emit(audit(here(), home, gate=gate, everything=everything), as_json)


def add(
    text: Annotated[str, Argument(help="The lesson.")],
    incident: Annotated[
        str | None, Option("--incident", "--source", help="What happened that taught it.")
    ] = None,
    hypothesis: Annotated[
        bool, Option("--hypothesis", help="It has no incident: file it under Open hypotheses.")
    ] = False,
    level: Annotated[str | None, Option(help="observed, heard, reported or believed.")] = None,
    file: Annotated[str | None, Option(help="The file of the home that it goes in.")] = None,
    section: Annotated[str | None, Option(help="The heading that it goes under.")] = None,
    replaces: Annotated[
        str | None, Option("--replace", metavar="ID", help="Retire this lesson in its favour.")
    ] = None,
    distinct: Annotated[
        bool, Option("--distinct", help="It neither repeats nor contradicts a similar lesson.")
    ] = False,
    independent: Annotated[
        bool, Option("--independent", help="A second source for a lesson: validate that lesson.")
    ] = False,
    predict: Annotated[str | None, Option(help="The effect you expect, for the ledger.")] = None,
    home: OtherHome = None,
    test: Annotated[bool, Option("--test", help="Admit it only if trials show a gain.")] = False,
    repeats: Repeats = 1,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Admit a lesson, if it cites an incident and is new."""
    from evalkit.workflows.add import add

    result = add(
        here(),
        text,
        incident=incident,
        hypothesis=hypothesis,
        level=level,
        file=file,
        section=section,
        replaces=replaces,
        distinct=distinct,
        independent=independent,
        predict=predict,
        home=home,
        test=test,
        repeats=repeats,
        budget=budget,
        seed=seed,
        dry_run=dry_run,
    )
    emit(result, as_json)


def learn(
    mine: Annotated[bool, Option("--mine", help="Have the agent word the findings.")] = False,
    limit: Annotated[int, Option(min=1, help="Add at most this many.")] = 5,
    repeats: Repeats = 1,
    budget: Budget = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Add findings from the dev tasks that fail."""
    from evalkit.workflows.learn import learn

    result = learn(
        here(), mine=mine, limit=limit, repeats=repeats, budget=budget, seed=seed, dry_run=dry_run
    )
    emit(result, as_json)


def recall(
    goal: Annotated[str, Argument(help="What you are about to do.")],
    k: Annotated[int, Option("--top", "-k", min=1, help="At most this many lessons.")] = 8,
    home: OtherHome = None,
    as_json: Json = False,
) -> None:
    """Print the lessons that bear on a goal. Needs no project or key."""
    from evalkit.workflows.recall import recall

    result = recall(here(), goal, home=home, k=k)
    if as_json:
        emit(result, as_json)
    typer.echo(str(result), err=not result.text)  # unwrapped, since it gets piped into prompts


def undo(
    entry: Annotated[str | None, Argument(help="A ledger entry. Default: the last.")] = None,
    home: OtherHome = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the diff and write nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Take back a change to the home."""
    from evalkit.workflows.undo import undo

    emit(undo(here(), entry, home=home, dry_run=dry_run), as_json)


def history(
    reference: Annotated[str | None, Argument(metavar="[ID]", help="A lesson or an entry.")] = None,
    home: OtherHome = None,
    as_json: Json = False,
) -> None:
    """Show the ledger, or one lesson's history."""
    from evalkit.workflows.history import history

    emit(history(here(), reference, home=home), as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (audit, add, learn, recall, undo, history)
}
