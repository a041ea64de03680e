"""Pairs of trials reduced to one row a task, and the three differences between the arms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.stats.bounds import Confidence, Floats, Ints, by_group, confidence, plausible_range
from evalkit.stats.sample import PairedSample

MOST_UNPRICED = 0.1  # past this share of an arm's trials, its cost is unknown


@dataclass(frozen=True)
class TaskMeans:
    """The tasks that have a whole pair, with their repeats averaged."""

    index: Ints
    repeats: Ints
    success: Floats  # (tasks, 2)
    cost: Floats | None  # (tasks, 2)
    value: Floats
    group: Ints

    @cached_property
    def gain(self) -> Floats:
        return self.success[:, 1] - self.success[:, 0]

    @cached_property
    def extra_cost(self) -> Floats:
        return self.gain * 0 if self.cost is None else self.cost[:, 1] - self.cost[:, 0]

    @cached_property
    def _cost_range(self) -> tuple[float, float]:
        scale = 0.0 if self.cost is None else float(self.cost.mean(axis=0).sum()) / 2
        return plausible_range(by_group(self.extra_cost, self.group), scale)

    def success_change(self) -> Confidence:
        return confidence(by_group(self.gain, self.group), -1, 1)

    def cost_change(self) -> Confidence:
        return confidence(by_group(self.extra_cost, self.group), *self._cost_range)

    def net_change(self, value: Floats) -> Confidence:
        """An unseen task might flip either way, or be an outlier in cost."""
        flip, usual = float(np.sqrt(np.mean(value**2))), float(self.extra_cost.mean())
        cheapest, dearest = self._cost_range
        units = by_group(value * self.gain - self.extra_cost, self.group)
        return confidence(units, -max(flip + usual, dearest), max(flip - usual, -cheapest))


def task_means(sample: PairedSample, most_unpriced: float = MOST_UNPRICED) -> TaskMeans:
    whole = ~np.isnan(sample.success[:, 0] + sample.success[:, 1])
    task = sample.task[whole]
    repeats = np.bincount(task, minlength=len(sample.value))
    index = np.flatnonzero(repeats)

    def means(pairs: Floats) -> Floats:
        totals = [np.bincount(task, column, len(repeats))[index] for column in pairs.T]
        return np.array(totals).T / repeats[index, None]

    cost = sample.cost[whole]
    unpriced = np.isnan(cost)
    priced = len(task) > 0 and max(arm.mean() for arm in unpriced.T) <= most_unpriced
    if priced and unpriced.any():
        cost = np.where(unpriced, np.nanmean(cost, axis=0), cost)
    return TaskMeans(
        index,
        repeats[index],
        means(sample.success[whole]),
        means(cost) if priced else None,
        sample.value[index],
        sample.group[index],
    )
