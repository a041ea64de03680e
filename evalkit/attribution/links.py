"""Which tasks a lesson seems to be about, before any trial."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evalkit.attribution.rounds import Floats
from evalkit.attribution.specs import LessonSpec, TaskSpec
from evalkit.homes.wording import Index

TOUCHES = 0.1  # the closeness from which a task counts as being on a lesson's subject


def closeness(lessons: Sequence[LessonSpec], tasks: Sequence[TaskSpec]) -> Floats:
    """[task, lesson], from 0 to 1: TF-IDF cosine, or 1 where the task `covers` the lesson."""
    index = Index([*(lesson.text for lesson in lessons), *(task.text for task in tasks)])
    column = {lesson.id: j for j, lesson in enumerate(lessons)}
    close = np.zeros((len(tasks), len(lessons)))
    for t, task in enumerate(tasks):
        for j, cosine in index.search(task.text).items():
            if j < len(lessons):
                close[t, j] = cosine
        close[t, [column[name] for name in task.covers if name in column]] = 1
    return close


def groups_of(tasks: Sequence[TaskSpec]) -> list[list[int]]:
    """The positions of related tasks, for each group of two or more."""
    members = defaultdict(list)
    for t, task in enumerate(tasks):
        if task.group is not None:
            members[task.group].append(t)
    return [rows for rows in members.values() if len(rows) > 1]


def pointers(close: Floats, groups: list[list[int]]) -> Floats:
    """[task, lesson]: where wording points. A lesson's column sums to less than 1."""
    weight = np.minimum(close / 0.25, 1) ** 2 * (1 + close)
    for rows in groups:
        weight[rows] = np.maximum(weight[rows], 0.5 * weight[rows].mean(0))
    return weight / (weight.sum(0) + 0.7)
