"""Lesson 14: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab import views
from npulab.course.testing import load_answer


def test_adding_before_the_cast_goes_half_as_far_with_no_finding(lesson):
    assert not lesson.one_core.findings and not lesson.eight_cores.findings
    assert (-lesson.negated[::256]).tolist() == [128 * core for core in range(8)]


def test_the_tutorials_tiles_are_scalar_bound_and_the_largest_are_fastest(lesson):
    x, y, run = lesson.x, lesson.y, lesson.run
    assert sum(record.op == "add" for record in run.launches[0].cores[0].records) == 16
    diagnosis = views.diagnose(run)
    assert (diagnosis.bottleneck, diagnosis.pipe) == ("scalar", "S")
    z = np.zeros_like(x)
    one, two = (lesson.add.of(np.float16, count)[8](x, y, z) for count in (1, 2))
    assert one.cycles < two.cycles < run.cycles
    assert z.tobytes() == (x + y).tobytes()


def test_a_tile_of_8_suits_only_fp32(lesson):
    x = lesson.x[0].astype(np.float32)
    assert not lesson.add.of(np.float32, 128)[1](x, x, np.zeros_like(x)).findings
    with pytest.raises(npulab.KernelError, match="misaligned"):
        lesson.try_add(tile_num=128)


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "words"),
    [
        ("14.1", ("Relu(zTile, xTile", "Abs(zTile, xTile"), "right", "result["),
        ("14.1", ("yQueue.FreeTensor(yTile);", ""), "right", "deadlock"),
        ("14.2", ("if (n <= start)", "if (n - start <= 0)"), "safe", "out-of-bounds"),
        ("14.2", ("float*>(x) + start", "float*>(x + start)"), "right", "result["),
        ("14.3", ("        WaitFlag<HardEvent::MTE2_V>(slot);\n", ""), "safe", "race"),
        ("14.4", ("aclrtSynchronizeStream(stream);", ""), "right", "has not been synchronised"),
        ("14.4", ("<<<n / SHARE", "<<<8"), "right", "n = 256: out-of-bounds"),
        ("14.4", ("<<<n / SHARE", "<<<1"), "right", "a block for each share"),
        ("14.4", ("zDevice, zBytes, ACL_MEMCPY", "zDevice, n, ACL_MEMCPY"), "right", "`z[512]`"),
        ("14.4", ("x, xBytes, ACL_MEMCPY", "x, n, ACL_MEMCPY"), "right", "uninitialized"),
    ],
)
def test_a_wrong_answer_fails_for_its_reason(exercise, edit, mark, words):
    assert_fails(exercise, load_answer(exercise, edit), mark, words)


def test_the_barriers_are_too_slow():
    assert_fails("14.3", load_answer("14.3", starter=True), "fast", "against a budget")


def test_a_program_that_computes_on_the_host_does_not_pass():
    on_host = "for (uint32_t i = 0; i < n; i++) z[i] = x[i] / 32768.0f;  //"
    answer = load_answer("14.4", ("normalise_kernel<<<", "//"), ("aclrtMemcpy(z,", on_host))
    assert_fails("14.4", answer, "right", "The cores have to store all of z")
