"""Forecast power against what simulated runs then do. python -m benchmarks.forecasts"""

import itertools
import sys

import numpy as np

from evalkit.stats.paired import compare_arms
from evalkit.stats.power import Pilot, nightly_power, power
from evalkit.stats.sample import PairedSample
from evalkit.stats.sequential import compare_so_far

# Each agent's tasks, as their chances of passing without a home.
AGENTS = {"steady": (0, 1), "flaky": (0.5,), "mixed": (0.05, 0.05, 0.5, 0.95, 0.95, 0.95)}


def simulate(agent: str, effect: float, tasks: int, pairs: int, rng) -> PairedSample:
    """The home makes enough tasks pass for certain to gain `effect` on average."""
    without = rng.choice(AGENTS[agent], tasks)
    fixed = rng.random(tasks) < effect / (1 - np.mean(AGENTS[agent]))
    task = np.arange(pairs) % tasks
    rates = np.column_stack([without, np.where(fixed, 1, without)])[task]
    success = 1.0 * (rng.random(rates.shape) < rates)
    return PairedSample(task, success, success * np.nan, np.ones(tasks), np.arange(tasks))


def gap(agent: str, effect: float, tasks: int, pairs: int, nightly: bool, draws: int = 500):
    """The mean forecast from pilots of 40 tasks run twice, and the share of runs that say helps."""
    rng = np.random.default_rng(0)
    forecast, compare = (nightly_power, compare_so_far) if nightly else (power, compare_arms)
    pilots = [Pilot.of(simulate(agent, effect, 40, 80, rng)) for _ in range(20)]
    said = np.mean([forecast(pilot, effect, tasks=tasks, trials=2 * pairs) for pilot in pilots])
    runs = (simulate(agent, effect, tasks, pairs, rng) for _ in range(draws))
    return said, np.mean([compare(run, margin=0.05).verdict == "helps" for run in runs])


def main() -> int:
    sizes = (20, 20), (40, 40), (40, 200), (100, 100), (200, 400), (500, 500)
    worst, gaps = 0.0, []
    for case in itertools.product(AGENTS, (0.05, 0.1, 0.2, 0.3), sizes, (False, True)):
        agent, effect, (tasks, pairs), nightly = case
        said, happened = gap(agent, effect, tasks, pairs, nightly)
        gaps.append(abs(said - happened))
        if gaps[-1] > worst or gaps[-1] > 0.1:
            worst = max(worst, gaps[-1])
            print(f"{case}: forecast {said:.0%}, happened {happened:.0%}", flush=True)
    print(f"{len(gaps)} cases: off by {np.mean(gaps) * 100:.1f} points, {worst * 100:.1f} at worst")
    return int(worst > 0.1)


if __name__ == "__main__":
    sys.exit(main())
