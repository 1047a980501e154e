"""Lesson 08: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab import views
from npulab.course.testing import load_answer


def records(run, op):
    return [record for record in run.launches[0].records() if record.op == op]


def test_matmul_is_nearly_all_the_work_and_the_cubes_are_16_times_as_fast(lesson):
    assert lesson.matmul_flop > 99 * lesson.other_flop
    assert lesson.cubes_tflops == pytest.approx(16 * lesson.vectors_tflops)


def test_plain_copies_are_right_for_one_fractal_and_silently_wrong_for_four(lesson):
    for side, least, most in ((16, 0, 0), (32, 1000, 1024)):
        a, b, c = lesson.operands(side, side, side)
        assert not lesson.square_kernel[1](a, b, c, side).findings
        assert least <= lesson.wrong(a, b, c) <= most
    busy_us = lesson.one_fractal.pipe_time_us
    assert busy_us["M"] < min(busy_us["MTE2"], busy_us["FIX"])


def test_two_blocks_take_four_steps_each_and_the_cube_mostly_waits(lesson):
    assert (len(records(lesson.blocks, "mmad")), len(records(lesson.blocks, "fixpipe"))) == (8, 2)
    assert views.measure(lesson.blocks).ratio("M") < 0.5


def test_the_kernel_agrees_with_numpy_on_any_shape(lesson):
    rng = np.random.default_rng(8)
    for shape in [(1, 40, 70), (33, 17, 1), (49, 1, 33), *rng.integers(1, 120, (8, 3)).tolist()]:
        a, b, c = lesson.operands(*shape)
        assert not lesson.matmul(a, b, c, (48, 64, 32)).findings
        assert not lesson.wrong(a, b, c)


def test_the_widget_has_a_setting_that_overfills_l0b(lesson):
    with pytest.raises(npulab.KernelError, match="L0B"):
        lesson.try_base(64, 256, 256)


def test_rounding_once_beats_summing_in_fp16(lesson):
    wide, cast, narrow = lesson.errors.values()
    assert narrow > 1000 * wide
    assert narrow > 4 * cast


def test_ragged_shapes_are_right_and_pay_for_their_padding(lesson):
    whole, one_more, _, one_row = lesson.ragged
    assert [row["wrong"] for row in lesson.ragged] == [0] * 4
    assert 1.8 < one_more["cube cycles"] / whole["cube cycles"] < 2
    assert (whole["useful work"], one_row["useful work"]) == ("100%", "6%")


def test_the_library_gives_the_same_instructions_with_more_scalar_work(lesson):
    a, b, c = lesson.operands(128, 256, 256)
    assert not lesson.library_kernel[1](a, b, c, np.zeros(32, np.uint8), lesson.tiling).findings
    assert not lesson.wrong(a, b, c)
    for op in ("data_copy", "mmad", "fixpipe"):
        assert len(records(lesson.library, op)) == len(records(lesson.blocks, op))
    assert lesson.library.pipe_time_us["S"] > 2 * lesson.blocks.pipe_time_us["S"]


def test_loads_set_the_time_of_a_single_row(lesson):
    busy_us = lesson.one_row.pipe_time_us
    assert busy_us["MTE2"] == max(busy_us.values()) > 4 * busy_us["M"]


@pytest.mark.parametrize("shape", [(97, 65, 149), (1, 40, 70), (17, 17, 17)])
def test_the_cpp_kernel_gives_the_python_kernels_bytes(lesson, shape):
    a, b, c = lesson.operands(*shape)
    from_cpp = np.zeros_like(c)
    lesson.matmul(a, b, c, (48, 64, 32))
    assert not lesson.matmul_custom[1](a, b, from_cpp, *shape, 48, 64, 32).findings
    assert from_cpp.tobytes() == c.tobytes()


MOVE = "asc.load_data(right, w_tile, asc.LoadData2DParams(repeat_times=n * k // 256, src_stride=1))"
PLAIN_COPY = "g = asc.GlobalTensor(); g.set_global_buffer(w); asc.data_copy(w_tile, g, n * k)"


@pytest.mark.parametrize(
    "edit",
    [
        (MOVE, "to_l0(right, w_tile, n, k)"),
        (MOVE, MOVE.replace("=1))", "=1, if_transpose=True))")),
        ("to_l1(w_tile, w, n, k, k)", PLAIN_COPY),
    ],
)
def test_any_other_layout_of_w_is_wrong(edit):
    assert_fails("08.1", load_answer("08.1", edit), "right", "result[")


def test_clearing_once_spoils_the_second_product():
    assert_fails("08.2", load_answer("08.2", starter=True), "right", "result[1, ")


def test_clearing_at_every_step_keeps_only_the_last():
    assert_fails("08.2", load_answer("08.2", ("at == 0", "True")), "right", "result[0, ")


def test_larger_blocks_do_not_make_up_for_one_launch_a_user():
    answer = load_answer("08.3", ("base_n=128", "base_n=256"), starter=True)
    assert_fails("08.3", answer, "fast", "against a budget")


def test_a_batch_with_small_blocks_meets_only_the_first_tier():
    answer = load_answer("08.3", ("base_n=256, base_k=128", "base_n=64, base_k=64"))
    assert_fails("08.3", answer, "faster", "second tier")


BLOCK = "base_m=48, base_n=256, base_k=128"
WHOLE_ROWS = "base_m=up(users), base_n=min(up(n), 1024), base_k=16"
FULL_L0B = "base_m=up(users), base_n=(wide := min(up(n), 256)), base_k=2048 // wide * 16"
UP = ("def serve(", "def up(size): return -(-size // 16) * 16\ndef serve(")


@pytest.mark.parametrize(
    ("exercise", "edits", "reason"),
    [
        ("08.2", [("at == 0", "step == 0 or step == steps or step == 2 * steps")], "batch of 8"),
        ("08.3", [("base_k=128", "base_k=min(k, 128)")], "K = 5: out-of-bounds"),
        ("08.3", [UP, (BLOCK, WHOLE_ROWS)], "N = 700, K = 5: capacity"),
        ("08.3", [UP, (BLOCK, FULL_L0B)], "K = 1,100: capacity"),
    ],
)
def test_an_answer_must_hold_at_the_corners_of_its_range(exercise, edits, reason):
    assert_fails(exercise, load_answer(exercise, *edits), "right", reason)
