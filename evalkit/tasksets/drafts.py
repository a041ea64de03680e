"""Drafted tasks, as files for a person to review."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class Drafted:
    id: str
    about: str  # the commit's subject, or the lesson
    file: Path
    flag: str = ""


@dataclass(frozen=True)
class Skipped:
    id: str
    about: str
    reason: str


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(fields: dict[str, Any], comment: str, *, item: bool = False) -> str:
    """One task under a comment. Those written with `item` can be joined into a list."""
    record = {name: value for name, value in fields.items() if value}
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in comment)
    heading = "".join(f"# {line}\n" for line in printable.splitlines())
    return heading + yaml.dump(
        [record] if item else record, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
    )
