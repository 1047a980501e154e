"""What must hold for each lesson and exercise that is found, whoever wrote it."""

import re

import pytest

from npulab.course import catalog, evaluate
from npulab.course.authoring import build, notebooks
from npulab.course.material import installed_course
from npulab.course.testing import load_answer

COURSE = installed_course()
EXERCISES = [found for lesson in catalog.lessons() for found in catalog.exercises_of(lesson)]
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def each(*folders):
    paths = [path for folder in folders for path in COURSE.notebooks(folder)]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


each_exercise = pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.id)


def test_each_set_of_exercises_has_definitions_and_a_solution_and_each_lesson_has_a_set():
    assert list(COURSE.lessons("solutions")) == catalog.lessons()
    names = [path.name for path in COURSE.notebooks("solutions")]
    assert [path.name for path in COURSE.notebooks("exercises")] == names
    first_parts = [path for lesson, path in COURSE.lessons().items() if lesson[-1].isdigit()]
    assert {path.name for path in first_parts} <= set(names)


@each("solutions")
def test_generated_files_have_not_drifted(path):
    assert build.drift(path, measure=False) == [], "run `npulab author build`"


@each_exercise
def test_the_solution_alone_earns_full_marks_and_sets_the_tiers(exercise):
    # nbval checks the solution under the public seed, so here it gets an instructor's own.
    result = evaluate(exercise, load_answer(exercise.id), seed="private")
    assert result.earned == exercise.marks, str(result)
    assert result.cost == catalog.get_baseline(exercise).solution_cost, "run `npulab author build`"


@each_exercise
def test_the_untouched_exercise_is_not_started(exercise):
    result = evaluate(exercise, load_answer(exercise.id, starter=True))
    assert result.not_started, str(result)
    assert result.earned == ()


@each("notebooks", "solutions")
def test_it_is_saved_with_clean_outputs(path):
    notebook = notebooks.read(path)
    assert all(cell.execution_count for cell in notebooks.code_cells(notebook) if cell.source)
    assert notebooks.output_problems(notebook) == []


@each("notebooks", "exercises", "solutions")
def test_its_relative_links_lead_somewhere(path):
    prose = [cell.source for cell in notebooks.read(path).cells if cell.cell_type == "markdown"]
    text = re.sub(r"```.*?```|`[^`]*`", "", "\n".join(prose), flags=re.DOTALL)
    # A learner's copy has the notebooks and the manual, and solutions only on request.
    folders = {"notebooks", "exercises", "docs", path.parent.name}
    for link in LINK.findall(text):
        target = (path.parent / link).resolve()
        assert target.exists(), link
        assert target.relative_to(COURSE.root).parts[0] in folders, f"{link} is not copied out"
