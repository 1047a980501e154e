"""Lesson 09.1: each gain with its cause in the trace, and known-wrong answers."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.course.testing import load_answer
from npulab.machine.trace import MTE2, TRANSFER
from npulab.views import matrices, measure, roofline

LEFT_TO_NBVAL = ("search.get_tiling(",)


def work_by_core(run):
    cores = run.launches[0].cores
    return [sum(r.detail.multiply_adds for r in core.records if r.op == "mmad") for core in cores]


def rows_loaded(run):
    records = run.launches[0].records()
    return sum(r.reads[0].bursts for r in records if r.kind == TRANSFER and r.pipe == MTE2)


@pytest.mark.parametrize(("kernel", "more"), [("matmul_kernel", ()), ("split_k_kernel", (134,))])
def test_both_kernels_are_right_and_clean(lesson, kernel, more):
    with npulab.simulate() as run:
        c = lesson.launch(lesson.a, lesson.b, (64, 64, 64), *more, kernel=getattr(lesson, kernel))
    np.testing.assert_allclose(c, lesson.exact, atol=1e-4)
    assert not run.findings


def test_the_cpp_kernel_gives_the_python_kernels_bytes(lesson):
    np.testing.assert_allclose(lesson.from_cpp, lesson.exact, atol=1e-4)
    assert lesson.from_cpp.tobytes() == lesson.in_three.tobytes()
    assert not lesson.cpp_run.findings


def test_more_cores_share_the_same_work(lesson):
    times = [run.time_us for run in lesson.by_cores.values()]
    assert times == sorted(times, reverse=True)
    assert 10 < times[0] / times[-1] < 14.5
    for cores, run in lesson.by_cores.items():
        assert work_by_core(run) == [np.prod(lesson.SHAPE) // cores] * cores


def test_a_larger_block_is_faster_because_it_loads_less(lesson):
    assert lesson.small.time_us > 2 * lesson.large.time_us
    assert measure(lesson.small).gm_read_bytes * 3 == measure(lesson.large).gm_read_bytes * 8
    times = [row["time (µs)"] for row in lesson.traffic]
    assert times == sorted(times, reverse=True)


def test_the_bytes_in_the_trace_are_those_of_the_formula(lesson):
    for row in lesson.traffic:
        assert row["bytes in the run"] == row["bytes by the formula"]
    assert measure(lesson.even).gm_read_bytes == measure(lesson.large).gm_read_bytes  # base_k
    assert 0.8 < lesson.even.time_us / lesson.large.time_us < 0.95


def test_runs_stay_under_the_roofs(lesson):
    device = lesson.large.device
    l2_tb_per_s = device.l2_tb_per_s * device.l2_efficiency
    points = [roofline.point(run) for run in lesson.runs.values()]
    assert points == sorted(points)
    assert all(measure(run).l2_hit_rate > 0.5 for run in lesson.runs.values())
    assert all(p.tflops < p.flop_per_byte * l2_tb_per_s / 2 for p in points)
    for run in lesson.named.values():
        metrics = measure(run)
        assert run.time_us > roofline.bound_us(device, metrics.multiply_adds, metrics.hbm_bytes)
    assert measure(lesson.named["M = 16"]).l2_hit_rate < 0.1


def test_the_wide_block_that_fills_l0c_wins_by_fewer_rows(lesson):
    grid = np.array(lesson.grid, float)
    assert np.nanmin(grid) == grid[1, 2]
    assert grid[3, 0] > 1.4 * grid[0, 3]
    assert (np.isnan(grid) == (np.outer(lesson.sizes, lesson.sizes) > 32768)).all()
    tall = lesson.timed(lesson.SHAPE, (256, 128, 64))
    assert measure(tall).gm_read_bytes == measure(lesson.large).gm_read_bytes
    assert rows_loaded(tall) > 1.5 * rows_loaded(lesson.large)


def test_a_balanced_split_shortens_the_busiest_core(lesson):
    assert lesson.coarse.time_us > 4 / 3 * lesson.even.time_us
    assert sum(b.turn for b in matrices.blocks_of(lesson.coarse, lesson.TALLER[:2])) == 4
    assert lesson.balanced.time_us < 0.93 * lesson.coarse.time_us
    assert max(work_by_core(lesson.balanced)) < 0.7 * max(work_by_core(lesson.coarse))
    assert measure(lesson.balanced).imbalance < 1.2 < 1.4 < measure(lesson.coarse).imbalance


def test_a_finer_split_loses_by_its_bytes(lesson):
    fine, coarse = measure(lesson.fine), measure(lesson.coarse)
    assert fine.imbalance < 1.2
    assert fine.time_us > 1.2 * coarse.time_us
    assert fine.gm_read_bytes == 2 * coarse.gm_read_bytes


def test_split_k_fills_the_cores_and_loads_no_more(lesson, shown):
    whole, _, _, split, smaller_blocks = lesson.long_k.values()
    assert [np.count_nonzero(work_by_core(run)) for run in (whole, split)] == [3, 24]
    assert whole.time_us > 4 * split.time_us
    assert smaller_blocks.time_us > 2 * split.time_us
    assert measure(split).gm_read_bytes == measure(whole).gm_read_bytes
    assert measure(split).gm_write_bytes == 8 * measure(whole).gm_write_bytes
    *_, chosen_k = shown("cores, shares of # × # × #")
    assert chosen_k < lesson.LONG[2]


def test_split_k_loses_by_its_stores_when_the_cores_are_full(lesson):
    one, two, four = lesson.rows
    assert 1.15 * one["time (µs)"] < two["time (µs)"] < four["time (µs)"]
    assert two["bytes stored"] == 2 * one["bytes stored"]
    assert two["FIX busy (µs)"] > 3 * one["FIX busy (µs)"]


def test_the_exercises_count_is_that_of_the_trace(lesson):
    run = lesson.timed((100, 300, 1000), (64, 128, 128), 334, kernel=lesson.split_k_kernel)
    metrics = measure(run)
    counted = load_answer("09_1.1")(100, 300, 1000, 64, 128, 334)
    assert counted == (metrics.gm_read_bytes, metrics.gm_write_bytes)


@pytest.mark.parametrize(
    ("edit", "case"),
    [
        (("-(-m // base_m)", "m // base_m"), "129 × 512"),
        (("n * parts", "n"), "part_k = 384"),
        (("-k // part_k", "-k // (-(-part_k // 16) * 16)"), "part_k = 33"),
    ],
)
def test_a_count_must_know_of_edges_and_parts(edit, case):
    assert_fails("09_1.1", load_answer("09_1.1", edit), "right", case)


def test_an_atomic_mode_left_on_spoils_the_parts():
    assert_fails("09_1.2", load_answer("09_1.2", starter=True), "right", "parts")


def test_without_the_atomic_mode_cores_overwrite_each_other():
    answer = load_answer("09_1.2", ("asc.set_atomic_add(asc.float32)", "pass"))
    assert_fails("09_1.2", answer, "right", "c[")


def test_never_splitting_is_too_slow():
    answer = load_answer("09_1.3", ("max(1, 24 // blocks)", "1"))
    assert_fails("09_1.3", answer, "fast", "against a budget")


def test_always_splitting_misses_the_second_tier():
    answer = load_answer("09_1.3", ("-(-k // (parts * base_k)) * base_k", "256"))
    assert_fails("09_1.3", answer, "faster", "second tier")


@pytest.mark.parametrize("part_k", ["k // parts", "round(k / parts)"])
def test_a_part_of_a_tiny_k_must_not_round_to_nothing(part_k):
    answer = load_answer("09_1.3", ("-(-k // (parts * base_k)) * base_k", part_k))
    assert_fails("09_1.3", answer, "right", "M = 16, N = 16, K = 8")
