"""helpers.py has one source, and reaches every place where a notebook runs."""

import ast
import inspect

import pytest
from course.handing import grade, points

from npulab.course.authoring.notebooks import code_cells, read
from npulab.course.install.copying import update_course
from npulab.course.material import installed_course
from npulab.tools.cells import inside, python_of, run_cells

COURSE = installed_course()


@pytest.mark.parametrize("folder", ["notebooks", "exercises", "solutions"])
def test_each_folder_of_a_learner_has_the_one_source(tmp_path, folder):
    update_course(tmp_path, solutions=True)
    with inside(tmp_path / folder):
        source = inspect.getsource(run_cells(["import helpers"])["helpers"])
    assert source == (COURSE.root / "solutions/helpers.py").read_text(encoding="utf-8")


def test_a_notebook_that_is_handed_in_alone_can_import_them(tmp_path):
    solution = COURSE.find("01", "solutions")
    assert b"from helpers import" in solution.read_bytes()
    (row,) = grade(tmp_path, {f"ann/{solution.name}": solution.read_bytes()}).values()
    assert points(row) == [2, 2, 4]


def functions(source):
    """Each function's code, without its docstring."""
    found = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    for node in found:
        node.body = node.body[bool(ast.get_docstring(node)) :]
    return {node.name: ast.unparse(node) for node in found}


@pytest.mark.parametrize("lesson", ["01", "03", "06b"])
def test_a_helper_is_the_code_that_its_lesson_teaches(lesson):
    sections = (COURSE.root / "solutions/helpers.py").read_text("utf-8").split("\n# Lesson ")
    (section,) = (text for text in sections if text.startswith(lesson))
    cells = code_cells(read(COURSE.find(lesson)))
    taught = functions("\n".join(python_of(cell.source) for cell in cells))
    shared = functions(f"# {section}")
    assert shared and shared == {name: taught.get(name) for name in shared}
