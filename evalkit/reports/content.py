"""All that a report shows. Any part may be absent, and is then left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from evalkit.attribution.score import Score, Verdict
from evalkit.homes.memory import Lesson
from evalkit.lifecycle.audit import FileCount, Finding
from evalkit.lifecycle.ledger import Change
from evalkit.stats.estimate import Estimate
from evalkit.stats.paired import PairedResult
from evalkit.stats.sample import PairedSample

# What calls for action comes first.
VERDICTS = tuple(dict.fromkeys(("harms", "helps", *get_args(Verdict), "unscored")))


@dataclass(frozen=True)
class Answer:
    trial: str
    success: bool
    output: str = ""


@dataclass(frozen=True)
class Flip:
    """A task on which the arms differ, with one pair of replies that shows it."""

    task: str
    prompt: str
    expected: Sequence[str]
    rates: tuple[float, float]
    answers: Sequence[Answer]


@dataclass(frozen=True)
class Contrast:
    """The second arm against the first."""

    arms: tuple[str, str]
    stats: PairedResult
    sample: PairedSample
    trials: int
    notes: Sequence[str] = ()
    source: str | None = None  # of imported results
    outdated: bool = False  # it measured an earlier home
    anytime: bool = False  # its intervals allow for being read every night
    regression: bool = False  # the last night found that this home has got worse
    by_tag: Mapping[str, PairedResult] = field(default_factory=dict)
    flips: Sequence[Flip] = ()


@dataclass(frozen=True)
class Point:
    """The home against none, as known after one night or one snapshot's runs."""

    moment: datetime
    snapshot: str
    success: Estimate
    net: Estimate | None
    changes: Sequence[str]  # since the point before: "home", "model", "set" or "drift"
    news: Sequence[str]


@dataclass(frozen=True)
class ScoredLesson:
    lesson: Lesson
    score: Score | None

    @property
    def verdict(self) -> str:
        return self.score.verdict if self.score else "unscored"


@dataclass(frozen=True)
class Pruning:
    retire: Sequence[Change]
    review: Sequence[Change]
    diff: str
    tokens: int  # saved a task
    dollars: float | None


@dataclass(frozen=True)
class Spend:
    plan: str
    arm: str
    trials: int
    missing: int
    stopped: int
    unpriced: int
    cost: float | None
    judge_cost: float


@dataclass(frozen=True)
class Report:
    subject: str
    written: datetime
    about: Sequence[str] = ()  # the model and the set, for the first line
    snapshot: str | None = None  # of the home as it is now
    headline: Contrast | None = None
    others: Sequence[Contrast] = ()
    lessons: Sequence[ScoredLesson] = ()
    trend: Sequence[Point] = ()
    pruning: Pruning | None = None
    files: Sequence[FileCount] = ()
    findings: Sequence[Finding] = ()
    spend: Sequence[Spend] = ()
    errors: Sequence[tuple[str, str, int]] = ()  # arm, message, trials
    stale: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    commands: Sequence[str] = ()

    @property
    def tally(self) -> dict[str, int]:
        """How many lessons have each verdict. Empty until some lesson has one."""
        verdicts = [row.verdict for row in self.lessons]
        if not any(row.score for row in self.lessons):
            return {}
        return {verdict: verdicts.count(verdict) for verdict in VERDICTS if verdict in verdicts}

    @property
    def ranked(self) -> list[ScoredLesson]:
        def rank(row: ScoredLesson) -> tuple[int, float]:
            size = abs(row.score.contribution.estimate) if row.score else 0.0
            return VERDICTS.index(row.verdict), -size

        return sorted(self.lessons, key=rank)
