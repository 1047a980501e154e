"""Lesson 00: its claims, and known-wrong answers to its exercise."""

import inspect

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.course.testing import load_answer, load_lesson
from npulab.tools.cells import run_cell
from npulab.views import tour

BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"


def double(lesson, n, dtype):
    x = np.ones(n, dtype)
    return lesson.double[1](x, np.zeros_like(x), n)


def test_the_first_kernel_doubles_and_its_arithmetic_is_the_shortest_bar(lesson):
    assert np.array_equal(lesson.z, 2 * lesson.x)
    assert lesson.run.findings == []
    assert lesson.run.device.clock_mhz == 1850
    busy_us = lesson.run.pipe_time_us
    assert 2 * busy_us["V"] < min(busy_us["MTE2"], busy_us["MTE3"])


def test_an_author_s_load_lesson_gives_the_same_variables(lesson):
    loaded = load_lesson("00")
    assert vars(loaded).keys() == vars(lesson).keys()
    assert loaded.run.cycles == lesson.run.cycles


def test_fp16_shrinks_all_three_bars(lesson):
    narrow, wide = lesson.in_fp16.pipe_time_us, lesson.run.pipe_time_us
    for pipe in ("MTE2", "V", "MTE3"):
        assert narrow[pipe] < 0.8 * wide[pipe]


@pytest.mark.parametrize(("dtype", "longest"), [(np.float32, 32768), (np.float16, 65536)])
def test_the_slider_reaches_the_end_of_ub_and_its_axis_holds_the_run(lesson, dtype, longest):
    assert double(lesson, longest, dtype).time_us < 6
    assert 2 * longest in lesson.sizes
    with pytest.raises(npulab.KernelError, match="UB") as error:
        double(lesson, 2 * longest, dtype)
    assert error.value.kind == "capacity"


@pytest.mark.parametrize("before", ["# load", "# multiply"])
def test_deleting_either_barrier_gives_a_finding(lesson, before):
    source = inspect.getsource(lesson.double.__wrapped__)
    names = dict(vars(lesson))
    run_cell(source.replace(f"{before}\n    {BARRIER}", before), names)
    with pytest.raises(npulab.KernelError) as error:
        names["double"][1](lesson.x, lesson.z.copy(), lesson.x.size)
    assert error.value.kind == "race"


def test_the_training_step_follows_the_gradient(lesson):
    x, target = lesson.inputs, lesson.target
    weights = [lesson.w1, lesson.w2]
    moved = [w.copy() for w in weights]
    lesson.train_step(x, target, *moved, rate=1)

    def loss(w1, w2):
        return np.sum((np.maximum(x @ w1, 0) @ w2 - target) ** 2) / 2

    for which in (0, 1):
        nudged = [w.copy() for w in weights]
        nudged[which][1, 2] += 1e-7
        slope = (loss(*nudged) - loss(*weights)) / 1e-7
        assert (weights[which] - moved[which])[1, 2] == pytest.approx(slope, abs=1e-4)
    assert lesson.losses[-1] < lesson.losses[0] / 5


def test_the_picture_has_the_ten_operators_of_the_code(lesson):
    code, shapes = inspect.getsource(lesson.train_step), tour.training_step().shapes()
    for name, count in {"MatMul": 5, "ReLU": 1, "Sub": 1, "ReluGrad": 1, "Axpy": 2}.items():
        assert code.count(f"# {name}") == shapes.count(f">{name}<") == count


def test_small_launches_all_take_about_the_same_time(lesson):
    assert lesson.small.time_us < 1.15 * lesson.tiny.time_us


MULS, ADDS = "asc.muls(values, values, 1.8, n)", "asc.adds(values, values, 32.0, n)"


@pytest.mark.parametrize(
    ("edit", "mark", "reason"),
    [
        ((f"{MULS}\n    {ADDS}", f"{ADDS}\n    {MULS}"), "right", "result[0]"),
        (("asc.data_copy(z_gm, values, n)", "pass"), "right", "no core stores"),
        ((f"{BARRIER}\n    {MULS}", MULS), "safe", "race"),
        ((f"{ADDS}\n    {BARRIER}", ADDS), "safe", "race"),
        (("return z", "return 1.8 * x + 32"), "right", "never its values"),
    ],
)
def test_a_known_wrong_answer_fails_for_its_reason(edit, mark, reason):
    assert_fails("00.1", load_answer("00.1", edit), mark, reason)
