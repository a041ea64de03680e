"""How often a call passes its `--budget`, when costs vary and dear trials are also slow ones.

Simulated trials, 64 at a time, go through the real budget. python -m benchmarks.budgets
"""

import heapq
import random
from statistics import mean

from evalkit.runner.budget import Budget

CONCURRENCY = 64


class FixedReserve(Budget):
    """What could be done by one who knew the costs' distribution, and so had nothing to learn."""

    reserve = 0.0


def share_spent(seed: int, sigma: float, dollars: float, earlier: int = 0, kind=Budget) -> float:
    """Trials cost a dollar on average, and `earlier` of them are in the store."""
    rng, budget = random.Random(seed), kind(dollars)

    def draw() -> float:
        return rng.lognormvariate(-(sigma**2) / 2, sigma)

    if earlier:
        costs = sorted(draw() for _ in range(earlier))
        budget.dearest, budget.seen = costs[int(0.99 * (earlier - 1))], earlier
    clock = 0.0
    flying: list[tuple[float, float]] = []
    while True:
        if len(flying) < CONCURRENCY and budget.allows(2, len(flying)):
            for cost in (draw(), draw()):
                heapq.heappush(flying, (clock + 0.25 + cost, cost))
        elif flying:
            clock, cost = heapq.heappop(flying)
            budget.charge(cost)
        else:
            return budget.known / dollars


def main() -> None:
    print("sigma  budget in trials  earlier trials  passed it  mean share spent")
    for sigma in (0.3, 1.0):
        for dollars, earlier in ((20, 0), (100, 0), (1000, 0), (20, 300), (100, 300)):
            shares = [share_spent(seed, sigma, dollars, earlier) for seed in range(1000)]
            over = mean(share > 1 for share in shares)
            print(f"{sigma:5} {dollars:17} {earlier:15} {over:10.1%} {mean(shares):17.0%}")
    print("\nA budget of 20 at sigma 1, with a fixed reserve for each trial")
    for reserve in (3, 4, 5):
        FixedReserve.reserve = reserve
        shares = [share_spent(seed, 1.0, 20, kind=FixedReserve) for seed in range(1000)]
        print(f"${reserve}: passed {mean(s > 1 for s in shares):.1%}, spent {mean(shares):.0%}")


if __name__ == "__main__":
    main()
