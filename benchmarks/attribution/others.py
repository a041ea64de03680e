"""The four usual ways to score lessons. Each yields (trials, the sign declared for each lesson).

They are read after every few percent more trials, with no correction for looking again, which
favours them.
"""

import numpy as np
from scipy.special import ndtr
from scipy.stats import false_discovery_control


def _declared(z, tests=1):
    p = np.minimum(2 * ndtr(-np.abs(z)) * tests, 1)
    return np.sign(z) * (false_discovery_control(p) <= 0.05)


def _sweeps(trials_each, most):
    """How many more times to go through the tasks before each look."""
    done = 0
    while done * trials_each < most:
        more = max(1, done // 25)
        done += more
        yield more, done


def _random_masks(world, rng, most):
    """Running sums: trials, and by [task, lesson] the uses and their passes; all passes by task."""
    height, width = world.effects.shape
    uses, passes = np.zeros((2, height, width))
    total, together = np.zeros(height), np.zeros((width, width))
    for more, done in _sweeps(height, most):
        world.new_night(rng)
        masks = rng.random((more * height, width)) < 0.5
        success = world.run(np.tile(np.arange(height), more), masks, rng)[0].reshape(more, height)
        together += masks.T @ masks.astype(float)
        masks = masks.reshape(more, height, width)
        uses += masks.sum(0)
        passes += (masks * success[..., None]).sum(0)
        total += success.sum(0)
        yield done, uses, passes, total[:, None], together


def leave_one_out(world, rng, most=1_000_000):
    """The whole home against the home without each lesson, on every task."""
    height, width = world.effects.shape
    masks = np.repeat(~np.eye(width + 1, width, -1, bool), height, 0)
    rates = world.rate(np.tile(np.arange(height), width + 1), masks).reshape(-1, height)
    passes = np.zeros(rates.shape)
    for more, done in _sweeps(rates.size, most):
        passes += rng.binomial(more, rates)
        both = (passes[0] + passes[1:]) / (2 * done)
        variance = (both * (1 - both)).sum(1) * 4 * done**2 / (2 * done - 1)
        yield (
            done * rates.size,
            _declared((passes[0] - passes[1:]).sum(1) / (variance + 1e-9) ** 0.5),
        )


def pooled_masks(world, rng, most=200_000):
    """One least-squares regression on random masks, with an intercept for each task."""
    for done, uses, passes, total, together in _random_masks(world, rng, most):
        height, width = uses.shape
        if (spare := (done - 1) * height - width) > 10:
            inverse = np.linalg.inv(together - uses.T @ uses / done)
            score = (passes - uses * total / done).sum(0)
            slopes = inverse @ score
            variance = ((total - total**2 / done).sum() - slopes @ score) / spare
            yield done * height, _declared(slopes / np.sqrt(variance * inverse.diagonal() + 1e-12))


def per_task_masks(world, rng, most=60_000):
    """A z-test for each task and lesson, with Bonferroni over the tasks that vary."""
    for done, uses, passes, total, _ in _random_masks(world, rng, most):
        rate = total / done
        variance = rate * (1 - rate) * uses * (done - uses) / done
        z = (passes - uses * rate) / np.sqrt(variance + 1e-12)
        best = np.take_along_axis(z, np.abs(z).argmax(0)[None], 0)[0]
        yield done * len(z), _declared(best, max(((rate > 0) & (rate < 1)).sum(), 1))


def counters(world, rng, most=20_000):
    """(successes − failures) / uses, declared once it is clearly not zero."""
    for done, uses, passes, _, _ in _random_masks(world, rng, most):
        lead = (2 * passes - uses).sum(0)
        yield done * len(uses), _declared(lead / np.sqrt(uses.sum(0) + 1e-9))


METHODS = {
    "leave one out": leave_one_out,
    "pooled masks": pooled_masks,
    "per-task masks": per_task_masks,
    "counters": counters,
}
