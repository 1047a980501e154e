"""Marking an answer on only those cases of its exercise that a test is about."""

from dataclasses import replace
from functools import lru_cache

from npulab.course import checker, get_exercise


@lru_cache(maxsize=3)  # the exercises of one lesson
def cases_of(exercise_id):
    return checker.cases_of(get_exercise(exercise_id))


def timed_cases(exercise_id):
    return [case for case in cases_of(exercise_id) if case.timed] or cases_of(exercise_id)


def marked(exercise_id, answer, cases=None):
    """The result on these cases, or on all. Starter code is marked like any other answer."""
    exercise = replace(get_exercise(exercise_id), cases=lambda rng: cases or cases_of(exercise_id))
    return checker.evaluate(exercise, answer, allow_starter=True)


def assert_fails(exercise_id, answer, mark, reason):
    """Asserts that `mark` is the first that the answer misses, with `reason` in the report.

    A budget is judged on the timed cases. Another mark is judged on the cases that `reason`
    names, as in "n = 1,024: capacity", or on all if it names none.
    """
    name = reason.removeprefix("With ").partition(":")[0]
    named = [case for case in cases_of(exercise_id) if name in case.name]
    cases = timed_cases(exercise_id) if mark in ("fast", "faster") else named
    result = marked(exercise_id, answer, cases)
    assert result.first_missed == mark, f"expected to miss {mark!r} first:\n{result}"
    assert reason in str(result), f"expected {reason!r} in:\n{result}"
    return result
