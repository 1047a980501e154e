"""What people wrote and stored with each release still works. Its files are in releases/."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from course.handing import edited, grade

from npulab.course import catalog, evaluate, get_exercise
from npulab.course.grading import outputs
from npulab.course.install.copying import update_course
from npulab.course.material import installed_course
from npulab.course.progress import passes
from npulab.course.saved import CHECK_CALL
from npulab.course.testing import load_answer
from npulab.tools.cells import new_namespace, run_cell

RELEASE, LATER = (Path(__file__).parent / "releases" / name for name in ("c1defb7", "4f87a6b"))
SOLUTIONS = json.loads((RELEASE / "solution_cells.json").read_bytes())
REFUSED_BY_THE_CHIP = {"11.1", "11.2", "11.3", "13.3"}  # their tilings leave counts at 0
TOUR = "00_ai_core_tour.ipynb"


@pytest.mark.parametrize("name", SOLUTIONS)
def test_its_solutions_keep_their_marks_unless_the_chip_would_refuse_them(name):
    namespace = new_namespace()
    for cell in SOLUTIONS[name]:
        if check := CHECK_CALL.search(cell):
            exercise = get_exercise(check[1])
            result = evaluate(exercise, namespace[exercise.answer])
            if exercise.id in REFUSED_BY_THE_CHIP:
                assert result.earned == ("right",) and "portability" in result.remarks["safe"]
            else:
                assert result.earned == exercise.marks, str(result)
        else:
            run_cell(cell, namespace)


@pytest.mark.parametrize(
    ("release", "worked", "blank"),
    [
        (RELEASE, f"solutions/{TOUR}", f"exercises/{TOUR}"),
        (LATER, f"folder/exercises/{TOUR}", "blank.ipynb"),
    ],
    ids=["c1defb7", "4f87a6b"],
)
def test_its_notebooks_get_the_marks_that_it_stored(tmp_path, release, worked, blank):
    ann, bob = ((release / name).read_bytes() for name in (worked, blank))
    shutil.copy(release / "marks.json", tmp_path)
    options = ["--resume", "--csv", str(tmp_path / "marks.csv")]
    rows = grade(
        tmp_path, {f"ann/{TOUR}": ann, "ann/blank.ipynb": bob, f"bob/{TOUR}": bob}, *options
    )
    for old in outputs.read_json(release / "marks.json"):
        now = rows[old.student].marks[0]
        assert (now.status, now.points) == (old.marks[0].status, old.marks[0].points)
    tables = (folder / "marks.csv" for folder in (release, tmp_path))
    old, new = (csv.DictReader(path.read_text("utf-8-sig").splitlines()) for path in tables)
    assert set(old.fieldnames) <= set(new.fieldnames)
    assert [line["00.1"] for line in old] == [line["00.1"] for line in new]


def test_its_course_folder_is_brought_up_to_date_and_loses_no_work(tmp_path):
    for folder in ("notebooks", "exercises"):
        shutil.copytree(RELEASE / folder, tmp_path / folder)
    index, exercises = tmp_path / "notebooks" / "index.ipynb", tmp_path / "exercises" / TOUR
    index.write_bytes(edited(index.read_bytes(), last=[""]))  # as Shift+Enter and a save leave it
    work = edited(exercises.read_bytes(), ("raise NotImplementedError()", "pass"))
    exercises.write_bytes(work)
    changes = update_course(tmp_path)
    assert index in changes.updated
    assert index.read_bytes() == (installed_course().root / "notebooks/index.ipynb").read_bytes()
    assert exercises in [*changes.kept, *changes.offered]
    assert exercises.read_bytes() == work


def test_its_recorded_folder_keeps_its_language_work_and_passes(tmp_path):
    folder = shutil.copytree(LATER / "folder", tmp_path / "folder")
    changes = update_course(folder)
    assert changes.updated == [folder / "notebooks" / "index.ipynb"]
    assert "全部课程" in changes.updated[0].read_text("utf-8")
    work = (root / "exercises" / TOUR for root in (folder, LATER / "folder"))
    assert len({path.read_bytes() for path in work}) == 1
    assert passes(folder) == {"00.1"}


@pytest.mark.parametrize("key", ["04.1", "08.1"])
def test_its_definition_files_that_import_what_has_moved_load(monkeypatch, key):
    solution = load_answer(key)
    monkeypatch.setattr(catalog, "added", [RELEASE / "definitions"])
    assert catalog.definition_file(get_exercise(key)).is_relative_to(RELEASE)
    assert evaluate(get_exercise(key), solution).passed


def test_its_definition_files_load_and_know_their_starters(monkeypatch):
    solution, starter = load_answer("01.3"), load_answer("01.3", starter=True)
    monkeypatch.setenv(catalog.FOLDERS_VARIABLE, str(RELEASE / "definitions"))
    exercise = get_exercise("01.3")
    assert evaluate(exercise, solution).passed
    assert evaluate(exercise, starter).not_started
