"""Lesson 03: its claims, the tail solution on ragged lengths, and known-wrong answers."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked

import npulab
from npulab.course.testing import load_answer
from npulab.views import splits


def test_only_whole_blocks_survive_a_plain_copy(lesson):
    assert lesson.wrong == {64: 0, 65: 1, 100: 4, 10_000: 0}
    assert {finding.kind for finding in lesson.short.findings} == {"misaligned"}


def test_rounding_up_overwrites_neighbours_or_overruns(lesson):
    assert (lesson.overwritten, lesson.rounded.findings) == (15, [])
    run = lesson.plain_kernel[1](*lesson.vectors(65), 1, 80)
    assert {finding.kind for finding in run.findings} == {"tail-overrun"}


def test_a_floored_tile_count_drops_the_tail_silently(lesson):
    assert (lesson.tiles, lesson.dropped, lesson.floored.findings) == (1, 1808, [])


@pytest.mark.parametrize("n", [1, 65, 4096, 4097, 10_000])
def test_the_fixed_kernel_takes_any_length(lesson, n):
    x, z = lesson.vectors(n)
    assert lesson.double_kernel[4](x, z, n, 1024).findings == []
    assert np.array_equal(z, 2 * x)


def test_the_ascend_c_kernel_has_the_bytes_of_python(lesson):
    x, z = lesson.vectors(1999)
    lesson.double_kernel[4](x, z, x.size, 256)
    assert lesson.from_cpp.tobytes() == z.tobytes() and lesson.cpp_run.findings == []


def test_the_picture_s_tail_is_padded_in_ub_and_exact_in_gm(lesson):
    assert not lesson.traced.wrong.any() and lesson.traced.run.findings == []
    assert "(padding)" in lesson.traced.step(3).plain()
    assert [span.size_bytes for span in splits.stores(lesson.traced.run, "z")[0]] == [32, 10]


def test_core_1_gets_the_tail(lesson):
    run = lesson.double_kernel[4](*lesson.vectors(10_000), 10_000, 1024)
    counts = [[span.size_bytes // 2 for span in core] for core in splits.stores(run, "z")]
    assert counts == [[1024] * 3, [1024, 1024, 784], [1024] * 2, [1024] * 2]


@pytest.mark.parametrize(
    ("cores", "lengths"),
    [
        (1, [*range(1, 301), 4096, 4097, 10_000, 1_000_003]),
        (8, [*range(1, 146), 255, 256, 257, 1999, 10_000]),  # past a block for each core
        (48, [1, 15, 16, 17, 300, 767, 768, 769, 1999, 1_000_003]),
    ],
)
def test_the_tail_solution_is_exact_on_ragged_lengths(cores, lengths):
    add_tails = load_answer("03.1")
    x, y = np.random.default_rng(3).uniform(-8, 8, (2, 1_000_003)).astype(np.float16)
    expected = x + y
    for n in lengths:
        # Each length takes other values, so that a reused allocation cannot hold the answer.
        part = slice(x.size - n, None)
        with npulab.simulate() as run:
            z = add_tails(x[part], y[part], cores)
        assert z.tobytes() == expected[part].tobytes(), n
        assert run.findings == [], n  # an overrun of even one byte is a finding
        assert len(run.launches[0].cores) == cores


SHARE = "share = n.ceildiv(asc.get_block_num() * per_block) * per_block"
FLOOR_FIRST = "share = (n // asc.get_block_num()).ceildiv(per_block) * per_block or per_block"
LAST_COUNT = "tile if at + tile < stop else (stop - start) % tile"
LAST_HEIGHT = "tile_rows if top + tile_rows < rows else rows % tile_rows"
HEIGHT_ADD = "asc.add(z_tile, x_tile, bias_tile, width, height, strides)"
ADD_BY_ROW = (
    "for r in range(height): "
    "asc.add(z_tile[r * pitch * 16 :], x_tile[r * pitch * 16 :], bias_tile, width)"
)


@pytest.mark.parametrize(
    ("exercise", "edits", "mark", "reason"),
    [
        ("03.1", [(SHARE, "share = n // asc.get_block_num()")], "right", "no core stores"),
        ("03.1", [(SHARE, "share = n")], "right", "work on 8 cores"),
        ("03.1", [("=count * size", "=count * 2")], "right", "n = 100 float32"),
        ("03.1", [("=count * size", "=count.ceildiv(16) * 16 * size")], "right", "It moves"),
        ("03.1", [("count = stop - at", "count = n - at")], "right", "It moves"),
        ("03.1", [(SHARE, FLOOR_FIRST)], "right", "n = 12,289"),
        ("03.1", [("stop - at", LAST_COUNT)], "right", "n = 8,192"),
        ("03.3", [("rows - top", LAST_HEIGHT)], "right", "256 × 17"),
        ("03.3", [("= 128", "= min(255, 16384 // x.shape[1])")], "right", "1,000 × 113"),
        ("03.2", [("rows * pitch", "rows * width")], "right", "width = 9"),
        ("03.2", [("width.ceildiv(16) * 16", "16")], "right", "width = 33"),
        ("03.3", [("src1_rep_stride=0", "src1_rep_stride=pitch")], "right", "3 × 16"),
        ("03.3", [("width.ceildiv(16)", "width // 16")], "right", "37 × 100"),
        ("03.3", [("tile_rows = 128", "tile_rows = 255")], "right", "out-of-bounds"),
        ("03.3", [("tile_rows = 128", "tile_rows = 1")], "fast", "against a budget"),
        ("03.3", [(HEIGHT_ADD, ADD_BY_ROW)], "fast", "against a budget"),
    ],
)
def test_known_wrong_answers(exercise, edits, mark, reason):
    assert_fails(exercise, load_answer(exercise, *edits), mark, reason)


@pytest.mark.parametrize(
    ("exercise", "edit"),
    [
        ("03.1", (SHARE, "share = n.ceildiv(asc.get_block_num())")),
        ("03.1", (SHARE, "share = n.ceildiv(asc.get_block_num() * 256) * 256")),
        ("03.3", ("tile_rows = 128", "tile_rows = 32")),
    ],
)
def test_other_sound_answers_pass(exercise, edit):
    result = marked(exercise, load_answer(exercise, edit))
    assert result.first_missed in (None, "faster"), result
