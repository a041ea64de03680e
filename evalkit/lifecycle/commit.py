"""The one way that a home gets written: its files, its ledger and its retired text together."""

import re
import stat
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from evalkit.display import plain
from evalkit.errors import InputError, Refused
from evalkit.files import digest
from evalkit.homes import kinds
from evalkit.homes.edits import changed_files
from evalkit.homes.home import Home
from evalkit.homes.load import load_home
from evalkit.homes.writing import STATE, locked, write_together
from evalkit.lifecycle.ledger import (
    LEDGER,
    Change,
    Entry,
    Grounds,
    home_name,
    read_entries,
    serialise,
)
from evalkit.lifecycle.patches import Patch

RETIRED = f"{STATE}/retired.md"


def commit(
    before: Home,
    after: Home,
    action: str,
    changes: Sequence[Change],
    grounds: Grounds,
    today: date,
    *,
    status: str = "applied",
    undoes: str | None = None,
    restatus: Mapping[str, str] | None = None,
) -> Entry:
    """Turns the home on disk from `before` into `after`, unless it has changed meanwhile."""
    if before.path is None:
        raise InputError("this home is a snapshot or a revision, so it cannot be changed")
    with locked(before.root):
        if load_home(before.path, before.settings).id != before.id:
            raise Refused("the home changed after it was read, so nothing was written; run again")
        files = _writable(before, changed_files(before, after))
        entries = read_entries(before)
        modes = {p.file: p.mode for e in entries if e.id == undoes for p in e.inverse if p.mode}
        entries = [replace(e, status=(restatus or {}).get(e.id, e.status)) for e in entries]
        predicted, measured = plain(grounds.predicted), plain(grounds.measured)
        entry = Entry(
            id=digest([e.id for e in entries], before.id, after.id, plain(changes), length=6),
            date=today.isoformat(),
            action=action,
            status=status,
            changes=_noting_copies(changes, before, after),
            grounds=replace(grounds, predicted=predicted, measured=measured),
            home=home_name(before),
            client=before.settings.client,
            undoes=undoes,
            inverse=[_inverse(name, before, after) for name in files],
        )
        files[LEDGER] = serialise([*entries, entry])
        if notes := "".join(_note(change, entry) for change in changes):
            archive = before.root / RETIRED
            earlier = archive.read_bytes() if archive.exists() else b"# Retired lessons\n"
            files[RETIRED] = earlier + notes.encode()
        write_together(before.root, files, modes)
    return entry


def _writable(home: Home, changes: dict[str, bytes | None]) -> dict[str, bytes | None]:
    for name in changes:
        if name.startswith(f"{kinds.OUTSIDE}/"):
            raise Refused(f"{name} was followed out of the home, where evalkit never writes")
        if name not in home.files and (home.root / name).exists():
            raise Refused(f"{name} exists but is not part of the home, so it was left alone")
    # What a skill merely links to is not the skill's to delete.
    shared = {n for n in changes if n not in home.layouts and (home.root / n).is_symlink()}
    return {name: raw for name, raw in changes.items() if raw is not None or name not in shared}


def _inverse(name: str, before: Home, after: Home) -> Patch:
    patch = Patch.between(name, before, after)
    if name in after.files:
        return patch
    return replace(patch, mode=stat.S_IMODE((before.root / name).stat().st_mode))


def _noting_copies(changes: Sequence[Change], before: Home, after: Home) -> list[Change]:
    left = {lesson.wording for lesson in after.lessons}
    retired = {c.id for c in changes if c.action == "retire" and before.by_id[c.id].wording in left}
    return [replace(change, has_copy=change.id in retired) for change in changes]


def _note(change: Change, entry: Entry) -> str:
    title = f"\n## {entry.date} · {change.id} · {change.file}"
    if change.action == "restore":
        return f"{title} · restored\n\nLedger entry {entry.id} put it back.\n"
    if change.action != "retire":
        return ""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", change.text))])
    reason = " ".join(change.reason.split())
    quoted = f"{fence}\n{change.text}\n{fence}"
    return f"{title}\n\nReason: {reason} (ledger entry {entry.id})\n\n{quoted}\n"
