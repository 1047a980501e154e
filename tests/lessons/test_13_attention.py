"""Lesson 13: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab import views
from npulab.course.rules import overlaps
from npulab.course.testing import load_answer
from npulab.machine.trace import M, V
from npulab.views import roofline

LEFT_TO_NBVAL = ("both =", "graph =")


def gm_bytes(run):
    return views.measure(run).gm_bytes


def shared_cycles(run):
    """For how long the first cube multiplies while its first vector core computes."""
    cube, vector = (
        [r for r in core.records if r.pipe == pipe and r.writes]
        for core, pipe in zip(run.launches[0].cores, (M, V), strict=False)
    )
    return sum(max(0, min(m.end, v.end) - max(m.start, v.start)) for m in cube for v in vector)


def test_every_version_is_right_and_has_no_finding(lesson):
    assert len(lesson.errors) == 4 and max(lesson.errors.values()) < 1e-4
    for run in (*lesson.runs.values(), *lesson.cache_runs.values()):
        assert run.findings == []


def test_the_online_softmax_is_no_approximation(lesson):
    np.testing.assert_allclose(lesson.out / lesson.total, lesson.exact[0], rtol=0, atol=1e-12)


def test_most_bytes_lie_between_the_operators_and_each_cube_core_reads_all_keys(lesson):
    between_bytes = 2 * (4 + 4 + 2) * len(lesson.q) * len(lesson.k)
    ends_bytes = 3 * lesson.q.nbytes + 4 * (lesson.k.nbytes + lesson.v.nbytes)
    assert gm_bytes(lesson.runs["four kernels"]) == between_bytes + ends_bytes
    assert between_bytes > 4 * ends_bytes


def test_the_ledger(lesson):
    four, three, in_turn, pipelined = lesson.runs.values()
    assert gm_bytes(three) == pytest.approx(gm_bytes(four) * 2 / 3, rel=0.03)
    assert gm_bytes(three) < gm_bytes(in_turn) == gm_bytes(pipelined)
    assert pipelined.cycles < in_turn.cycles < three.cycles < four.cycles < 2 * pipelined.cycles
    assert 1.3 * pipelined.cycles < three.cycles < 1.05 * in_turn.cycles


def test_the_gain_comes_from_overlap(lesson):
    in_turn, pipelined = lesson.runs["fused, in turn"], lesson.runs["fused, pipelined"]
    cube_cycles = pipelined.pipe_time_us["M"] * pipelined.device.clock_mhz
    assert shared_cycles(in_turn) < 0.15 * cube_cycles
    assert shared_cycles(pipelined) > 0.4 * cube_cycles
    assert overlaps("MTE2", "V", 0.3)(pipelined) is None


def test_with_a_small_l2_only_the_separate_kernels_go_to_hbm(lesson):
    four, three, _, pipelined = lesson.spilled.values()
    input_bytes = lesson.q.nbytes + lesson.k.nbytes + lesson.v.nbytes
    assert views.measure(pipelined).hbm_bytes < 1.2 * input_bytes
    assert views.measure(three).hbm_bytes > 8 * input_bytes
    assert four.cycles > 4 * pipelined.cycles


def test_the_widget_s_answers(lesson):
    def cycles(keys, ahead):
        with npulab.simulate(lesson.CHIP, timing_only=True) as run:
            lesson.fused(lesson.q[:128], lesson.k[:keys], lesson.v[:keys], ahead)
        return run.cycles

    assert cycles(512, 1) == pytest.approx(cycles(512, 0), rel=0.01)
    none, one, two = (cycles(2048, ahead) for ahead in range(3))
    assert none - one > 2 * (one - two)


@pytest.mark.parametrize("ahead", [0, 1, 2])
@pytest.mark.parametrize(("queries", "keys"), [(1, 7), (17, 512), (65, 1537), (129, 519)])
def test_ragged_lengths(lesson, queries, keys, ahead):
    inputs = lesson.q[:queries], lesson.k[:keys], lesson.v[:keys]
    with npulab.simulate(lesson.CHIP) as run:
        result = lesson.fused(*inputs, ahead)
    np.testing.assert_allclose(result, lesson.exact_attention(*inputs), rtol=0, atol=5e-4)
    assert run.findings == []


@pytest.mark.parametrize("trend", ["rising", "falling", "all very low", "random"])
def test_scores_that_break_a_naive_softmax(lesson, trend):
    q, k, v = lesson.q[:20].copy(), lesson.k[:1100].copy(), lesson.v[:1100]
    if trend == "random":
        q *= 100
    else:
        ends = {"rising": (-60, 60), "falling": (60, -60), "all very low": (-60, -59)}[trend]
        q[:, 0], k[:, 0] = 64, np.linspace(*ends, len(k))
    with np.errstate(all="ignore"):
        powers = np.exp(q.astype(np.float32) @ k.astype(np.float32).T * np.float32(lesson.SCALE))
        assert np.isnan(powers / powers.sum(axis=1, keepdims=True)).any()
    with npulab.simulate(lesson.CHIP) as run:
        result = lesson.fused(q, k, v)
    np.testing.assert_allclose(result, lesson.exact_attention(q, k, v), rtol=0, atol=1e-3)
    assert run.findings == []


def test_the_table_of_edges(lesson):
    assert all(float(error) < 1e-3 and not findings for *_, error, findings in lesson.edges)
    assert lesson.edges[-1][2] > 2 * 88.7


def test_most_of_the_error_is_the_rounding_of_the_weights(lesson):
    q, k, v = lesson.q[:16], lesson.k[:512], lesson.v[:512]
    scores = q.astype(float) @ k.astype(float).T * lesson.SCALE
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    rounded = weights.astype(np.float16) @ v.astype(float) / weights.sum(axis=1, keepdims=True)
    result = lesson.fused(q, k, v)
    error = np.linalg.norm(result - lesson.exact_attention(q, k, v))
    assert np.linalg.norm(result - rounded) < error / 3


def test_the_cpp_kernel_gives_the_same_bytes(lesson):
    with npulab.simulate(lesson.CHIP) as run:
        from_cpp = lesson.fused(*lesson.ragged, kernel=lesson.attention_custom)
    assert from_cpp.tobytes() == lesson.fused(*lesson.ragged).tobytes()
    assert run.findings == []


def test_int8_halves_the_bytes_and_costs_accuracy_and_time(lesson):
    plain, _, by_column = lesson.cache_runs.values()
    assert views.measure(by_column).hbm_bytes / views.measure(plain).hbm_bytes < 0.52
    assert by_column.cycles > plain.cycles
    fp16_error, one_scale_error, column_error = lesson.cache_errors.values()
    assert fp16_error < 0.001 and one_scale_error > 0.1 and 0.005 < column_error < 0.02


def test_the_fused_kernel_lies_just_under_l2_s_slope(lesson):
    run, chip = lesson.runs["fused, pipelined"], lesson.CHIP
    assert roofline.point(run).tflops < roofline.peak_tflops(chip) / 2
    assert 0.75 < gm_bytes(run) / run.cycles / chip.l2_bytes_per_cycle < 1


@pytest.mark.parametrize(
    ("edit", "case"),
    [
        (("asc.max(top, top_a, top_b, rows)", "asc.adds(top, top_a, 0.0, rows)"), "far apart"),
        (("asc.mul(total_b, total_b, top_b, rows)", "pass"), "close tops"),
        (("scale_rows(out_a, top_a, work, rows)", "pass"), "close tops"),
    ],
)
def test_wrong_joins(edit, case):
    assert_fails("13.1", load_answer("13.1", edit), "right", case)


def test_each_mistake_in_log_sum_exp_has_its_own_case():
    zero_filler = load_answer("13.2", ("filler = -3e38", "filler = 0.0"))
    assert_fails("13.2", zero_filler, "right", "32 rows of 517")
    never_reset = load_answer("13.2", ("filler = 0.0", "filler = -3e38"), starter=True)
    assert_fails("13.2", never_reset, "right", "80 rows of 512")


def test_one_group_misses_the_budget():
    assert_fails("13.3", load_answer("13.3", starter=True), "fast", "against a budget")


def test_splitting_the_queries_reaches_the_first_tier_only():
    answer = load_answer(
        "13.3",
        ("asc.get_block_idx() * BLOCK", "asc.get_block_idx() * 32"),
        ("first * (ahead + 1), at_most(queries - first, BLOCK)",
         "first * 4 * (ahead + 1), at_most(queries - first, 32)"),
        ("asc.get_block_idx() * HALF", "asc.get_block_idx() * 16"),
        ("first // BLOCK * BLOCK * (ahead + 1) + first % BLOCK",
         "first // 32 * BLOCK * (ahead + 1) + first % 32"),
        ("queries - first, HALF", "queries - first, 16"),
        ("-queries // BLOCK", "-queries // 32"),
        starter=True,
    )  # fmt: skip
    assert_fails("13.3", answer, "faster", "second tier")


def test_merging_without_the_common_top_is_wrong():
    answer = load_answer("13.3", ("asc.exp(tops, tops,", "asc.duplicate(tops, 1.0,"))
    assert_fails("13.3", answer, "right", "huge scores")


def test_the_solution_is_right_with_more_steps_than_groups(lesson):
    k, v = (np.tile(each, (4, 1))[:13000] for each in (lesson.k, lesson.v))
    q = lesson.q[:9] * np.float16(3)
    result = load_answer("13.3")(q, k, v)
    np.testing.assert_allclose(result, lesson.exact_attention(q, k, v), rtol=0, atol=5e-4)


def test_a_common_top_that_starts_at_minus_1000_is_too_high():
    common = "asc.max(top, top_a, top_b, rows)"
    answer = load_answer("13.1", (common, f"{common}; asc.maxs(top, top, -1000.0, rows)"))
    assert_fails("13.1", answer, "right", "very low tops")


def test_the_lowest_value_is_too_high_for_a_filler():
    answer = load_answer("13.2", ("filler = -3e38", "filler = -10000.0"))
    assert_fails("13.2", answer, "right", "16 rows of 9")


@pytest.mark.parametrize("cores", [2, 8, 48, 127])
def test_a_top_that_is_never_reset_fails_on_any_number_of_cores(cores):
    pieces = "for at in range(0, n, STEP):"
    answer = load_answer(
        "13.2",
        ("filler = 0.0", "filler = -3e38"),
        (pieces, f"asc.duplicate(total, 0.0, ROWS)\n        {pieces}"),
        ("kernel[2]", f"kernel[{cores}]"),
        starter=True,
    )
    assert_fails("13.2", answer, "right", "2,048 rows of 8")


def test_a_merged_top_that_starts_at_zero_fails_on_very_low_scores():
    answer = load_answer("13.3", ("duplicate(top, LOWEST, 8)", "duplicate(top, 0.0, 8)"))
    assert_fails("13.3", answer, "right", "scores from −1,000")
