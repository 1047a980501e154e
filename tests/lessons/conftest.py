"""The lesson that a test file is named after, and its solutions."""

import ast
import re
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from npulab.course import testing
from npulab.course.authoring.notebooks import code_cells, read
from npulab.course.material import installed_course
from npulab.tools.cells import inside, python_of, run_cells

ONLY_SHOWN = ("views.", "print(")


def without(source, starts):
    """The cell, with the statements that start in one of these ways left blank."""
    lines = source.split("\n")
    for statement in ast.parse(python_of(source)).body:
        first, end = statement.lineno - 1, statement.end_lineno
        if lines[first].startswith(starts):
            lines[first:end] = [""] * (end - first)
    return "\n".join(lines)


@pytest.fixture(scope="module", autouse=True)
def each_solution_read_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(testing, "Solution", lru_cache(testing.Solution))
        yield


@pytest.fixture(scope="module")
def notebook_path(request):
    name = Path(request.path.name.removeprefix("test_")).with_suffix(".ipynb")
    return installed_course().root / "notebooks" / name


@pytest.fixture(scope="module")
def lesson(request, notebook_path):
    """Its variables. nbval runs all of it, so what only shows something does not run here.

    Nor do the statements that start as in the test file's `LEFT_TO_NBVAL`.
    """
    starts = ONLY_SHOWN + getattr(request.module, "LEFT_TO_NBVAL", ())
    cells = [without(cell.source, starts) for cell in code_cells(read(notebook_path))]
    with inside(notebook_path.parent):
        return SimpleNamespace(**run_cells(cells))


@pytest.fixture(scope="module")
def shown(notebook_path):
    """Reads figures from the saved outputs, which nbval holds true. A # stands for one."""
    outputs = (output for cell in code_cells(read(notebook_path)) for output in cell.outputs)
    text = "\n".join(each.get("text") or each.data.get("text/plain", "") for each in outputs)

    def figures(words):
        found = re.search(r"(\d+(?:\.\d+)?)".join(map(re.escape, words.split("#"))), text)
        assert found, f"{notebook_path.name} does not show {words!r}"
        return [float(figure) for figure in found.groups()]

    return figures
