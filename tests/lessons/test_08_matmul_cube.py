"""Lesson 08: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

from npulab.course.testing import load_answer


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


def test_the_blocked_product_in_numpy_is_right(shown):
    assert shown("# of 20,000 elements are wrong") == [0]


def test_nz_is_upright_slices_that_start_a_stride_apart(lesson):
    slices = lesson.peek().reshape(3, 32)
    np.testing.assert_array_equal(slices[:, :20], np.add.outer([0, 16, 32], 100 * np.arange(20)))
    assert np.isnan(slices[:, 20:]).all()


def test_the_widget_s_two_slips(lesson):
    assert set(lesson.peek(dst_nz_c0_stride=20)[1] % 100) == {0, 16}
    assert lesson.peek(src_d_value=48)[0, 1] == 48  # still in row 0


def test_a_block_is_summed_in_three_steps_and_stored_once(lesson):
    ops = [record.op for record in lesson.three_steps.launches[0].records()]
    assert (ops.count("mmad"), ops.count("fixpipe")) == (3, 1)


def test_ragged_shapes_are_right_and_pay_for_their_padding(lesson):
    assert [row["wrong"] for row in lesson.ragged] == [0] * 3
    assert [row["cube cycles"] for row in lesson.ragged] == [6 * 4 * 3, 7 * 5 * 4, 2 * 2 * 2]


@pytest.mark.parametrize("shape", [(32, 48, 300), (97, 65, 149), (2, 1, 1), (128, 128, 129)])
def test_one_block_is_right_and_clean_in_both_languages(lesson, shape):
    a, b, c = lesson.operands(*shape)
    from_cpp = np.zeros_like(c)
    assert not lesson.block_kernel[1](a, b, c, *shape).findings
    assert not lesson.block_custom[1](a, b, from_cpp, *shape).findings
    assert not lesson.wrong(a, b, c)
    assert from_cpp.tobytes() == c.tobytes()


def test_rounding_once_beats_summing_in_fp16(lesson):
    wide, cast, narrow = lesson.errors.values()
    assert narrow > 1000 * wide
    assert narrow > 4 * cast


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
