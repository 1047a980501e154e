"""Lesson 17: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.course.testing import load_answer

LEFT_TO_NBVAL = ("tuning", "with npulab.simulate() as before")


def test_the_failure_shrinks_to_the_smallest_length_that_fails(lesson):
    assert lesson.failure.sizes == {"n": 1025}
    for n in (1, 257, 1023, 1024):
        x, y = lesson.x[:n], lesson.y[:n]
        assert np.allclose(lesson.inherited(x, y), lesson.reference(x, y), atol=1e-5)


def test_the_smallest_failure_is_wrong_in_its_tails_of_one_element(lesson):
    assert np.flatnonzero(lesson.found.wrong).tolist() == [256, 513, 770]


def test_the_fixed_kernel_is_close_but_not_within_4_ulp(lesson, shown):
    assert shown("Failure: None") == []
    assert "4 ULP" in str(lesson.strict)


def test_tuning_helps_the_long_input_and_not_the_shortest(lesson, shown):
    before_us, after_us = shown("before # µs, after # µs")
    assert before_us > 3 * after_us
    assert shown("and dropped #.") == shown("# dropped (capacity)")
    best = map(int, shown("Best: tile = #, cores = #, buffers = #"))
    cycles = []
    for setting in ((), best):
        with npulab.simulate() as run:  # one each, so that both pay the cold start
            lesson.fixed(lesson.x[:256], lesson.y[:256], *setting)
        cycles.append(run.cycles)
    assert cycles[0] < cycles[1]


@pytest.mark.parametrize(
    ("exercise", "edit", "mark", "words"),
    [
        ("17.1", ("cores * (tile + 1) - 1", "tile + 1"), "right", "situation 3"),
        ("17.1", ("[1, ", "[0, "), "right", "one to six whole numbers"),
        ("17.2", ("asc.mul(row, out, out", "asc.mul(row, out, row"), "right", "mean 1,000"),
        ("17.2", ("scratch, cols)  #", "scratch, at_most(cols, 64))  #"), "right", "3 × 200"),
        ("17.2", ("kernel[x.shape[0]]", "kernel[min(len(x), 48)]"), "right", "100 × 72"),
        (
            "17.3",
            ("tile or 4096, cores or 48, buffers or 2", "w.size // 384 * 8, 48, 1"),
            "right",
            "n = 613,376: capacity",
        ),
        ("17.3", ("asc.adds(out, out, 1e-8, count)", ""), "right", "n = 1,024"),
        ("17.3", ("cores or 48", "cores or 8"), "fast", "against a budget"),
    ],
)
def test_a_wrong_answer_fails_for_its_reason(exercise, edit, mark, words):
    assert_fails(exercise, load_answer(exercise, edit), mark, words)
