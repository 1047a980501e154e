"""Lesson 07's claims, and the wrong answers that its exercises must turn away."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked

from npulab import views
from npulab.course.testing import load_answer
from npulab.machine import timeline


def test_the_three_sums_and_the_broadcast(lesson):
    assert [row[1:3] for row in lesson.sums] == [[64, 8], [8, 64], [1, 512]]
    assert lesson.blocks.tolist() == np.arange(8).repeat(8).tolist()
    for step, results, cycles in (
        ("each_block", 64, 1),
        ("each_repeat", 8, 7),
        ("everything", 1, 7),
    ):
        _, run = lesson.apply(getattr(lesson, step), lesson.ones, results)
        (record,) = (
            r for r in run.launches[0].records() if r.op.endswith("reduce_sum") and r.writes
        )
        assert record.cycles == 8 * cycles


def test_what_overflows_an_fp16_sum_of_squares(lesson):
    below_one, fours, one_large, tiny, zeros = (row[1:] for row in lesson.trials)
    assert below_one[0] < 4096 and below_one[1:] == [pytest.approx(1, abs=0.005), None]
    assert fours[1:] == [0, "reduce_sum"]
    assert one_large[1:] == [0, "mul"]
    assert np.isinf(tiny[1]) and np.isnan(zeros[1])


def test_epsilon_and_small_squares_are_zero_in_fp16():
    assert np.float16(1e-8) == np.float16(1e-4) ** 2 == 0


def test_a_serial_sum_stalls_and_a_tree_does_not(lesson):
    exact = lesson.trials[0][1]
    assert lesson.serial[np.float16][-1000:].tolist() == [2048] * 1000
    assert lesson.serial[np.float32][-1] == pytest.approx(exact, rel=1e-4)
    assert lesson.tree[0] == pytest.approx(exact, rel=2e-3)


def test_the_tile_changes_the_sum_in_both_types(lesson):
    narrow, wide = np.array(lesson.by_tile)
    assert len(set(narrow[:, 0])) > 2 and len(set(wide[:, 0])) > 2
    assert narrow[:, 1].argmax() == 0
    assert narrow[:, 1].max() > 2000 * wide[:, 1].max()


def test_one_newton_step_squares_the_error_and_two_reach_the_limit(lesson):
    errors = {name: error for name, error, _ in lesson.roots}
    assert errors["estimate"] == pytest.approx(3e-3, rel=0.2)
    assert errors["one_step"] == pytest.approx(1.5 * errors["estimate"] ** 2, rel=0.05)
    assert errors["two_steps"] < 2e-7


def test_sqrt_and_div_beats_a_newton_step_on_both_counts(lesson):
    estimate, one_step, _, sqrt_and_div = lesson.roots
    assert sqrt_and_div[1] < one_step[1]
    assert estimate[2] < sqrt_and_div[2] < one_step[2]


def test_padding_gives_a_wrong_sum_and_then_nan(lesson):
    assert (lesson.padded[100], lesson.padded[112]) == (7, 7 * 13)
    assert np.isnan(lesson.padded[128])
    assert [finding.kind for finding in lesson.padded_run.findings] == ["uninitialized"]
    assert not lesson.apply(lesson.everything, lesson.seven, 1, 112)[1].findings


def test_streaming_is_wrong_and_two_passes_are_right(lesson):
    assert np.linalg.norm(lesson.streamed) > 2
    wide = lesson.long_x.astype(np.float64)
    np.testing.assert_allclose(lesson.long_z, wide / np.linalg.norm(wide), rtol=1e-6)
    assert all(finding.severity != "error" for finding in lesson.long_run.findings)


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.long_z.tobytes()
    assert {f.kind for f in lesson.cpp_run.findings} == {f.kind for f in lesson.long_run.findings}


def test_the_first_core_waits_longest_and_the_second_pass_hits_l2(lesson):
    def waited(core):
        stalls = timeline.stalls(core)
        return sum(s.end - s.start for s in stalls if s.reason == "cross-core")

    first, *_, last = lesson.long_run.launches[0].cores
    assert waited(first) > 2 * waited(last)
    assert views.measure(lesson.long_run).l2_hit_rate == pytest.approx(0.5, abs=0.02)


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
