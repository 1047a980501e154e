"""Each student's project is graded on their own variant, and an id belongs to one student."""

import csv

from course.handing import edited, grade, points

from npulab.course.exercises.variants import variant_of
from npulab.course.material import installed_course
from scripts import project

NAME = "18_project.ipynb"
SOLVED, BLANK = (installed_course().find("18", f).read_bytes() for f in ("solutions", "exercises"))


def hand_in(claims, solves):
    edits = project.edits(variant_of(solves)) if solves else []
    return edited(SOLVED, *edits, ('"example"', repr(claims)), ("### BEGIN SOLUTION", ""))


def test_a_class_hands_in_its_projects(tmp_path):
    notebooks = {
        "an": hand_in("20270001", solves="20270001"),
        "bo": hand_in("20270002", solves="20270001"),
        "chen": hand_in(" 20270001", solves="20270001"),
        "dai": hand_in("example", solves=None),
        "en": edited(BLANK, ('"example"', '"=20270005"'), last=["x = 1"]),
    }
    contents = {f"{student}/{NAME}": content for student, content in notebooks.items()}
    rows = grade(tmp_path, contents, "--csv", str(tmp_path / "marks.csv"))
    assert [sum(points(row)) for row in rows.values()] == [10, 0, 10, 0, 0]
    assert {mark.status for mark in rows["en"].marks} == {"not started"}
    flags = {name: [p for p in row.problems if "claims" in p] for name, row in rows.items()}
    assert flags == {
        "an": ["its project claims the id 20270001, as does that of chen"],
        "bo": [],
        "chen": ["its project claims the id 20270001, as does that of an"],
        "dai": ["its project claims the id example, which is the example's"],
        "en": [],
    }
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        sheet = list(csv.DictReader(file))
    assert [row["project_id"] for row in sheet[:2]] == ["20270001", "20270002"]
    assert "chen" in sheet[0]["problem"]
