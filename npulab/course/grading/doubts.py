"""Where the grader's marks may differ from what the learner saw, or may not be theirs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from npulab.course import catalog
from npulab.course.cells import python_of
from npulab.course.grading.handins import Notebook
from npulab.course.grading.marks import Mark


def _functions_and_imports(cell: str) -> set[str]:
    names = set()
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.parse(python_of(cell)).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                names |= {alias.asname or alias.name for alias in node.names}
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.add(node.name)
    return names


def _code_as_prose(notebook: Notebook) -> Iterator[str]:
    """Cells that never run, although no other cell defines what they do."""
    defined = set().union(*map(_functions_and_imports, notebook.cells))
    for cell in notebook.prose:
        if _functions_and_imports(cell) - defined:
            first = cell.strip().partition("\n")[0][:60]
            yield f"the cell that starts with `{first}` holds code, but is not a code cell"


def _defined_again(notebook: Notebook, exercise_id: str) -> Iterator[str]:
    exercise = catalog.get_exercise(exercise_id)
    name = re.compile(rf"^def {exercise.answer}\(", re.MULTILINE)
    places = [number for number, cell in enumerate(notebook.cells, 1) if name.search(cell)]
    if len(places) > 1:
        yield (
            f"code cell {places[-1]} defines {exercise.answer} again, "
            f"and replaces the one in code cell {places[-2]}"
        )


def doubts(notebook: Notebook, marks: list[Mark]) -> Iterator[str]:
    """What an instructor should look at before these marks go out."""
    if notebook.has_solution_markers:
        yield "it has the markers of the published solution"
    for mark in marks:
        if (shown := notebook.shown.get(mark.exercise, 0)) > mark.points:
            yield f"its saved check of {mark.exercise} shows {shown} marks, not {mark.points}"
    lost = [mark.exercise for mark in marks if mark.status != "passed"]
    for exercise_id in lost:
        yield from _defined_again(notebook, exercise_id)
    if lost:
        yield from _code_as_prose(notebook)
