"""Exercises: their definitions, checks and hints, class grading, and copying the course out."""

from npulab.course import rules
from npulab.course.catalog import get_exercise, original, use_exercises
from npulab.course.checker import evaluate
from npulab.course.exercise import Budget, Case, Exercise, Output, gm_bytes
from npulab.course.judges import Close, Exact, Ulps
from npulab.course.learner import check, hint, try_out
from npulab.course.progress import progress
from npulab.course.report import CheckFailed, Result

__all__ = [
    "Budget",
    "Case",
    "CheckFailed",
    "Close",
    "Exact",
    "Exercise",
    "Output",
    "Result",
    "Ulps",
    "check",
    "evaluate",
    "get_exercise",
    "gm_bytes",
    "hint",
    "original",
    "progress",
    "rules",
    "try_out",
    "use_exercises",
]
