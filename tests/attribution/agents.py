"""Simulated agents: a rule for each task, over the set of lesson ids that a trial includes."""

import numpy as np

from evalkit.attribution.experiment import Experiment
from evalkit.attribution.specs import LessonSpec, TaskSpec


def lessons(names, **fields):
    return [LessonSpec(name, f"{name}{name}word", **{"tokens": 20, **fields}) for name in names]


def tasks(names, covers=None):
    covers = covers or {}
    return [TaskSpec(name, name, f"question{name}", covers=covers.get(name, ())) for name in names]


def start(lesson_ids, rules, covers=None, **options):
    return Experiment(lessons(lesson_ids), tasks(rules, covers), margin=0.05, **options)


def play(experiment, rules, *, cost=None, most=3000, seed=0, **options):
    """A rule gives the chance of success, or None for a lost trial. Returns the rounds."""
    rng, rounds = np.random.default_rng(seed), []
    while len(batch := experiment.plan(most - sum(map(len, rounds)), rng, **options)):
        trials = [(key, set(batch.selection(i))) for i, key in enumerate(batch.tasks)]
        chances = [rules[key](given) for key, given in trials]
        success = [None if chance is None else rng.random() < chance for chance in chances]
        rounds.append(batch.with_results(success, [cost and cost(*trial) for trial in trials]))
        experiment.learn(rounds[-1])
    return rounds


def verdicts(experiment):
    return {name: score.verdict for name, score in experiment.scores().items()}


def always(given):
    return 1


def never(given):
    return 0


def needing(*names):
    return lambda given: given.issuperset(names)


def any_of(*names):
    return lambda given: not given.isdisjoint(names)
