"""Lesson 10's claims, and the wrong answers that its exercises must turn away."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked, timed_cases

from npulab import asc, views
from npulab.course.testing import load_answer, load_solution

LEFT_TO_NBVAL = ("by_l2 =", "graphs =")


def gain(runs):
    return runs["separate"].cycles / runs["fused"].cycles


def bytes_saved(runs):
    return views.measure(runs["separate"]).gm_bytes / views.measure(runs["fused"]).gm_bytes


def test_the_ledger_turns_away_a_wrong_version(lesson):
    x = lesson.scores[:16]
    with pytest.raises(AssertionError, match="unscaled is wrong"):
        versions = {"unscaled": lambda x: lesson.launch(lesson.softmax, x)}
        lesson.ledger(versions, x, lesson.exact_softmax(x / 8))


def test_no_kernel_breaks_a_rule(lesson):
    families = (lesson.softmax_runs, lesson.norm_runs, lesson.total_runs)
    for run in (lesson.attention_run, *(run for runs in families for run in runs.values())):
        assert {finding.kind for finding in run.findings} <= {"bank-conflict"}


def test_the_scale_s_arithmetic_takes_under_a_tenth_of_its_time(lesson):
    assert lesson.scale_run.pipe_time_us["V"] < 0.1 * lesson.scale_run.time_us


def test_the_cpp_kernel_gives_the_same_bytes(lesson):
    assert lesson.from_cpp.tobytes() == lesson.from_python.tobytes()


def test_attention_is_right_and_most_of_its_bytes_lie_between_operators(lesson):
    exact = lesson.exact_softmax(lesson.q.astype(np.float64) @ lesson.k_t / 8) @ lesson.v
    np.testing.assert_allclose(lesson.attended, exact, atol=1e-5)
    between_bytes = 3 * 2 * lesson.scores.nbytes
    ends_bytes = 2 * lesson.q.nbytes + 24 * (lesson.k_t.nbytes + lesson.v.nbytes)
    assert views.measure(lesson.attention_run).gm_bytes == between_bytes + ends_bytes
    assert between_bytes > 4 * ends_bytes


def test_fusing_scale_and_softmax_halves_the_bytes(lesson):
    assert bytes_saved(lesson.softmax_runs) == 2
    assert 1.3 < gain(lesson.softmax_runs) < 2


def test_each_step_of_layer_norm_gains_and_none_saves_arithmetic_or_needs_room(lesson):
    separate, half_way, fused = lesson.norm_runs.values()
    assert separate.cycles > half_way.cycles > fused.cycles
    assert bytes_saved(lesson.norm_runs) == pytest.approx(3, abs=0.05)
    assert 1.5 < gain(lesson.norm_runs) < 2.5
    assert fused.pipe_time_us["V"] == pytest.approx(separate.pipe_time_us["V"], rel=0.1)
    assert views.measure(separate).hbm_bytes == pytest.approx(views.measure(fused).hbm_bytes)
    assert ub_bytes(fused.launches[0]) == ub_bytes(separate.launches[0])


def ub_bytes(launch):
    return sum(buffer.size_bytes for buffer in launch.cores[0].buffers)


def test_with_a_small_l2_the_gain_is_close_to_three(shown):
    separate_us, fused_us = shown("; 1 MiB: #, #")
    assert 2.6 < separate_us / fused_us < 3.4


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
