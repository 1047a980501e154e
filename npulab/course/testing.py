"""Helpers for tests of lessons and exercises. They run notebook cells in this process."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from npulab.course.authoring.notebooks import code_cells, read
from npulab.course.authoring.solutions import Solution
from npulab.course.catalog import course_of, get_exercise
from npulab.course.checker import Result, evaluate
from npulab.course.material import installed_course
from npulab.tools.cells import inside, new_namespace, python_of, run_cell

Edit = tuple[str, str]


@lru_cache(maxsize=1)  # traces are large, and a test file needs one lesson
def load_lesson(lesson: str) -> SimpleNamespace:
    """Runs a lesson from the top and returns its variables, as the last cell leaves them.

    To save time, a cell's closing `views.…` expression is not drawn.
    """
    namespace, path = new_namespace(), installed_course().find(lesson)
    with inside(path.parent):
        for cell in code_cells(read(path)):
            source = cell.source
            last = ast.parse(python_of(source)).body[-1:]
            if last and isinstance(last[0], ast.Expr) and ast.unparse(last[0]).startswith("views."):
                source = "\n".join(source.split("\n")[: last[0].lineno - 1])
            run_cell(source, namespace)
    return SimpleNamespace(**namespace)


def _load(exercise_id: str, edits: tuple[Edit, ...], starter: bool) -> dict[str, Any]:
    exercise = get_exercise(exercise_id)
    solution = Solution(course_of(exercise).find(exercise.lesson, "solutions"))
    section = solution.sections[exercise_id]
    source = section.starter if starter else section.answer.source
    for old, new in edits:
        if old not in source:
            raise ValueError(f"the answer cell of {exercise_id} does not contain {old!r}")
        source = source.replace(old, new)
    return solution.run(exercise_id, source)


def load_solution(exercise_id: str, *edits: Edit, starter: bool = False) -> SimpleNamespace:
    """The variables of one worked exercise, or of its starter code.

    Each edit is an (old, new) pair of text, replaced everywhere in the answer cell first.
    """
    return SimpleNamespace(**_load(exercise_id, edits, starter))


def load_answer(exercise_id: str, *edits: Edit, starter: bool = False) -> Any:
    """The function that the notebook checks, out of `load_solution`. None for an empty cell."""
    return _load(exercise_id, edits, starter).get(get_exercise(exercise_id).answer)


def assert_fails(exercise_id: str, answer: Callable[..., Any], mark: str, reason: str) -> Result:
    """Asserts that `mark` is the first that the answer misses, with `reason` in the report."""
    result = evaluate(get_exercise(exercise_id), answer, allow_starter=True)
    assert result.first_missed == mark, f"expected to miss {mark!r} first:\n{result}"
    assert reason in str(result), f"expected {reason!r} in:\n{result}"
    return result
