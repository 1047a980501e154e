"""The same notebooks in real nbgrader, by the steps in docs/grading.md."""

import csv
import shutil
import subprocess
import sys

import pytest

from npulab.course.authoring import notebooks
from npulab.course.material import write_text

pytest.importorskip("nbgrader", reason="nbgrader comes with the dev extra")


def test_generate_autograde_and_export(sample, tmp_path):
    def nbgrader(*arguments):
        command = [sys.executable, "-m", "nbgrader", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr

    def hand_in(student, start, worked):
        notebook = notebooks.read(start)
        for cell in notebook.cells:
            if cell.id in worked:
                cell.source = answers[cell.id]
            elif cell.id.startswith("check-"):
                cell.source = "pass  # an edited check must earn nothing"
        write_text(tmp_path / "submitted" / student / "week1" / name, notebooks.as_text(notebook))

    solution = sample.find("90", "solutions")
    name = solution.name
    answers = {cell.id: cell.source for cell in notebooks.read(solution).cells}
    (tmp_path / "source" / "week1").mkdir(parents=True)
    shutil.copy(solution, tmp_path / "source" / "week1")
    nbgrader("generate_assignment", "week1")
    released = tmp_path / "release" / "week1" / name
    assert "asc.muls(z_tile" not in released.read_text(encoding="utf-8")

    hand_in("ada", released, answers)
    hand_in("bo", sample.find("90", "exercises"), ["answer-90-1", "answer-90-3"])
    hand_in("cy", sample.find("90", "exercises"), [])
    nbgrader("autograde", "week1")
    nbgrader("export")
    with (tmp_path / "grades.csv").open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    assert {row["student_id"]: float(row["score"]) for row in rows} == {"ada": 9, "bo": 6, "cy": 0}
    assert {float(row["max_score"]) for row in rows} == {9}
