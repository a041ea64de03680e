"""What the tasks teach each other: typical rates, how far wording holds, which lessons are potent.

These beliefs steer the bets and the spending. No claim of `helps` or `harms` relies on them.
"""

from dataclasses import dataclass

import numpy as np

from evalkit.attribution.rounds import Flags, Floats

# A lesson is idle, or moves a few tasks, or many, or most: [reach, sign].
KINDS = np.array([[0.26, 0.12], [0.025, 0.01], [0.01, 0.005]])
REACH = np.array([1.2, 0.8])  # tasks that such a lesson moves: where wording points, and elsewhere
_CONTRARY = 0.03  # the odds of moving a task against its usual direction, as a share


@dataclass(frozen=True)
class Beliefs:
    kinds: Floats  # [reach, sign, lesson]: the chance of each kind
    factor: Floats  # [sign, lesson]: Bayes factor for moving any task, against none
    odds: Floats  # [task, sign, lesson]: of moving the task, on the other tasks' evidence
    chance: Floats  # the same with the task's own evidence, as a chance


def reaches(pointers: Floats, reach: Floats) -> Floats:
    """[reach, task, 1, lesson]: the chance that a lesson of each kind moves each task."""
    few = (reach[0] * pointers + reach[1] / len(pointers)).clip(max=0.6)
    return np.array([few, 0.12 + 0.88 * few, 0.6 + 0.4 * few])[:, :, None]


def believe(factors: Floats, prior: Floats, kinds: Floats, groups: list[list[int]]) -> Beliefs:
    """Join the tasks' Bayes factors, [task, sign, lesson], given `reaches`."""
    each = 1 + prior * (factors - 1)
    log_factor = np.log(each).sum(1)
    weights = kinds[..., None] * np.exp(log_factor - log_factor.max((0, 1)).clip(min=0))
    idle = (1 - kinds.sum()) * np.exp(-log_factor.max((0, 1)).clip(min=0))
    total = weights.sum((0, 1)) + idle
    posterior = weights / total

    without_task = posterior[:, None] / each
    moving = (without_task * prior).sum(0)
    moving += _CONTRARY * (without_task[0] * prior[0])[:, ::-1]
    still = (without_task * (1 - prior)).sum((0, 2)) + idle / total
    odds = (moving / (still[:, None] + 1e-300)).clip(1e-5, 4)
    for rows in groups:
        chance = _chance(odds[rows] * factors[rows])
        siblings = (chance.sum(0) - chance) / (len(rows) - 1)
        odds[rows] = np.maximum(odds[rows], siblings**2)

    none = np.exp(np.log1p(-prior).sum(1))
    some = (np.exp(log_factor.clip(max=100)) - none).clip(min=0)
    factor = (KINDS[..., None] * some).sum(0) / (KINDS[..., None] * (1 - none)).sum(0)
    return Beliefs(posterior, factor, odds, _chance(odds * factors))


def _chance(odds: Floats) -> Floats:
    return np.asarray(odds / (1 + odds.sum(1, keepdims=True)))


def learn_reach(beliefs: Beliefs, pointers: Floats, reach: Floats, live: Flags) -> Floats:
    """One step of expectation-maximisation, pulled towards the starting value."""
    narrow = beliefs.kinds[0].sum(0) * live
    moved = beliefs.chance.sum(1) * narrow / beliefs.kinds.sum((0, 1)).clip(min=1e-9)
    worded = reach[0] * pointers / (reach[0] * pointers + reach[1] / len(pointers))
    found = np.array([(moved * worded).sum(), (moved * (1 - worded)).sum()])
    exposure = np.array([narrow @ pointers.sum(0), narrow.sum()])
    return (found + 2 * REACH) / (exposure + 2)


def learn_shares(seen: Floats, start: Floats, weight: float) -> Floats:
    """Shares from expected counts, with `start` counting as `weight` observations."""
    return (seen + weight * start) / (seen.sum() + weight * start.sum())
