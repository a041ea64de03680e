from dataclasses import replace

import numpy as np
import pytest

from evalkit.attribution.check import PruneCheck
from evalkit.attribution.score import Score
from evalkit.stats.estimate import Estimate
from tests.attribution.agents import always, needing, tasks

HOME = set("abcdefgh")
EASY = {f"easy{n}": always for n in range(39)}


def check(
    rules, remove, *, covers=None, margin=0.05, cost=None, most=10**6, seed=0, specs=None, harms=""
):
    rng = np.random.default_rng(seed)
    loss = Estimate(-0.1, -0.2, 0)
    scores = {name: Score(name, "harms", "", loss, loss, None) for name in harms}
    test = PruneCheck(specs or tasks(rules, covers), scores, remove, margin=margin, rng=rng)

    def trial(key, given):
        chance = rules[key](given)
        return np.nan if chance is None else rng.random() < chance, cost(given) if cost else np.nan

    while (step := test.next()) and (most := most - len(step.tasks)) >= 0:
        pruned, current = (
            np.array([trial(key, given) for key in step.tasks], float)
            for given in (HOME - set(step.remove), HOME)
        )
        test.learn(*(pruned - current).T)
    return test.result()


def test_a_harmless_prune_passes_cheaply_and_says_what_it_could_have_seen():
    result = check(EASY, "ab", covers={"easy0": ("a",)})
    assert (result.outcome, result.loss) == ("passed", 0)
    assert result.pairs < 130
    assert -0.05 < result.bound < 0
    assert 0 < result.detectable <= 2 / 3


@pytest.mark.parametrize("covers", [None, {"fact": ("e",)}, {"fact": ("a",)}])
def test_one_lost_task_is_traced_to_its_lesson(covers):
    result = check(EASY | {"fact": needing("e")}, "abcdef", covers=covers)
    assert (result.outcome, result.dropped, result.responsible) == ("failed", ("fact",), ("e",))
    assert result.pairs < 80


def test_a_gain_elsewhere_does_not_hide_a_lost_task():
    gains = {f"up{n}": lambda given: "a" not in given for n in range(10)}
    assert check(EASY | gains | {"fact": needing("b")}, "ab").responsible == ("b",)


@pytest.mark.parametrize(
    ("needed", "gained", "covers", "responsible"),
    [
        ("a", 5, None, ()),
        ("a", 0, None, ("a",)),
        ("a", 5, {"fact": ("a",)}, ("a",)),
        ("b", 5, None, ("b",)),
    ],
)
def test_only_a_harmful_lesson_may_cost_a_task_off_its_subject(needed, gained, covers, responsible):
    gains = {f"up{n}": lambda given: "a" not in given for n in range(gained)}
    result = check(EASY | gains | {"fact": needing(needed)}, "ab", covers=covers, harms="a")
    assert (result.responsible, result.dropped) == (responsible, ("fact",))
    assert result.outcome == ("failed" if responsible else "passed")


def test_a_rise_in_cost_fails_it():
    result = check(EASY, "abc", cost=lambda given: 0.1 if "b" in given else 0.4)
    assert (result.outcome, result.responsible) == ("failed", ("b",))


def test_a_short_budget_or_a_spent_margin_is_not_a_pass():
    assert check(EASY, "a", most=50).outcome == "underpowered"
    spent = check(EASY, "a", margin=0)
    assert (spent.outcome, spent.pairs < 200) == ("underpowered", True)


def test_missing_trials_are_not_a_pass():
    rules = EASY | {"fact": lambda given: 1 if "a" in given else None}
    result = check(rules, "a", covers={"fact": ("a",)})
    assert (result.outcome, result.pairs < 500) == ("underpowered", True)


def test_a_valuable_task_weighs_more():
    rules = {"rich": lambda given: 1 if "a" in given else 0.75} | EASY
    specs = [replace(task, value=100 if task.id == "rich" else 1) for task in tasks(rules)]
    assert check(rules, "a", specs=specs).outcome == "failed"


def test_a_loss_as_large_as_the_margin_rarely_passes_and_no_loss_usually_does():
    def outcomes(loss, runs):
        rules = dict.fromkeys(EASY, lambda given: 0.9 - loss * ("a" not in given))
        return [check(rules, "a", seed=seed, most=2000).outcome for seed in range(runs)]

    assert outcomes(0.05, 40).count("passed") <= 4
    assert outcomes(0, 20).count("passed") >= 17
