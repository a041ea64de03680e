"""Which trials to buy next: those expected to settle the most for each dollar."""

import numpy as np

from evalkit.attribution.findings import CLEARED, Findings
from evalkit.attribution.rounds import Flags, Floats, Ints

SPARSE, EVEN, DENSE = 0.15, 0.5, 0.85
P = dict(
    c=2.0, decay=0.6, side=0.05, broad=1.0, clear=1.0, probe=0.6, boost=2.0, size=40, explore=0.0
)


def choose(
    findings: Findings, count: int, wanted: Flags, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Up to `count` tasks, with each lesson's chance of inclusion. None if no question is open."""
    interest = _interest(findings, wanted)
    gain = _gain(findings, interest, wanted)
    if not gain.any():
        return np.zeros(0, int), np.zeros((0, len(wanted)))
    # A second trial of a task is planned without the first one's result, so it is worth less.
    fading = 1 / (1 + np.arange(count) * P["decay"] / np.sqrt(1 + findings.counts[:, None] / 16))
    offers = (gain * rng.uniform(0.95, 1.05, len(gain)))[:, None] * fading
    best = np.argsort(-offers, axis=None)[:count]
    tasks = rng.permutation(best[offers.flat[best] > 0] // count)
    chances = np.empty((len(tasks), len(wanted)))
    for task in np.unique(tasks):
        rows = tasks == task
        chances[rows] = _chances(findings, int(task), int(rows.sum()), interest[task], rng)
    return tasks, chances * findings.live


def _interest(findings: Findings, wanted: Flags) -> Floats:
    """[task, sign, lesson]: the worth of one nat of evidence."""
    chance = findings.beliefs.chance
    unsettled = findings.unsettled & wanted
    need = np.log(findings.bar / (findings.strength + 1e-9)).clip(1, 7)
    # A likely lead takes trials to prove and an unlikely one few to dismiss.
    leads = chance.sum((1, 2), keepdims=True, where=unsettled).clip(max=1)
    interest = chance * unsettled * (1 + P["boost"] / need) / (P["c"] + leads * need)
    unproven = (findings.doubt[0] > CLEARED) | findings.found.any(0)
    interest *= np.where(unproven, 1, 0.1)

    # Which tasks a settled lesson moves matters less, and only while it is in real doubt.
    doubtful = (chance > 0.15) & (chance < 0.95) & findings.settled
    doubtful |= (chance < 0.95) & findings.half_known
    return np.asarray(interest + P["side"] * chance * (doubtful & wanted))


def _gain(findings: Findings, interest: Floats, wanted: Flags) -> Floats:
    evidence, counts = findings.evidence, findings.counts
    unsettled = findings.unsettled & wanted
    gain = (interest * evidence.growth).sum((1, 2))

    # Small effects on every task show best where the outcome is least sure.
    broad = findings.parts[1].sum(0)
    share = (1 + (broad[findings.live] > 4).sum()) / (10 + findings.live.sum())
    likely = (share * broad / (1 - share + share * broad) * unsettled).sum()
    gain += P["broad"] * likely * 0.02 * evidence.noise * (4 * evidence.noise) ** 2 / 6

    # To bound a mean over all tasks, try those that add the most to its variance.
    variance = evidence.success[:, 1] * evidence.values[:, None] ** 2
    variance += np.nan_to_num(evidence.cost[:, 1])
    vague = unsettled & ((findings.doubt[1] > CLEARED).any(0) | findings.found.any(0))
    shares = variance[:, vague] / (variance[:, vague].sum(0) + 1e-300)
    gain += P["clear"] * 0.02 * shares.sum(1) / (counts + 1)

    costly = unsettled & (findings.parts[2] >= 3)
    leads = np.exp(evidence.record.wealth[:, -1][:, costly].clip(max=30), dtype=float)
    gain += 0.05 * (leads / leads.sum(0)).sum(1)

    for task in findings.unclear:
        gain[task] += 0.005 * wanted[findings.fits[task].model.movers].any()
    if (wanted & findings.live).any():
        gain += 0.002 * (counts < findings.least_trials)

    bills = np.array([fit.work.bill for fit in findings.fits])
    if bills.any():
        typical = bills[bills > 0].mean()
        gain /= np.where(bills > 0, bills / typical, 1) + 0.5
    gain *= (counts + 1) / (counts + 1 + evidence.record.lost)
    return np.where(findings.given_up | (gain < 1e-7), 0, gain)


def _chances(
    findings: Findings, task: int, count: int, interest: Floats, rng: np.random.Generator
) -> Floats:
    model = findings.fits[task].model
    chances = np.repeat(_densities(findings, task, count, rng)[:, None], interest.shape[1], 1)

    # A lesson that decides most tasks would hide the others half of the time.
    strong = np.abs(findings.success[0]) - 2 * findings.success[1] > 0.12
    chances[:, strong & findings.helps], chances[:, strong & findings.harms] = DENSE, SPARSE

    by_cell = (interest[:, None] * model.growth).sum((0, 2)) + 1e-12
    for i, j in enumerate(model.members):
        chances[:, j] = EVEN
        if findings.settled[j] and task not in findings.unclear and j in model.movers:
            present = by_cell @ (np.arange(len(by_cell)) >> i & 1) / by_cell.sum()
            chances[:, j] = round(min(max(0.5 + 1.5 * (present - 0.5), SPARSE), DENSE), 2)
    return chances


def _densities(findings: Findings, task: int, count: int, rng: np.random.Generator) -> Floats:
    """Half of the lessons, unless the task then nearly always passes, or nearly always fails.

    Fewer reveal duplicates that cover for each other, and more reveal lessons that need each other.
    """
    model = findings.fits[task].model
    if not 4 <= len(model.success) or 0.2 < model.success.mean() < 0.8:
        return np.full(count, EVEN)
    return rng.choice([SPARSE, EVEN, DENSE], count, p=[0.25, 0.55, 0.2])


def within(chances: Floats, tokens: Floats, limit: int, priority: Floats) -> Floats:
    """Lower the chances until a draw rarely passes `limit` tokens, sparing the likeliest lessons.

    A mask is never drawn again to fit, since the bets rely on the stated chances.
    """
    low, high = np.zeros((len(chances), 1)), np.full((len(chances), 1), 1e6)
    for _ in range(30):
        scale = np.sqrt((low + 1e-3) * high)
        tried = np.minimum(chances, (scale * priority).clip(min=0.01))
        most = tried @ tokens + 3.5 * np.sqrt((tried * (1 - tried)) @ tokens**2)
        fits = (most <= limit)[:, None]
        low, high = np.where(fits, scale, low), np.where(fits, high, scale)
    return np.minimum(chances, (low * priority).clip(min=0.01))
