"""Sizes of effects, from the random draws alone, so that they hold when the model is wrong."""

from dataclasses import dataclass

import numpy as np

from evalkit.attribution.rounds import Flags, Floats
from evalkit.attribution.task_model import TaskModel, cells_of

UNSEEN = 1 / 3  # the variance of a change in success that could be anything from -1 to 1


def success_effects(model: TaskModel, chances: Floats) -> Floats:
    """[estimate/variance, lesson] on one task. The members' cells weigh equally."""
    cells = cells_of(model.masks, model.members)
    count = np.bincount(cells, minlength=len(model.rate))
    mean = (np.bincount(cells, model.success, len(count)) + 1e-9 * model.rate) / (count + 1e-9)
    luck = model.masks - chances
    kept = 1 - 1 / count[cells]  # a cell's own mean absorbs the rest
    weight = kept @ luck**2
    seen = weight > 0.05
    weight[~seen] = 1
    surprise = model.success - mean[cells]
    estimate = surprise @ luck / weight
    # Half as the model expects, which is never zero, and half as the trials came out.
    variance = (model.noise[cells] * kept + surprise**2) @ luck**2 / weight**2 / 2
    effects = np.where(
        seen, [estimate.clip(-1, 1), variance.clip(max=1)], np.array([[0], [UNSEEN]])
    )
    for i, j in enumerate(model.members):
        side = np.where(np.arange(len(count)) >> i & 1, 2, -2) / len(count)
        effects[:, j] = side @ mean, side**2 @ (model.noise / count.clip(min=1))
    return effects


@dataclass(frozen=True)
class Work:
    """What one task costs, beyond the known price of the lessons' own tokens."""

    trials: int
    mean: float
    spread: float
    bill: float  # the mean cost with those tokens
    effects: Floats  # [estimate/variance, lesson]; NaN where there is none yet


def work_of(masks: Flags, chances: Floats, cost: Floats, token_costs: Floats) -> Work:
    known = ~np.isnan(cost)
    count = int(known.sum())
    effects = np.full((2, masks.shape[1]), np.nan)
    if not count:
        return Work(0, 0, 0, 0, effects)
    work = cost[known] - masks[known] @ token_costs
    mean, spread = work.mean(), work.std() * np.sqrt(count / max(count - 1, 1))
    luck = masks[known] - chances[known]
    luck -= luck.mean(0)
    weight = (luck * masks[known]).sum(0)
    seen = weight > 0.2
    if seen.any():
        effects[:, seen] = _slopes(work - mean, masks[known][:, seen], luck[:, seen] / weight[seen])
    return Work(count, mean, spread, cost[known].mean(), effects)


def _slopes(work: Floats, masks: Flags, contrasts: Floats) -> Floats:
    """[estimate/variance, lesson]. Clear effects are taken out first, to quiet the rest."""
    size, clear = (contrasts**2).sum(0), list[int]()
    rest, slopes = work, np.zeros(0)
    while True:
        estimate, variance = rest @ contrasts, size * (rest @ rest) / (len(work) - len(clear) - 1)
        signal = estimate**2 / (variance + 1e-9 * (work @ work) + 1e-300)
        signal[clear] = 0
        if signal.max() < 11 or len(clear) == 4:
            estimate[clear] = slopes
            return np.array([estimate, variance])
        clear.append(int(signal.argmax()))
        drawn = masks[:, clear] - masks[:, clear].mean(0)
        slopes = np.linalg.lstsq(drawn, work)[0]
        rest = work - drawn @ slopes


def mean_effect(effects: Floats, weights: Floats) -> Floats:
    """[estimate/standard error, lesson] over tasks, from [task, estimate/variance, lesson]."""
    share = weights / len(weights)
    return np.array([share @ effects[:, 0], np.sqrt(share**2 @ effects[:, 1])])
