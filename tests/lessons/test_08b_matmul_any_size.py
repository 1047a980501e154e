"""Lesson 08b: its claims. Its exercises are lesson 08's."""

import numpy as np
import pytest

import npulab
from npulab import views


def records(run, op):
    return [record for record in run.launches[0].records() if record.op == op]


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


def test_the_high_level_matmul_gives_the_same_instructions_in_about_the_same_time(lesson):
    a, b, c = lesson.operands(128, 256, 256)
    assert not lesson.library_kernel[1](a, b, c, np.zeros(32, np.uint8), lesson.tiling).findings
    assert not lesson.wrong(a, b, c)
    for op in ("data_copy", "mmad", "fixpipe"):
        assert len(records(lesson.library, op)) == len(records(lesson.blocks, op))
    assert lesson.library.cycles == pytest.approx(lesson.blocks.cycles, rel=0.05)


def test_a_single_row_is_memory_bound(lesson):
    busy_us = lesson.one_row.pipe_time_us
    assert busy_us["MTE2"] == max(busy_us.values()) > 4 * busy_us["M"]


@pytest.mark.parametrize("shape", [(97, 65, 149), (1, 40, 70), (17, 17, 17)])
def test_the_cpp_kernel_gives_the_python_kernels_bytes(lesson, shape):
    a, b, c = lesson.operands(*shape)
    from_cpp = np.zeros_like(c)
    lesson.matmul(a, b, c, (48, 64, 32))
    assert not lesson.matmul_custom[1](a, b, from_cpp, *shape, 48, 64, 32).findings
    assert from_cpp.tobytes() == c.tobytes()


def test_a_ragged_c_is_stored_once_for_each_of_its_six_blocks(lesson):
    assert [len(records(lesson.ragged, op)) for op in ("mmad", "fixpipe")] == [24, 6]


def test_a_load_overlaps_the_step_before_it(lesson):
    step, load = records(lesson.blocks, "mmad")[0], records(lesson.blocks, "data_copy")[2]
    assert load.start < step.end
