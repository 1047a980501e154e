"""What a check tells: the cause first and once, the learner's line, and a step that works."""

import re

import pytest

import npulab
from npulab.course import evaluate, get_exercise
from npulab.course.authoring.solutions import Solution
from npulab.course.material import installed_course
from npulab.course.testing import load_answer
from npulab.tools.cells import inside, run_cell

SPEED = re.compile(r"µs|cycles|-bound:|overhead|Too little overlap|Idle cores")


def report(name, *edits, starter=False):
    answer = load_answer(name, *edits, starter=starter)
    return evaluate(get_exercise(name), answer, allow_starter=True)


def test_a_finding_in_a_helper_leads_with_the_learners_call():
    told = str(report("01.1", ("x_gm[i * tile :], tile)", "x_gm[i * tile :], 250)")))
    assert re.search(r"(?s)misaligned: cell \d+, line \d+.*\| copy_in\(x_queue, .*, 250\)", told)


def test_a_wrong_value_shows_its_inputs_and_the_line_that_made_it():
    told = str(report("01.1", ("asc.mul(z_tile, z_tile, z_tile, tile)", "")))
    got, x, y = map(float, re.search(r"is (\S+),.*\n.*= (\S+), .*= (\S+)\.", told).groups())
    assert "Its inputs: `x[0]` = " in told
    assert got == x - y
    assert re.search(r"called from cell \d+.*: copy_out\(z_queue", told)
    assert re.search(r"sub wrote it at cell \d+.*, line (\d+):\n +\1 \| asc.sub\(z_tile", told)


def test_a_wrong_sigmoid_names_its_input_and_a_line_of_the_step():
    told = str(report("06.1", ("80.0", "11.0")))
    assert re.search(r"`x\[\d+\]` = -1\d", told)
    assert "| asc.cast(z, wide, asc.RoundMode.CAST_RINT, n)" in told


def test_a_wrong_product_shows_its_row_and_its_column():
    told = str(report("08.2", ("a + (pair * m * k", "a + (0 * m * k")))
    assert re.search(r"`result\[1, (\d+), (\d+)\]`.*\n.*`a\[1, \1, :\]`.*`b\[1, :, \2\]`", told)
    assert "mmad wrote it" in told


def test_a_host_only_answer_is_told_the_arguments():
    assert "Its inputs: `5`, `3`, `2`." in str(report("09_2.2", starter=True))


@pytest.mark.parametrize(
    ("name", "cause"), [("01.2", "out-of-bounds"), ("12.2", "deadlock"), ("06.2", "is 0.16")]
)
def test_a_failing_starter_gets_its_first_cause_once_and_no_speed(name, cause, capsys):
    run = npulab.try_out(name, load_answer(name, starter=True))
    told, shown = capsys.readouterr().out, run._repr_mimebundle_()
    assert told.count(cause) == 1
    assert cause in told.splitlines()[1]
    assert not SPEED.search(told + shown["text/plain"])
    assert shown["text/plain"].startswith("The run that failed, with ")
    assert "npulab-finding" not in shown["text/html"]
    assert npulab.views.diagnose(run).verdict not in shown["text/html"]


def test_a_capacity_error_comes_before_its_consequences():
    told = str(report("09_1.3", ("128, 256, 128", "256, 256, 64")))
    assert told.index("capacity") < told.index("L0C") < told.index("no core stores")


def test_each_timed_shape_gets_its_cycles_and_a_verdict():
    result = report("09_1.3", ("128, 128, 128", "64, 64, 128"), starter=True)
    shapes = re.findall(r"With M = ([\d,]+), .*?: ([\d,]+) cycles\. \w.*Try", str(result))
    assert [m for m, _ in shapes] == ["256", "768"]
    assert sum(int(cycles.replace(",", "")) for _, cycles in shapes) == result.cost


def test_the_timeline_of_a_slow_answer_names_its_shape_and_keeps_its_warnings():
    shown = report("05.3", starter=True).run._repr_mimebundle_()
    assert shown["text/plain"].startswith("With n = 32,768, steps = 24: ")
    assert "bank-conflict" in shown["text/html"]


ONE_SPACER = "    s = asc.TBuf(asc.TPosition.VECCALC)\n    pipe.init_buffer(s, 256)\n"
MORE_BUFFERS = [(f"({name}_queue, 1,", f"({name}_queue, 2,") for name in "xyz"]


@pytest.mark.parametrize(
    ("name", "step", "edits"),
    [
        ("01.3", "Launch more cores", [("cores = 1", "cores = 2"), ("tile = 4096", "tile = 2048")]),
        ("02.3", "halve the tiles", [("16384", "8192"), *MORE_BUFFERS]),
        ("03.3", "Use larger tiles", None),
        ("04.3", "Share the rows among more cores", None),
        ("05.3", "Pad or offset the buffers", None),
        ("07.3", "give each instruction all rows", None),
        ("08.3", "Serve all users in one launch", None),
        ("10.3", "Fuse the launches", None),
        ("12.3", "Remove the barrier", None),
    ],
)
def test_a_slow_starter_gets_a_step_that_works(name, step, edits):
    before = report(name, starter=True)
    after = report(name, *edits, starter=True) if edits else report(name)  # the solution takes it
    assert step in before.remarks["fast"]
    assert after.cost < 0.8 * before.cost


def test_the_step_for_a_full_l0b_fits_and_works():
    name, plan = "09_1.3", [("128, 128, 128", "128, 256, 128"), ("part_k = k", "part_k = 256")]
    before = report(name, *plan, starter=True)
    advised = set(re.findall(r"`([ab][12]|co1)`", npulab.views.diagnose(before.run).mend))
    assert advised
    given = Solution(installed_course().find("09_1", "solutions")).setup[0].source
    for queue in advised:
        given = given.replace(f"init_buffer({queue}, 1,", f"init_buffer({queue}, 2,")
    answer = load_answer(name, *plan, starter=True)
    with inside(installed_course().root / "solutions"):
        run_cell(given, answer.__globals__)
    after = evaluate(get_exercise(name), answer)
    assert after.passed, str(after)
    assert after.cost < before.cost


def test_one_spacer_in_the_wrong_place_is_told_what_conflicts_still_cost():
    line = "    pipe.init_buffer(y_queue"
    told = report("05.3", (line, ONE_SPACER + line), starter=True).remarks["fast"]
    assert re.search(r"Bank conflicts: .* 2\d% of the run", told)


def test_no_step_asks_for_more_cores_than_the_task_allows():
    result = report("12.3", ("_queue, 3,", "_queue, 2,"))
    assert "more cores" in npulab.views.diagnose(result.run).mend
    assert "more cores" not in str(result)
    assert "three buffers" in str(result)


def test_two_buffers_that_miss_the_second_tier_are_told_of_a_third():
    assert "a third buffer" in report("02.3", ("_queue, 3,", "_queue, 2,")).remarks["faster"]


def test_quoted_code_stays_text():
    result = report("01.1", ("z = np.zeros_like(x)", "z = '<b>`a` **b**' + 1"))
    assert "'&lt;b&gt;`a` **b**' + 1" in result.view().html()
