"""The errors that users see. Each carries the command's exit code."""

from pathlib import Path


class EvalkitError(Exception):
    exit_code = 2


class Refused(EvalkitError):
    """A gate or a check said no."""

    exit_code = 1


class InputError(EvalkitError):
    """A file, option or setting is wrong."""

    def __init__(self, message: str, file: Path | str | None = None, line: int | None = None):
        place = "" if file is None else f"{file}: " if line is None else f"{file}:{line}: "
        super().__init__(place + message)


class NewerFormat(InputError):
    """Something stored has a format version that this evalkit does not know."""

    def __init__(self, file: Path, line: int | None = None):
        super().__init__("written by a newer evalkit; upgrade to read it", file, line)


class AgentUnavailable(EvalkitError):
    """The agent cannot be run, and trying again will not help."""

    exit_code = 3
