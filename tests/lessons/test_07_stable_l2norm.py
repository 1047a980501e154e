"""Lesson 07's claims, and the wrong answers that its exercises must turn away."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked

from npulab.course.testing import load_answer


def test_what_overflows_an_fp16_sum_of_squares(lesson):
    below_one, fours, one_large, tiny, zeros = (row[1:] for row in lesson.trials)
    assert below_one[0] < 4096 and below_one[1:] == [pytest.approx(1, abs=0.005), None]
    assert fours[1:] == [0, "reduce_sum"]
    assert one_large[1:] == [0, "mul"]
    assert np.isinf(tiny[1]) and np.isnan(zeros[1])


def test_epsilon_and_small_squares_are_zero_in_fp16():
    assert np.float16(1e-8) == np.float16(1e-4) ** 2 == 0


def test_a_serial_sum_absorbs_its_terms_and_a_tree_does_not(lesson):
    exact = lesson.trials[0][1]
    assert lesson.serial[np.float16][-1000:].tolist() == [2048] * 1000
    assert lesson.serial[np.float32][-1] == pytest.approx(exact, rel=1e-4)
    assert lesson.tree[0] == pytest.approx(exact, rel=2e-3)


def test_the_tile_changes_the_sum_in_both_types(lesson):
    narrow, wide = np.array(lesson.by_tile)
    assert len(set(narrow[:, 0])) > 2 and len(set(wide[:, 0])) > 2
    assert narrow[:, 1].argmax() == 0
    assert narrow[:, 1].max() > 2000 * wide[:, 1].max()


def test_the_slider_starts_on_the_worst_tile(lesson):
    assert lesson.show.__defaults__ == (lesson.sizes[0], "float16")


def test_one_large_value_spoils_all_sixteen_results(lesson):
    assert lesson.spoilt.wrong.all() and not np.any(lesson.spoilt.result)
    assert "mul turns" in lesson.spoilt.run.findings[0].message


def test_fp32_fixes_all_five_and_sqrt_adds_digits(lesson):
    estimated, exact = np.array([row[1:] for row in lesson.lengths], float).T
    assert exact.tolist() == [1, 1, 1, round(np.sqrt(4.096e-5 / (4.096e-5 + 1e-8)), 5), 0]
    assert 1e-3 < np.abs(estimated - exact).max() < 1e-2


def test_fp32_absorbs_a_one_from_two_to_the_24th():
    assert np.float32(2**24 - 1) + 1 == np.float32(2**24) + 1 == 2**24


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.from_python.tobytes()
    assert not any(finding.severity == "error" for finding in lesson.cpp_run.findings)


SUM = "asc.reduce_sum(c, b, c[64:], cols)"
ROOT = "asc.sqrt(c, c, 1)\n    scale = 1.0 / c.get_value(0)"


def test_an_fp16_accumulator_fails():
    in_fp16 = """halves = b.reinterpret_cast(asc.float16)
    asc.cast(z, b, asc.RoundMode.CAST_RINT, cols)
    asc.reduce_sum(halves, z, halves[16:], cols)
    asc.cast(c, halves, asc.RoundMode.CAST_NONE, 1)"""
    answer = load_answer("07.1", (SUM, in_fp16))
    assert_fails("07.1", answer, "right", "With rows of 4,096 values from 4 to 8")


def test_squares_in_fp16_fail():
    in_fp16 = "asc.mul(z, x, x, cols); asc.cast(b, z, asc.RoundMode.CAST_NONE, cols)"
    answer = load_answer("07.1", ("asc.mul(b, a, a, cols)", in_fp16))
    assert_fails("07.1", answer, "right", "With values up to 60,000")


def test_a_missing_epsilon_fails():
    answer = load_answer("07.1", ("asc.adds(c, c, 1e-8, 1)", "pass"))
    assert_fails("07.1", answer, "right", "With a row of zeros: `result[0, 0]` is nan")


def test_an_epsilon_that_fp16_can_hold_fails():
    assert_fails("07.1", load_answer("07.1", ("1e-8", "1e-7")), "right", "where epsilon counts")


def test_an_unrefined_rsqrt_fails_only_where_accuracy_needs_more():
    answer = load_answer("07.1", (ROOT, "asc.rsqrt(c, c, 1); scale = c.get_value(0)"))
    result = assert_fails("07.1", answer, "right", "With the full accuracy")
    assert "within 0.6 ULP" in str(result)


def test_rsqrt_with_a_newton_step_passes():
    refined = """asc.rsqrt(b, c, 1)
    s, y = c.get_value(0), b.get_value(0)
    scale = y * (1.5 - 0.5 * s * y * y)"""
    assert marked("07.1", load_answer("07.1", (ROOT, refined))).first_missed is None


@pytest.mark.parametrize(("grain", "symptom"), [(16, "must be"), (128, "is nan")])
def test_dirty_padding_in_the_sum_fails(grain, symptom):
    first = "asc.cast(a, x, asc.RoundMode.CAST_NONE, cols)"
    answer = load_answer("07.1", (first, f"cols = asc.ceildiv(cols, {grain}) * {grain}; {first}"))
    assert symptom in str(assert_fails("07.1", answer, "right", "With ragged rows of 100"))


def test_an_accumulator_that_is_never_cleared():
    answer = load_answer("07.2", ("asc.duplicate(totals, 0.0, 1024)", "pass"))
    assert "uninitialized" in str(assert_fails("07.2", answer, "right", "is nan"))


def test_a_cast_that_comes_too_late():
    loop = "for start in range"
    answer = load_answer(
        "07.2", (loop, f"asc.duplicate(totals, 0.0, 1024)\n    {loop}"), starter=True
    )
    assert_fails("07.2", answer, "right", "With values near 0.0001")


def test_row_by_row_is_too_slow():
    assert_fails("07.3", load_answer("07.3", starter=True), "fast", "against a budget")


def test_a_sum_of_each_repeat_meets_the_first_budget():
    answer = load_answer(
        "07.3",
        ("asc.block_reduce_sum(eighths, x, ROWS, 64,", "asc.whole_reduce_sum(sums, x, 64, ROWS,"),
        ("asc.block_reduce_sum(sums, eighths, ROWS // 8, 64, 1, 1, 8)", "pass"),
    )
    assert_fails("07.3", answer, "faster", "budget")


def test_a_divisor_that_stays_on_the_first_row_fails():
    answer = load_answer("07.3", ("src1_rep_stride=1", "src1_rep_stride=0"))
    assert_fails("07.3", answer, "right", "`result[1, 0]`")


@pytest.mark.parametrize(
    ("exercise", "before", "guard", "reason"),
    [
        ("07.1", SUM, "asc.mins(b, b, 4e9, cols)", "4,096 times −65,504"),
        ("07.2", "asc.cast(products,", "asc.abs(pair, pair, 2048)", "products near −4e9"),
        ("07.3", "asc.brcb(", "asc.adds(sums, sums, 1e-8, ROWS)", "320 rows"),
    ],
)
def test_a_guard_that_changes_values_in_the_range_fails(exercise, before, guard, reason):
    assert_fails(exercise, load_answer(exercise, (before, f"{guard}; {before}")), "right", reason)
