"""Lesson 14b: its claims."""

import pytest


def first_load(run):
    return next(r for r in run.launches[0].cores[0].records if r.op == "data_copy")


def test_static_tensors_save_some_hundreds_of_nanoseconds_before_the_load(lesson):
    queued, static = lesson.runs.values()
    assert not queued.findings and not static.findings
    assert 0.2 < queued.time_us - static.time_us < 0.6
    head_start = first_load(queued).start - first_load(static).start
    assert head_start == pytest.approx(queued.cycles - static.cycles, rel=0.05)


def test_the_saving_stays_the_same_so_its_part_shrinks(lesson):
    short, long = ([run.cycles for run in lesson.both_styles(n).values()] for n in (64, 24576))
    assert short[0] - short[1] == pytest.approx(long[0] - long[1], rel=0.05)
    assert long[0] > 1.5 * short[0]


def test_the_program_squares_its_values_and_needs_its_wait(lesson, shown):
    assert shown("# # # ... #") == [1, 4, 9, 83**2]
    assert not lesson.whole.findings
    with pytest.raises(lesson.ascendc.ProgramError, match="has not been synchronised"):
        lesson.hasty.main()
