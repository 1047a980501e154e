"""Telling whether an answer is started. No edit earns marks unless it changes what is done."""

from __future__ import annotations

import functools
import inspect
import io
import itertools
import linecache
import re
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from typing import Any

import numpy as np

from npulab.ascendc import Kernel, Operator
from npulab.course.catalog import Baseline, course_of, get_baseline
from npulab.course.exercise import Exercise
from npulab.course.report import Result
from npulab.language import _
from npulab.machine.trace import CoreTrace
from npulab.runtime import KernelError, current_session
from npulab.tools.cells import CPP_CELL, inside, run_cells
from npulab.verify.trial import EmptyGap

Answer = Callable[..., Any]
Outcome = tuple[object, ...]  # what one call left behind: its results, and its trace in brief

STUB, CPP_STUB = "raise NotImplementedError()", "NPULAB_TODO();"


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
    return None if isinstance(value, np.ndarray) else repr(value)


def _in_brief(core: CoreTrace) -> object:
    return len(core.records), [(buffer.start, buffer.size_bytes) for buffer in core.buffers]


def _outcome(results: object) -> Outcome:
    run = current_session().run
    trace = [(launch.cycles, list(map(_in_brief, launch.cores))) for launch in run.launches]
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
    folder = course_of(exercise).root / "exercises"
    # A baseline need not hold the cells round its starter. The learner's then stand in.
    namespace = dict(getattr(inspect.unwrap(answer), "__globals__", {}))
    with inside(folder) if folder.is_dir() else nullcontext():
        return run_cells(baseline.cells, namespace)[exercise.answer]


def _code(source: str, comment: str) -> list[str]:
    """The lines, without comments, docstrings, blanks and magics."""
    source = re.sub(r'(?s)(?<=:\n) *""".*?"""', "", source)
    lines = (line.partition(comment)[0].strip() for line in source.split("\n"))
    return [line for line in lines if line and not line.startswith("%%")]


def _reads_as(starter: str, answer: Answer) -> bool:
    """Whether the answer's cell, or a C++ cell that it can reach, has the starter's very code."""
    function = inspect.unwrap(answer)
    values = [function, *getattr(function, "__globals__", {}).values()]
    cells = [value.source for value in values if isinstance(value, Kernel | Operator)]
    if inspect.isfunction(function):
        cells.append("".join(linecache.getlines(function.__code__.co_filename)))
    comment = "//" if CPP_CELL.match(starter) else "#"
    return any(_code(cell, comment) == _code(starter, comment) for cell in cells)


def acts_as_starter(
    result: Result, answer: Answer, outcomes: list[Outcome], mark: Callable[[Answer], object]
) -> bool:
    """Whether the starter code, put through `mark`, has the outcomes that the answer had."""
    exercise = result.exercise
    baseline = get_baseline(exercise)
    if baseline is None or STUB in baseline.starter or CPP_STUB in baseline.starter:
        return False
    # One bug can hide the fix of another. With no mark at stake, any edit deserves a report.
    if not result.earned and not _reads_as(baseline.starter, answer):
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


def _lines_before(stub: str, source: str) -> list[str]:
    """The line of code ahead of each stub."""
    code = _code(source, "//" if stub == CPP_STUB else "#")
    return [before for before, line in itertools.pairwise(code) if line == stub]


def at_gap(exercise: Exercise, gap: EmptyGap) -> Result:
    """The result of an answer that reached a gap's stub. It earns nothing, whatever the advice."""
    error: Any = gap.__context__
    if site := getattr(error, "site", None):  # a gap in C++
        stub, file, line = CPP_STUB, site.file, site.line
    else:
        stub, file, line = STUB, traceback.extract_tb(error.__traceback__)[-1].filename, gap.line
    baseline = get_baseline(exercise)
    handed = _lines_before(stub, baseline.starter) if baseline else []
    lines = linecache.getlines(file)
    own = _lines_before(stub, "".join(lines[:line]))
    if handed and own and own[-1] not in handed:
        advice = _("Delete `{stub}` on line {line}: it stops the code that you wrote.")
        return Result(exercise, remarks={"right": advice.format(stub=stub, line=line)})
    why = _("write your code in place of `{stub}` on line {line}").format(stub=stub, line=line)
    if len(_lines_before(stub, "".join(lines))) < len(handed):
        return Result(exercise, remarks={"right": _("A gap is left: {why}.").format(why=why)})
    return Result(exercise, not_started=why)
