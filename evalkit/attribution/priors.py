"""What the tasks teach each other: how far wording holds, and what kind each lesson is.

These beliefs steer the bets and the spending. A claim of `helps` or `harms` is valid without them.
"""

from dataclasses import dataclass

import numpy as np

from evalkit.attribution.rounds import Floats

# A lesson that is not idle moves about one task, or a few, or many, or most; or else it shifts the
# odds of all by a small, a medium or a large amount: [kind, sign].
KINDS = np.array([0.2, 0.26, 0.03, 0.015, 0.04, 0.05, 0.015])[:, None] * [0.68, 0.32]
MOVES, SHIFTS = slice(0, 4), slice(4, 7)
REACH = np.array([1.2, 0.8])  # tasks in "a few": where wording points, and elsewhere
_SCALES = np.array([0.3, 1.25])  # of that reach, for the first two kinds
_CONTRARY = 0.03  # the odds of moving a task against a lesson's usual direction, as a share


@dataclass(frozen=True)
class Beliefs:
    fits: Floats  # [kind, sign, lesson]: likelihoods, on the scale of `idle`
    idle: Floats  # [lesson]
    kinds: Floats  # [kind, sign, lesson]: the chance of each
    potent: Floats  # [sign, lesson]: the chance of having any effect
    factor: Floats  # [sign, lesson]: Bayes factor for moving some task, against none
    odds: Floats  # [task, sign, lesson]: of moving the task, on the other tasks' evidence
    chance: Floats  # the same with the task's own evidence, as a chance


def reaches(pointers: Floats, reach: Floats) -> Floats:
    """[kind, task, 1, lesson]: the chance that a lesson of each kind moves each task."""
    one, few = np.multiply.outer(_SCALES, reach[0] * pointers + reach[1] / len(pointers)).clip(
        0, 0.6
    )
    return np.array([one, few, 0.12 + 0.88 * few, 0.6 + 0.4 * few])[:, :, None]


def believe(
    factors: Floats, shifts: Floats, prior: Floats, shares: Floats, groups: list[list[int]]
) -> Beliefs:
    """Join Bayes factors: each task's, [task, sign, lesson], and the log ones of `shifts`."""
    each = 1 + prior * (factors - 1)
    logs = np.concatenate([np.log(each).sum(1), shifts])
    top = logs.max((0, 1)).clip(min=0)
    fits, idle = np.exp(logs - top), np.exp(-top)
    kinds = _posterior(fits, idle, shares)

    without_task = kinds[MOVES, None] / each
    moving = (without_task * prior).sum(0)
    still = without_task.sum((0, 2)) - moving.sum(1) + (1 - kinds[MOVES].sum((0, 1))).clip(min=0)
    moving += _CONTRARY * (without_task[:2] * prior[:2]).sum(0)[:, ::-1]
    odds = (moving / (still[:, None] + 1e-300)).clip(1e-6, 4)
    for rows in groups:
        chance = _chance(odds[rows] * factors[rows])
        siblings = (chance.sum(0) - chance) / (len(rows) - 1)
        odds[rows] = np.maximum(odds[rows], siblings**2)
    chance = _chance(odds * factors)

    log_none = np.log1p(-prior).sum(1)
    some = -np.expm1((log_none - logs[MOVES]).clip(max=0))
    moves_some = np.maximum((kinds[MOVES] * some).sum(0), chance.max(0))
    start = KINDS[MOVES, :, None]
    factor = (start * some * np.exp(logs[MOVES].clip(max=100))).sum(0)
    factor /= (start * -np.expm1(log_none)).sum(0)
    return Beliefs(fits, idle, kinds, moves_some + kinds[SHIFTS].sum(0), factor, odds, chance)


def _posterior(fits: Floats, idle: Floats, shares: Floats) -> Floats:
    weights = shares[..., None] * fits
    return np.asarray(weights / (weights.sum((0, 1)) + (1 - shares.sum()) * idle))


def _chance(odds: Floats) -> Floats:
    return np.asarray(odds / (1 + odds.sum(1, keepdims=True)))


def learn_kinds(fits: Floats, idle: Floats) -> Floats:
    """The share of each kind among these lessons, by expectation-maximisation."""
    shares = KINDS
    for _ in range(30):
        shares = (_posterior(fits, idle, shares).sum(-1) + 8 * KINDS) / (len(idle) + 8)
    return np.asarray(shares)


def learn_reach(beliefs: Beliefs, pointers: Floats, reach: Floats) -> Floats:
    """One step of expectation-maximisation, pulled towards the starting value."""
    few = beliefs.kinds[:2].sum(1)
    moved = beliefs.chance.sum(1) * few.sum(0) / beliefs.kinds[MOVES].sum((0, 1)).clip(min=1e-9)
    worded = reach[0] * pointers / (reach[0] * pointers + reach[1] / len(pointers))
    found = np.array([(moved * worded).sum(), (moved * (1 - worded)).sum()])
    exposure = np.array([_SCALES @ few @ pointers.sum(0), (_SCALES @ few).sum()])
    return np.asarray((found + 2 * REACH) / (exposure + 2))


def learn_shares(seen: Floats, start: Floats, weight: float) -> Floats:
    """Shares from expected counts, with `start` counting as `weight` observations."""
    return np.asarray((seen + weight * start) / (seen.sum() + weight * start.sum()))
