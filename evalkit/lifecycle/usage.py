"""The last day on which `recall` picked each lesson. It is kept with the results, not the home."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path

from evalkit.files import stored_record, write_atomically

_NAME = "recalled.json"
_FORMAT = 1


def last_recalled(results: Path) -> dict[str, date]:
    path = results / _NAME
    if not path.is_file():
        return {}
    damaged = "this record of recalled lessons is damaged; delete it"
    with stored_record(path.read_bytes(), _FORMAT, damaged, path) as record:
        return {name: date.fromisoformat(day) for name, day in record["lessons"].items()}


def note_recalled(results: Path, ids: Iterable[str], today: date) -> None:
    before = last_recalled(results)
    if (after := before | dict.fromkeys(ids, today)) != before:
        record = json.dumps({"format": _FORMAT, "lessons": after}, default=str, indent=1)
        with suppress(OSError):  # an agent may call `recall` where it cannot write
            write_atomically(results / _NAME, record.encode())
