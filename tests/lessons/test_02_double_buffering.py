"""Lesson 02: its claims, and known-wrong answers to its exercises."""

import inspect
import re
from dataclasses import replace

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab import views
from npulab.course.testing import load_answer
from npulab.machine.timeline import busy
from npulab.tools.cells import run_cell

LEFT_TO_NBVAL = ("whole_us, halved_us =", "plot")


def overlap(first, second):
    return max(first.start, second.start) < min(first.end, second.end)


def test_both_kernels_compute_exp_with_no_finding(lesson):
    expected = np.exp(lesson.x.astype(np.float64)).astype(np.float16)
    assert np.array_equal(lesson.z, expected)
    assert np.array_equal(lesson.z_by_flags, expected)
    for run in (*lesson.runs.values(), lesson.deep, lesson.by_flags):
        assert run.findings == []


def test_loading_computing_and_storing_take_similar_times(lesson):
    times_us = [lesson.one.pipe_time_us[pipe] for pipe in ("MTE2", "V", "MTE3")]
    assert max(times_us) < 2.2 * min(times_us)


def test_the_second_buffer_lets_a_load_overlap_the_vector_unit(lesson):
    one, two = (busy(run.launches[0].cores[0]) for run in (lesson.one, lesson.two))
    assert not any(overlap(load, work) for load in one["MTE2"] for work in one["V"])
    assert overlap(two["MTE2"][1], two["V"][0])
    assert lesson.one.cycles > 1.3 * lesson.two.cycles


def test_time_is_the_sum_only_with_no_overlap(lesson):
    serial, *others = lesson.rows
    assert serial["core's time"] == pytest.approx(serial["set-up"] + serial["sum"], rel=0.03)
    assert all(row["core's time"] < 0.8 * row["sum"] for row in others)


def test_with_overlap_time_is_the_busiest_pipe_plus_the_last_tile(lesson):
    row, last_tile = lesson.rows[2], 1 / 8
    assert row["largest"] == row["MTE2"] < lesson.rows[1]["MTE2"]
    drain_us = last_tile * (row["V"] + row["MTE3"])
    assert row["core's time"] == pytest.approx(row["set-up"] + row["largest"] + drain_us, rel=0.05)


def test_a_third_buffer_gains_much_less_than_the_second(lesson):
    _, one, two, three = (run.cycles for run in lesson.runs.values())
    assert 0 < two - three < (one - two) / 3
    assert lesson.rows[3]["MTE2"] < lesson.rows[2]["MTE2"]


def test_the_active_share_grows_as_the_run_shortens(lesson):
    active = [views.measure(run).shares.active for run in lesson.runs.values()]
    assert active == sorted(set(active))
    for run, row in zip(lesson.runs.values(), lesson.rows, strict=True):
        stall_us = views.measure(run).shares.stall * row["core's time"]
        assert 0.6 * stall_us < row["set-up"] < stall_us


def test_the_ascend_c_kernel_has_the_bytes_and_the_time_of_python(lesson):
    assert lesson.from_cpp.tobytes() == lesson.z.tobytes()
    assert lesson.cpp_run.findings == []
    assert lesson.cpp_run.cycles == pytest.approx(lesson.two.cycles, rel=0.03)


def test_depth_changes_nothing(lesson):
    assert lesson.deep.cycles == lesson.one.cycles


@pytest.mark.parametrize(("tile", "buffers"), [(65536, 1), (32768, 2)])
def test_the_end_of_the_slider_overflows_ub(lesson, tile, buffers):
    with pytest.raises(npulab.KernelError) as error:
        lesson.try_exp(tile, buffers)
    assert error.value.kind == "capacity"


def test_the_largest_tile_that_fits_is_not_the_best(lesson):
    assert 4 * lesson.tiles[-1] * 2 == lesson.one.device.ub_bytes
    assert lesson.single_us == sorted(lesson.single_us, reverse=True)
    assert 1.03 * min(lesson.double_us) < min(lesson.double_us[0], lesson.double_us[-1])


def test_queue_calls_make_tiny_tiles_scalar_bound_with_any_number_of_buffers(lesson):
    assert lesson.chip.queue_call_cycles == 22
    assert views.diagnose(lesson.tiny).pipe == "S"
    longer = lesson.run_exp(256, 4, n=2 * 4096)
    assert (longer.cycles - lesson.tiny.cycles) / 16 == pytest.approx(176, rel=0.15)
    assert lesson.run_exp(256, 6, n=4096).cycles >= lesson.tiny.cycles
    with npulab.simulate(replace(lesson.chip, queue_call_cycles=0)) as free_calls:
        lesson.run_exp(256, 4, n=4096)
    assert free_calls.cycles < 0.85 * lesson.tiny.cycles


def test_flags_save_much_scalar_work_but_gain_only_the_tpipe_s_time(lesson):
    flags, queues = lesson.by_flags, lesson.two
    for pipe in ("MTE2", "V", "MTE3"):
        assert flags.pipe_time_us[pipe] == pytest.approx(queues.pipe_time_us[pipe])
    assert round(queues.pipe_time_us["S"] - flags.pipe_time_us["S"], 1) == 1
    tpipe_us = lesson.chip.tpipe_cycles / lesson.chip.clock_mhz
    assert round(queues.time_us - flags.time_us, 1) == round(tpipe_us, 1) == 0.3


@pytest.mark.parametrize(
    "edit",
    [
        ("(auto_sync=False)", ""),
        ("128)\n    asc.exp", "128)\n    asc.pipe_barrier(asc.PipeID.PIPE_V)\n    asc.exp"),
    ],
)
def test_the_compiler_or_a_barrier_orders_two_vector_instructions(lesson, edit):
    names = dict(vars(lesson))
    run_cell(inspect.getsource(lesson.exp_twice.__wrapped__).replace(*edit), names)
    assert names["exp_twice"][1](np.zeros(128, np.float16)).findings == []


@pytest.mark.parametrize("flag", range(10))
def test_each_flag_up_to_the_end_of_the_loop_is_needed(lesson, flag):
    source = inspect.getsource(lesson.exp_by_flags.__wrapped__)
    call = re.findall(r"asc\.(?:set|wait)_flag\(.*", source)[flag]
    names = dict(vars(lesson))
    run_cell(source.replace(call, "pass"), names)
    with pytest.raises(npulab.KernelError) as error:
        names["exp_by_flags"][1](lesson.x, lesson.z.copy(), lesson.x.size, 16384, True, True)
    assert error.value.kind == ("race" if "wait_flag" in call else "deadlock")


def test_without_the_guard_tile_2_is_the_first_to_race(lesson):
    def kinds(tiles):
        with npulab.simulate(strict=False) as run:
            lesson.exp_by_flags[1](lesson.x, lesson.z.copy(), tiles * 16384, 16384, False, True)
        return {finding.kind for finding in run.findings}

    assert lesson.unguarded.findings[0].kind == "race"
    assert kinds(2) == set()
    assert kinds(4) == {"race"}


def test_at_full_bandwidth_the_hint_gains_and_a_second_buffer_does_not(lesson):
    one_us, two_us, _ = lesson.model_us
    assert 0.98 < one_us / two_us < 1.02
    assert lesson.model_us == pytest.approx([268.5, 264.0, 187.68], rel=0.06)


def test_with_the_hint_hbm_serves_only_the_loads(lesson):
    x, y, z = (np.zeros(8192 * 8192, np.float16) for _ in range(3))
    with npulab.simulate(timing_only=True) as run:
        lesson.add_kernel[48](x, y, z, z.size, 16384, 2, True)
    assert views.measure(run).hbm_bytes == x.nbytes + y.nbytes


def test_halving_the_tiles_for_a_second_buffer_can_lose_a_little(shown):
    whole_us, halved_us = shown("One buffer of 4,096: # µs. Two of 2,048: # µs.")
    assert 1.01 < halved_us / whole_us < 1.25


BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
SQRT = "asc.sqrt(values, values, TILE)"
# x + ln(1 + e^(y - x)), which overflows where y is far above x.
ONE_EXP = [
    ("asc.exp(x_tile, x_tile,", "asc.sub(y_tile, y_tile, x_tile,"),
    ("asc.add(z_tile, x_tile, y_tile,", "asc.adds(z_tile, y_tile, 1.0,"),
    ("z_queue.enque(", "asc.add(z_tile, z_tile, x_tile, tile); z_queue.enque("),
]
# 02.2 as a learner might fix it, from the starter code.
ADDS = "asc.adds(x_tile, x_tile, 1.0, tile)"
ONE_FLAG = f"{ADDS}; asc.set_flag(Event.V_MTE3, 0); asc.wait_flag(Event.V_MTE3, 0)"
FREE = "x_queue.free_tensor(x_tile)"


@pytest.mark.parametrize(
    ("exercise", "edits", "mark", "reason"),
    [
        ("02.1", [("Event.MTE3_MTE2", "Event.V_MTE2")], "safe", "race"),
        ("02.1", [("asc.set_flag(Event.MTE3_MTE2, slot)", "pass")], "right", "deadlock"),
        ("02.1", [(SQRT, f"{SQRT}; {BARRIER}")], "right", "side by side"),
        ("02.1", [(SQRT, f"asc.maxs(values, values, 1e-4, TILE); {SQRT}")], "right", "must be 0"),
        ("02.3", [("tile = 4096", "tile = x.size // 128")], "right", "n = 1,048,576: capacity"),
        ("02.3", ONE_EXP, "right", "is inf"),
        ("02.3", [("tile = 4096", "tile = 8192")], "right", "capacity"),
        ("02.3", [("tile = 4096", "tile = 512")], "fast", "against a budget"),
        ("02.3", [("x_queue, 3", "x_queue, 1")], "fast", "against a budget"),
        ("02.3", [("y_queue, 3", "y_queue, 1")], "fast", "against a budget"),
        ("02.3", [("z_queue, 3", "z_queue, 1")], "fast", "against a budget"),
        ("02.3", [("[4](x, y, z, x.size // 4", "[16](x, y, z, x.size // 16")], "right", "allows 4"),
    ],
)
def test_a_known_wrong_answer_fails_for_its_reason(exercise, edits, mark, reason):
    assert_fails(exercise, load_answer(exercise, *edits), mark, reason)


@pytest.mark.parametrize(
    ("exercise", "edits", "mark", "reason"),
    [
        ("02.2", [], "safe", "race"),
        ("02.2", [(ADDS, ONE_FLAG)], "safe", "n = 10,240"),
        ("02.2", [(ADDS, ONE_FLAG), (FREE, f"{BARRIER}; {FREE}")], "right", "rules out"),
        ("02.3", [], "fast", "against a budget"),
    ],
)
def test_a_half_fixed_starter_fails_for_its_reason(exercise, edits, mark, reason):
    assert_fails(exercise, load_answer(exercise, *edits, starter=True), mark, reason)


@pytest.mark.parametrize("tile", [4096, 8192])
def test_two_buffers_meet_the_budget_and_three_are_faster(tile):
    answer = load_answer("02.3", ("queue, 3", "queue, 2"), ("4096", str(tile)))
    assert_fails("02.3", answer, "faster", "second tier")
