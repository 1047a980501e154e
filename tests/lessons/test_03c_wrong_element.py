"""Lesson 03c: its claims. Its exercise is lesson 03's."""

import inspect

import numpy as np

from npulab.tools.cells import run_cell


def test_the_mistake_breaks_no_rule_and_hides_behind_whole_tiles_or_ones(lesson):
    assert lesson.found.run.findings == []
    for x in (np.arange(4096, dtype=np.float32), np.ones(3600, np.float32)):
        assert np.array_equal(lesson.inherited(x, x), x)


def test_only_the_tails_are_wrong_and_the_history_names_the_line(lesson):
    assert lesson.found.wrong.reshape(4, 900).tolist() == [[False] * 768 + [True] * 132] * 4
    history = lesson.found.origin().plain()
    assert "x[768]" in history and "y[396]" in history and "i * count" in history
    assert all("(padding)" in lesson.found.step(step).plain() for step in (18, 19))


def test_the_small_case_loads_the_tail_of_y_from_element_4(lesson):
    assert np.flatnonzero(lesson.small.wrong).tolist() == [16, 17, 18, 19]
    history = lesson.small.origin().plain()
    assert "x[16]" in history and "y[4]" in history


def test_that_line_is_the_only_mistake(lesson):
    names = dict(vars(lesson))
    source = inspect.getsource(lesson.inherited_kernel.__wrapped__)
    run_cell(source.replace("i * count", "i * tile"), names)
    z = np.zeros_like(lesson.x)
    names["inherited_kernel"][4](lesson.x, lesson.y, z, z.size, 900, 256)
    assert np.array_equal(z, lesson.reference(lesson.x, lesson.y))
