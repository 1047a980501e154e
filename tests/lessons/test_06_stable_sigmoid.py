"""Lesson 06's claims, and the wrong answers that its exercises must turn away."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked
from ops.kit import kinds

from npulab.course.testing import load_answer, load_solution
from npulab.views import floats


def worst_ulps(lesson, z):
    return floats.ulp_error(z, lesson.exact).max()


def test_every_finite_input_is_tried(lesson):
    assert np.unique(lesson.x.view(np.uint16)).size == 63_488
    assert np.isfinite(lesson.x).all()


def test_one_over_gives_false_zeros_and_no_nan(lesson):
    assert not np.isnan(lesson.z_one).any()
    assert lesson.lost.size == 714
    assert (f"{lesson.lost[0]:.2f}", f"{lesson.lost[-1]:.2f}") == ("-17.33", "-11.09")
    assert worst_ulps(lesson, lesson.z_one) > 200
    absolute = np.abs(lesson.z_one - lesson.exact)
    assert absolute[lesson.x < -11].max() < absolute[np.abs(lesson.x) < 1].max() / 10


def test_exp_over_is_the_one_that_gives_nan(lesson):
    assert np.isnan(lesson.z_exp).sum() == 12_916
    for run in (lesson.run_one, lesson.run_exp):
        assert run.findings[0].kind == "overflow"
        assert "exp turns" in run.findings[0].message


def test_the_limits_of_exp(lesson):
    assert round(lesson.limits["float16"], 3) == 11.086
    assert round(lesson.limits["float32"], 1) == 88.7


def test_the_stable_form_is_within_two_ulps_and_no_better_in_absolute_error(lesson):
    assert 1 < worst_ulps(lesson, lesson.z_stable) < 2
    assert not kinds(lesson.run_stable)
    stable, naive = (np.abs(z - lesson.exact).max() for z in (lesson.z_stable, lesson.z_one))
    assert stable > 0.9 * naive
    assert max(lesson.vector_us, key=lesson.vector_us.get) == "stable"


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.z_stable.tobytes()
    assert not kinds(lesson.cpp_run)


def test_a_few_ordinary_values_show_no_fault(lesson):
    exact = 1 / (1 + np.exp(-lesson.few[::4].astype(float)))
    for _, *results in lesson.tried:
        np.testing.assert_allclose(results, exact, rtol=2e-3)


def test_saturation_hides_the_overflow(lesson):
    z, _ = lesson.apply(lesson.exp_over, lesson.x, saturate=True)
    assert not np.isnan(z).any()
    z, _ = lesson.apply(lesson.one_over, lesson.x, saturate=True)
    assert (z[lesson.x < -12] == np.float16(1 / 65504)).all()


def test_flush_to_zero_undoes_the_stable_form(lesson):
    z, _ = lesson.apply(lesson.stable, lesson.x, flush_to_zero=True)
    assert lesson.false_zeros(z).size > 714


def test_the_widget_runs_with_every_form(lesson):
    for form in (lesson.one_over, lesson.exp_over, lesson.stable):
        assert form.__name__ in lesson.show(form, saturate=True, flush_to_zero=True)[0].plain()


def test_a_cast_avoids_the_cancellation(lesson):
    assert lesson.elu_errors["narrow"].max() > 1000
    assert lesson.elu_errors["widened"].max() <= 1


def test_bf16_is_computed_by_way_of_fp32(lesson):
    assert floats.ulp_error(lesson.from_bf16, np.expm1(lesson.in_bf16.astype(float))).max() <= 0.51


def test_a_clamp_keeps_the_log_finite_and_changes_it(lesson):
    assert lesson.logs["plain_log"][3] == -np.inf
    assert -10 < lesson.logs["clamped_log"][3] < -9
    assert round(-np.logaddexp(0, -float(lesson.scores[3]))) == -20


def test_rescaling_survives_ftz_and_daz(lesson):
    (_, *plain), (_, *rescaled) = lesson.roots
    assert plain == pytest.approx([0.002, 0, 0], rel=0.01)
    assert rescaled == pytest.approx([0.002] * 3, rel=0.001)
    assert np.isinf(lesson.apply(lesson.rescaled, np.ones(16, np.float16), 1)[0]).all()


def test_the_polynomial_is_good_near_zero_only_and_slower(lesson):
    (_, _, _, exp_us), (_, near, far, polynomial_us) = lesson.exps
    assert near < 1 and far > 1000
    assert polynomial_us > 1.5 * exp_us


def answer_with(exercise_id, step):
    """The exercise's own kernel, with another Compute step."""
    kernel = load_solution(exercise_id).elementwise

    def answer(x):
        z = np.empty_like(x)
        kernel[4](x, z, x.size, step)
        return z

    return answer


@pytest.mark.parametrize(
    ("form", "reason", "value"),
    [
        ("exp_over", "With x from 12 to 60,000: overflow", "`result[0]` is nan"),
        ("one_over", "With x from −17 to −12: overflow", "`result[0]` is 0,"),
        ("stable", "With all 63,488 finite fp16 inputs", "must be"),
    ],
)
def test_no_sigmoid_of_the_lesson_passes_the_exercise(lesson, form, reason, value):
    result = assert_fails("06.1", answer_with("06.1", getattr(lesson, form)), "right", reason)
    assert value in str(result)
    assert "within 1 ULP" in str(result)


def test_fp32_with_no_clamp_overflows():
    answer = load_answer("06.1", ("asc.mins(wide, wide, 80.0, n)", "pass"))
    assert_fails("06.1", answer, "safe", "exp turns finite input into inf")


def test_compare_and_select_in_fp32_passes_too():
    answer = load_answer(
        "06.1",
        ("asc.muls(wide,", "asc.abs(wide, wide, n); asc.muls(wide,"),
        ("asc.mins(wide, wide, 80.0, n)", "bits = z.reinterpret_cast(asc.uint8)"),
        (
            "asc.adds(wide,",
            "asc.compare_scalar(bits, x, 0.0, asc.CMPMODE.LT, n); "
            "asc.select(ones, bits, wide, 1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, n); "
            "asc.adds(wide,",
        ),
        ("asc.duplicate(ones, 1.0, n)", "pass"),
    )
    assert marked("06.1", answer).first_missed is None


def test_a_clamp_at_the_limit_of_fp16_spoils_small_results():
    assert_fails("06.1", load_answer("06.1", ("80.0", "11.0")), "right", "x from −17 to −12")


def test_the_approximate_reciprocal_is_not_enough():
    edit = ("asc.div(wide, ones, wide, n)", "asc.reciprocal(wide, wide, n)")
    assert_fails("06.1", load_answer("06.1", edit), "right", "within 1 ULP")


def test_zero_padding_joins_the_sum():
    assert_fails("06.2", load_answer("06.2", starter=True), "right", "is 0.1638")


def test_zero_padding_wins_the_maximum():
    answer = load_answer("06.2", ("row, scratch, cols)", "row, scratch, padded)"))
    assert_fails("06.2", answer, "right", "scores near −200")


def test_very_negative_padding_is_a_fix_too():
    answer = load_answer("06.2", ("padding_value=0.0", "padding_value=-1e30"), starter=True)
    assert marked("06.2", answer).first_missed is None


def test_padding_that_a_score_can_lie_below_wins_the_maximum():
    answer = load_answer("06.2", ("padding_value=0.0", "padding_value=-1000.0"), starter=True)
    assert_fails("06.2", answer, "right", "rows of one score")


def test_softplus_in_fp32_is_too_slow():
    assert_fails("06.3", load_answer("06.3", starter=True), "fast", "against a budget")


def test_softplus_needs_both_its_clamp_and_its_max():
    unclamped = load_answer("06.3", ("asc.mins(a, x, 10.0, n)", "asc.adds(a, x, 0.0, n)"))
    assert_fails("06.3", unclamped, "right", "is inf")
    assert_fails("06.3", load_answer("06.3", ("z, a, x, n", "z, a, a, n")), "right", "is 10,")


def test_the_starters_formula_in_fp16_meets_the_first_budget():
    answer = load_answer(
        "06.3",
        ("a.reinterpret_cast(asc.float32), b.reinterpret_cast(asc.float32)", "x, b"),
        ("asc.cast(wide, x, asc.RoundMode.CAST_NONE, n)", "pass"),
        ("asc.add(wide, wide,", "asc.add(z, wide,"),
        ("asc.cast(z, wide, asc.RoundMode.CAST_RINT, n)", "pass"),
        starter=True,
    )
    assert_fails("06.3", answer, "faster", "budget")
