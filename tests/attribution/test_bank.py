import numpy as np
import pytest

from evalkit.attribution import bank
from evalkit.attribution.record import Record
from evalkit.attribution.wealth import SUCCESS_SHARE
from tests.attribution.agents import play, start


def record_of(names):
    record = Record(names, ["t"])
    record.live[:] = record.backed[:] = True
    return record


def test_the_worst_run_of_luck_cannot_break_the_bank():
    rng, record = np.random.default_rng(0), record_of("abcdef")
    record.won[0, :3] = np.log([0.01, 0.5, 30])
    for _ in range(200):
        at_stake = rng.uniform(0, 0.999, (2, 6))
        bank.settle(record, rng.uniform(0, 2, (2, 6)), at_stake, np.log1p(-at_stake))
        assert record.debts.sum() <= SUCCESS_SHARE + 1e-12
    assert record.debts.sum() == pytest.approx(SUCCESS_SHARE)


@pytest.mark.parametrize(("won", "debt"), [(1e-80, 0.0), (1e-80, 0.3), (0.05, 0.0), (4.0, 0.0)])
def test_a_fair_bet_leaves_the_mean_balance_as_it_was(won, debt):
    balances = []
    for factor in (0.4, 1.6):
        record, every = record_of("a"), np.ones((2, 1))
        record.won[:], record.debts[:] = np.log(won), debt
        bank.settle(record, 0.5 * every, 0.6 * every, np.log(factor) * every)
        balances.append(np.exp(record.won) - record.debts)
    assert (balances[0] < balances[1]).all()
    assert np.mean(balances) == pytest.approx(won - debt)


def test_a_new_lesson_finds_money_in_a_bank_that_was_empty():
    record = record_of("abcd")
    record.debts[0, :3], record.backed[3] = SUCCESS_SHARE / 3, False
    record.won[1, 0] = np.log(8)
    bank.admit(record)
    assert record.debts.sum() == pytest.approx(0.75 * SUCCESS_SHARE)
    assert np.exp(record.won[1, 0]) == pytest.approx(6)


def test_an_experiment_on_pure_noise_stays_within_the_bank():
    rules = dict.fromkeys("stuvwx", lambda given: 0.5)
    experiment = start("abcdefgh", rules)
    play(experiment, rules, most=600)
    assert 0.1 < Record.from_bytes(experiment.state()).debts.sum() <= SUCCESS_SHARE
