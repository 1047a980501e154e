"""Exercises: their definitions, checks and hints, class grading, and copying the course out."""

from npulab.course import rules
from npulab.course.catalog import get_exercise, original, use_exercises
from npulab.course.checker import evaluate
from npulab.course.exercise import Budget, Exercise, gm_bytes
from npulab.course.learner import check, debug, hint, project, try_out
from npulab.course.progress import progress
from npulab.course.report import CheckFailed, Result
from npulab.verify.cases import Case, Output
from npulab.verify.tolerances import Close, Exact, Ulps
