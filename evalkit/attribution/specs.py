"""What an experiment needs to know about lessons and tasks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LessonSpec:
    id: str
    text: str
    tokens: int = 1
    token_cost: float = 0.0  # dollars that its own tokens add to a trial; 0 without a price
    pinned: bool = False
    loaded: bool = True
    in_force: bool = True  # neither marked as retired nor a hypothesis


@dataclass(frozen=True)
class TaskSpec:
    key: str  # changes whenever the task's content or grader does
    id: str
    text: str
    value: float = 1.0
    covers: tuple[str, ...] = ()
    group: str | None = None
