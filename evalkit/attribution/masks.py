"""Each lesson's chance of being in a trial: one half, unless another chance is more telling."""

import numpy as np

from evalkit.attribution.forecasts import levels, shift_sizes
from evalkit.attribution.planner import Planner
from evalkit.attribution.priors import SHIFTS
from evalkit.attribution.rounds import Floats

SPARSE, EVEN, DENSE = 0.15, 0.5, 0.85


class Masks:
    def __init__(self, planner: Planner, rng: np.random.Generator) -> None:
        self.planner, self.findings, self.rng = planner, planner.findings, rng
        # Proven shifts only blur those that are still open, so they need not vary until then.
        shifting = self.findings.beliefs.kinds[SHIFTS].sum((0, 1))
        proven = (self.findings.strength.max(0) > 2.3 * planner.bar) & (shifting > 0.9)
        self._shifters = np.flatnonzero(proven & (shifting @ planner.unsettled > 0.1))
        self._sizes = shift_sizes(self.findings.beliefs)

    def chances(self, task: int, count: int) -> Floats:
        """[trial, lesson]."""
        planner, findings, model = self.planner, self.findings, self.findings.fits[task].model
        worth = planner.interest[task, :, None] * model.growth + 1e-300  # [sign, cell, lesson]
        chances = np.full((count, worth.shape[-1]), EVEN)
        tried = len(model.success)
        rate = model.success.mean() if tried else 0.5
        share = planner.search[task] / (planner.search[task] + planner.survey[task] + 1e-300)
        if not model.members and not (findings.unexplored[task] and tried > 6):
            # Lean each lesson the way that would overturn the task's usual outcome.
            lean = (worth[0, 0] - worth[1, 0]) / worth.sum((0, 1))
            push = np.clip(1.2 * (1 - 2 * rate), -1, 1) * share
            fade = max(0, 1 - model.chance.sum() / 2.17)
            chances += (1.33 * push * fade * lean).clip(-0.42, 0.42)
            # And all but hold the proven ones on their usual side, so that leads are new ones.
            side = findings.helps * 1.0 - findings.harms
            held = (side != 0) & (findings.beliefs.chance[task].sum(0) < 0.17)
            chances[:, held] = EVEN - 0.45 * push * side[held]
        if tried >= 8 and abs(rate - 0.5) > 0.4:
            # Few lessons reveal duplicates that cover for each other; many, those that combine.
            probes = self.rng.random(count) < 0.25
            chances[probes] = self.rng.choice([SPARSE, DENSE], (probes.sum(), 1), p=[0.6, 0.4])
        if tried <= 6 < tried + count and rate == 0:
            chances[-1] = 1

        # A lesson that decides most tasks would hide the others half of the time.
        strong = np.abs(findings.success[0]) - 2 * findings.success[1] > 0.12
        chances[:, strong & findings.helps], chances[:, strong & findings.harms] = DENSE, SPARSE
        self._hold_shifters(task, chances)
        # Favour the cells in which the open questions can be answered.
        by_cell = worth.sum((0, 2))
        for i, j in enumerate(model.members):
            present = by_cell @ (np.arange(len(by_cell)) >> i & 1) / by_cell.sum()
            tilt = 0 if task in findings.relations.unclear and planner.leads[task] < 0.5 else 1.7
            chances[:, j] = np.clip(EVEN + tilt * (present - EVEN), SPARSE, DENSE)
        if model.hides_duplicates:
            chances[:] = SPARSE
        elif model.wants_empty_trial and tried >= 3:
            chances[0] = 0
        return np.asarray(chances * findings.live)

    def _hold_shifters(self, task: int, chances: Floats) -> None:
        """Hold proven shifts in or out, so that the task passes about half of the time."""
        if not len(self._shifters):
            return
        sizes = self._sizes
        start = levels(self.findings.fits[task].model, sizes).mean()
        for row in chances:
            level = start
            for j in self.rng.permutation(self._shifters):
                row[j] = level * sizes[j] <= 0
                level += (row[j] - EVEN) * sizes[j]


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
