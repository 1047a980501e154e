"""Lesson 10's claims, and the wrong answers that its exercises must turn away."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked, timed_cases

from npulab import asc, views
from npulab.course.testing import load_answer, load_solution


def gain(runs):
    return runs["separate"].cycles / runs["fused"].cycles


def bytes_saved(runs):
    return views.measure(runs["separate"]).gm_bytes / views.measure(runs["fused"]).gm_bytes


def test_the_ledger_turns_away_a_wrong_version(lesson):
    x = lesson.x[:16]
    with pytest.raises(AssertionError, match="unshifted is wrong"):
        lesson.ledger({"unshifted": lambda x: lesson.launch(lesson.scale, x)}, x, x / 8 + 1)


def test_no_kernel_breaks_a_rule(lesson):
    for runs in (lesson.relu_runs, lesson.norm_runs, lesson.total_runs, lesson.full_runs):
        for run in runs.values():
            assert {finding.kind for finding in run.findings} <= {"bank-conflict"}


def test_the_chains_arithmetic_takes_a_tenth_of_a_cores_time(lesson):
    assert views.measure(lesson.chain_run).ratio("V") == pytest.approx(0.1, abs=0.02)


def test_the_cpp_kernel_gives_the_same_bytes(lesson):
    assert lesson.from_cpp.tobytes() == lesson.from_python.tobytes()


def test_a_third_of_the_bytes_is_a_little_over_twice_as_fast(lesson):
    assert bytes_saved(lesson.relu_runs) == 3
    assert 2 < gain(lesson.relu_runs) < 2.5
    separate, fused = (views.measure(run).hbm_bytes for run in lesson.relu_runs.values())
    assert separate == fused == lesson.x.nbytes


def test_a_second_call_saves_no_cold_starts_and_a_small_l2_saves_the_most(lesson):
    separate, fused = np.array(list(lesson.times.values()))
    first_us, second_us, small_l2_us = separate - fused
    assert 2.8 < separate[1] / fused[1] < 3
    assert first_us - second_us == pytest.approx(2, abs=0.1)
    assert small_l2_us > 2 * first_us


def test_fusing_layer_norm_halves_the_bytes_and_saves_no_arithmetic(lesson):
    separate, fused = lesson.norm_runs.values()
    assert bytes_saved(lesson.norm_runs) == 2
    assert 1.3 < gain(lesson.norm_runs) < 1.8
    assert fused.pipe_time_us["V"] == pytest.approx(separate.pipe_time_us["V"], rel=0.1)


def test_each_edge_of_the_full_layer_norm_gains_and_needs_no_room(lesson):
    separate, half_way, fused = lesson.full_runs.values()
    assert separate.cycles > half_way.cycles > fused.cycles
    assert ub_bytes(fused.launches[0]) == ub_bytes(separate.launches[0])


def ub_bytes(launch):
    return sum(buffer.size_bytes for buffer in launch.cores[0].buffers)


def test_a_second_input_would_not_fit(lesson):
    run = lesson.norm_runs["fused"]
    used_bytes, tile_bytes = ub_bytes(run.launches[0]), lesson.TILE_ROWS * lesson.COLS * 4
    assert used_bytes > run.device.ub_bytes * 2 / 3
    assert used_bytes + 2 * tile_bytes > run.device.ub_bytes


def test_the_fusion_that_forces_one_core_loses(lesson):
    assert bytes_saved(lesson.total_runs) == 2
    assert 2 < 1 / gain(lesson.total_runs) < 2.8
    assert len(lesson.total_runs["separate"].launches[0].cores) == 48
    assert views.measure(lesson.total_runs["fused"]).ratio("V") > 0.95


def test_it_wins_on_a_single_tile(lesson):
    assert gain({name: lesson.timed(each, 16, 2**27) for name, each in lesson.totals.items()}) > 1


def test_the_sum_cannot_double_as_scratch():
    answer = load_answer(
        "10.1",
        ("divide_per_row(z_tile,", "asc.mul(h_tile, h_tile, h_tile, tile); divide_per_row(z_tile,"),
    )
    assert_fails("10.1", answer, "right", "`result 1[0, 0]`")


def test_rms_norm_needs_its_epsilon():
    assert_fails("10.1", load_answer("10.1", ("1e-5", "0.0")), "right", "rows of small values")


def test_a_second_launch_is_not_a_fusion():
    launch = "add_rms_norm_kernel[4](x, y, h, z, x.size)"
    answer = load_answer("10.1", (launch, f"{launch}; {launch}"))
    assert_fails("10.1", answer, "right", "It makes 2 launches")


def test_an_input_is_read_only_once():
    load = "copy_in(y_queue, y_gm[start:], tile)"
    twice = f"{load}; y_queue.free_tensor(y_queue.deque(asc.float32)); {load}"
    assert_fails("10.1", load_answer("10.1", (load, twice)), "right", "and may move")


def test_a_widening_cast_in_place_spoils_the_second_repeat():
    result = assert_fails("10.2", load_answer("10.2", starter=True), "right", "`result[64]`")
    assert "overlap" in str(result)


def test_three_launches_are_too_slow():
    assert_fails("10.3", load_answer("10.3", starter=True), "fast", "against a budget")


def test_the_old_tile_does_not_fit():
    assert_fails("10.3", load_answer("10.3", ("tile = 4096", "tile = 8192")), "right", "capacity")


@pytest.mark.parametrize(
    "edits",
    [
        [("tile = 4096", "tile = 8192"), ("_queue, 2,", "_queue, 1,")],
        [("tile = 4096", "tile = 2048")],
    ],
)
def test_other_ways_to_make_room_meet_the_first_budget(edits):
    result = marked("10.3", load_answer("10.3", *edits), timed_cases("10.3"))
    assert result.first_missed in (None, "faster")


def test_the_given_kernel_fills_ub():
    x = np.ones(8192, np.float32)
    run = load_solution("10.3").binary[1](x, x.copy(), x.copy(), x.size, asc.add)
    assert ub_bytes(run.launches[0]) == run.device.ub_bytes
