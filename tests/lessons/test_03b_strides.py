"""Lesson 03b: its claims. Its exercises are lesson 03's."""

import numpy as np
import pytest

from npulab.views import blocks


def test_padding_repeats_the_first_element_until_it_is_asked_for(lesson):
    for right, filler in ((0, lesson.matrix[:, :1]), (1, 0)):
        run, seen = lesson.peek(9, right)
        rows = seen[:48].reshape(3, 16)
        assert np.array_equal(rows[:, :9], lesson.matrix[:, :9])
        assert (rows[:, 9:] == filler).all() and run.findings == []


def test_the_masks_cover_what_the_lesson_says(lesson):
    def written(run):
        return blocks.vector_records(run, "duplicate")[0].writes[0].layout.offsets.tolist()

    fill = lesson.fill_kernel[1]
    assert written(fill(40, 4, 1, 4)) == [64 * row + i for row in range(4) for i in range(40)]
    assert written(lesson.cleared) == [16 * row + i for row in range(3) for i in range(9, 16)]


def test_960_columns_are_off_512_bytes_and_cost_only_time(lesson):
    time_us = {width: run.time_us for width, run in lesson.strips.items()}
    assert 960 * 2 % 32 == 0 and not any(run.findings for run in lesson.strips.values())
    assert time_us[768] == pytest.approx(time_us[1024], rel=0.01)
    assert time_us[1023] > time_us[960] > 1.1 * time_us[1024]


def test_masked_lanes_keep_their_zeros(lesson):
    assert np.array_equal(lesson.masked.result, 10 * lesson.x * (np.arange(16) < 12))


@pytest.mark.parametrize(
    ("block_stride", "repeat_stride", "taken"),
    [(1, 0, [0, 1, 0, 1]), (0, 0, [0, 0, 0, 0]), (0, 1, [0, 0, 1, 1])],
)
def test_a_stride_of_0_reads_the_same_blocks_again(lesson, block_stride, repeat_stride, taken):
    found = lesson.tenfold(16, block_stride, repeat_stride)
    assert np.array_equal(found.result.reshape(4, 8), 10 * lesson.x.reshape(4, 8)[taken])
    assert found.run.findings == []


def test_a_masked_lane_saves_no_time(lesson):
    few, every = (lesson.fill_kernel[1](mask, 16, 1, 8).pipe_time_us["V"] for mask in (9, 128))
    assert few == every


def test_the_ascend_c_kernel_has_the_values_of_python(lesson):
    assert np.array_equal(lesson.from_cpp, lesson.repeated.result)
    assert lesson.cpp_run.findings == []
