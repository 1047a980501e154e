"""What an exercise is: its cases, its rules, its budget and its hints."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from npulab.course.material import LESSON_ID
from npulab.profile.metrics import measure
from npulab.runtime import Run
from npulab.runtime.findings import WARNING_KINDS
from npulab.verify.cases import Case, Rule
from npulab.verify.tolerances import Exact, Judge

EXERCISE_ID = re.compile(rf"{LESSON_ID}\.\d+")

# Sizes in place of an exercise's own, with which scripts/mutants.py sweeps the task's whole range.
Sizes = Sequence[Any]


def gm_bytes(run: Run) -> int:
    """The bytes that a run's copies read from GM and write to it, whether or not L2 has them."""
    return measure(run).gm_bytes


@dataclass(frozen=True)
class Budget:
    """Two limits on the timed cases' sum, as multiples of what the worked solution needs."""

    unit: Literal["cycles", "gm_bytes"] = "cycles"
    tiers: tuple[float, float] = (1.2, 1.03)
    # What to try after a slow run, where the task rules out the general advice. None keeps that.
    step: Callable[[Run], str | None] | None = None
    # The solution's cost, where each student has a variant. By default it is the baseline's.
    solution_cost: Callable[[], int] | None = None

    def __post_init__(self) -> None:
        if self.unit not in ("cycles", "gm_bytes"):
            raise ValueError(f'a budget is in "cycles" or "gm_bytes", not {self.unit!r}')
        if len(self.tiers) != 2 or not self.tiers[0] >= self.tiers[1] >= 1:
            raise ValueError(f"tiers must be (first, second), first >= second >= 1: {self.tiers}")

    def measure(self, run: Run) -> int:
        return run.cycles if self.unit == "cycles" else gm_bytes(run)


@dataclass(frozen=True)
class Exercise:
    """One exercise. Any instance at the top level of a `lesson_*.py` definition file is found."""

    id: str  # "01.2" or "09_1.3": the lesson, a dot, a number
    title: str
    answer: str  # the name of the function that the notebook checks
    cases: Callable[[np.random.Generator], Iterable[Case]]
    hints: tuple[str, str, str]
    judge: Judge | tuple[Judge, ...] = field(default_factory=Exact)
    forbid: Sequence[str] = ()  # kinds of warning that cost the "safe" mark, as errors do
    rules: Sequence[Rule] = ()
    budget: Budget | None = None
    host_only: bool = False  # the answer is host code: it takes and returns plain values
    # Which inputs a report shows for a wrong element, in einsum's letters: "ik,kj->ij" for a
    # product, "ik->ij" for a function of a row. By default, those at the element's own index.
    depends: str = ""

    def __post_init__(self) -> None:
        if not EXERCISE_ID.fullmatch(self.id):
            raise ValueError(f'an exercise id looks like "01.2" or "09_1.3", not {self.id!r}')
        if isinstance(self.hints, str) or len(self.hints) != 3:
            raise ValueError(f"exercise {self.id} needs three hints")
        if unknown := set(self.forbid) - WARNING_KINDS - {"core-overlap"}:
            raise ValueError(f"exercise {self.id} forbids {sorted(unknown)}: no such warning")
        if self.depends and not re.fullmatch(r"[a-z]*(,[a-z]*)*->[a-z]*", self.depends):
            raise ValueError(f'exercise {self.id}: depends must look like "ik,kj->ij"')
        if self.host_only and (self.budget or self.rules or self.forbid):
            raise ValueError(f"exercise {self.id} is host code, so it has no run to limit")

    @property
    def lesson(self) -> str:
        return self.id.partition(".")[0]

    @property
    def marks(self) -> tuple[str, ...]:
        """The marks on offer. Each is one point, and needs the ones before it."""
        if self.host_only:
            return ("right",)
        return ("right", "safe", "fast", "faster") if self.budget else ("right", "safe")
