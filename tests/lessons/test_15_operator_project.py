"""Lesson 15: its claims, the calls on an operator project, and known-wrong answers."""

import shutil

import numpy as np
import pytest
from lessons.kit import assert_fails

from npulab import ascendc
from npulab.ascendc.running import child
from npulab.course.material import installed_course
from npulab.course.testing import load_answer

PROJECT = installed_course().root / "notebooks" / "scale_add"


def test_the_plan_has_big_and_small_cores_that_cover_the_input(lesson):
    plan = lesson.plan
    assert (plan.outputs["z"], plan.tiling_key) == (((10, 999), "float16"), 2)
    assert 0 < plan.tiling["bigCores"] < plan.block_dim
    covered = plan.block_dim * plan.tiling["smallShare"] + 16 * plan.tiling["bigCores"]
    assert 0 <= covered - 9990 < 16


@pytest.mark.parametrize("n", [1, 1025, 100_003])
def test_the_operator_is_right_for_both_dtypes_and_keys(lesson, n):
    for dtype, alpha in ((np.float16, 1), (np.float32, 0.25)):
        x, y = np.random.default_rng(n).uniform(1, 2, (2, n)).astype(dtype)
        assert np.array_equal(lesson.scale_add(x, y, alpha), x + y * alpha)


def test_leaving_out_the_multiplication_gains_little(lesson):
    without, with_it = lesson.by_key.values()
    assert not any(record.op == "muls" for record in without.launches[0].records())
    assert 0.98 < with_it.cycles / without.cycles < 1.1


def test_wrong_arguments_get_the_prototypes_refusal(lesson):
    x = lesson.x
    for args, named, words in [
        ((x, x.astype("f4")), {}, r"as \(float16, float16\) or \(float32, float32\), not"),
        ((x, x[0]), {}, r"refuses x \(10, 999\), y \(999,\): its InferShape"),
        ((x,), {}, "needs y"),
        ((x, [1.0]), {}, "needs a NumPy array"),
        ((x, x), {"beta": 1}, "has no beta"),
        ((x, x), {"alpha": "half"}, "needs float32 for alpha"),
        ((x, x), {"z": x.astype("f4")}, r"\(z\) as \(float16\), not \(float32\)"),
    ]:
        with pytest.raises(ascendc.OperatorError, match=words):
            lesson.scale_add(*args, **named)


def test_a_key_that_the_kernel_lacks_is_refused(lesson, tmp_path):
    host = shutil.copytree(PROJECT, tmp_path / "project") / "op_host" / "scale_add.cpp"
    host.write_text(host.read_text().replace("alpha == 1 ? 1 : 2", "7"))
    with pytest.raises(ascendc.OperatorError, match=r"key is 7, but scale_add has .* 1, 2"):
        ascendc.call(tmp_path / "project", lesson.x, lesson.y)
    with pytest.raises(ValueError, match="needs an op_host"):
        ascendc.call(tmp_path, lesson.x)


def test_a_tiling_function_that_never_ends_is_stopped(lesson, tmp_path, monkeypatch):
    monkeypatch.setattr(child, "ENDLESS_TICKS", 5)
    host = shutil.copytree(PROJECT, tmp_path / "project") / "op_host" / "scale_add.cpp"
    host.write_text(host.read_text().replace("context->SetTilingKey", "for (;;) (void)"))
    with pytest.raises(ascendc.ProgramError, match=r"scale_add\.cpp:39 .* seems endless"):
        ascendc.call(tmp_path / "project", lesson.x, lesson.y)


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "words"),
    [
        ("15.1", ("% 16 != 0", "% 2 != 0"), "right", "OperatorError"),
        ("15.1", ("last = x->GetDimNum() - 1", "last = 1"), "right", "(48,)"),
        ("15.1", ("x->GetDim(last) > 8192", "x->GetShapeSize() > 8192"), "right", "(9, 8192)"),
        ("15.2", ("4 / size", "4 / 2"), "right", "4,096, float32: capacity"),
        ("15.3", ("tile = 8192", "tile = 512"), "fast", "against a budget"),
        ("15.4", ("single ? 2 : 1", "1"), "right", "y (1,): out-of-bounds"),
        ("15.4", ("single ? 2 : 1", "2"), "right", "y (4, 100): `result[0, 1]`"),
        (
            "15.4",
            ("x != y", "x.GetShapeSize() != y.GetShapeSize()"),
            "right",
            "y (100, 4): it must",
        ),
    ],
)
def test_a_wrong_answer_fails_for_its_reason(exercise, edit, mark, words):
    assert_fails(exercise, load_answer(exercise, edit), mark, words)


def test_a_key_that_was_never_set_is_reported_on_the_learners_line():
    answer = load_answer("15.4", ("context->SetTilingKey", "//"))
    result = assert_fails("15.4", answer, "right", "key is 0, but product has code only for 1, 2")
    assert "line 2 raises OperatorError" in str(result)


def test_tiling_data_is_not_taken_for_values_that_the_host_worked_out():
    answer = load_answer("15.2", ("(total + perBlock - 1) / perBlock", "total / perBlock"))
    result = assert_fails("15.2", answer, "right", "n = 1,000, float16: no core stores")
    assert "Host code" not in str(result)
