"""What a learner calls in an exercise notebook."""

from __future__ import annotations

import io
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

from npulab import views
from npulab.course.catalog import get_exercise
from npulab.course.checker import evaluate
from npulab.course.exercise import Exercise
from npulab.course.exercises import variants
from npulab.course.limits import stopwatch
from npulab.course.material import installed_course
from npulab.course.progress import record
from npulab.course.report import CheckFailed, Result, formatted
from npulab.language import _
from npulab.machine.device import Device, get_device
from npulab.runtime import Run
from npulab.tools.debugging.debugger import Debugger, WrongShape
from npulab.verify.cases import Output
from npulab.verify.tolerances import Judge

SEED_VARIABLE = "NPULAB_SEED"
SMALL_RECORDS = 2000  # a picture runs the answer twice more
Answer = Callable[..., Any]

_hints_shown: Counter[str] = Counter()


class Examiner:
    """Marks what a notebook asks to have marked. The grader puts one here that keeps the marks."""

    draws = True

    def mark(self, exercise: Exercise, answer: Answer, counts: bool) -> Result:
        with stopwatch.checking(exercise.id):
            result = evaluate(exercise, answer, os.environ.get(SEED_VARIABLE, ""))
        if result.earned and (slow := stopwatch.warning(exercise.id)):
            result.warnings.insert(0, slow)
        if counts:
            record(result)
        return result


examiner = Examiner()


def register(shell: Any) -> None:
    stopwatch.watch(shell)
    # Some editors start a kernel in another folder than its notebook's, where helpers.py lies.
    sys.path.append(str(installed_course().root / "exercises"))


def check(exercise_id: str, answer: Answer | None = None) -> None:
    """Shows a report. Raises unless the answer is right, safe and in a budget's first tier.

    Without `answer`, it takes the notebook's function of the name that the task gives.
    """
    if not (result := _report(exercise_id, answer, counts=True)).passed:
        raise CheckFailed(result)


def try_out(exercise_id: str, answer: Answer | None = None) -> Run | None:
    """Shows the report, even on starter code, and never fails.

    Returns the run of the case that failed, or else of the costliest one, if it got that far.
    """
    run = _report(exercise_id, answer, counts=False).run
    return run if run and run.launches else None


def _report(exercise_id: str, answer: Any, counts: bool) -> Result:
    exercise = get_exercise(exercise_id)
    answer = sys._getframe(2).f_globals.get(exercise.answer) if answer is None else answer
    result = examiner.mark(exercise, answer, counts)
    if not (counts and result.not_started):
        views.show(result.view())
        if examiner.draws and (picture := _picture(result, answer)):
            views.show(picture)
    return result


def _picture(result: Result, answer: Answer) -> views.View | None:
    """Of a small run that has a wrong element, and of any run of a puzzle."""
    is_puzzle, run = result.exercise.lesson.endswith("p"), result.run
    records = sum(len(core.records) for each in run.launches for core in each.cores) if run else 0
    if not 0 < records <= SMALL_RECORDS or not (
        is_puzzle or (result.starter or result).earned == ()
    ):
        return None
    with redirect_stdout(io.StringIO()), suppress(RuntimeError):  # if it does not repeat itself
        found = _debugger(result, answer)
        if isinstance(found, Debugger) and (is_puzzle or found.wrong.any()):
            return found.picture()
    return None


def project(student_id: str | int) -> None:
    """Shows the variant of the project that this id gets. Its checks then judge that one."""
    variant = variants.claim(student_id)
    views.show(views.note(variant.heading, formatted(variant.task)))


def hint(exercise_id: str) -> None:
    """Shows the next of an exercise's three hints, under those already given."""
    hints = get_exercise(exercise_id).hints
    _hints_shown[exercise_id] += 1
    given = enumerate(hints[: _hints_shown[exercise_id]], 1)
    heading = _("Hint {n} of {count}")
    views.show(*(views.note(heading.format(n=n, count=len(hints)), _(text)) for n, text in given))


def debug(
    operator: Callable[..., Any] | str,
    *args: Any,
    expected: Any = None,
    judge: Judge | None = None,
    device: str | Device = "910B1",
    **named: Any,
) -> Any:
    """Debug `operator(*args, **named)`, a launch such as `kernel[8]`, or `("07.1", answer)`."""
    if not isinstance(operator, str):
        return Debugger(operator, args, named, expected, judge, get_device(device))
    exercise = get_exercise(operator)
    if len(args) != 1 or exercise.host_only:
        raise TypeError(f'debug("{operator}", answer) takes an answer that launches a kernel')
    result = evaluate(exercise, args[0], os.environ.get(SEED_VARIABLE, ""), allow_starter=True)
    return _debugger(result, args[0])


def _debugger(result: Result, answer: Answer) -> views.View:
    """For the case that a report is about. If that cannot be debugged, what to go by instead."""
    case = getattr(result.run, "case", None)
    if case is None:
        return result.view()
    lead = views.stack("No element is known to be wrong, so go by the report.", result.view())
    if isinstance(case.expected, type):
        lead = views.note(
            f"With {case.name}, the answer must raise `{case.expected.__name__}`",
            "The fault is in the host code, which has to refuse this input before any kernel runs.",
        )
    chip, judges = get_device(case.device), case.judge or result.exercise.judge
    given = [each.new(chip) if isinstance(each, Output) else each for each in case.args]
    for oracle in [None] if callable(case.expected) else [case.expected, None]:
        try:
            found = Debugger(answer, given, dict(case.kwargs), oracle, judges, chip)
        except WrongShape as error:
            lead = views.note(f"With {case.name}, {error}", "The host code makes the outputs.")
        except Exception:  # the report tells of a call that fails
            break
        else:
            found.lead = lead if result.first_missed == "right" else None
            return found
    return lead
