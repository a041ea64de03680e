"""Confidence bounds for a mean that hold on few, skewed or identical observations.

The lower bound is a quantile of the mean under random (Dirichlet) weights, after adding one
imagined observation at the worst plausible value; the upper bound mirrors it. For yes-or-no data
and a whole imagined observation, that is the Clopper-Pearson interval and the exact sign test.
The quantiles come from a saddlepoint approximation, so nothing is random.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit.stats.estimate import Estimate

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

NORMAL = NormalDist()
_BINS = 2048
_STEPS = np.linspace(0, 1, 72)


@dataclass(frozen=True)
class Confidence:
    """What a sample says of its mean, at every level."""

    mean: float
    error: float  # the plain standard error
    below: tuple[Floats, Floats]  # normal scores, and the lower bounds at them
    above: tuple[Floats, Floats]  # the same for the sample negated

    def interval(self, alpha: float) -> Estimate:
        score = NORMAL.inv_cdf(1 - alpha / 2)
        low, high = (float(np.interp(score, *side)) for side in (self.below, self.above))
        return Estimate(self.mean, min(low, self.mean), max(-high, self.mean))

    def p(self) -> float:
        """Two-sided, against a mean of zero. It agrees with `interval`."""
        scores, bounds = self.below if self.mean > 0 else self.above
        if self.mean == 0 or bounds[0] <= 0:
            return 1.0
        score = float(np.interp(0, -bounds, scores))
        return min(1.0, 2 * NORMAL.cdf(-min(score, 8.0)))


def confidence(units: Floats, floor: float, ceiling: float) -> Confidence:
    """For independent `units`, where one not yet seen might lie at `floor` or `ceiling`."""
    error = float(units.std(ddof=1) / np.sqrt(len(units))) if len(units) > 1 else 0.0
    sides = _lower_bounds(units, floor), _lower_bounds(-units, -ceiling)
    return Confidence(float(units.mean()), error, *sides)


def plausible_range(units: Floats, scale: float) -> tuple[float, float]:
    """A floor and a ceiling for something unbounded, such as a change in cost.

    Few observations have probably missed the tail, so the range reaches past them by more.
    `scale` stands in when they are all zero.
    """
    mean, low, high = float(units.mean()), float(units.min()), float(units.max())
    few = max(10 / len(units), (12 / len(units)) ** 0.6)
    reach = few * (max(2 * abs(mean), high - low) or scale)
    return mean - max(reach, (mean - low) / 3), mean + max(reach, (high - mean) / 3)


def by_group(values: Floats, group: Ints) -> Floats:
    """One independent unit for each group (its jackknife value), with the mean of `values`."""
    sizes = np.bincount(group)
    if sizes.max() == 1:
        return values
    mean = values.mean()
    totals, sizes = np.bincount(group, values - mean)[sizes > 0], sizes[sizes > 0]
    pulls = totals * (len(sizes) - 1) / np.maximum(len(values) - sizes, 1)
    units: Floats = mean + pulls - pulls.mean()
    return units


def imagined_weight(variation: Any) -> tuple[Any, Any]:
    """How much the imagined observation counts, and by what factor the bounds are then widened.

    `variation` is the sum of squares, in units of its distance from the mean. Once that outweighs
    it, a part is enough, as in a mid-p test. The widening keeps the error rate below `alpha`.
    """
    weight = np.clip(6 / np.maximum(variation, 1), 0.6, 1)
    return weight, 1 + 0.075 * (1 - weight)


def _lower_bounds(units: Floats, floor: float) -> tuple[Floats, Floats]:
    base = min(floor, float(units.min()))
    span = float(units.max()) - base
    if span <= 1e-12 * abs(base):
        return np.zeros(1), np.array([base])
    heights, counts = _binned((units - base) / span)
    mean = float(heights @ counts) / len(units)
    squares = float((heights - mean) ** 2 @ counts)
    imagined, caution = imagined_weight(squares / mean**2)
    # Where a real one lies past the floor, it goes there, lighter, with the same pull on the mean.
    imagined *= max(0.01, 1 - (floor - base) / span / mean)
    heights, counts = np.append(heights, 0), np.append(counts, imagined)

    # Each offset tilts the weights towards the floor, and is the saddlepoint of one bound.
    widest = 12 * np.sqrt(squares + mean**2)
    offsets = np.append(widest * 0.002**_STEPS, widest * 0.002 * 1e-9 ** _STEPS[2::2])
    tilts = 1 / (heights + offsets[:, None])
    tilts *= (counts.sum() / (tilts @ counts))[:, None]
    bounds = tilts @ (counts * heights) / counts.sum()
    root = np.sqrt(np.maximum(-2 * np.log(tilts) @ counts, 1e-12))
    curvature = np.sqrt((tilts - 1) ** 2 @ counts)
    scores = np.maximum.accumulate(root + np.log(curvature / root) / root)
    return scores / caution, base + span * bounds


def _binned(heights: Floats) -> tuple[Floats, Floats]:
    """Values in [0, 1], with near neighbours merged into their mean, and how many each holds."""
    bins = (heights * _BINS).astype(np.int64)
    counts = np.bincount(bins)
    used = counts > 0
    return np.bincount(bins, heights)[used] / counts[used], counts[used].astype(float)
