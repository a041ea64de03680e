"""Which trials to buy next: those expected to settle the most for each dollar."""

import numpy as np

from evalkit.attribution.findings import CLEARED, Findings
from evalkit.attribution.priors import SHIFTS
from evalkit.attribution.rounds import Flags, Floats, Ints
from evalkit.attribution.wealth import CUSHION, FALSE_DISCOVERY_RATE

SPARSE, EVEN, DENSE = 0.15, 0.5, 0.85
_LATER = 0.03  # the urgency of evidence that no verdict is waiting for


class Planner:
    """Weighs the open questions on the `wanted` lessons. The weights were tuned by simulation."""

    def __init__(self, findings: Findings, wanted: Flags, rng: np.random.Generator) -> None:
        self.findings, self.evidence, self.rng = findings, findings.evidence, rng
        self.wanted = wanted & findings.live
        self.unsettled = findings.unsettled & wanted
        chance = findings.beliefs.chance
        self.leads = (chance.sum(1) @ self.unsettled).clip(max=1)  # that a task hides a verdict

        # The bar falls as claims are made, so evidence beyond where it will end up can wait.
        claims = max(float(findings.beliefs.potent.sum(0) @ findings.live), 1)
        bar = min(findings.bar, findings.live.sum() / FALSE_DISCOVERY_RATE / claims)
        self.need = np.log((bar + 1e-9) / (findings.strength + 1e-9)).clip(0.5, 7)  # in nats
        pace = np.where(findings.strength.max(0) > bar, _LATER, 1.0)
        thin = findings.found & (findings.strength < CUSHION * findings.bar) & wanted
        urgency = pace * (self.unsettled & ~findings.found) + _LATER * (
            thin & (findings.beliefs.potent > 0.9)
        )
        self.interest = self._interest(urgency)
        self.search = (self.interest * self.evidence.growth).sum((1, 2))
        self.survey = self._survey(urgency)

    def _interest(self, urgency: Floats) -> Floats:
        """[task, sign, lesson]: the worth of a nat of evidence that the lesson moves the task."""
        findings, chance = self.findings, self.findings.beliefs.chance
        unproven = (findings.doubt[0] > CLEARED) | findings.found.any(0)
        urgency = urgency * np.where(unproven, 1, 0.1) * (1 + 2.0 / self.need)
        # A likely lead takes many trials to prove, and an unlikely one few to dismiss.
        worth = urgency / (2.0 + self.leads[:, None, None] * self.need)
        # Which tasks a settled lesson moves matters less, and only while it is in real doubt.
        aside = np.where(
            findings.relations.half_known, 0.2, 0.005 * (chance > 0.15) * findings.settled
        )
        return np.asarray(chance * (worth + aside * (chance < 0.95) * self.wanted))

    def _survey(self, urgency: Floats) -> Floats:
        """[task]: the worth of a trial to every question but which lesson moves that task."""
        findings, evidence, counts = self.findings, self.evidence, self.findings.counts
        # Small effects on every task show best where the outcome is least sure.
        shifts = findings.beliefs.kinds[SHIFTS].sum(0)
        likely = (shifts * (shifts / 0.1).clip(max=1) * urgency).sum()
        common = evidence.record.kinds[SHIFTS].sum()
        worth = (0.0005 + 0.02 * common) * likely * (4 * evidence.noise) ** 5 / (1 + counts / 400)

        # To bound a mean over all tasks, try those that add the most to its variance.
        vague = self.unsettled & ((findings.doubt[1] > CLEARED) | findings.found).any(0)
        shares = findings.variance[:, vague] / (findings.variance[:, vague].sum(0) + 1e-300)
        nearness = (findings.worth / (findings.net[1, vague] + 1e-300)).clip(1, 5) ** 2
        worth += 0.003 * (shares @ nearness) / (counts + 1)

        suspect = self.unsettled & ((findings.doubt[2] > CLEARED) | findings.may_change_work)
        odds = findings.work_factors * (evidence.pointers[:, None] + 1 / len(counts)) * suspect
        worth += 0.03 * (odds / (60 + odds.sum(0))).sum((1, 2))
        worth += 0.002 * (self.unsettled & findings.may_change_work).any()

        worth += 0.01 * (findings.reopened & self.wanted).any(1)
        for task, lessons in findings.relations.unclear.items():
            worth[task] += 0.005 * self.wanted[lessons].any()
        if self.unsettled.any() or self.wanted.sum() == findings.live.sum() > 0:
            worth += 0.003 / (2 + counts) * findings.unexplored
        return np.asarray(worth)

    def tasks(self, count: int) -> Ints:
        """Up to `count`, with repeats, in random order. None if no question is open."""
        findings = self.findings
        # Each further trial of a task is planned blind, and may turn out not to have been needed.
        extra, leads = np.arange(count), self.leads[:, None]
        lasts = (self.interest * self.need).sum((1, 2)) / (self.search + 1e-300)
        needed = leads + (1 - leads) * 0.7**extra
        needed /= 1 + (extra / (0.6 * lasts[:, None] + 1)) ** 3
        offers = self.search[:, None] * needed + self.survey[:, None]
        offers /= 1 + 0.1 * extra / np.sqrt(1 + findings.counts[:, None] / 16)
        offers[findings.given_up | (self.search + self.survey < 1e-7)] = 0

        bills = np.array([fit.work.bill for fit in findings.fits])
        price = np.where(bills > 0, bills / bills[bills > 0].mean(), 1) if (bills > 0).any() else 1
        finished = (findings.counts + 1) / (findings.counts + 1 + self.evidence.record.lost)
        offers *= (finished / (price + 0.5) * self.rng.uniform(0.95, 1.05, len(bills)))[:, None]
        best = np.argsort(-offers, axis=None)[:count]
        return self.rng.permutation(best[offers.flat[best] > 0] // max(count, 1))

    def chances(self, task: int, count: int) -> Floats:
        """[trial, lesson]: each lesson's chance of inclusion."""
        findings, model = self.findings, self.findings.fits[task].model
        worth = self.interest[task, :, None] * model.growth + 1e-300  # [sign, cell, lesson]
        chances = np.full((count, worth.shape[-1]), EVEN)
        tried = len(model.success)
        rate = model.success.mean() if tried else 0.5
        if not model.members and not (findings.unexplored[task] and tried > 6):
            # Lean each lesson the way that would overturn the task's usual outcome.
            lean = (worth[0, 0] - worth[1, 0]) / worth.sum((0, 1))
            push = np.clip(1.2 - 2.4 * rate, -1, 1) * max(0, 1 - model.chance.sum() / 2)
            share = self.search[task] / (self.search[task] + self.survey[task] + 1e-300)
            chances += 0.4 * push * share * lean
        if tried >= 8 and abs(rate - 0.5) > 0.4:
            # Few lessons reveal duplicates that cover for each other; many, those that combine.
            probes = self.rng.random(count) < 0.2
            chances[probes] = self.rng.choice([SPARSE, DENSE], (probes.sum(), 1), p=[0.6, 0.4])
        if tried <= 6 < tried + count and rate == 0:
            chances[-1] = 1

        # A lesson that decides most tasks would hide the others half of the time.
        strong = np.abs(findings.success[0]) - 2 * findings.success[1] > 0.12
        chances[:, strong & findings.helps], chances[:, strong & findings.harms] = DENSE, SPARSE
        # Favour the cells in which the open questions can be answered.
        by_cell = worth.sum((0, 2))
        for i, j in enumerate(model.members):
            present = by_cell @ (np.arange(len(by_cell)) >> i & 1) / by_cell.sum()
            tilt = 0 if task in findings.relations.unclear and self.leads[task] < 0.5 else 1.5
            chances[:, j] = np.clip(EVEN + tilt * (present - EVEN), SPARSE, DENSE)
        if model.hides_duplicates:
            chances[:] = SPARSE
        elif model.wants_empty_trial and tried >= 3:
            chances[0] = 0
        return np.asarray(chances * findings.live)


def within(chances: Floats, tokens: Floats, limit: int, priority: Floats) -> Floats:
    """Lower the chances until a draw rarely passes `limit` tokens, sparing the likeliest lessons.

    A mask is never drawn again to fit, since the bets rely on the stated chances.
    """

    def capped(log_scale: Floats) -> Floats:
        return np.asarray(np.minimum(chances, (np.exp(log_scale) * priority).clip(0.01)).round(2))

    low, high = np.full((len(chances), 1), -10.0), np.full((len(chances), 1), 20.0)
    for _ in range(16):
        middle = (low + high) / 2
        tried = capped(middle)
        most = tried @ tokens + 3.5 * np.sqrt((tried * (1 - tried)) @ tokens**2)
        fits = (most <= limit)[:, None]
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return capped(low)
