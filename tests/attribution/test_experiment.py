import io
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from evalkit.attribution.evidence import Evidence
from evalkit.attribution.experiment import Experiment
from evalkit.attribution.forecasts import forecast
from evalkit.attribution.record import Record
from evalkit.attribution.rounds import Round
from evalkit.attribution.wealth import cost_bets, discoveries, success_bets
from evalkit.errors import InputError
from tests.attribution.agents import always, any_of, lessons, needing, play, start, tasks, verdicts

RULES = {"one": needing("a"), "two": any_of("b", "c"), "three": needing("d", "e"), "easy": always}
NOISY = {key: lambda given, rule=rule: 0.1 + 0.8 * rule(given) for key, rule in RULES.items()}


@pytest.fixture(scope="module")
def history():
    experiment = start("abcdef", RULES)
    return play(experiment, RULES), experiment.state()


@pytest.fixture(params=["restored", "replayed"])
def after_edit(request, history):
    def resume(lesson_ids, rules=RULES):
        rounds, state = history
        if request.param == "restored":
            return start(lesson_ids, rules, state=state)
        experiment = start(lesson_ids, rules)
        for batch in rounds:
            experiment.learn(batch)
        return experiment

    return resume


def test_live_replayed_and_restored_experiments_agree_exactly():
    live, resumed = start("abcdef", RULES), start("abcdef", RULES)
    for batch in play(live, NOISY, most=200, cost=lambda task, given: 0.1 + len(given) / 100):
        resumed = start("abcdef", RULES, state=resumed.state())
        resumed.learn(batch)
    assert resumed.scores() == live.scores()
    assert (resumed.trials, resumed.rounds) == (200, live.rounds)


def test_rewording_a_lesson_reopens_it_alone(after_edit):
    experiment = after_edit("fedcbA")
    found = verdicts(experiment)
    assert (found["A"], found["d"], found["e"]) == ("undecided", "helps", "helps")
    assert {found["b"], found["c"]} == {"helps", "redundant"}
    rounds = play(experiment, RULES | {"one": needing("A")}, seed=1)
    assert verdicts(experiment)["A"] == "helps"
    assert sum(map(len, rounds)) < 80


def test_editing_a_task_loses_only_what_it_showed(after_edit):
    rules = {("new" if key == "one" else key): rule for key, rule in RULES.items()}
    experiment = after_edit("abcdef", rules)
    found = verdicts(experiment)
    assert (found["a"], found["b"], found["d"]) == ("undecided", "helps", "helps")
    assert sum(map(len, play(experiment, rules, seed=1))) < 60
    assert [verdicts(experiment)[name] for name in "ac"] == ["helps", "redundant"]


def test_a_lesson_is_not_redundant_once_its_partner_has_gone(after_edit):
    assert verdicts(after_edit("acdef"))["c"] == "helps"


def test_half_of_a_pair_stops_helping_once_the_other_half_has_gone(after_edit):
    found = verdicts(after_edit("abcdf"))
    assert (found["a"], found["d"] == "helps") == ("helps", False)


def test_half_of_a_pair_is_not_dismissed_when_the_other_half_is_reworded(after_edit):
    experiment = after_edit("abcdEf")
    assert verdicts(experiment)["d"] == "undecided"
    play(experiment, RULES | {"three": needing("d", "E")}, seed=1)
    assert (verdicts(experiment)["d"], experiment.scores()["d"].needs) == ("helps", ("E",))


def test_evidence_comes_back_with_a_lesson(history):
    pruned = start("abdef", RULES, state=history[1])
    pruned.scores()
    assert verdicts(start("abcdef", RULES, state=pruned.state()))["c"] == "redundant"


def test_fixed_selections_prove_nothing():
    experiment, masks = start("ab", {"t": None}), np.repeat([[True, True], [False, False]], 50, 0)
    chances, unknown = (100 * masks).astype(np.uint8), np.full(100, np.nan)
    experiment.learn(Round(("a", "b"), ("t",) * 100, chances, masks, masks[:, 0] * 1.0, unknown))
    assert verdicts(experiment) == {"a": "undecided", "b": "undecided"}
    play(experiment, {"t": needing("b")})
    assert verdicts(experiment) == {"a": "untested", "b": "helps"}


def test_random_outages_only_slow_it_down():
    rng = np.random.default_rng(0)
    flaky = {k: lambda g, r=r: None if rng.random() < 0.2 else r(g) for k, r in RULES.items()}
    experiment = start("abcdef", RULES)
    play(experiment, flaky)
    assert [verdicts(experiment)[name] for name in "acf"] == ["helps", "redundant", "untested"]


def test_a_lesson_whose_failures_go_missing_is_not_called_helpful():
    rng = np.random.default_rng(0)

    def rule(given):
        passed = rng.random() < 0.4
        return None if "a" in given and not passed else passed

    experiment = start("ab", {"t": rule})
    play(experiment, {"t": rule}, most=600)
    score = experiment.scores()["a"]
    assert (score.verdict, "missing" in score.reason) == ("undecided", True)


def test_a_task_that_always_goes_missing_is_given_up():
    rules = RULES | {"broken": lambda given: None}
    experiment = start("abcdef", rules)
    rounds = play(experiment, rules)
    assert sum(batch.tasks.count("broken") for batch in rounds) < 30
    assert sum(map(len, rounds)) < 1000
    assert verdicts(experiment)["a"] == "helps"
    assert verdicts(experiment)["f"] == "undecided"  # it might move that task


def test_a_task_that_goes_missing_without_one_lesson_is_not_bought_for_ever():
    rules = RULES | {"fussy": lambda given: 1 if "f" in given else None}
    experiment = start("abcdef", rules)
    rounds = play(experiment, rules)
    assert sum(map(len, rounds)) < 1000
    assert sum(batch.tasks.count("fussy") for batch in rounds) < 150
    score = experiment.scores()["f"]
    assert (score.verdict, score.remaining, verdicts(experiment)["a"]) == ("undecided", 0, "helps")


def test_an_early_interval_allows_for_the_untried_tasks_on_a_lessons_subject():
    rules = {f"a{n}": needing("a") for n in range(12)}
    covers = dict.fromkeys(rules, ("a",))
    for name, n in product("bcdefghijkl", range(2)):
        rules[f"{name}{n}"] = lambda given, name=name: 0.9 if name in given else 0.5
        covers[f"{name}{n}"] = (name,)
    for seed in range(5):
        experiment = start("abcdefghijkl", rules, covers)
        play(experiment, rules, most=60, seed=seed)
        success = experiment.scores()["a"].success
        assert success.low < 12 / 34 < success.high


def test_the_forecast_for_a_new_lesson_is_of_the_right_size():
    experiment = start("abcdef", RULES)
    play(experiment, RULES)
    grown = start("abcdefg", RULES, state=experiment.state())
    forecast = grown.scores()["g"].remaining
    assert 1 / 8 < forecast / sum(map(len, play(grown, RULES))) < 8


def test_spending_on_one_lesson_costs_less():
    whole, part = start("abcdef", RULES), start("abcdef", RULES)
    play(whole, RULES)
    play(part, RULES, only=["a"])
    assert verdicts(part)["a"] == "helps"
    assert part.trials < whole.trials


def test_draws_follow_their_chances_and_keep_to_a_token_limit():
    names = [f"l{n}" for n in range(200)]
    rules = {"fact": needing("l7"), "easy": always}
    specs = tasks(rules, {"fact": ("l7",)})
    experiment = Experiment(lessons(names), specs, margin=0.05, max_tokens=800)
    rounds = play(experiment, rules, most=200)
    masks, chances = (np.concatenate([getattr(r, n) for r in rounds]) for n in ("masks", "chances"))
    assert (masks.sum(1) * 20 <= 800).mean() > 0.99
    assert masks.mean() == pytest.approx(chances.mean() / 100, abs=0.005)
    assert verdicts(experiment)["l7"] == "helps"


def test_a_round_fills_the_runner_but_not_past_the_limit():
    experiment, rng = start("abcdef", RULES), np.random.default_rng(0)
    assert [len(experiment.plan(n, rng, concurrency=32)) for n in (0, 3, 100)] == [0, 3, 32]


def test_a_home_that_loads_nothing_has_no_questions():
    home = [replace(lesson, loaded=False) for lesson in lessons("ab")]
    assert not play(Experiment(home, tasks(RULES), margin=0.05), RULES)


def test_damaged_or_foreign_state_is_refused(history):
    newer = io.BytesIO()
    np.savez(newer, version=999)
    for state in (b"", b"nonsense", history[1][:-200], newer.getvalue()):
        with pytest.raises(InputError, match="saved evidence"):
            start("ab", RULES, state=state)


def test_every_bet_is_fair_when_the_lesson_changes_nothing():
    rng = np.random.default_rng(0)
    chances, rest = rng.uniform(0.01, 0.99, (2, 50, 4))
    success, rates = rng.random(50), rng.uniform(0.01, 0.99, (2, 50, 2, 4))
    saving = rng.uniform(-1, 1, (50, 2, 4))
    for bets in (
        lambda masks: success_bets(masks, chances, success, rates, rest),
        lambda masks: cost_bets(masks, chances, saving),
    ):
        including, without = bets(np.ones((50, 4), bool)), bets(np.zeros((50, 4), bool))
        assert min(including.min(), without.min()) > 0
        assert without + chances[:, None, None] * (including - without) == pytest.approx(1)


def test_no_forecast_for_a_lesson_depends_on_its_own_draw():
    experiment, rng = start("abcdef", NOISY), np.random.default_rng(0)
    play(experiment, NOISY, most=200)
    evidence = Evidence(lessons("abcdef"), tasks(NOISY), Record.from_bytes(experiment.state()))
    assert any(fit.model.members for fit in evidence.fit_all())
    asked = evidence, evidence.believe(), rng.integers(4, size=60), rng.uniform(0.1, 0.9, (60, 6))
    masks = rng.random((60, 6)) < 0.5
    for j in range(6):
        flipped = masks ^ (np.arange(6) == j)
        for before, after in zip(forecast(*asked, masks), forecast(*asked, flipped), strict=True):
            assert before[..., j] == pytest.approx(after[..., j])


def test_the_bar_falls_with_each_claim():
    assert not discoveries(np.array([150.0, 60, 1]), 10)[0].any()
    assert discoveries(np.array([150.0, 110, 60]), 10)[0].tolist() == [True, True, False]
