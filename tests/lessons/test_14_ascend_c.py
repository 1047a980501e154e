"""Lesson 14: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.course.testing import load_answer


def test_adding_before_the_cast_goes_half_as_far_with_no_finding(lesson):
    assert not lesson.one_core.findings and not lesson.eight_cores.findings
    assert (-lesson.negated[::256]).tolist() == [128 * core for core in range(8)]


def test_both_styles_add_alike_and_take_nearly_the_same_time(lesson):
    assert lesson.by_flags.tobytes() == lesson.z.tobytes() == (lesson.x + lesson.y).tobytes()
    assert 0.95 < lesson.queued.cycles / lesson.fixed.cycles < 1.1
    assert not lesson.fixed.findings and not lesson.whole.findings


def test_a_tile_of_8_suits_only_fp32(lesson):
    x = lesson.x[0].astype(np.float32)
    assert not lesson.add.of(np.float32)[8](x, x, np.zeros_like(x), x.size, 8, 2).findings
    with pytest.raises(npulab.KernelError, match="misaligned"):
        lesson.try_add(tile=8)


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "words"),
    [
        ("14.1", ("Relu(zTile, xTile", "Abs(zTile, xTile"), "right", "result["),
        ("14.1", ("yQueue.FreeTensor(yTile);", ""), "right", "deadlock"),
        ("14.2", ("if (n <= start)", "if (n - start <= 0)"), "safe", "out-of-bounds"),
        ("14.2", ("float*>(x) + start", "float*>(x + start)"), "right", "result["),
        ("14.3", ("        WaitFlag<HardEvent::MTE2_V>(slot);\n", ""), "safe", "race"),
    ],
)
def test_a_wrong_answer_fails_for_its_reason(exercise, edit, mark, words):
    assert_fails(exercise, load_answer(exercise, edit), mark, words)


def test_the_barriers_are_too_slow():
    assert_fails("14.3", load_answer("14.3", starter=True), "fast", "against a budget")
