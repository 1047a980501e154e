"""What a check says in a notebook is what `npulab grade` gives for it."""

import json
import random
from types import SimpleNamespace

import nbformat
import pytest
from course.handing import FULL, NAME, edited, grade, points
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient

import npulab
from npulab.course import evaluate, get_exercise, learner, limits
from npulab.course.authoring.solutions import Solution
from npulab.course.material import installed_course
from npulab.course.saved import read_saved
from npulab.course.testing import load_answer

WRONG = {"90.1": ("-1.0", "1.0"), "90.2": ("factor, n", "2.0, n"), "90.3": ("2048", "256")}
WRONG["90.4"] = ("+ tile - 1", "")


def ways_to_work(section):
    """Each is the cells of one exercise, as someone might leave them."""
    name, key, starter = section.exercise.answer, section.exercise.id, section.starter
    right = section.answer.source.replace("### BEGIN SOLUTION", "")
    wrong, check = right.replace(*WRONG[key]), f'npulab.check("{key}", {name})'
    own = right.replace(f"def {name}(", f"def my_{name}(")
    ranked = f'runs = [npulab.try_out("{key}", f) for f in [{name}]]\nruns[0] and runs[0].cycles'
    return [
        [right, check],
        [wrong, check],
        [starter, check],
        [f"# to do\n\n{starter}  # later", check],
        [starter, own, f'npulab.check("{key}", my_{name})'],
        [starter, own, f'npulab.check("{key}", lambda *args: my_{name}(*args))'],
        [starter, check, right, check],
        [right, check, starter],
        [right, starter, check],
        [right, f"{ranked}\n{check}"],
        [f"%%time\n{right}", f"%time {check}"],
        [
            f"%%capture\n{wrong}",
            f"from npulab import check as verify\nverify({key!r}, {name})  # {check}",
        ],
        [f"%%writefile {name}.py\n{right}", f"%run -i {name}.py", check],
        [f"{right}\n1 / 0", "import os\n%env SOMETHING=1", f"{check}\ndel {name}"],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_however_a_notebook_is_edited_the_grader_gives_what_it_showed(sample, tmp_path, seed):
    solution = Solution(sample.find("90", "solutions"))
    cells = [cell.source for cell in solution.setup]
    order = random.Random(0).sample(range(16), 16)  # between them, the seeds take every way
    for place, section in enumerate(solution.sections.values()):
        ways = ways_to_work(section)
        cells += ways[order[4 * seed + place] % len(ways)]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(
        notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}
    ).execute()
    content = json.dumps(notebook).encode()
    shown = {key: marks[0] for key, marks in read_saved(content).shown.items()}
    assert any(shown.values())
    row = grade(tmp_path, {f"ada/{NAME}": content})["ada"]
    assert points(row) == [shown.get(mark.exercise, 0) for mark in row.marks]


def test_an_edit_outside_the_answers_cell_is_a_start(tmp_path):
    def exercises(lesson, *edits):
        return edited(installed_course().find(lesson, "exercises").read_bytes(), *edits)

    stride = ("t.repeat_stride, order", "(t.width * size).ceildiv(32), order")
    block = ("BLOCK, HALF = 128, 64", "BLOCK, HALF = 32, 16")
    contents = {"ada/4.ipynb": exercises("04", stride), "ada/13.ipynb": exercises("13", block)}
    row = grade(tmp_path, contents, "--learner")["class"]
    earned = {mark.exercise: mark.points for mark in row.marks if mark.status != "not started"}
    assert (earned["04.2"], earned["13.3"]) == (2, 3)
    assert "04.3" not in earned


def test_a_tile_may_be_picked_by_trying_it_out(tmp_path, solved):
    pick = """
def with_tile(tile):
    return lambda x: square(x, tile)

best = min((128, 2048), key=lambda tile: npulab.try_out("90.3", with_tile(tile)).cycles)
npulab.check("90.3", with_tile(best))"""
    edits = [("def square(x)", "def square(x, tile=128)"), ("tile = 2048", "")]
    row = grade(tmp_path, {"ada.ipynb": edited(solved, *edits, last=[pick])}, "--class")["ada"]
    assert (points(row), row.notes, row.problems) == (FULL, [], [])


def test_a_check_may_stand_above_the_answer_that_it_names(sample, tmp_path, blank):
    right = Solution(sample.find("90", "solutions")).sections["90.1"].answer.source
    own = right.replace("def negate(", "def mine(").replace("### BEGIN SOLUTION", "")
    notebook = edited(blank, ('check("90.1", negate)', 'check("90.1", mine)'), last=[own])
    row = grade(tmp_path, {f"ada/{NAME}": notebook})["ada"]
    assert (points(row), row.problems) == ([2, 0, 0, 0], [])


@pytest.mark.usefixtures("sample")
def test_trying_out_the_starter_says_what_its_check_does(capsys):
    assert npulab.try_out("90.3", load_answer("90.3", starter=True)).cycles
    shown = capsys.readouterr().out
    assert shown.startswith("Exercise 90.3 is not started")
    assert "against a budget" in shown
    assert "of 4 marks" not in shown


@pytest.mark.parametrize("slow", ["This check", "The cell `tune()`", "This notebook", ""])
def test_what_comes_near_a_time_limit_is_warned_of(sample, monkeypatch, capsys, slow):
    clock, shell, watch = [0.0], InteractiveShell(), limits.Stopwatch()
    monkeypatch.setattr(limits, "time", SimpleNamespace(process_time=lambda: clock[0]))
    monkeypatch.setattr(learner, "stopwatch", watch)
    watch.watch(shell)
    right = load_answer("90.1")

    def spend(seconds):
        clock[0] += seconds

    def answer(x):
        spend(25 if slow == "This check" else 0.1)
        return right(x)

    shell.user_ns |= {"spend": spend, "tune": lambda: spend(11 if "cell" in slow else 1)}
    shell.run_cell("tune()")
    for number in range(25 if slow == "This notebook" else 2):
        shell.run_cell(f"spend(9)  # {number}")
    npulab.check("90.1", answer)
    shown = capsys.readouterr().out
    assert f"! warning · {slow} takes" in shown if slow else "warning" not in shown


def test_where_the_marks_could_differ_the_row_is_flagged(sample, tmp_path, solved, published):
    as_prose = json.loads(solved)
    next(cell for cell in as_prose["cells"] if cell["cell_type"] == "code")["cell_type"] = (
        "markdown"
    )
    starter = Solution(sample.find("90", "solutions")).sections["90.1"].starter
    call = 'npulab.check("90.1", negate)'
    unsaved = json.loads(edited(solved, ("-1.0", "GONE")))
    report = {"data": {"text/plain": ["Exercise 90.1 passes: 2 of 2 marks.\n", "✓ right"]}}
    next(cell for cell in unsaved["cells"] if cell["source"] == call)["outputs"] = [report]
    contents = {
        "prose.ipynb": json.dumps(as_prose).encode(),
        "pasted.ipynb": edited(solved, (call, f"{starter}\n{call}")),
        "deleted.ipynb": json.dumps(unsaved).encode(),
        "copied.ipynb": published,
        "raises.ipynb": edited(solved, ("def negate(", "print(gone)\ndef negate(")),
    }
    rows = grade(tmp_path, contents)
    assert points(rows["copied"]) == FULL
    for student, words in {
        "prose": "`import numpy as np` holds code, but is not a code cell",
        "pasted": "the 2nd code cell under Exercise 90.1 defines negate again, and replaces the",
        "deleted": "its saved check of 90.1 shows 2 marks, not 0",
        "copied": "the published solution",
        "raises": "NameError: name 'gone' is not defined; the rest of that cell was graded",
    }.items():
        assert words in "".join(rows[student].problems)


@pytest.mark.usefixtures("sample")
def test_a_stub_left_below_an_answer_is_to_be_deleted():
    left = load_answer("90.1", ("### END SOLUTION", "raise NotImplementedError()"))
    result = evaluate(get_exercise("90.1"), left)
    assert not result.not_started
    assert "Delete `raise NotImplementedError()` on line 20" in str(result)
