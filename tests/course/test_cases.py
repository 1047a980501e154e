"""The cases tell wrong answers from right ones, whatever form either takes."""

import random

import numpy as np
import pytest

from npulab.course import evaluate, get_exercise
from npulab.course.checker import case_rng
from npulab.course.testing import assert_fails, load_answer
from scripts import mutants

# fmt: off
WRONG = [
    ("01.2", "n = 65,536", ("size = tile *", "size = share *")),
    ("01.3", "n = 8,192", (
        "    tile = min(n // cores, 8192)",
        "    cores, tile = (32, 8192) if n > 4096 else (1, 4096)",
    )),
    ("02.2", "n = 51,200", ("z_queue, 2, tile *", "z_queue, 2, n *")),
    ("04.2", "9 × 113", ("/ 32)", "/ 33)")),
    ("04.3", "512 × 9", ("rows // 64, 24", "rows % 64, 24")),
    ("04.3", "961 × 5",
        ("rows > 256", "rows > 300"),
        ("min(rows // 64, 24)", "32"),
        ("math.ceil(rows / share)", "32")),
    ("05.1", "0x40e0", ("// 32 + i", "// 32 - i")),
    ("05.3", "It launches 8 cores",
        ("pipe.init_buffer(spacer, 256)", "pass"),
        ("range(tiles)", "range(asc.get_block_idx(), tiles, 8)"),
        ("recur_kernel[1]", "recur_kernel[8]")),
    ("06.2", "one score 200 above", ("-1.0 * result.get_value(0)", "-1.0 * row.get_value(0)")),
    ("06.2", "one score 200 above", ("reduce_max", "reduce_min")),
    ("08.3", "K = 2,100", ("base_n=256, base_k=128", "base_n=16, base_k=-(-k // 16) * 16")),
    ("09_1.3", "ZeroDivisionError", ("max(1, 24 // blocks)", "24 // blocks")),
    ("10.3", "n = 794,624", ("        h_queue.free_tensor(h_tile)\n", "")),
    ("10.3", "n = 794,624", ("tile, size, asc", "tile, min(size, 48 * 8192), asc")),
    ("12.1", "8 core", ('max(core["aiv_time(us)"] for core in cores)', 'cores[0]["aiv_time(us)"]')),
    ("12.1", "8 core", ('_time(us)"] for core in cores) for', '_time(us)"] for core in cores[-1:]) for')),  # noqa: E501
    ("12.3", "n = 98,304", ("8, 4096", "8, min(x.size // 8, 8192)")),
    ("13.3", "65 × 1", ("(keys + STEP - 1) // STEP", "(keys + STEP - 2) // STEP")),
    ("13.3", "65 × 1", ("at_most(queries - first, HALF)", "at_most(keys - first, HALF)")),
    ("13.2", "16 rows of 9", ("filler = -3e38", "filler = -1000.0")),
]
# fmt: on


@pytest.mark.parametrize("row", WRONG, ids=lambda row: f"{row[0]} {row[1]}")
def test_a_tempting_wrong_answer_fails(row):
    exercise, reason, *edits = row
    assert_fails(exercise, load_answer(exercise, *edits), "right", reason)


def test_four_flag_ids_in_turn_are_too_few_for_the_most_experts():
    assert_fails("11.2", load_answer("11.2", ("// 15", "% 4")), "safe", "64 experts")


def test_spreading_the_rows_over_cores_is_not_the_one_core_task():
    rows = ("range(0, rows, tile_rows)", "range(asc.get_block_idx(), rows, 48)")
    answer = load_answer("03.3", rows, ("kernel[1]", "kernel[48]"), starter=True)
    assert_fails("03.3", answer, "right", "It launches 48 cores, and the exercise allows 1")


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
    for survivor in survivors:
        why = mutants.failure(exercise, solution, survivor.source, mutants.swept_cases(exercise))
        assert not why, survivor.change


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
    assert evaluate(get_exercise("09_1.3"), load_answer("09_1.3", edit)).passed


@pytest.mark.parametrize("name", ["05.1", "09_1.1", "09_2.2", "12.1"])
def test_another_seed_gives_other_cases_under_the_same_names(name):
    exercise = get_exercise(name)
    public, private = (list(exercise.cases(case_rng(exercise, seed))) for seed in ("", "private"))
    assert [case.args for case in public] != [case.args for case in private]
    assert [case.name for case in public] == [case.name for case in private]
