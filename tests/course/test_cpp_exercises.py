"""An exercise in C++, from its draft to its marks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from course.handing import edited, grade, points, write

from npulab.ascendc.building import toolchain
from npulab.cli import main
from npulab.course import catalog, evaluate, get_exercise
from npulab.course.material import Course
from npulab.course.testing import load_answer

DEFINITION = b"""
import numpy as np
from npulab.course import Case, Exercise

def cases(rng):
    x = rng.standard_normal(256).astype(np.float16)
    yield Case("n = 256", (x,), expected=-x.astype(np.float64))

NEGATE = Exercise("91.1", "Negate", "negate", cases, ("One.", "Two.", "Three."))
"""
DRAFT = (Path(__file__).parent / "sample" / "drafts" / "cpp.txt").read_bytes()
HEADER = b"constexpr float FACTOR = -1;\n"
SLOW_TO_COMPILE = b"constexpr int Count(int n) { for (int i = 0; i < n; i++) {} return n; }\n"
SLOW_TO_COMPILE += b"static_assert(Count(1000000));\n" * 3


@pytest.fixture
def course(tmp_path, monkeypatch):
    toolchain.runtime()  # or the test is skipped
    files = {"definitions/lesson_91.py": DEFINITION, "solutions/kernels/factor.h": HEADER}
    monkeypatch.chdir(write(tmp_path, files | {"draft.py": DRAFT}))
    monkeypatch.setenv(catalog.FOLDERS_VARIABLE, str(tmp_path / "definitions"))
    for command in ("import draft.py solutions/91_cpp.ipynb", "tiers 91"):
        assert main(["author", *command.split()]) == 0
    return Course(tmp_path)


@pytest.fixture
def worked(course):
    return edited(course.find("91", "solutions").read_bytes(), ("### BEGIN SOLUTION", ""))


def test_it_is_generated_loaded_and_run_by_nbval(course):
    before = course.find("91", "solutions").read_bytes()
    for command in ("export solutions/91_cpp.ipynb d.py", "import d.py solutions/91_cpp.ipynb"):
        assert main(["author", *command.split()]) == 0
    assert main(["author", "generate"]) == 0
    assert course.find("91", "solutions").read_bytes() == before
    exercise = get_exercise("91.1")
    starter = catalog.get_baseline(exercise).starter
    assert "    NPULAB_TODO();\n    // The copy must wait.\n    DataCopy(zGm" in starter
    assert (course.root / "exercises/kernels/factor.h").read_bytes() == HEADER
    assert evaluate(exercise, load_answer("91.1")).passed
    assert (
        "`NPULAB_TODO();` on line 14"
        in evaluate(exercise, load_answer("91.1", starter=True)).not_started
    )
    left = load_answer("91.1", ("FACTOR, n);", "FACTOR, n);\n    NPULAB_TODO();"))
    assert "Delete `NPULAB_TODO();`" in str(evaluate(exercise, left))
    assert main(["author", "execute"]) == 0
    nbval = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "solutions"]
    assert subprocess.run(nbval, check=False).returncode == 0


def test_the_grader_takes_its_headers_along_and_does_not_count_builds(course, worked):
    contents = {"ada/a.ipynb": worked, "bo/b.ipynb": worked}
    contents["bo/kernels/factor.h"] = HEADER.replace(b"-1", b"1") + SLOW_TO_COMPILE
    rows = grade(course.root, contents, "--cell-seconds", "0.7")
    assert (points(rows["ada"]), rows["ada"].notes) == ([2], [])
    assert "is not right yet" in rows["bo"].marks[0].headline


def test_a_compile_error_is_the_remark_and_a_missing_header_a_problem(course, worked):
    contents = {"ada/a.ipynb": edited(worked, ("FACTOR, n", "FACTRO, n"))}
    contents["bo/b.ipynb"] = edited(worked, ("kernels/factor.h", "mine.h"))
    rows = grade(course.root, contents)
    assert (points(rows["ada"]), rows["ada"].problems) == ([0], [])
    assert re.search("does not compile.*FACTRO", rows["ada"].marks[0].remarks[0])
    assert "not handed in: no header mine.h" in rows["bo"].problems[0]


def test_with_no_compiler_the_row_is_a_problem(course, worked, monkeypatch):
    broken = write(
        course.root / "broken", {"ziglang/__init__.py": b"", "a.dist-info/METADATA": b""}
    )
    monkeypatch.syspath_prepend(broken)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(broken), *sys.path]))
    row = grade(course.root, {"ada/a.ipynb": worked})["ada"]
    assert "its C++ could not be graded. ziglang's compiler cannot start" in row.problems[0]
