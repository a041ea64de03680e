"""From scores and rules to a proposed change of the home, and from there to disk."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial

from evalkit.attribution.score import to_retire
from evalkit.errors import InputError, Refused
from evalkit.homes.edits import edited
from evalkit.homes.home import Home
from evalkit.homes.marking import with_last_used, with_status
from evalkit.homes.memory import Lesson
from evalkit.lifecycle.ageing import Scores, expired, is_unreviewed, over_cap, strength, verdict_of
from evalkit.lifecycle.commit import commit
from evalkit.lifecycle.ledger import Change, Entry, Grounds, Ledger
from evalkit.lifecycle.rules import Rules

_PROMOTIONS = {"provisional": "validated", "testing": "working"}
_KEPT = "kept, because a prune's check failed without it"
_RESTORED = "you brought it back, so only `evalkit prune --apply` retires it"


@dataclass(frozen=True)
class Proposal:
    retire: tuple[Change, ...]  # the weakest first
    review: tuple[Change, ...]
    updates: tuple[Change, ...]  # promote, demote and refresh
    today: date

    @property
    def changes_something(self) -> bool:
        return bool(self.retire or self.updates)


def propose(
    home: Home,
    scores: Scores,
    rules: Rules,
    today: date,
    ledger: Ledger,
    *,
    untested: bool = False,
    keep: Collection[str] = (),
    unattended: bool = False,
    by_hand: Mapping[str, str] | None = None,
    used: Mapping[str, date] | None = None,
) -> Proposal:
    """What should go, what deserves a look, and whose marks are due for a change.

    `scores` must be current and come from held-out tasks. `by_hand` maps ids to reasons, and
    `used` maps ids to the day of their last retrieval. An `unattended` prune respects an undo.
    """
    restored = ledger.restored if unattended else set()
    kept = {*keep, *restored}
    lessons = sorted(ledger.annotate(home.lessons, used), key=lambda x: strength(x, scores))
    free = {
        x.id: scores[x.id] for x in lessons if x.id in scores and not (x.pinned or x.id in kept)
    }
    stand_ins = {name for score in free.values() for name in score.redundant_with}
    spare = [score for score in free.values() if score.id not in stand_ins]

    reasons = {s.id: f"{s.verdict}: {s.reason}" for s in spare if untested and s.is_untried}
    reasons |= _by_hand(home, by_hand or {})
    for name in to_retire(free.values(), leaving=[*reasons, *(stand_ins - home.by_id.keys())]):
        reasons.setdefault(name, f"{free[name].verdict}: {free[name].reason}")

    surplus = over_cap((x for x in lessons if x.id not in reasons), scores, rules)
    crowded = {lesson.id: why for lesson, why in surplus}
    if any(score.verdict == "helps" for score in scores.values()):  # so the tasks can see a loss
        for score in spare:
            tried = score.verdict == "undecided" and score.trials and score.touches
            if tried and score.id in crowded:
                reasons[score.id] = f"over-cap: {crowded[score.id]}"

    retire, review = [], []
    for lesson in lessons:
        verdict = verdict_of(lesson, scores)
        if lesson.id in reasons:
            retire.append(Change.of(lesson, "retire", reasons[lesson.id], verdict))
            continue
        doubt = _measured_doubt(lesson, scores)
        doubts = [
            _KEPT if lesson.id in keep else doubt,
            _RESTORED if doubt and lesson.id in restored else None,
            *(why for _, why in expired(lesson, scores, rules, today)),
            crowded.get(lesson.id),
        ]
        if why := "; ".join(filter(None, doubts)):
            review.append(Change.of(lesson, "review", why, verdict))

    # A retrieval is in no file, so it must not stand in for a date that is due to be written.
    written = (lesson for lesson in ledger.annotate(home.lessons) if lesson.id not in reasons)
    updates = [change for lesson in written for change in _updates(lesson, scores, rules, today)]
    return Proposal(tuple(retire), tuple(review), tuple(updates), today)


def _measured_doubt(lesson: Lesson, scores: Scores) -> str | None:
    """A pin silences every verdict but `harms`."""
    verdict = verdict_of(lesson, scores)
    if verdict in (None, "helps", "undecided") or (lesson.pinned and verdict != "harms"):
        return None
    return f"{verdict}{' (pinned)' if lesson.pinned else ''}: {scores[lesson.id].reason}"


def _by_hand(home: Home, reasons: Mapping[str, str]) -> dict[str, str]:
    for reference, reason in reasons.items():
        if home.find(reference).pinned:
            raise Refused(f"{reference} is pinned; remove its pin, or edit the file")
        if not reason.strip():
            raise InputError("say why with --reason")
    return {home.find(reference).id: reason for reference, reason in reasons.items()}


def _updates(lesson: Lesson, scores: Scores, rules: Rules, today: date) -> Iterator[Change]:
    if verdict_of(lesson, scores) != "helps":
        if is_unreviewed(lesson, rules, today):
            why = f"proven → working: unreviewed for over {rules.play_review_months} months"
            yield Change.of(lesson, "demote", why)
        return
    if lesson.status in _PROMOTIONS:
        why = f"{lesson.status} → {_PROMOTIONS[lesson.status]}: it helps on held-out tasks"
        yield Change.of(lesson, "promote", why, "helps")
    if (lesson.marks.last_used or date.min) < today.replace(day=1):
        yield Change.of(lesson, "refresh", f"last used {today:%Y-%m}: it helps", "helps")


def revise(home: Home, proposal: Proposal) -> Home:
    """The home as it would be. Nothing is written."""
    actions: dict[str, set[str]] = {}
    for change in proposal.updates:
        actions.setdefault(change.id, set()).add(change.action)

    def rewrite(lesson: Lesson, text: str) -> str:
        if "refresh" in actions[lesson.id]:
            text = with_last_used(text, lesson, proposal.today)
        if actions[lesson.id] & {"promote", "demote"}:
            text = with_status(text, lesson, _PROMOTIONS.get(lesson.status or "", "working"))
        return text

    rewrites = {name: partial(rewrite, home.by_id[name]) for name in actions}
    return edited(home, [change.id for change in proposal.retire], rewrites)


def apply(home: Home, proposal: Proposal, grounds: Grounds) -> Entry:
    """Writes the proposal and records it. Refuses if the home changed since it was read."""
    changes = [*proposal.retire, *proposal.updates]
    return commit(home, revise(home, proposal), "prune", changes, grounds, proposal.today)
