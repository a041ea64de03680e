"""The evidence behind `helps` and `harms`: fair bets on whether each lesson was included.

A bet multiplies wealth by `1 + stake × (included − chance) × surprise`. The stake and the forecast
behind the surprise come from earlier trials, so against a lesson that does no good (or no harm)
wealth cannot grow on average, whatever the model and the choice of tasks. It is an e-value.
"""

import numpy as np

from evalkit.attribution.rounds import Flags, Floats

# The accounts kept for each task, sign and lesson. The first follows the task's model, and the
# others stake a fixed share.
STAKES = np.array([0.15, 0.3, 0.6, 0.12, 0.35, 0.8])
ACCOUNTS = 1 + len(STAKES)
MODEL, BROAD, COST = 0, slice(1, 4), slice(4, 7)
SIGNS = np.array([1.0, -1.0])[:, None]
SIGN_SHARES = np.array([0.62, 0.38])[:, None]
FALSE_DISCOVERY_RATE = 0.05


def log_factors(
    luck: Floats, chances: Floats, success: Floats, rates: Floats, rest: Floats, saving: Floats
) -> Floats:
    """[trial, account, sign, lesson]. No forecast for a lesson may depend on its own draw.

    `rates` is [without/with, trial, sign, lesson], `rest` forecasts success from the other lessons,
    and `saving` is [trial, sign, lesson], the fall in cost, from -1 to 1.
    """
    luck, chances, success = luck[:, None], chances[:, None], success[:, None, None]
    without, including = rates
    expected = without + chances * (including - without)
    stake = (including - without) / (expected * (1 - expected))
    side = SIGNS * luck / np.maximum(chances, 1 - chances)
    bets = np.empty((len(luck), ACCOUNTS, *without.shape[1:]), np.float32)
    bets[:, MODEL] = stake * luck * (success - expected)
    bets[:, BROAD] = (side * (success - rest[:, None]))[:, None]
    bets[:, COST] = (side * saving)[:, None]
    bets[:, 1:] *= STAKES[:, None, None]
    return np.log1p(bets)


def somewhere(factors: Floats, prior: Floats) -> Floats:
    """The log of the mean, over non-empty sets of tasks, of the product of their factors.

    Tasks are the first axis, and each is in a set with its `prior` chance.
    """
    odds = prior / (1 - prior)
    log_any = np.log1p(odds * factors).sum(0) + 1e-30
    return np.asarray(_log_expm1(log_any) - _log_expm1(np.log1p(odds).sum(0)))


def _log_expm1(x: Floats) -> Floats:
    return np.asarray(x + np.log(-np.expm1(-x)))


def e_values(wealth: Floats, pointers: Floats) -> Floats:
    """[a few tasks/all tasks/cost, sign, lesson]: fixed mixtures of the accounts."""
    tasks = len(wealth)
    worded = (1.5 * pointers + 0.6 / tasks).clip(max=0.6)[:, None]
    flat = np.full((tasks, 1, 1), min(0.5, 3 / tasks))
    model, cost = np.exp(wealth[:, [MODEL, -1]].clip(-30, 60), dtype=float).swapaxes(0, 1)
    few = 0.65 * _exp(somewhere(model, worded)) + 0.35 * _exp(somewhere(model, flat))
    pooled = _exp(wealth.sum(0, dtype=float))
    broad = np.tensordot([0.4, 0.45, 0.15], pooled[BROAD], 1)
    costly = 0.2 * pooled[COST].sum(0) + 0.4 * _exp(somewhere(cost, (worded + flat) / 2))
    return np.array([few, broad, costly])


def combined(parts: Floats) -> Floats:
    """[sign, lesson]: the e-values against "does no good" and "does no harm", by their shares."""
    return np.tensordot([0.58, 0.34, 0.08], parts, 1) * SIGN_SHARES


def _exp(log: Floats) -> Floats:
    return np.asarray(np.exp(log.clip(max=200)))


def discoveries(evidence: Floats, lessons: int) -> tuple[Flags, float]:
    """e-BH: which claims to make, and the evidence that one more would need."""
    ranked = np.sort(evidence, axis=None)[::-1]
    bar = lessons / FALSE_DISCOVERY_RATE
    passing = np.flatnonzero(ranked * np.arange(1, len(ranked) + 1) >= bar)
    count = int(passing[-1]) + 1 if len(passing) else 0
    return evidence >= bar / max(count, 1), bar / (count + 1)
