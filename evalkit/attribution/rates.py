"""Does one lesson move one task? Bayes factors and forecasts on a grid of success rates.

Arrays with a sign axis have "raises success" at 0 and "lowers it" at 1.
"""

from dataclasses import dataclass

import numpy as np

from evalkit.attribution.rounds import Floats

RATES = np.array([0.004, 0.045, 0.12, 0.27, 0.5, 0.73, 0.88, 0.955, 0.996])
_LOG_PASS, _LOG_FAIL = np.log(RATES), np.log1p(-RATES)
TINY = 1e-200

# Priors to start from: of a task's rate, and of the [lower, higher] rates when a lesson moves it.
BASE = np.array([0.16, 0.12, 0.07, 0.05, 0.06, 0.06, 0.09, 0.16, 0.23])
_GAP = RATES[None, :] - RATES[:, None]
MOVE = np.where(_GAP > 0.3, _GAP, 0.0)
MOVE[0, 3] = MOVE[5, -1] = 0.15  # one of three lessons that work together, or of three copies
MOVE *= 0.8 / MOVE.sum()
MOVE[0, -1] += 0.2  # an agent that always fails without the lesson and always passes with it


def likelihood(passes: Floats, trials: Floats) -> Floats:
    """Of each rate, on a new last axis, as a share of the best one's."""
    # Rates come first until the end, as NumPy is slow along a short last axis.
    log = np.multiply.outer(_LOG_PASS, passes) + np.multiply.outer(_LOG_FAIL, trials - passes)
    return np.array(np.exp(log - log.max(0)).transpose(*range(1, log.ndim), 0), order="C")


@dataclass(frozen=True)
class Split:
    """Each lesson's case for splitting cells of trials into those with it and those without."""

    factor: Floats  # [sign, cell, lesson]: Bayes factor against "changes nothing in this cell"
    rates: Floats  # [without/with, sign, cell, lesson]: expected success if it does
    unsplit: Floats  # [cell, rate]: the posterior of each cell's rate if it does not
    sides: Floats  # [without/with, cell, lesson, rate]: likelihoods
    total: Floats  # [sign, cell, lesson]: their mean under the prior


def split(passes: Floats, trials: Floats, base: Floats, move: Floats) -> Split:
    """Both counts are [without/with, cell, lesson]."""
    sides = likelihood(passes, trials)
    without, including = sides
    same = (without * including) @ base + TINY
    # The lower rate's posterior, then the higher's, for each sign.
    lower = sides * (sides[::-1] @ move.T)
    higher = sides[::-1] * (sides @ move)
    total = lower.sum(-1) + TINY
    low, high = lower @ RATES / total, higher @ RATES / total
    rates = np.array([[low[0], high[1]], [high[0], low[1]]]).clip(RATES[0], RATES[-1])
    unsplit = likelihood(passes[:, :, 0].sum(0), trials[:, :, 0].sum(0)) * base
    factor = (total / same).clip(1e-12, 1e30)
    return Split(factor, rates, unsplit / unsplit.sum(-1, keepdims=True), sides, total)


def entropy(rate: Floats) -> Floats:
    return np.asarray(-rate * np.log(rate) - (1 - rate) * np.log1p(-rate))
