"""The cases tell wrong answers from right ones, whatever form either takes."""

import random

import numpy as np
import pytest
from lessons.kit import cases_of, marked

from npulab.course import evaluate, get_exercise
from npulab.course.checker import case_rng
from npulab.course.testing import assert_fails, load_answer
from scripts import mutants


@pytest.mark.parametrize(
    "name", ["01.2", "02.2", "03.1", "03.2", "03.3", "04.2", "05.1", "08.1", "09_2.2", "12.1"]
)
def test_a_mutant_that_passes_is_right_over_the_whole_range(name):
    exercise = get_exercise(name)
    solution, own = mutants.solution_of(exercise), mutants.cases_of(exercise)
    every = list(mutants.mutants_of(exercise, solution))
    sample = random.Random(name).sample(every, 8)
    survivors = [m for m in sample if not mutants.failure(exercise, solution, m.source, own)]
    assert len(survivors) < len(sample)
    swept = mutants.swept_cases(exercise)
    for survivor in survivors:
        assert not mutants.failure(exercise, solution, survivor.source, swept), survivor.change


@pytest.mark.parametrize(
    "line",
    [
        "x = np.ascontiguousarray(x)",
        "x = np.asarray(x)",
        "x = np.array(x)",
        "x = np.copy(x)",
        "x = x.copy()",
        "x = x.flatten()",
        "x = x.astype(x.dtype, copy=False)",
        "x = x.astype(np.float16)",
        "x = np.ravel(x[None])",
        "x = np.asarray(x)[:].copy()",
        "assert x.flags.c_contiguous and x.strides == (2,)",
        "assert isinstance(x, np.ndarray)",
        "print(x, f'{x}', np.shape(x))",
    ],
)
def test_harmless_host_code_passes(line):
    start = "def squared_error(x, y):\n"
    result = evaluate(get_exercise("01.1"), load_answer("01.1", (start, f"{start}    {line}\n")))
    assert result.passed, str(result)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("10.1", ("return h, z", "return [h, z]")),
        ("01.1", ("return z", "return z.copy()")),
        ("01.1", ("return z", "return z.astype(x.dtype)")),
        ("01.1", ("return z", "return np.array(z[: len(x)])")),
        ("07.2", ("return z", "return z.copy()")),
        ("09_2.2", ("return order", "return [list(pair) for pair in order]")),
        ("09_2.2", ("return order", "return np.array(order)")),
        ("09_2.2", ("return order", "return tuple(order)")),
    ],
)
def test_an_equivalent_return_form_passes(name, edit):
    result = evaluate(get_exercise(name), load_answer(name, edit))
    assert result.passed, str(result)


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ([("asc.mul(z_tile, z_tile, z_tile, tile)", ""), ("return z", "return z * z")],
         "no kernel was given"),
        ([("return z", "z *= 2\n    return z")], "is noise"),
        ([("return z", "return np.maximum(z, 0)")], "no kernel was given"),
        ([("    z = np.z", "    x = np.asarray(x) + 0.5\n    z = np.z")], "is noise"),
        ([("    z = np.z", "    w = np.zeros(99999, x.dtype)\n    w[: x.size] = x\n    z = np.z"),
          ("](x, y", "](w, y")], "never its values"),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on the noise
def test_the_host_can_compute_nothing_from_its_side_of_an_array(edits, reason):
    assert_fails("01.1", load_answer("01.1", *edits), "right", reason)


def test_atomic_adds_into_an_array_that_nobody_cleared_are_uninitialized():
    answer, empty = load_answer("09_1.3", ("np.zeros(", "np.empty(")), np.empty
    reports = {str(assert_fails("09_1.3", answer, "right", "c was never cleared")) for _ in "ab"}
    assert len(reports) == 1
    assert "300: uninitialized: " in reports.pop().splitlines()[1]
    assert np.empty is empty


def test_an_empty_array_that_the_host_then_clears_takes_atomic_adds():
    edit = ("np.zeros((m, n), np.float32)", "np.empty((m, n), np.float32)\n    c[:] = 0")
    split_k = cases_of("09_1.3")[:1]
    assert "safe" in marked("09_1.3", load_answer("09_1.3", edit), split_k).earned


@pytest.mark.parametrize("name", ["05.1", "09_1.1", "09_2.2", "12.1"])
def test_another_seed_gives_other_cases_under_the_same_names(name):
    exercise = get_exercise(name)
    public, private = (list(exercise.cases(case_rng(exercise, seed))) for seed in ("", "private"))
    assert [case.args for case in public] != [case.args for case in private]
    assert [case.name for case in public] == [case.name for case in private]
