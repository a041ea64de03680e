"""Paired trials of two arms, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PairedSample:
    """One row for each pair of trials. Column 0 is the baseline."""

    task: NDArray[np.int64]  # (pairs,) indexes `value` and `group`; a task may have no pair
    success: NDArray[np.float64]  # (pairs, 2); NaN where a trial is missing
    cost: NDArray[np.float64]  # (pairs, 2); NaN where it is unknown
    value: NDArray[np.float64]  # (tasks,) dollars a success
    group: NDArray[np.int64]  # (tasks,) related tasks share a number


def numbered(groups: Iterable[str | None]) -> NDArray[np.int64]:
    """`PairedSample.group`, from each task's group. A task without one stands alone."""
    numbers: dict[object, int] = {}
    keys = (group or index for index, group in enumerate(groups))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
