"""Find lessons that repeat or contradict each other, by their wording alone."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, product
from typing import Literal, NamedTuple

from evalkit.homes.blocks import front_matter_end
from evalkit.homes.kinds import is_gtm
from evalkit.homes.memory import Lesson
from evalkit.homes.notation import plain_wording
from evalkit.homes.titles import ends_in_colon
from evalkit.lifecycle.claims import Claim
from evalkit.lifecycle.vocabulary import RIVALS, UNITS, VALUE_CUES

_SEARCHED = 1200  # index entries read for one lesson, which keeps the whole search linear
_COMPARED = 8
_SERIES = 4  # this many lessons that differ only in a value are a list, not a dispute
_SAME = 0.85  # the closeness below which a repeat's own terms matter
_END_OF_POINT = re.compile(r"\n(?=\s*(?:\n|[-*#`]|\d+\. ))| [—–-] test:")
_SYMBOLS = re.compile(r"[<>≤≥=+#&|^~]+|(?<!\S)--?\w+")


class Relation(NamedTuple):
    kind: Literal["duplicate", "conflict"]
    why: str
    closeness: float


def relate(one: Claim, other: Claim) -> Relation | None:
    shared = one.terms & other.terms
    if not shared:
        return None
    closeness = len(shared) / math.sqrt(len(one.terms) * len(other.terms))
    if closeness < 0.45:
        return None
    mine, theirs = one.terms - shared, other.terms - shared
    my_figures, their_figures = one.figures - other.figures, other.figures - one.figures
    flipped = ((one.affirmed & other.denied) | (one.denied & other.affirmed)) & shared
    units = UNITS if my_figures and their_figures else frozenset()
    swapped = bool(mine - units and theirs - units)  # each names something that the other does not

    def conflict(why: str) -> Relation:
        return Relation("conflict", why, closeness)

    if flipped and one.denied.isdisjoint(other.denied):  # or else only the word order differs
        about_the_same = closeness >= (0.8 if swapped else 0.6)
        central = len(flipped) * 3 >= len(shared) or closeness == 1
        if about_the_same and central and not (my_figures and their_figures):
            return conflict("one rules out what the other says")
        if central or closeness < 0.8:
            return None
    if my_figures and their_figures:
        one_figure = min(len(my_figures), len(their_figures)) == 1
        if one_figure and closeness >= (0.85 if swapped else 0.7):
            return conflict(f"{min(my_figures)} against {min(their_figures)}")
        return None
    if _reversed(one, other):
        if one.pivot != other.pivot:
            return Relation("duplicate", "the same order", closeness) if closeness >= 0.7 else None
        disputed = one.pivot != "from" and not swapped
        return conflict("they put two things in opposite order") if disputed else None
    if not RIVALS.isdisjoint(product(mine, theirs)):
        alone = min(len(mine), len(theirs)) == 1 and max(len(mine), len(theirs)) <= 2
        return conflict("they name opposites") if alone else None
    if swapped and (frame := _frame(one, mine)) == _frame(other, theirs):
        if frame.count(None) > 1:
            return None  # one form, filled in for two different things
        cues = {
            next(c.cues[t] for t in c.order if t not in shared and t in c.terms)
            for c in (one, other)
        }
        sole = cues == {""} and one.names_one and other.names_one
        exclusive = (sole or cues <= VALUE_CUES) and not (one.denied or other.denied)
        short = max(len(mine), len(theirs)) <= 2
        if exclusive and short and (len(shared) > 1 or cues == {"use"}):
            return conflict("they give different answers to one question")
        if len(shared) < 12:
            return None
    if closeness >= 0.7 and (len(shared) > 1 or closeness == 1):
        same = closeness == 1 and not (my_figures or their_figures)
        return Relation("duplicate", "the same terms" if same else "close wording", closeness)
    return None


def could_say_more(new: str, old: str, relation: Relation) -> bool:
    """Whether something could be lost by counting `new`, a duplicate, as one more sighting."""
    one, other = Claim.of(new), Claim.of(old)
    places = [other.order.index(term) for term in one.order if term in other.cues]
    highest, lowest = accumulate(places, max), [*accumulate(reversed(places), min)][::-1]
    # Moving a phrase never reverses three terms, as "B calls A" does those of "A calls B".
    swapped = any(high > x > low for high, x, low in zip(highest, places, lowest, strict=True))
    return (
        swapped
        or not set(_SYMBOLS.findall(new)) <= set(_SYMBOLS.findall(old))
        or not one.figures <= other.figures
        or (relation.closeness < _SAME and not one.terms <= other.terms)
    )


def _reversed(one: Claim, other: Claim) -> bool:
    """Whether each has after its pivot what the other has in front of it."""
    comparable = one.pivot == other.pivot or {one.pivot, other.pivot} == {"before", "after"}
    return comparable and all(
        a.governed and a.governed <= b.terms - b.governed for a, b in ((one, other), (other, one))
    )


def _frame(claim: Claim, own: frozenset[str]) -> list[str | None]:
    """The claim's terms, with a blank for each run of those that are its own."""
    return [term for term, _ in groupby(None if term in own else term for term in claim.order)]


class Neighbours:
    """Lessons, indexed so that those related to a new claim are found without reading all."""

    def __init__(self, lessons: Iterable[Lesson] = ()) -> None:
        self._known: list[tuple[Lesson, Claim]] = []
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._by_wording: dict[str, Lesson] = {}
        for lesson in lessons:
            self.add(lesson, Claim.of(lesson.statement))

    def add(self, lesson: Lesson, claim: Claim) -> None:
        if self._by_wording.setdefault(lesson.statement.casefold(), lesson) is lesson:
            for term in claim.order:
                self._holders[term].append(len(self._known))
            self._known.append((lesson, claim))

    def related(self, wording: str, claim: Claim) -> list[tuple[Lesson, Relation]]:
        """The closest first."""
        if twin := self._by_wording.get(wording.casefold()):
            return [(twin, Relation("duplicate", "the same words", 1.0))]
        hits: Counter[int] = Counter()
        room = _SEARCHED
        for holders in sorted((self._holders.get(term, []) for term in claim.order), key=len):
            hits.update(holders[-room:])
            if (room := room - len(holders)) <= 0:
                break
        nearest = (self._known[at] for at, _ in hits.most_common(_COMPARED))
        found = [(x, relation) for x, held in nearest if (relation := relate(claim, held))]
        return sorted(found, key=lambda pair: -pair[1].closeness)


def related_to(lessons: Sequence[Lesson], wording: str) -> list[tuple[Lesson, Relation]]:
    """The closest first. A long lesson's other words would drown its main point.

    So that is compared too, and stands in the result as its lesson's `wording`.
    """
    claim = Claim.of(wording)
    points = (replace(x, wording=point) for x in lessons if (point := _main_point(x, wording)))
    found = Neighbours(points).related(wording, claim)
    found = [pair for pair in found if pair[1].kind == "conflict" or pair[1].closeness >= _SAME]
    whole = Neighbours(lessons).related(wording, claim)
    return sorted([*whole, *found], key=lambda pair: -pair[1].closeness)


def _main_point(lesson: Lesson, sought: str) -> str | None:
    """Its first cell or paragraph. Later ones may depend on that, as under "Never:"."""
    if lesson.kind == "row":
        return lesson.wording.partition(" | ")[0] if is_gtm(lesson.file) else None
    lines = lesson.text.splitlines(keepends=True)
    is_long = lesson.kind in ("section", "file")
    if is_long and sought in lesson.wording and sought in map(plain_wording, lines):
        return sought
    if lesson.kind not in ("item", "file"):
        return None
    body = "".join(lines[front_matter_end(lines) :]).strip()
    first = _END_OF_POINT.split(body, maxsplit=1)[0]
    return None if first == lesson.text or ends_in_colon(first) else plain_wording(first)


def related_pairs(lessons: Iterable[Lesson]) -> Iterator[tuple[Lesson, Lesson, Relation]]:
    """Each lesson with the closest earlier one that it repeats, and that it contradicts."""
    earlier, in_series = Neighbours(), set()
    pairs: list[tuple[Lesson, Lesson, Relation]] = []
    for lesson in lessons:
        claim = Claim.of(lesson.statement)
        found = earlier.related(lesson.statement, claim)
        rivals = [other.id for other, relation in found if relation.kind == "conflict"]
        if len(rivals) >= _SERIES:
            in_series.update([lesson.id, *rivals])
        closest = {relation.kind: (lesson, other, relation) for other, relation in reversed(found)}
        pairs += closest.values()
        earlier.add(lesson, claim)
    for lesson, other, relation in pairs:
        if relation.kind == "duplicate" or not {lesson.id, other.id} <= in_series:
            yield lesson, other, relation
