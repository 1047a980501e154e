"""Lesson 04: its claims, and known-wrong answers to its exercises."""

import re

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.ascendc import OperatorError
from npulab.course.testing import load_answer
from npulab.views import splits


def test_equal_shares_lose_79_elements(lesson):
    assert (lesson.equal.small_share, lesson.lost) == (240, 79)


def test_the_published_split_of_1999_elements(lesson):
    block_dim, tiling = lesson.add_tiling(1999, 2, 8, 1152)
    assert (block_dim, tiling.big_cores, tiling.big_share, tiling.small_share) == (8, 5, 256, 240)
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 1999)).astype(np.float16)
    z = np.zeros_like(x)
    run = lesson.add_kernel[block_dim](x, y, z, tiling)
    shares = [sum(span.size_bytes for span in core) // 2 for core in splits.stores(run, "z")]
    assert shares == [256] * 5 + [240, 240, 239]
    assert np.array_equal(z, x + y) and run.findings == []


def test_what_the_widget_invites(lesson):
    assert lesson.add_tiling(2048, 2, 8, 1152)[1].big_cores == 0
    assert lesson.add_tiling(40, 2, 8, 1152)[0] == 3
    assert "All are stored" in lesson.show_add(dtype=np.float32, ub_bytes=196_608).alt
    with pytest.raises(npulab.KernelError, match="capacity"):
        lesson.show_add(ub_bytes=262_144)


def test_each_axis_has_its_plan(lesson):
    assert [plan["key"] for plan in lesson.plans] == ["COLUMNS", "COLUMNS", "ROWS", "ROWS"]
    assert [plan["workspace"] for plan in lesson.plans] == [0, 0, 0, 31]
    assert all(plan["equals NumPy"] for plan in lesson.plans)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("shape", [(1,), (5, 1, 7), (2, 33, 131), (40_001,), (2, 16_384)])
def test_reduce_max_on_negative_values_and_ragged_shapes(lesson, shape, dtype):
    x = np.random.default_rng(4).uniform(-9, -1, shape).astype(dtype)
    for axis in range(x.ndim):
        with npulab.simulate() as run:
            assert np.array_equal(lesson.reduce_max(x, axis), x.max(axis))
        assert run.findings == []


def test_the_ascend_c_operator_has_the_bytes_of_python(lesson):
    for shape in ((3, 20, 50), (2, 33, 131)):
        x = np.random.default_rng(4).uniform(-9, -1, shape).astype(np.float16)
        for axis in range(3):
            with npulab.simulate() as run:
                z = lesson.reduce_max_custom(x, axis=axis)
            expected = lesson.reduce_max(x, axis)
            assert (z.shape, z.tobytes()) == (expected.shape, expected.tobytes())
            assert run.findings == []
    with pytest.raises(OperatorError):  # one launch cannot take a long vector
        lesson.reduce_max_custom(np.ones(40_001, np.float16), axis=0)


def test_the_picture_of_the_axes_groups_the_elements_as_numpy_does():
    numbers = [int(n) for n in re.findall(r">(\d+)<", splits.axes((2, 3, 4)).shapes())]
    for axis, drawn in enumerate(np.reshape(numbers, (3, 2, 3, 4))):
        assert np.array_equal(drawn.min(axis), drawn.max(axis))
        assert drawn.min(axis).ravel().tolist() == list(range(24 // drawn.shape[axis]))


def test_the_host_turns_away_what_it_cannot_do(lesson):
    with pytest.raises(ValueError, match="cannot reduce axis 2"):
        lesson.reduce_max(np.ones((2, 3), np.float16), 2)
    with pytest.raises(TypeError, match="fp16 or fp32"):
        lesson.reduce_max(np.ones(3, np.int32), 0)
    with pytest.raises(ValueError, match="does not fit a tile"):
        lesson.reduce_max(np.ones((3000, 2), np.float16), 0)


def test_each_layout_wins_once(lesson):
    (nchw_early, nchw_late), (nhwc_early, nhwc_late) = lesson.layout_us.values()
    assert nhwc_early > 3 * nchw_early and nchw_late > 3 * nhwc_late


def test_one_core_wins_on_a_short_vector(lesson):
    one, eight, many = lesson.small_us.values()
    assert one < eight < many


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "reason"),
    [
        ("04.1", ("math.ceil(x.size / 16)", "x.size // 16"), "right", "no core stores"),
        ("04.1", ("min(cores, blocks)", "cores"), "right", "block_dim is 8, and should be 3"),
        ("04.1", ("divmod(blocks, block_dim)", "-(-blocks // block_dim), 0"), "right", "One core"),
        ("04.1", ("2 * (2 + 4)", "2 * (2 + 2)"), "right", "capacity"),
        ("04.1", ("2 * (2 + 4)", "2 * (4 + 4)"), "right", "a larger tile would fit"),
        (
            "04.1",
            ("np.empty(x.shape, np.float32)", "np.empty(x.size, np.float32)"),
            "right",
            "has shape",
        ),
        (
            "04.2",
            ("math.ceil(width * x.itemsize / 32)", "width * x.itemsize // 32"),
            "right",
            "8 × 20",
        ),
        ("04.2", ("width * x.itemsize / 32", "width / 8"), "right", "12 × 48 float16"),
        ("04.1", ("ub_bytes // element_bytes", "round(ub_bytes / element_bytes)"), "right", "383"),
        ("04.3", ("rows > 256", "False"), "fast", "against a budget"),
        ("04.3", ("math.ceil(rows / share)", "rows // share"), "right", "289 × 5"),
    ],
)
def test_known_wrong_answers(exercise, edit, mark, reason):
    assert_fails(exercise, load_answer(exercise, edit), mark, reason)


@pytest.mark.parametrize("cores", [8, 48])
def test_any_two_step_plan_meets_the_first_tier_and_not_the_second(cores):
    edits = ("rows > 256", "True"), ("min(rows // 64, 24)", str(cores))
    assert_fails("04.3", load_answer("04.3", *edits), "faster", "second tier")


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ([("rows > 256", "rows > 100"), ("rows // 64", "rows // 128")], "121 × 5"),
        (
            [
                ("np.empty((block_dim, width),", "np.full((24, width), 1e30,"),
                ("workspace, block_dim", "workspace, 24"),
            ],
            "is 1e+30",
        ),
        (
            [
                ("math.ceil(rows / min(rows // 64, 24))", "128"),
                ("math.ceil(rows / share)", "min(math.ceil(rows / share), 32)"),
            ],
            "5,000 × 2",
        ),
    ],
)
def test_a_plan_must_hold_at_the_corners_of_its_range(edits, reason):
    assert_fails("04.3", load_answer("04.3", *edits), "right", reason)
