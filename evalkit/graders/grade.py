"""The outcome of grading one reply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grade:
    success: bool | None  # None: the grader itself failed, which is missing data
    detail: str = ""
    cost: float | None = 0.0  # what a judge was billed
    lost: int = 0  # its attempts that may have been billed too, but gave no reply
