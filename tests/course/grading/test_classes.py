"""Whose work is whose: folders, zips, and what Canvas and Moodle export."""

import pytest
from course.handing import NAME, edited, hand_ins, write, zipped

from npulab.cli import main
from npulab.course import catalog
from npulab.course.grading.classes import find_hand_ins
from npulab.course.material import installed_course

COURSE = installed_course()


def read(folder, contents, **options):
    return hand_ins(write(folder, contents), **options)


def worked(lesson):
    return edited(COURSE.find(lesson, "exercises").read_bytes(), last=["tried = True"])


def test_the_teachers_exercises_are_no_learner(tmp_path, solved, blank):
    contents = {f"ann/{NAME}": solved, f"bob/{NAME}": solved, f"exercises/{NAME}": blank}
    assert list(read(tmp_path, contents)) == ["ann", "bob"]
    with pytest.raises(ValueError, match="one learner or a class"):
        read(tmp_path, {f"exercises/{NAME}": solved})
    assert list(read(tmp_path, {}, as_class=False)) == [tmp_path.name]


def test_roster_numbers_are_no_lessons(tmp_path, solved, blank):
    contents = {"01_张三.ipynb": solved, "02_李四.ipynb": blank, "03_王五.ipynb": solved}
    assert list(read(tmp_path / "same", contents)) == ["01_张三", "02_李四", "03_王五"]
    with pytest.raises(ValueError, match="one learner or a class"):
        read(tmp_path / "apart", {"01_张三.ipynb": worked("01"), "02_李四.ipynb": worked("02")})


def test_a_zip_of_several_learners_names_the_doubt(tmp_path, solved):
    members = {f"week 1/{name}/{NAME}": solved for name in ("ann", "bob", "cy")}
    (one,) = find_hand_ins([write(tmp_path, {"all.zip": zipped(members)}) / "all.zip"], False)
    assert "several learners (all.zip/week 1/ann, all.zip/week 1/bob" in one.problems[0]


def test_canvas_gives_a_learner_several_files(tmp_path):
    contents = {
        "leeann_11_901_00_ai_core_tour.ipynb": worked("00"),
        "leeann_11_902_01_vector_add-1.ipynb": worked("01"),
        "leeann_11_903_my_helper.py": b"",
        "wubo_LATE_12_904_01_vector_add.ipynb": worked("01"),
    }
    found = read(tmp_path, contents)
    assert {name: one.lessons for name, one in found.items()} == {
        "leeann": {"00", "01"},
        "wubo": {"01"},
    }
    assert list(found["leeann"].notebooks["01"].scripts) == ["my_helper.py"]


def test_canvas_may_hide_the_names(tmp_path):
    contents = {
        "anon_aB3xZ_901_first.ipynb": worked("00"),
        "anon_aB3xZ_902_second.ipynb": worked("01"),
        "LATE_anon_Qr7Tk_903_mine.ipynb": worked("01"),
    }
    found = {name: one.lessons for name, one in read(tmp_path, contents).items()}
    assert found == {"anon_aB3xZ": {"00", "01"}, "anon_Qr7Tk": {"01"}}


@pytest.mark.parametrize(
    "names",
    [
        "cs1_2023_1001_A cs1_2023_1002_B",
        "npu_2023_1001_00_ai_core_tour npu_2023_1002_01_vector_add",
        "maths_2023_1001_ann maths_2023_1002_bob physics_2024_1003_cy",
        "leeann_11_901_00_ai_core_tour leeann_11_902_01_vector_add bob",
    ],
)
def test_names_that_only_look_like_canvas_are_a_question(tmp_path, names):
    contents = {f"{name}.ipynb": worked(f"0{n}") for n, name in enumerate(names.split())}
    for as_class in (None, True):
        with pytest.raises(ValueError, match="--canvas, or --no-canvas"):
            read(tmp_path, contents, as_class=as_class)
    assert sorted(read(tmp_path, contents, canvas=False)) == sorted(names.split())
    assert len(read(tmp_path, contents, canvas=True)) == len(contents) - 1


def test_names_that_merge_nobody_stay_whole(tmp_path):
    contents = {"cs1_2023_1001_A.ipynb": worked("01"), "cs1_2024_1002_B.ipynb": worked("01")}
    assert list(read(tmp_path, contents)) == ["cs1_2023_1001_A", "cs1_2024_1002_B"]


@pytest.mark.parametrize("names", ["01_ann_hw 02_bob_hw", "01_vector_add 02_bob"])
def test_notebooks_that_may_be_one_learners_are_a_question(tmp_path, names):
    with pytest.raises(ValueError, match="one learner or a class"):
        read(tmp_path, {f"{name}.ipynb": worked(name[:2]) for name in names.split()})


def test_an_export_that_is_still_zipped_is_flagged(tmp_path):
    members = {"ann_11_901_a.ipynb": worked("00"), "bob_12_902_b.ipynb": worked("01")}
    (one,) = find_hand_ins([write(tmp_path, {"all.zip": zipped(members)}) / "all.zip"], False)
    assert "several learners (ann_11, bob_12)" in one.problems[0]


def test_moodle_gives_a_learner_several_folders(tmp_path, solved):
    contents = {
        f"Ann Lee_101_assignsubmission_file_/{NAME}": solved,
        "Ann Lee_101_assignsubmission_onlinetext_/onlinetext.html": b"<p>Here it is.</p>",
        f"张三_102_assignsubmission_file_{NAME}": solved,
    }
    found = read(tmp_path, contents)
    assert list(found) == ["Ann Lee", "张三"]
    assert all(one.lessons == {"90"} and not one.problems for one in found.values())


def test_the_solutions_beside_lost_work_earn_nothing(tmp_path, solved, published):
    contents = {f"{name}/solutions/{NAME}": published for name in ("cut", "missing")}
    for one in read(tmp_path, contents | {f"cut/exercises/{NAME}": solved[:500]}).values():
        assert not one.notebooks
        assert "only the published" in one.ambiguous["90"]


def test_a_scratch_notebook_is_no_rival(tmp_path, solved):
    calls = ['import npulab\nnpulab.hint("90.1")', 'npulab.check("90.1", negate)']
    contents = {NAME: solved, "Untitled.ipynb": edited(b'{"cells": []}', last=calls)}
    (one,) = read(tmp_path, contents).values()
    assert one.notebooks["90"].path.name == NAME


def test_a_lesson_handed_in_for_its_exercises_is_named(tmp_path, sample):
    contents = {f"ann/{NAME}": sample.find("90").read_bytes()}
    assert "is the lesson, and not its exercises" in read(tmp_path, contents)["ann"].problems[0]


@pytest.mark.parametrize("inside", ["", "exercises"])
def test_a_copy_of_the_course_is_measured_against_all_of_it(tmp_path, capsys, inside):
    assert main(["init", str(tmp_path), "--solutions"]) == 0
    tour = COURSE.find("00", "solutions")
    own = {f"exercises/{tour.name}": tour.read_bytes().replace(b"### BEGIN SOLUTION", b"")}
    assert main(["grade", str(write(tmp_path, own | {"exercises/mine/a.py": b""}) / inside)]) == 0
    count = sum(len(catalog.exercises_of(lesson)) for lesson in catalog.lessons())
    shown = capsys.readouterr().out
    assert f"{len(catalog.exercises_of('00'))} of {count} exercises pass" in shown
    assert "Next: Start on exercise 01p.1, which goes with notebooks/01_" in shown
    assert "Problem" not in shown
