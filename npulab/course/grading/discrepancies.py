"""Where the grader's marks may differ from what the learner saw, or may not be theirs."""

from __future__ import annotations

import re
import symtable
from collections.abc import Iterator
from contextlib import suppress

from npulab.course import catalog
from npulab.course.grading.handins import Notebook
from npulab.course.grading.marks import Mark
from npulab.tools.cells import python_of

MISSING = re.compile(r"(no header|No module named|No such file or directory:|denied:) \S*[^\s.]")


def _functions_and_imports(cell: str) -> set[str]:
    with suppress(SyntaxError, ValueError, RecursionError):
        names = symtable.symtable(python_of(cell), "cell", "exec").get_symbols()
        return {name.get_name() for name in names if name.is_namespace() or name.is_imported()}
    return set()


def _code_as_prose(notebook: Notebook) -> Iterator[str]:
    """Cells that never run, although no other cell defines what they do."""
    defined = set().union(*map(_functions_and_imports, notebook.cells))
    for cell in notebook.saved.prose:
        if _functions_and_imports(cell) - defined:
            first = cell.strip().partition("\n")[0][:60]
            yield f"the cell that starts with `{first}` holds code, but is not a code cell"


def _defined_again(notebook: Notebook, exercise_id: str) -> Iterator[str]:
    exercise = catalog.get_exercise(exercise_id)
    name = re.compile(rf"^def {exercise.answer}\(", re.MULTILINE)
    cells = zip(notebook.saved.places, notebook.cells, strict=True)
    places = [place for place, cell in cells if name.search(cell)]
    if len(places) > 1:
        yield f"{places[-1]} defines {exercise.answer} again, and replaces the one in {places[-2]}"


def discrepancies(notebook: Notebook, marks: list[Mark], notes: list[str]) -> Iterator[str]:
    """What an instructor should look at before these marks go out."""
    if notebook.has_solution_markers:
        yield "it has the markers of the published solution"
    for mark in marks:
        if (shown := notebook.saved.shown.get(mark.exercise, (mark.points,))[0]) != mark.points:
            yield f"its saved check of {mark.exercise} shows {shown} marks, not {mark.points}"
    lost = [mark.exercise for mark in marks if mark.status != "passed"]
    for exercise_id in lost:
        yield from _defined_again(notebook, exercise_id)
    if lost:
        yield from _code_as_prose(notebook)
        said = [*notes, *(text for mark in marks for text in (mark.headline, *mark.remarks))]
        for found in MISSING.finditer("\n".join(said)):
            yield f"it needs a file that was not handed in: {found[0]}"
