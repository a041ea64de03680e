"""Simulated agents with known truth. Success is logistic in the lessons that a trial includes."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.special import expit

from evalkit.attribution.specs import LessonSpec, TaskSpec

TOKEN_PRICE = 3e-6
_SYLLABLES = ["".join(pair) for pair in product("bdfgkmnprtvz", "aiou")]
_LESSONS = (
    "Always check the {} before you reply.",
    "When a request mentions {}, follow the approved steps.",
    "Never guess about {}; quote the recorded figure.",
    "The team prefers short notes on {}.",
)
_TASKS = ("What should we do about {}?", "Explain {} to a customer.", "Fix the problem with {}.")


@dataclass
class World:
    """`effects` is [task, lesson], in log odds. A rule adds its size while its test holds."""

    base: np.ndarray
    effects: np.ndarray
    links: np.ndarray  # [task, lesson]: the pairs that share a word
    rules: list = field(default_factory=list)  # (task, size, test of the masks)
    ruled: list = field(default_factory=list)  # the lessons that rules involve
    work: np.ndarray | None = None  # [task, lesson]: log change in cost; None for a steady cost
    bill: float = 0.01
    dead: list = field(default_factory=list)  # groups of duplicates, of which one is enough
    drift: float = 0.0  # the spread of each night's shift in log odds
    least: float = 1e-9  # a smaller effect need not be found
    lessons: list = field(default_factory=list)
    tasks: list = field(default_factory=list)

    def write(self, rng):
        """Give each lesson and task a sentence, in which a linked pair shares one word or two."""
        height, width = self.effects.shape
        codes = rng.choice(len(_SYLLABLES) ** 3, 2 * (width + height), replace=False)
        digits = np.transpose(np.unravel_index(codes, (len(_SYLLABLES),) * 3))
        words = iter("".join(_SYLLABLES[d] for d in row) + "x" for row in digits)
        subjects = [[next(words), next(words)] for _ in range(width)]
        for j, subject in enumerate(subjects):
            text = str(rng.choice(_LESSONS)).format(" ".join(subject))
            tokens = int(rng.integers(12, 40))
            self.lessons.append(LessonSpec(f"l{j}", text, tokens, tokens * TOKEN_PRICE))
        for t in range(height):
            linked = np.flatnonzero(self.links[t])
            topics = [next(words), *(" ".join(subjects[j][: rng.integers(1, 3)]) for j in linked)]
            text = str(rng.choice(_TASKS)).format(" and ".join(topics))
            self.tasks.append(TaskSpec(str(t), f"t{t}", text))
        self.token_costs = np.array([lesson.token_cost for lesson in self.lessons])
        self.shift = np.zeros(height)
        return self

    def new_night(self, rng):
        self.shift = self.drift * (rng.normal() + rng.normal(size=len(self.base)))

    def rate(self, tasks, masks):
        logit = (self.base + self.shift)[tasks] + (self.effects[tasks] * masks).sum(1)
        for task, size, test in self.rules:
            logit += size * ((tasks == task) & test(masks))
        return expit(logit)

    def cost(self, tasks, masks):
        """The mean cost of the agent's work, without the lessons' tokens."""
        if self.work is None:
            return np.full(len(tasks), self.bill)
        return self.bill * np.exp((self.work[tasks] * masks).sum(1))

    def run(self, tasks, masks, rng):
        success = (rng.random(len(tasks)) < self.rate(tasks, masks)).astype(float)
        spread = 0.1 if self.work is None else 0.25
        noise = rng.lognormal(-(spread**2) / 2, spread, len(tasks))
        return success, self.cost(tasks, masks) * noise + masks @ self.token_costs

    def value(self, mask):
        """The true net value of a home, in dollars a task."""
        tasks = np.arange(len(self.base))
        masks = np.broadcast_to(mask, self.effects.shape)
        return (self.rate(tasks, masks) - self.cost(tasks, masks)).mean() - mask @ self.token_costs

    def truth(self, draws=100):
        """[success/work, lesson]: mean effects, with each other lesson present half of the time."""
        height, width = self.effects.shape
        tasks = np.repeat(np.arange(height), draws if height < 100 else 1)
        masks = np.random.default_rng(0).random((len(tasks), width)) < 0.5
        truth = np.zeros((2, width))
        touched = self.effects.any(0) | (self.work is not None and self.work.any(0))
        touched[self.ruled] = True
        for j in np.flatnonzero(touched):
            drawn = masks[:, j].copy()
            for side in (1, -1):
                masks[:, j] = side > 0
                truth[:, j] += side * np.mean([self.rate(tasks, masks), self.cost(tasks, masks)], 1)
            masks[:, j] = drawn
        return truth


def _plain(rng, lessons, tasks):
    base = rng.choice([-3.0, 0.0, 3.0], tasks, p=[0.3, 0.15, 0.55]) + rng.normal(0, 0.3, tasks)
    return World(base, np.zeros((tasks, lessons)), np.zeros((tasks, lessons), bool))


def _signs(rng, lessons):
    """10 of 40 help and 3 harm, and in proportion for other sizes."""
    helpful, harmful = round(lessons / 4 + 0.01), round(lessons * 0.075)
    return zip(rng.permutation(lessons), [1] * helpful + [-1] * harmful, strict=False)


def _word(world, rng, true, found=0.7, false=0.04):
    world.links = rng.random(true.shape) < np.where(true, found, false)
    return world.write(rng)


def _sparse(rng, lessons=40, tasks=60, reach=(1, 4), size=(3, 5), start=2.2):
    world, free = _plain(rng, lessons, tasks), list(rng.permutation(tasks))
    for j, sign in _signs(rng, lessons):
        for _ in range(rng.integers(reach[0], reach[1] + 1)):
            task = free.pop()
            world.base[task], world.effects[task, j] = -sign * start, sign * rng.uniform(*size)
    return world


def sparse(rng):
    world = _sparse(rng)
    return _word(world, rng, world.effects != 0)


def unworded(rng):
    """Wording links as many pairs as in `sparse`, but at random."""
    world = _sparse(rng)
    return _word(world, rng, world.effects != 0, 0.05, 0.05)


def weak(rng):
    world = _sparse(rng, reach=(2, 4), size=(1.5, 2.5), start=1)
    return _word(world, rng, world.effects != 0)


def broad(rng):
    world = _plain(rng, 40, 60)
    for j, sign in _signs(rng, 40):
        world.effects[:, j] = sign * rng.uniform(0.3, 0.7)
    world.base = rng.normal(0, 1.5, 60) - world.effects.sum(1) / 2
    return _word(world, rng, world.effects != 0, 0.04, 0.04)


def misleading(rng):
    """Wording never points to a true pair."""
    world = _sparse(rng)
    return _word(world, rng, world.effects != 0, 0, 0.06)


def _combined(rng, kind, world=None, count=3):
    """Give helpful lessons a partner, which was idle."""
    world = world or _sparse(rng)
    true = world.effects != 0
    helpful = rng.permutation(np.flatnonzero((world.effects > 0).any(0)))
    idle = list(rng.permutation(np.flatnonzero(~true.any(0))))
    for index, j in enumerate(helpful[:count]):
        shape = kind[index % len(kind)]
        group = [j, *(idle.pop() for _ in range(2 if shape == "three" else 1))]
        test = {
            "either": lambda m, g=group: m[:, g].any(1),
            "three": lambda m, g=group: m[:, g].any(1),
            "both": lambda m, g=group: m[:, g].all(1),
            "override": lambda m, g=group: m[:, g[0]] & ~m[:, g[1]],
        }[shape]
        for task in np.flatnonzero(world.effects[:, j]):
            world.rules.append((task, world.effects[task, j], test))
            true[task, group] = True
        world.effects[:, j] = 0
        world.ruled += group
        if shape in ("either", "three"):
            world.dead.append(group)
    return _word(world, rng, true)


def duplicates(rng):
    return _combined(rng, ["either", "either", "three"])


def pairs(rng):
    return _combined(rng, ["both"])


def overrides(rng):
    return _combined(rng, ["override"])


def exact(rng):
    """A small home and a deterministic agent, with a duplicate and an override."""
    world = _sparse(rng, 20, 40, reach=(2, 4), size=(60, 60), start=30)
    world.base = np.sign(world.base) * 30
    return _combined(rng, ["either", "override"], world, 2)


def cost_only(rng):
    """Four idle lessons halve or double the agent's work, on all tasks or on three."""
    world = _sparse(rng)
    world.work, world.bill = np.zeros_like(world.effects), 0.1
    idle = rng.permutation(np.flatnonzero(~world.effects.any(0)))
    for j, (sign, reach) in zip(idle, product((1, -1), (60, 3)), strict=False):
        world.work[rng.permutation(60)[:reach], j] = sign * np.log(2)
    return _word(world, rng, (world.effects != 0) | (world.work != 0) & (world.work == 0).any(0))


def dilution(rng):
    """Every lesson takes a little from every task: 1.2 in log odds for the whole home."""
    world = _sparse(rng)
    true = world.effects != 0
    world.effects -= 0.03
    world.base, world.least = world.base + 0.6, 0.005
    return _word(world, rng, true)


def drifting(rng):
    world = sparse(rng)
    world.drift = 0.6
    return world


def small(rng):
    world = _sparse(rng, 10, 20)
    return _word(world, rng, world.effects != 0, false=0.08)


def large(rng):
    world = _sparse(rng, 500, 500)
    return _word(world, rng, world.effects != 0, false=0.005)


def idle(rng):
    """No lesson does anything, and the agent drifts."""
    world = _plain(rng, 40, 60)
    world.drift = 0.6
    return _word(world, rng, world.effects != 0)


KINDS = {
    make.__name__: make
    for make in (
        *(sparse, unworded, weak, broad, misleading, duplicates, pairs, overrides, exact),
        *(cost_only, dilution, drifting, small, large, idle),
    )
}


def make_world(kind, seed):
    return KINDS[kind](np.random.default_rng([seed, list(KINDS).index(kind)]))
