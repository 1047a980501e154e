"""A pass is kept from the moment that it is earned, and the index leads along the core path."""

import json
import re
from pathlib import Path

import pytest
from course.handing import write

import npulab
from npulab.course import CheckFailed, catalog
from npulab.course.install.copying import update_course
from npulab.course.material import LESSON_ID, installed_course
from npulab.course.progress import CORE_PATH, PASSES, passes, progress_view
from npulab.course.testing import load_answer


def save_reports(course, **reports):
    path = course.find("90", "exercises")
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        if line := reports.get(cell["id"].replace("-", "_")):
            cell["outputs"] = [{"data": {"text/plain": f"{line}\n✓ right"}}]
    path.write_text(json.dumps(notebook), "utf-8")


def test_a_pass_is_kept_at_once_and_for_good(own_sample, monkeypatch):
    monkeypatch.chdir("solutions")
    npulab.check("90.1", load_answer("90.1"))
    monkeypatch.chdir("../exercises")
    npulab.try_out("90.2", load_answer("90.2"))
    npulab.check("90.3", load_answer("90.3"))
    for key in ("90.3", "90.4"):
        with pytest.raises(CheckFailed):
            npulab.check(key, load_answer(key, starter=True))
    save_reports(own_sample, check_90_1="Exercise 90.1 passes: 2 of 2 marks.")
    shown = progress_view(own_sample.root).plain()
    assert shown == "1 of 4 exercises pass\nNext: exercise 90.1\nPassed: 90.3."


def test_saved_passes_carry_over_once(own_sample):
    save_reports(
        own_sample,
        check_90_1="Exercise 90.1 passes: 2 of 2 marks.",
        check_90_3="Exercise 90.3 is not fast yet: 2 of 4 marks.",
        check_90_4="练习 90.4 通过了 1 分 共 1 分。",
    )
    assert passes(own_sample.root) == {"90.1", "90.4"}
    save_reports(own_sample, check_90_1="Run All has stopped before this cell.")
    assert passes(own_sample.root) == {"90.1", "90.4"}


def test_next_is_a_link_along_the_core_path(tmp_path, monkeypatch):
    update_course(tmp_path)
    monkeypatch.chdir(tmp_path / "notebooks")

    def after(*lessons, also=""):
        ids = [exercise.id for lesson in lessons for exercise in catalog.exercises_of(lesson)]
        write(tmp_path, {PASSES: "\r\n".join([*ids, also]).encode()})
        return progress_view(Path("..")).html()

    link = '<a href="../exercises/06_stable_sigmoid.ipynb"><b>Next:</b> exercise 06.2</a>'
    assert link in after("00", "01p", "01", "02", "03p", "03", also="06.1")
    assert "exercise 04.1" in after(*CORE_PATH)


def test_the_core_path_is_the_one_that_the_index_shows():
    index = (installed_course().root / "notebooks" / "index.ipynb").read_text("utf-8")
    core = "".join(row for row in index.splitlines() if "| ●" in row)
    assert re.findall(rf"/exercises/({LESSON_ID})_", core) == CORE_PATH
