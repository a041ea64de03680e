"""Test a pruned home, whole, against the current one on trials that did not choose the prune."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.attribution.check import CheckResult, PruneCheck
from evalkit.attribution.score import Score
from evalkit.homes.edits import edited
from evalkit.homes.home import Home
from evalkit.workflows.arms import home_arm
from evalkit.workflows.comparison import Comparison
from evalkit.workflows.evidence import task_specs
from evalkit.workflows.pairs import Cell, Pairs
from evalkit.workflows.session import Session


@dataclass(frozen=True)
class Checked:
    result: CheckResult
    comparison: Comparison


class Checker:
    """Makes one check after another. The same calls later reuse the same trials."""

    def __init__(self, session: Session, scores: Mapping[str, Score], margin: float) -> None:
        self._session, self._study = session, session.study
        self._scores, self._margin = scores, margin
        self._specs = task_specs(self._study)
        self._places = {spec.key: place for place, spec in enumerate(self._specs)}
        self._used: dict[str, Counter[int]] = {}  # repeats taken, by pruned home and task

    def check(self, pruned: Home, remove: Sequence[str]) -> Checked:
        study, session = self._study, self._session
        rng = np.random.default_rng(session.seed)
        check = PruneCheck(self._specs, self._scores, remove, margin=self._margin, rng=rng)
        with session.showing("Checking the pruned home", None):
            while step := check.next():
                whole = set(step.remove) == set(remove)
                home = pruned if whole else edited(study.home, step.remove)
                changes = self._changes(home, [self._places[key] for key in step.tasks])
                if changes is None:
                    break
                check.learn(*changes)
        result, pairs = check.result(), self._pairs(pruned)
        if session.bought:
            row = {"id": session.new_block(), "agent": study.agent_id, "snapshot": study.home.id}
            found = {"outcome": result.outcome, "responsible": list(result.responsible)}
            session.note("checks", row | found | {"set_hash": study.frozen.hash, "removed": remove})
        return Checked(result, pairs.comparison(pairs.read(), spent=session.spent))

    def _pairs(self, pruned: Home) -> Pairs:
        top_k = self._study.config.top_k
        homes = {"home": self._study.home, "pruned": pruned}
        arms = [home_arm(name, home, top_k=top_k) for name, home in homes.items()]
        return Pairs(self._study, arms, plan="check")

    def _changes(self, pruned: Home, tasks: Sequence[int]) -> tuple[np.ndarray, np.ndarray] | None:
        """In success and cost, for a new pair on each task. None if the budget ends first."""
        pairs, used = self._pairs(pruned), self._used.setdefault(pruned.id, Counter())
        cells: list[Cell] = []
        for task in tasks:
            cells.append((task, used[task]))
            used[task] += 1
        pairs.buy(self._session, cells, pairs.read())
        if self._session.out_of_budget:
            return None
        blocks = pairs.read()
        rows = pairs.rows_of(blocks, cells)
        # A pair is absent only if the model changed under it; the added row stands for that.
        picked = [rows.get(cell, -1) for cell in cells]
        success, cost = (
            np.append(np.diff(values).ravel(), np.nan)[picked]
            for values in (blocks.success, blocks.cost)
        )
        return success, cost
