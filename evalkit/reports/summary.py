"""A report's first screen in plain words, shared by its HTML and Markdown forms."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from evalkit.display import count, dollars, excerpt, points
from evalkit.lifecycle.audit import NICE
from evalkit.reports.content import Contrast, Report
from evalkit.stats.estimate import Estimate
from evalkit.stats.paired import PairedResult

_ON_NET = {
    "helps": "{} pays for itself",
    "hurts": "{} does not pay",
    "no-difference": "{} makes no difference that matters",
    "undecided": "{} is not yet shown to help or hurt",
}
_ON_SUCCESS = _ON_NET | {"helps": "{} raises success", "hurts": "{} lowers success"}
Step = tuple[str, str | None]  # what to do, and its command


@dataclass(frozen=True)
class Summary:
    tone: str  # the verdict whose colour and shape the title takes
    title: str
    lead: str
    tiles: list[tuple[str, str, str]]  # a name, its figure and its small print
    certainty: list[str]
    news: list[str]
    steps: list[Step]


def summarise(report: Report) -> Summary:
    contrast, steps = report.headline, list(islice(_steps(report), 3))
    news = list(_news(report))
    if contrast is None:
        lead = "No current trials compare the agent with and without it."
        return Summary("undecided", "The home is not measured yet", lead, [], [], news, steps)
    stats, subject = contrast.stats, "The home"
    if contrast.source:
        subject = "Against “{}”, “{}”".format(*contrast.arms)
    elif contrast.outdated:
        subject = "As last measured, the home"
    title = (_ON_NET if stats.net else _ON_SUCCESS)[stats.verdict].format(subject)
    tone: str = stats.verdict
    if contrast.regression:
        tone = "hurts"
        title += f", {'but' if stats.verdict == 'helps' else 'and'} has got worse"
    certainty = [_certainty(contrast), *contrast.notes]
    return Summary(tone, title, _lead(stats), _tiles(stats), certainty, news, steps)


def signed(amount: float) -> str:
    return dollars(amount, signed=True)


def percent(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate * 100:.1f}".removesuffix(".0") + "%"


def interval(value: Estimate, show: Callable[[float], str]) -> str:
    return f"{show(value.low)} to {show(value.high)}"


def _lead(stats: PairedResult) -> str:
    opening = "It" if stats.verdict in ("helps", "hurts") else "The best estimate is that it"
    if stats.net is None:
        return f"{opening} changes success by {points(stats.success.estimate)} points."
    size, way = abs(stats.net.estimate), "gains" if stats.net.estimate >= 0 else "loses"
    in_bulk = f", or ${size * 1000:,.0f} in 1,000 tasks" if 0.001 <= size < 1 else ""
    return f"{opening} {way} {dollars(size)} a task, net of cost{in_bulk}."


def _tiles(stats: PairedResult) -> list[tuple[str, str, str]]:
    before, after = stats.arms
    change = f"{points(stats.success.estimate)} points ({interval(stats.success, points)})"
    tiles = [("Success", f"{percent(before.success)} → {percent(after.success)}", change)]
    if stats.cost and stats.net:
        change = f"{signed(stats.cost.estimate)} ({interval(stats.cost, signed)})"
        tiles.append(("Cost a task", f"{dollars(before.cost)} → {dollars(after.cost)}", change))
        tiles.append(("Net a task", signed(stats.net.estimate), interval(stats.net, signed)))
    return tiles


def _certainty(contrast: Contrast) -> str:
    stats = contrast.stats
    finding = {
        "helps": "Sure enough to act on: the 95% interval is above zero",
        "hurts": "Sure enough to act on: the 95% interval is below zero",
        "no-difference": "Sure enough to act on: the 95% interval is within the margin",
        "undecided": "Not sure yet",
    }[stats.verdict]
    sentence = f"{finding}, on {count(stats.tasks, 'task')} and {count(contrast.trials, 'trial')}."
    if stats.break_even and stats.verdict != "undecided":
        sentence += f" It breaks even when a success is worth {dollars(stats.break_even)}."
    return sentence


def _news(report: Report) -> Iterator[str]:
    if report.headline is None:
        yield from report.stale
    elif report.headline.outdated:
        yield "The home was edited after its last trials."
    if len(report.trend) > 1:
        last = report.trend[-1]
        if report.snapshot != last.snapshot and report.headline and not report.headline.outdated:
            yield f"The home has changed since {last.moment:%Y-%m-%d}, when the news was:"
        elif last.moment.date() != report.written.date():
            yield f"As of {last.moment:%Y-%m-%d}:"
        yield from last.news or ["Nothing since the night before."]


def _steps(report: Report) -> Iterator[Step]:
    """The most useful first."""
    contrast, tally = report.headline, report.tally
    if contrast is None or contrast.outdated:
        yield "Measure the home as it is now.", "evalkit run"
    if report.pruning and (retire := report.pruning.retire):
        kinds = Counter("harmful" if c.verdict == "harms" else c.verdict for c in retire)
        which = ", ".join(f"{number} {kind}" for kind, number in kinds.items())
        step = f"Retire {count(len(retire), 'lesson')} ({which})"
        worst = report.ranked[0]
        if worst.verdict == "harms" and worst.lesson.id in {change.id for change in retire}:
            step += f", above all “{excerpt(worst.lesson.wording, 60).rstrip('.')}”"
        yield f"{step}.", "evalkit prune --apply"
    if contrast and not contrast.outdated:
        yield from _to_settle(contrast)
    if report.lessons and not tally:
        yield "Find out which lessons earn their place.", "evalkit ablate"
    if waiting := tally.get("undecided", 0) + tally.get("unscored", 0):
        yield f"Settle {count(waiting, 'open lesson')}.", "evalkit ablate"
    if number := tally.get("never-loaded"):
        yield f"See why {count(number, 'lesson')} cannot reach the agent.", "evalkit doctor"
    if number := tally.get("untested"):
        yield f"Write tasks for {count(number, 'untested lesson')}.", "evalkit draft"
    if number := sum(finding.urgency != NICE for finding in report.findings):
        yield f"Review {count(number, 'audit finding')}.", "evalkit audit"


def _to_settle(contrast: Contrast) -> Iterator[Step]:
    stats, own = contrast.stats, contrast.source is None
    if stats.all_failed:
        yield "Every trial failed: check the tasks and graders.", "evalkit doctor" if own else None
    elif stats.missing_matters:
        yield "Run the missing trials again.", "evalkit run" if own else None
    elif stats.verdict == "undecided" and stats.more_repeats:
        repeats = -(-len(contrast.sample.task) // stats.tasks) + stats.more_repeats
        command = "evalkit nightly" if contrast.anytime else f"evalkit run --repeats {repeats}"
        yield f"Run about {count(stats.more_repeats, 'more repeat')}.", command if own else None
    elif stats.verdict == "undecided" and stats.more_tasks:
        yield f"Add about {count(stats.more_tasks, 'task')}.", "evalkit draft" if own else None
