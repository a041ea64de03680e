"""The money behind the bets on success: one bank, which lends to the likeliest lessons.

A lesson that does nothing wins no more on average than it loses, and all losses together cannot
pass what the bank holds. So the winnings of all such lessons average at most that, which is what
e-BH needs. A lesson that wins repays its loan, and the same money then backs the next.
"""

import numpy as np

from evalkit.attribution.priors import SHIFTS, Beliefs
from evalkit.attribution.record import Record
from evalkit.attribution.rounds import Floats
from evalkit.attribution.wealth import SUCCESS_SHARE, bounded_exp


def _owed(record: Record) -> float:
    """By the lessons that are still in the home."""
    return float(record.debts.sum(0) @ record.live)


def _unlent(record: Record) -> float:
    return max(SUCCESS_SHARE - _owed(record), 0)


def loans(record: Record, beliefs: Beliefs) -> Floats:
    """[sign, lesson]: what to add to the winnings at stake. The weights were tuned by simulation.

    Each is topped up in proportion to the odds of an effect, and far less on long odds.
    """
    potent, unlent = beliefs.potent.clip(0, 1 - 1e-9) * record.live, _unlent(record)
    odds = potent / (1 - potent)
    waiting = (potent * (1 - potent**4)).sum() + 0.36
    wanted = odds * (odds / 0.3).clip(max=1) ** 2 / waiting
    wanted *= 1 - 0.25 / (1 + (potent**8).sum() / 2)  # hold some back until one effect is clear

    # Where trials keep finding no lesson that decides a task, such leads are mostly false alarms.
    drought = record.counts.mean() / 1.2 / (1 + (beliefs.chance.max(0) ** 8).sum())
    broad = beliefs.kinds[SHIFTS].sum(0) / (beliefs.potent + 1e-300)
    wanted *= 0.85 * broad + 0.7 * (1 - broad) * max(1 / (1 + drought**2), 0.1)
    return np.asarray((unlent * wanted - bounded_exp(record.won)).clip(0, 0.48 * unlent))


def settle(record: Record, loans: Floats, at_stake: Floats, growth: Floats) -> None:
    """Book bets that grew winnings and loans by the log factor `growth`.

    The loans are first cut, so that the bank would last if the share `at_stake` were lost.
    """
    most, won = 0.9 * _unlent(record), bounded_exp(record.won)
    worst = float(((won + loans) * at_stake - won).clip(min=0).sum())
    lent = loans * (most / worst if worst > most else 1)
    balance = won - record.debts + (won + lent) * np.expm1(growth)
    record.debts = (-balance).clip(min=0)
    record.won = np.where(lent > 0, np.log(balance.clip(min=1e-80)), record.won + growth)


def admit(record: Record) -> None:
    """Make room in the bank for the lessons that the last round of bets did not have."""
    newcomers = (record.live & ~record.backed).sum() / record.live.sum()
    record.backed = record.live
    if newcomers:
        record.dilute(max(1 - newcomers, 0.5) * SUCCESS_SHARE / max(_owed(record), SUCCESS_SHARE))
