"""Checks and hints, on the sample lesson's exercises."""

import linecache
import re
from dataclasses import replace

import numpy as np
import pytest
from nbformat import v4

import npulab
from npulab.compat import config
from npulab.course import Budget, Case, CheckFailed, Output, evaluate, get_exercise, rules
from npulab.course.authoring.solutions import REGION, Solution
from npulab.course.checker import case_rng
from npulab.course.material import installed_course
from npulab.course.testing import assert_fails, load_answer, load_solution
from npulab.tools.cells import run_cell

pytestmark = pytest.mark.usefixtures("sample")
IDS = ["90.1", "90.2", "90.3", "90.4"]
VALUES = np.arange(512, dtype=np.float16)


@pytest.fixture
def negate_kernel(sample):
    return load_solution("90.1").negate_kernel


def variant(*cases, **changes):
    """Exercise 90.1 with other cases or settings, and without its rules."""
    exercise = replace(get_exercise("90.1"), **{"rules": ()} | changes)
    return replace(exercise, cases=lambda rng: cases) if cases else exercise


@pytest.mark.parametrize("name", IDS)
def test_a_solution_earns_every_mark(name, capsys):
    npulab.check(name, load_answer(name))
    count = len(get_exercise(name).marks)
    assert f"Exercise {name} passes: {count} of {count} marks." in capsys.readouterr().out


@pytest.mark.parametrize("name", IDS)
def test_an_untouched_exercise_is_one_line(name, capsys):
    with pytest.raises(CheckFailed, match="not started") as caught:
        npulab.check(name, load_answer(name, starter=True))
    assert capsys.readouterr().out == ""
    assert caught.value._render_traceback_() == [str(caught.value)]
    assert "\n" not in str(caught.value)


def test_a_comment_is_no_start_but_an_edit_is():
    exercise = get_exercise("90.3")
    comment = load_answer("90.3", ("tile = 128", "tile = 128  # hmm"), starter=True)
    assert evaluate(exercise, comment).not_started
    edit = load_answer("90.3", ("tile = 128", "tile = 256"), starter=True)
    assert evaluate(exercise, edit).earned == ("right", "safe")


@pytest.mark.parametrize("name", ["03.1", "07.2", "14.2", "15.2"])
@pytest.mark.parametrize("done", [0, 1])
def test_one_of_two_gaps_or_bugs_done_is_a_start(name, done):
    exercise = get_exercise(name)
    solution = Solution(installed_course().find(exercise.lesson, "solutions"))
    section = solution.sections[name]
    answer = section.answer.source
    region = list(REGION.finditer(answer))[done][0]
    own = re.sub(r"(?s) *(// )?### (BEGIN SOLUTION\n|(STARTER.*)?END SOLUTION)", "", region)
    half = replace(section, answer=v4.new_code_cell(answer.replace(region, own))).starter
    result = evaluate(exercise, solution.run(name, half)[exercise.answer])
    assert not (result.not_started or result.passed), str(result)


def test_a_kernel_redefined_in_another_cell_is_a_start():
    answer = load_answer("90.2", starter=True)
    run_cell("@asc.jit\ndef scale_kernel(x, z, n, factor):\n    pass", answer.__globals__)
    assert "no core stores `z[0]`" in str(evaluate(get_exercise("90.2"), answer))


def test_try_out_shows_the_starter_and_returns_its_run(capsys):
    run = npulab.try_out("90.2", load_answer("90.2", starter=True))
    assert [finding.kind for finding in run.findings] == ["race"]
    assert "✗ safe" in capsys.readouterr().out


def test_a_wrong_value_is_traced_to_its_tile_and_core():
    bad = "asc.muls(z_tile, x_tile, 1.0 if i == 2 and asc.get_block_idx() == 1 else -1.0, 128)"
    answer = load_answer("90.1", ("asc.muls(z_tile, x_tile, -1.0, 128)", bad))
    result = assert_fails("90.1", answer, "right", "With n = 2048: `result[768]`")
    assert "tile 2 of vector core 1" in str(result)
    assert "128 of 2,048" in str(result)


def test_a_race_is_right_but_not_safe():
    assert_fails("90.2", load_answer("90.2", starter=True), "safe", "race")


def test_a_deadlock_is_reported_as_the_cause():
    answer = load_answer("90.2", ("asc.set_flag(asc.HardEvent.V_MTE3, 0)", ""))
    assert_fails("90.2", answer, "right", "deadlock")


def test_only_forbidden_warnings_cost_a_mark():
    edit = ("    for i in", "    asc.set_flag(asc.HardEvent.V_S, 3)\n    for i in")
    assert_fails("90.1", load_answer("90.1", edit), "safe", "leftover-state")
    assert evaluate(variant(forbid=()), load_answer("90.1", edit)).passed


def test_an_exception_names_the_learners_line():
    answer = load_answer("90.1", ("x.size // 4", "x.size // cores"))
    assert_fails("90.1", answer, "right", "raises NameError: name 'cores' is not defined\n    31 |")


def test_an_input_must_stay_unchanged():
    assert_fails("90.1", load_answer("90.1", ("np.empty_like(x)", "x")), "right", "its input x")


@pytest.mark.parametrize(
    "host_code",
    [
        lambda x: -x,
        lambda x: np.negative(x),
        lambda x: -np.asarray(x),
        lambda x: np.array([-value for value in x]),
        lambda x: x.astype(np.float32),
        lambda x: np.concatenate([x]),
        lambda x: x[[0, 1]],
    ],
)
def test_host_code_gets_no_values(host_code):
    assert_fails("90.1", host_code, "right", "never its values")


def test_values_do_not_come_back_through_an_own_array(negate_kernel):
    def answer(x):
        mine, z = np.zeros(x.shape, x.dtype), np.empty_like(x)
        negate_kernel[4](x, mine, x.size // 4)
        negate_kernel[4](-mine, z, x.size // 4)  # right, if the host could read `mine`
        return z

    assert "what it works out from one is noise" in str(evaluate(variant(), answer))


def test_a_result_that_the_host_wrote_does_not_count(negate_kernel):
    def answer(x, launched):
        z = -VALUES
        negate_kernel[4](z if launched else x, np.empty_like(x), 128)
        return z

    for launched, reason in ((False, "no kernel was given"), (True, "no core stores")):
        assert reason in str(evaluate(variant(Case("it", (VALUES, launched), -VALUES)), answer))


def test_own_arrays_and_views_work_as_workspace(negate_kernel):
    def answer(x):
        work, z = np.empty((2, x.size), x.dtype), np.empty_like(x)
        negate_kernel[4](x.reshape(4, -1), work[0], x.size // 4)
        negate_kernel[4](work[0], work[1], x.size // 4)
        negate_kernel[4](work.reshape(-1)[x.size :], z, x.size // 4)
        return z

    assert evaluate(variant(), answer).passed
    assert_fails("90.1", answer, "right", "It makes 3 launches")


def test_the_host_can_clear_its_workspace_between_launches(negate_kernel):
    work = np.zeros(512, np.float16)

    def answer(x, z):
        negate_kernel[4](x, work, 128)
        work[:256] = 0
        negate_kernel[4](work, z, 128)

    case = Case("it", (VALUES, Output(512, np.float16)), np.where(VALUES < 256, 0, VALUES))
    assert evaluate(variant(case), answer).passed
    assert not work.any()


@pytest.mark.parametrize(
    "settings", [{"device": "910B4"}, {"strict": False}, {"timing_only": True}]
)
def test_an_answer_cannot_choose_its_own_settings(settings):
    def answer(x):
        with npulab.simulate(**settings):
            return load_answer("90.3")(x)

    assert_fails("90.3", answer, "right", "take `simulate` out")


def test_an_answer_cannot_choose_its_own_platform():
    def answer(x):
        config.set_platform(config.Backend.Model, config.Platform.Ascend910B4)
        return load_answer("90.3")(x)

    assert_fails("90.3", answer, "right", "take `set_platform` out")


def test_a_case_runs_on_its_own_device():
    tiny = replace(npulab.Device(), name="tiny", ub_bytes=512)
    result = evaluate(variant(Case("it", (VALUES,), -VALUES, device=tiny)), load_answer("90.1"))
    assert not result.passed
    assert "capacity" in str(result)


def test_several_outputs_dtypes_and_verifiers(negate_kernel):
    def answer(x, *, cores):
        first, second = np.empty_like(x), np.empty_like(x)
        negate_kernel[cores](x, first, x.size // cores)
        negate_kernel[cores](first, second, x.size // cores)
        return first, second

    def report(expected, **more):
        case = Case("it", (VALUES,), expected, kwargs={"cores": 2}, **more)
        return str(evaluate(variant(case), answer))

    assert "passes" in report((-VALUES, VALUES))
    assert "`result 2[1]` is 1, and must be -1" in report((-VALUES, -VALUES))
    assert "needs float32" in report((-VALUES, VALUES), dtype=np.float32)
    assert "must return its output array" in report(-VALUES)
    assert "passes" in report(lambda a, b: None if (a == -b).all() else "no")
    assert "not alike" in report(lambda a, b: None if (a == b).all() else "not alike")


def test_the_tiers_follow_the_solutions_cost():
    def earned(tiers):
        exercise = replace(get_exercise("90.3"), budget=Budget("cycles", tiers))
        return evaluate(exercise, load_answer("90.3", ("2048", "1024")))

    ratio = earned((9, 9)).cost / evaluate(get_exercise("90.3"), load_answer("90.3")).cost
    assert earned((ratio, ratio)).first_missed is None
    assert earned((ratio, ratio - 0.01)).first_missed == "faster"
    assert earned((ratio, ratio - 0.01)).passed
    missed = earned((ratio - 0.01, 1))
    assert not missed.passed
    assert npulab.views.diagnose(missed.run).verdict in missed.remarks["fast"]


def test_a_byte_budget_counts_only_the_timed_case():
    exercise = replace(get_exercise("90.3"), budget=Budget("gm_bytes"))
    assert evaluate(exercise, load_answer("90.3")).cost == 2 * 65536 * 2


def test_ready_made_rules():
    piped = evaluate(get_exercise("90.1"), load_answer("90.1")).run
    serial = evaluate(get_exercise("90.3"), load_answer("90.3")).run
    moved_bytes = 2 * 8192 * 2
    kept = [rules.max_gm_bytes(moved_bytes), rules.min_cores(4), rules.uses("muls")]
    kept += [rules.avoids("mul"), rules.overlaps("MTE2", "MTE3", 0.1)]
    assert [rule(piped) for rule in kept] == [None] * 5
    broken = [rules.max_gm_bytes(moved_bytes - 1), rules.min_cores(5), rules.uses("mul")]
    assert all(rule(piped) for rule in [*broken, rules.avoids("muls")])
    assert "for 0% of the time" in rules.overlaps("MTE2", "MTE3", 0.1)(serial)


def test_host_only_answers():
    assert_fails("90.4", lambda n, tile: n // tile, "right", "returns `2`, and should return `3`")
    assert_fails("90.4", lambda n, t: -(-n // max(t, 1)), "right", "must raise ValueError")
    inferred = replace(
        get_exercise("90.4"),
        cases=lambda rng: [Case("it", (), {"shape": (2, 3), "dtype": np.dtype("float16")})],
    )
    assert evaluate(inferred, lambda: {"shape": [2, np.int64(3)], "dtype": np.float16}).passed
    assert not evaluate(inferred, lambda: {"shape": (2, 3, 1), "dtype": np.float16}).passed
    assert not evaluate(inferred, lambda: None).passed


def test_a_private_seed_defeats_a_table_of_answers(monkeypatch):
    exercise = get_exercise("90.4")
    table = {case.args: case.expected for case in exercise.cases(case_rng(exercise))}

    def answer(n, tile):
        return table[n, tile] if tile else int("no number")

    npulab.check("90.4", answer)
    monkeypatch.setenv("NPULAB_SEED", "spring term")
    with pytest.raises(CheckFailed):
        npulab.check("90.4", answer)


def test_hints_come_one_at_a_time(capsys):
    for count in (1, 2, 3, 3):
        npulab.hint("90.3")
        assert capsys.readouterr().out.count("Hint ") == count


@pytest.mark.parametrize(
    ("name", "message"), [(90.1, "a string"), ("90.9", "lesson 90 has 90.1"), ("77.1", "lesson 77")]
)
def test_a_bad_id_names_the_cause(name, message):
    with pytest.raises(ValueError, match=message):
        npulab.check(name, print)


def test_a_result_in_place_of_the_function_names_the_cause():
    with pytest.raises(TypeError, match="the function negate itself"):
        npulab.check("90.1", VALUES)


def test_an_error_in_a_learners_module_beside_the_package_is_quoted(monkeypatch):
    file = f"{npulab.__path__[0]}-course/helper.py"
    lines = ["def negate(*_):\n", "    return 1 / 0\n"]
    monkeypatch.setitem(linecache.cache, file, (0, None, lines, file))
    namespace = {}
    exec(compile("".join(lines), file, "exec"), namespace)
    assert_fails("90.1", namespace["negate"], "right", "2 | return 1 / 0")


def test_a_check_finds_its_answer_by_name_and_says_when_there_is_none():
    namespace, name = {"npulab": npulab}, get_exercise("01.1").answer
    with pytest.raises(CheckFailed, match=f"not started: define the function `{name}`"):
        exec('npulab.check("01.1")', namespace)
    exec('npulab.check("01.1")', namespace | {name: load_answer("01.1")})
