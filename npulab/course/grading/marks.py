"""Marks, as the grader stores them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from npulab.course.exercise import Exercise
from npulab.course.exercises.variants import EXAMPLE
from npulab.course.report import Result

_CLAIM = "its project claims the id"


@dataclass
class Mark:
    """One learner's result in one exercise."""

    exercise: str
    status: str  # "passed", "failed", "not started" or "not graded"
    points: int
    out_of: int
    headline: str
    remarks: list[str] = field(default_factory=list)

    @property
    def lesson(self) -> str:
        return self.exercise.partition(".")[0]

    @classmethod
    def of(cls, result: Result) -> Mark:
        status = "not started" if result.not_started else "passed" if result.passed else "failed"
        remarks = [f"{label}: {remark[:2000]}" for label, remark in result.lines()]
        exercise, points = result.exercise, len(result.earned)
        return cls(exercise.id, status, points, len(exercise.marks), result.headline, remarks)

    @classmethod
    def zero(cls, exercise: Exercise, status: str, why: str) -> Mark:
        state = "fails" if status == "failed" else f"is {status}"
        first, _, rest = why.partition("\n")
        headline = f"Exercise {exercise.id} {state}: {first.rstrip('.')}."
        return cls(exercise.id, status, 0, len(exercise.marks), headline, [rest] * bool(rest))


@dataclass
class Row:
    """One learner's results."""

    student: str
    source: str
    fingerprint: str  # of the code and the settings, to tell whether a stored row still holds
    marks: list[Mark]
    problems: list[str]  # with the hand-in itself: the instructor should look at these
    notes: list[str]  # cells that failed or were stopped
    project_ids: list[str] = field(default_factory=list)  # that its project was checked under

    @property
    def total(self) -> int:
        return sum(mark.points for mark in self.marks)

    @property
    def out_of(self) -> int:
        return sum(mark.out_of for mark in self.marks)


def flag_claims(rows: Collection[Row]) -> None:
    """Notes each project whose id is not that of one student alone."""
    for row in rows:
        row.problems = [each for each in row.problems if not each.startswith(_CLAIM)]
        for claim in row.project_ids:
            others = [one.student for one in rows if one is not row and claim in one.project_ids]
            if claim == EXAMPLE or others or len(row.project_ids) > 1:
                why = f"as does that of {', '.join(others)}" if others else "among others"
                why = "which is the example's" if claim == EXAMPLE else why
                row.problems.append(f"{_CLAIM} {claim}, {why}")
