"""The `evalkit` command."""

import atexit
import gc
import json
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from evalkit import __version__
from evalkit.cli import daily, lifecycle, measure, prepare, present
from evalkit.display import printable
from evalkit.errors import EvalkitError

_COMMANDS = {
    name: command
    for module in (present, prepare, measure, daily, lifecycle)
    for name, command in module.COMMANDS.items()
}


def _app(first_word: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they can print variables, and so keys
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    # typer builds the parser of every command that it is given.
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        app.command(name)(_COMMANDS[name])
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalkit {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure whether an agent's memory pays for itself, lesson by lesson."""


def main() -> None:
    # Many small matrix products gain nothing from threads, which cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(400_000, 50, 100)  # most objects here live to the end
    atexit.register(gc.freeze)  # and need no sweep then
    if "--json" in sys.argv:
        # What a `python` agent starts inherits the descriptor, and must not add to the JSON.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(message)s")
    try:
        _app("".join(sys.argv[1:2]))(prog_name="evalkit")
    except SystemExit as stop:
        if stop.code == 130:
            _fail("interrupted", 130)
        if explain := getattr(stop.__context__, "format_message", None):
            _print_json_error(explain())  # bad usage, which typer has already shown
        raise
    except EvalkitError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)


def _fail(message: str, code: int) -> None:
    print(f"evalkit: {printable(message)}", file=sys.stderr)
    _print_json_error(message)
    sys.exit(code)


def _print_json_error(message: str) -> None:
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
