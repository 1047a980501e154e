"""The claims of lesson 12, and the known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked

from npulab import ascendc, views
from npulab.course import rules
from npulab.course.testing import load_answer
from npulab.machine import timeline
from npulab.machine.trace import MTE2, MTE3, V


def critical_cycles(run, pipe):
    return sum(r.end - r.start for r in timeline.critical_path(run.launches[0]) if r.pipe == pipe)


def test_no_kernel_breaks_a_rule(lesson):
    for name in ("in_loop", "hoisted", "late", "early", "after", "before"):
        assert getattr(lesson, name).findings == [], name


def test_the_scalar_unit_is_the_busiest_pipe_and_the_copy_pipes_look_nearly_as_full(lesson):
    figures = views.measure(lesson.in_loop)
    assert figures.ratio("S") > figures.ratio("MTE2") > figures.ratio("MTE3") > 0.7
    assert views.diagnose(lesson.in_loop).bottleneck == "scalar"


def test_hoisting_gains_a_little_and_leaves_the_queues_calls(lesson):
    assert 1.05 < lesson.in_loop.cycles / lesson.hoisted.cycles < 1.25
    found = views.diagnose(lesson.hoisted)
    assert found.bottleneck == "scalar" and "fewer tensors through queues" in found.mend
    assert lesson.hoisted.device.queue_call_cycles == 22


def test_larger_tiles_move_the_bottleneck_to_the_loads(lesson):
    before, after = lesson.hoisted, lesson.larger
    assert views.diagnose(after).pipe == "MTE2"
    assert before.pipe_time_us["S"] - after.pipe_time_us["S"] > before.time_us - after.time_us > 1
    np.testing.assert_allclose(lesson.z, (lesson.x - 5.0) / 4 + 1, atol=1e-6)


def test_the_cpp_kernel_gives_the_same_bytes(lesson):
    assert lesson.from_cpp.tobytes() == lesson.scaled.tobytes()
    assert lesson.cpp_run.findings == []


def test_the_critical_path_zigzags_until_the_loads_go_ahead(lesson):
    late, early = lesson.late, lesson.early
    assert views.diagnose(late).bottleneck == "no overlap"
    assert 0.5 < critical_cycles(late, MTE2) / critical_cycles(late, V) < 2
    assert critical_cycles(late, MTE3) < 0.1 * late.cycles
    assert rules.overlaps("MTE2", "V", 0.75)(early) is None
    assert rules.overlaps("MTE2", "V", 0.25)(late) is not None
    assert late.cycles > 1.3 * early.cycles


def test_set_up_before_the_wait_is_the_same_work_in_less_time(lesson):
    assert lesson.before.pipe_time_us["S"] == pytest.approx(lesson.after.pipe_time_us["S"])
    assert lesson.after.cycles > 1.3 * lesson.before.cycles
    expected = lesson.matrix.astype(np.float64).sum(axis=0) / np.arange(1, 257)
    np.testing.assert_allclose(lesson.sums, expected, rtol=1e-5)


def test_each_mystery_has_its_own_bottleneck(lesson):
    found = [views.diagnose(lesson.run_mystery(name)).bottleneck for name in lesson.LAUNCHES]
    assert found == ["no overlap", "tiny transfers", "bank conflicts", "imbalance", "vector"]
    assert sorted(found) == lesson.VERDICTS  # listed in an order that gives nothing away
    assert views.measure(lesson.run_mystery("E")).ratio("V") > 0.85


def test_most_published_cases_lie_close_to_the_line(lesson):
    assert np.mean(np.concatenate([*lesson.errors.values()]) < 0.15) > 0.75
    assert lesson.errors["fitted"].max() < 0.25
    far = [case for case in lesson.cases.values() if abs(lesson.fidelity.error(case)) > 0.5]
    kinds = ["red", "red", "unitflag", "unitflag", "rowsum", "expand"]
    assert sorted(case["case"].partition("-")[0] for case in far) == sorted(kinds)


@pytest.mark.parametrize(
    "edit",
    [
        ('max(core[f"aiv_{pipe}_time(us)"] for core in cores)', 'cores[0][f"aiv_{pipe}_time(us)"]'),
        ("for pipe in PIPES}", 'for pipe in PIPES if pipe != "scalar"}'),
        ("now_us / busy[busiest]", "sum(busy.values()) / busy[busiest]"),
    ],
    ids=["only the slowest core", "no scalar pipe", "a sum for the time"],
)
def test_wrong_readings_of_a_profile(edit):
    assert_fails("12.1", load_answer("12.1", edit), "right", "should return")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("x_queue, 3, width", "x_queue, 2, width"), "deadlock"),
        (("if row + 2 < rows:", "if row + 1 < rows:"), "out-of-bounds"),
        (("if rows > 1:", "if rows > 0:"), "out-of-bounds"),
    ],
)
def test_each_fault_of_the_loads_ahead_is_named(edit, reason):
    assert_fails("12.2", load_answer("12.2", edit), "right", reason)


def test_giving_up_on_loading_ahead_is_no_fix():
    edits = [
        ("    copy_in(x_queue, x_gm, width)\n", ""),
        ("if rows > 1:", "if rows < 0:"),
        ("row + 2", "row + 0"),
    ]
    assert_fails("12.2", load_answer("12.2", *edits), "right", "MTE2")


def test_the_slow_clip_is_held_by_its_barrier_and_each_other_fault_costs_the_budget():
    assert_fails("12.3", load_answer("12.3", starter=True), "fast", "Remove the barrier")
    barrier = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)\n        z_queue.enque"
    assert_fails("12.3", load_answer("12.3", ("z_queue.enque", barrier)), "fast", "budget")
    assert_fails("12.3", load_answer("12.3", ("8, 4096", "4, 4096")), "fast", "budget")
    assert_fails("12.3", load_answer("12.3", ("8, 4096", "16, 2048")), "right", "allows 8")


CLIP_IN_CPP = """
#include "kernel_operator.h"
using namespace AscendC;

__global__ __aicore__ void clip(GM_ADDR x, GM_ADDR limits, GM_ADDR z, int n) {
    GlobalTensor<float> xGm, limitsGm, zGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    limitsGm.SetGlobalBuffer((__gm__ float*)limits);
    zGm.SetGlobalBuffer((__gm__ float*)z);
    LocalTensor<float> tile(TPosition::VECCALC, 0, 4096);
    for (int at = GetBlockIdx() * 4096; at < n; at += GetBlockNum() * 4096) {
        DataCopy(tile, xGm[at], 4096);
        PipeBarrier<PIPE_ALL>();
        Muls(tile, tile, limitsGm.GetValue(0), 4096);
        Maxs(tile, tile, limitsGm.GetValue(1), 4096);
        Mins(tile, tile, limitsGm.GetValue(2), 4096);
        PipeBarrier<PIPE_ALL>();
        DataCopy(zGm[at], tile, 4096);
        PipeBarrier<PIPE_ALL>();
    }
}
"""


def test_the_exercise_on_the_scalar_unit_charges_cpp_for_its_arithmetic():
    kernel = ascendc.compile(CLIP_IN_CPP).clip

    def scale_and_clip(x, limits):
        z = np.zeros_like(x)
        kernel[8](x, limits, z, x.size)
        return z

    assert_fails("12.3", scale_and_clip, "fast", "against a budget")


def test_a_smaller_tile_also_meets_the_budget():
    answer = load_answer("12.3", ("8, 4096", "8, 2048"))
    assert marked("12.3", answer).passed


def test_an_idle_pipe_is_no_divisor():
    ratios = "min(busy, key=lambda pipe: now_us / busy[pipe])"
    answer = load_answer("12.1", ("max(busy, key=busy.get)", ratios))
    assert_fails("12.1", answer, "right", "ZeroDivisionError")


def test_a_row_s_largest_value_may_be_negative():
    largest = "asc.adds(z_row, x_row,"
    answer = load_answer("12.2", (largest, f"asc.relu(z_row, z_row, 1); {largest}"))
    assert_fails("12.2", answer, "right", "64 row")


def test_a_tile_that_is_a_quarter_of_the_share_does_not_fit():
    assert_fails("12.3", load_answer("12.3", ("8, 4096", "8, x.size // 32")), "right", "capacity")
