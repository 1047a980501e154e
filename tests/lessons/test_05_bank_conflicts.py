"""Lesson 05: its claims, the published bank cases, and known-wrong answers."""

import pytest
from lessons.kit import assert_fails

from npulab import views
from npulab.course.testing import load_answer
from npulab.views import blocks


def cycles_a_repeat(run):
    return blocks.vector_records(run, "add")[-1].cycles / 64


def test_a_shift_of_256_bytes_cures_the_conflict(lesson):
    packed, shifted = lesson.packed, lesson.shifted
    assert (cycles_a_repeat(packed), cycles_a_repeat(shifted)) == (2, 1)
    assert 1.5 < packed.pipe_time_us["V"] / shifted.pipe_time_us["V"] < 2
    assert [(f.kind, f.severity) for f in packed.findings] == [("bank-conflict", "warning")]
    assert shifted.findings == []


def test_what_the_widget_invites(lesson):
    assert cycles_a_repeat(lesson.run_add(0x4020, 0x10000)) == 2
    free = [
        s
        for s in (0, 32, 224, 256, 512)
        if cycles_a_repeat(lesson.run_add(0x4100, 0x9000 + s)) == 1
    ]
    assert free == [0, 256, 512]


def test_interleaving_is_as_fast_as_the_shift(lesson):
    assert (lesson.z == lesson.x + lesson.y).all() and lesson.interleaved.findings == []
    assert lesson.interleaved.cycles == pytest.approx(lesson.shifted.cycles, rel=0.03)


def test_the_ascend_c_kernel_has_the_bytes_of_python_and_no_conflict(lesson):
    x, y, z = lesson.long
    assert lesson.from_cpp.tobytes() == z.tobytes() == (x + y).tobytes()
    assert cycles_a_repeat(lesson.cpp_run) == 1 and lesson.cpp_run.findings == []


def test_odd_strides_are_free(lesson):
    assert (lesson.per_repeat[16], lesson.per_repeat[8]) == (8, 4)
    assert {cost for stride, cost in lesson.per_repeat.items() if stride % 2} == {1}


def test_the_eight_published_cases_are_within_a_tenth(lesson):
    assert [round(each) for each in lesson.cycles["chip"]] == [86, 150, 150, 86, 135, 86, 129, 86]
    assert lesson.cycles["model"] == pytest.approx(lesson.cycles["chip"], rel=0.1)


def test_a_kernel_that_waits_for_its_loads_gains_nothing(lesson):
    slow, cured = lesson.streams[512], lesson.streams[256]
    assert slow.pipe_time_us["V"] > 1.5 * cured.pipe_time_us["V"]
    assert cured.cycles <= slow.cycles < 1.02 * cured.cycles
    assert views.measure(slow).ratio("MTE2") > views.measure(slow).ratio("V")
    assert slow.findings == cured.findings == []


SPACER = "    pipe.init_buffer(spacer, 256)\n"
Y_BUFFERS = "    pipe.init_buffer(y_queue, 2, 4096 * 4)\n"
EARLY_SPACER = "    pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), 256)\n" + Y_BUFFERS
FUSED = [
    ("asc.mul(z_tile, z_tile, x_tile,", "asc.fused_mul_add(z_tile, x_tile, y_tile,"),
    ("asc.add(z_tile, z_tile, y_tile, 4096)", "pass"),
]


def gap(blocks):
    return "block_len=64, src_stride=1", f"block_len=64, src_stride={blocks}"


@pytest.mark.parametrize(
    ("exercise", "edits", "mark", "reason"),
    [
        ("05.1", [("address // 32", "address")], "right", "(0x4100, 1)"),
        ("05.1", [("{address", "[address"), ("(8)}", "(8)]")], "right", "(0x0, 0)"),
        ("05.1", [("* 16", "* 48"), ("% 16", "% 16 + block // 2048 * 16")], "right", "0x10000"),
        ("05.2", [("65", "64"), gap(0)], "safe", "bank-conflict"),
        ("05.2", [("65", "72"), gap(8)], "safe", "bank-conflict"),
        ("05.2", [gap(0)], "right", "result[0, 1, 0, 0]"),
        ("05.2", [("8 * 65 * 32", "8 * 64 * 32")], "safe", "out-of-bounds"),
        ("05.3", FUSED, "right", "The exercise asks for add"),
        ("05.3", [(SPACER, "")], "fast", "against a budget"),
        ("05.3", [("spacer, 256", "spacer, 32")], "fast", "against a budget"),
        ("05.3", [(SPACER, ""), (Y_BUFFERS, EARLY_SPACER)], "fast", "against a budget"),
        ("05.3", [(SPACER, ""), ("4096 * 4)", "4096 * 4 + 256)")], "fast", "against a budget"),
    ],
)
def test_known_wrong_answers(exercise, edits, mark, reason):
    assert_fails(exercise, load_answer(exercise, *edits), mark, reason)
