"""Telling whether an answer is started: by what it does, and never by how it is written."""

from __future__ import annotations

import functools
import inspect
import io
import itertools
import linecache
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from typing import Any

from npulab.course.catalog import Baseline, course_of, get_baseline
from npulab.course.cells import inside, run_cell, run_cells
from npulab.course.exercise import Exercise
from npulab.course.report import Result
from npulab.course.trial import EmptyGap
from npulab.machine.findings import KernelError
from npulab.machine.session import current_session

Answer = Callable[..., Any]
Outcome = tuple[object, ...]  # what one call left behind: its results, and its trace in brief

RAISE = "raise NotImplementedError"


class _Differs(BaseException):
    """Ends the starter's run at its first difference. No check catches it."""


def _bytes_stored(value: object) -> object:
    session: Any = current_session()
    if isinstance(value, tuple | list):
        return [_bytes_stored(item) for item in value]
    values = session.fetch(value)
    if values is not None:
        return hash(values[session.stored(values)].tobytes())
    # An array that no kernel was given may hold anything.
    return None if hasattr(value, "dtype") and value.shape else repr(value)  # type: ignore[attr-defined]


def _outcome(results: object) -> Outcome:
    run = current_session().run
    trace = [
        (launch.cycles, [len(core.records) for core in launch.cores]) for launch in run.launches
    ]
    return _bytes_stored(results), trace, [finding.kind for finding in run.findings]


def watched(answer: Answer, record: Callable[[Outcome], None]) -> Answer:
    """The answer, reporting the outcome of each call."""

    @functools.wraps(answer, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            returned = answer(*args, **kwargs)
        except Exception as error:
            # A finding's text has line numbers, which a mere comment moves.
            cause = error.kind if isinstance(error, KernelError) else repr(error)
            record(_outcome([cause, args, list(kwargs.values())]))
            raise
        record(_outcome([returned, args, list(kwargs.values())]))
        return returned

    return call


def _load(exercise: Exercise, baseline: Baseline, answer: Answer) -> Answer:
    if baseline.given is not None:
        folder = course_of(exercise).root / "exercises"
        with inside(folder) if folder.is_dir() else nullcontext():
            return run_cells(baseline.cells)[exercise.answer]
    # An older baseline has the starter cell alone, so it leans on the learner's other cells.
    namespace = dict(inspect.unwrap(answer).__globals__)
    run_cell(baseline.starter, namespace)
    return namespace[exercise.answer]


def acts_as_starter(
    exercise: Exercise, answer: Answer, outcomes: list[Outcome], mark: Callable[[Answer], object]
) -> bool:
    """Whether the starter code, put through `mark`, has the outcomes that the answer had."""
    baseline = get_baseline(exercise)
    if baseline is None:
        return False
    waiting = list(outcomes)

    def compare(outcome: Outcome) -> None:
        if not waiting or waiting.pop(0) != outcome:
            raise _Differs

    try:
        with redirect_stdout(io.StringIO()):
            mark(watched(_load(exercise, baseline, answer), compare))
    except (_Differs, Exception):  # a starter that cannot even run is not this answer
        return False
    return not waiting


def _lines_before_gaps(lines: list[str]) -> list[str]:
    code = [text for line in lines if (text := line.partition("#")[0].strip())]
    return [before for before, line in itertools.pairwise(code) if line.startswith(RAISE)]


def at_gap(exercise: Exercise, gap: EmptyGap) -> Result:
    """The result of an answer that reached a gap's stub. It earns nothing, whatever the advice."""
    frames = traceback.extract_tb(getattr(gap.__context__, "__traceback__", None))
    baseline = get_baseline(exercise)
    if baseline and "NPULAB_TODO" in baseline.starter:
        why = "write your code in place of `NPULAB_TODO();`, and delete that line"
        return Result(exercise, not_started=why)
    if baseline and frames and RAISE in baseline.starter:
        own = _lines_before_gaps(linecache.getlines(frames[-1].filename)[: frames[-1].lineno])
        if own and own[-1] not in _lines_before_gaps(baseline.starter.split("\n")):
            advice = f"Delete `{RAISE}()` on line {gap.line}: it stops the code that you wrote."
            return Result(exercise, remarks={"right": advice})
    why = f"write your code in place of the `raise` on line {gap.line}"
    return Result(exercise, not_started=why)
