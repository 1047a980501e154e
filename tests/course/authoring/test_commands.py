"""`npulab author`, and the notebooks that it makes, on the sample lesson."""

import re
import subprocess
import sys

import nbformat
import pytest

from npulab.cli import main
from npulab.course import catalog, get_exercise
from npulab.course.authoring import build, notebooks
from npulab.course.authoring.notebooks import AuthoringError
from npulab.course.authoring.solutions import Solution
from npulab.course.material import write_text


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    write_text(path, text.replace(old, new))


def nbval(*arguments, folder):
    command = [sys.executable, "-m", "pytest", "-q", "--nbval-current-env", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    return done.stdout


def test_a_draft_goes_there_and_back_to_the_same_bytes(own_sample):
    for path in (own_sample.find("90"), own_sample.find("90", "solutions")):
        before = path.read_bytes()
        assert main(["author", "export", str(path), "draft.py"]) == 0
        assert main(["author", "import", "draft.py", str(path)]) == 0
        assert main(["author", "generate", "90"]) == 0
        assert path.read_bytes() == before
    assert "# copy in, wait" in own_sample.find("90").read_text(encoding="utf-8")


def test_swapped_arguments_do_not_overwrite_the_draft(own_sample, capsys):
    assert main(["author", "import", str(own_sample.find("90")), "draft.py"]) == 2
    assert "the file to read, then the file to write" in capsys.readouterr().err


def test_the_exercise_notebook_gives_nothing_away(sample):
    notebook = notebooks.read(sample.find("90", "exercises"))
    nbformat.validate(notebook)
    text = "\n".join(cell.source for cell in notebook.cells)
    for secret in ("SOLUTION", "STARTER", "Why it works", "V_MTE3", "-1.0", "2048"):
        assert secret not in text
    assert "        # YOUR CODE HERE\n        raise NotImplementedError()\n" in text
    assert "def square(x):\n    tile = 128\n    z = " in text
    assert "Binder discards" in notebook.cells[1].source
    assert text.count("# npulab.hint(") == 4
    checks = {
        cell.id: cell.metadata.nbgrader.points for cell in notebook.cells if "check-" in cell.id
    }
    assert checks == {"check-90-1": 2, "check-90-2": 2, "check-90-3": 4, "check-90-4": 1}


def test_drift_in_an_exercise_or_a_tier_is_found_and_mended(own_sample, capsys):
    baseline = catalog.baseline_file(get_exercise("90.3"))
    cost = catalog.get_baseline(get_exercise("90.3")).solution_cost
    assert main(["author", "drift"]) == 0
    for path, old, new in (
        (own_sample.find("90", "exercises"), "tile = 128", "tile = 256"),
        (baseline, str(cost), str(cost + 1)),
    ):
        replace_in(path, old, new)
        assert main(["author", "drift"]) == 1
        assert path.name in capsys.readouterr().out
        assert main(["author", "tiers", "90"]) == 0
        assert main(["author", "drift"]) == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("## Exercise 90.4", "## Task 90.4", "headings for"),
        ('npulab.check(\\"90.4\\", count_tiles)', "pass", "holds only npulab.check"),
        ('"explanation"', '"remark"', 'tag "explanation"'),
        ("scale_kernel", "negate_kernel", "redefines ['negate_kernel']"),
        ("# tile = 128", "tile = 128", "must be a comment"),
        ("        ### END SOLUTION", "", "without its partner"),
    ],
)
def test_a_broken_convention_is_named(own_sample, old, new, message):
    path = own_sample.find("90", "solutions")
    replace_in(path, old, new)
    with pytest.raises(AuthoringError, match=re.escape(message)):
        Solution(path)


def test_saved_outputs_are_the_same_each_time_and_pass_strict_nbval(own_sample):
    lesson = own_sample.find("90")
    assert main(["author", "build", "90"]) == 0
    first = lesson.read_bytes()
    build.execute(lesson)
    assert lesson.read_bytes() == first
    assert b"times as fast" in first
    assert main(["author", "drift"]) == 0
    assert re.search(
        r"^14 passed", nbval("--nbval", "notebooks", "solutions", folder=own_sample.root), re.M
    )


def test_outputs_tied_to_a_machine_are_refused():
    cell = nbformat.v4.new_code_cell()
    cell.outputs = [
        nbformat.v4.new_output("stream", name="stderr", text=f"{sys.prefix} {object()}")
    ]
    problems = " ".join(notebooks.output_problems(notebooks.assemble([cell])))
    assert all(words in problems for words in ("stderr", "at 0x", repr(sys.prefix)[-5:]))


def test_nbval_fails_untouched_exercises_and_passes_worked_ones(own_sample):
    blank = own_sample.find("90", "exercises")
    answers = {
        cell.id: cell.source for cell in notebooks.read(own_sample.find("90", "solutions")).cells
    }
    for name in ("plain", "hinted"):
        notebook = notebooks.read(blank)
        for cell in notebook.cells:
            cell.source = answers.get(cell.id, cell.source)
            if name == "hinted":
                cell.source = cell.source.replace("# npulab.hint", "npulab.hint")
        worked = notebooks.as_text(notebooks.execute(notebook, blank.parent))
        assert ("Hint 1 of 3" in worked) == (name == "hinted")
        write_text(blank.with_name(f"{name}.ipynb"), worked)

    report = nbval("--nbval-lax", "exercises", folder=own_sample.root)
    assert re.findall(r"^FAILED exercises.(\w+)", report, re.M) == ["90_sample"] * 4
    # Under CI, pytest's summary repeats each failure in full.
    assert report.partition("short test summary")[0].count("is not started") == 4
    assert re.search(r"^4 failed, 41 passed", report, re.M)
