"""Take back a ledger entry."""

from collections import Counter
from dataclasses import replace
from datetime import date

from evalkit.errors import InputError, Refused
from evalkit.homes.edits import with_files
from evalkit.homes.home import Home
from evalkit.lifecycle.commit import commit
from evalkit.lifecycle.ledger import Entry, Grounds, Ledger

_OPPOSITES = {"retire": "restore", "add": "withdraw"}


def find_entry(ledger: Ledger, reference: str | None) -> Entry:
    """The entry with this id or start of an id, or else the latest still in force."""
    if reference is None:
        if not ledger.in_force:
            raise Refused("there is nothing to undo")
        return ledger.in_force[-1]
    found = [
        entry for entry in ledger.entries if reference and entry.id.startswith(reference.lower())
    ]
    if len(found) != 1:
        how_many = "several ledger entries have" if found else "no ledger entry has"
        raise InputError(f"{how_many} the id {reference!r}; `evalkit history` lists them")
    if found[0].undoes:
        raise Refused(f"{found[0].id} is itself an undo; make the change again instead")
    if found[0].status not in ("applied", "quarantined"):
        raise Refused(f"{found[0].id} was already {found[0].status}")
    return found[0]


def without(home: Home, entry: Entry, ledger: Ledger) -> Home:
    """The home with the entry taken back. Nothing is written."""
    if _is_back(home, entry):
        return home
    hunks = [hunk for each in ledger.entries for patch in each.inverse for hunk in patch.hunks]
    try:
        files = {patch.file: patch.reverse(home, hunks) for patch in entry.inverse}
        restored = with_files(home, files)
        if not all(patch.is_current(home) for patch in entry.inverse):
            _check(home, restored, entry)
    except Refused as conflict:
        raise Refused(
            f"cannot undo {entry.id}, so nothing was written. {conflict}\n"
            f"Undo later entries first, or edit by hand; `evalkit history {entry.id}` has the text."
        ) from None
    return restored


def _is_back(home: Home, entry: Entry) -> bool:
    """Whether the user has already put it all back, as `git checkout` does."""
    retired = [change for change in entry.changes if change.action == "retire"]
    added = {change.id for change in entry.changes if change.action == "add"}
    back = [change.id in home.by_id and not change.has_copy for change in retired]
    pieces = ((x.file, text) for x in entry.inverse for hunk in x.hunks for text in hunk.old)
    whole = (
        text.strip().encode(errors="surrogateescape") in home.files.get(file, b"")
        for file, text in pieces
    )
    return bool(back) and all(back) and added.isdisjoint(home.by_id) and all(whole)


def _check(home: Home, restored: Home, entry: Entry) -> None:
    """After other edits, every lesson must come out whole, and none twice."""
    before, after = (Counter(x.wording for x in each.lessons) for each in (home, restored))
    texts = {lesson.text for lesson in restored.lessons}
    for change in entry.changes:
        if change.action == "add" and change.id in home.by_id:
            del before[home.by_id[change.id].wording]  # twice there, if a copy has since diverged
        if change.action != "retire":
            continue
        if change.text not in texts:
            raise Refused(f"{change.file}: lesson {change.id} no longer fits where it was")
        if change.id in home.by_id and not change.has_copy:
            raise Refused(f"{home.by_id[change.id].file} already has lesson {change.id} again")
    if damaged := before - after:
        raise Refused(f"It would run into this lesson: {next(iter(damaged))}")


def take_back(home: Home, restored: Home, entry: Entry, today: date) -> Entry:
    changes = [
        replace(change, action=_OPPOSITES.get(change.action, "revert"), reason=f"undoes {entry.id}")
        for change in entry.changes
    ]
    undone = {entry.id: "undone"}
    return commit(
        home, restored, "undo", changes, Grounds(), today, undoes=entry.id, restatus=undone
    )
