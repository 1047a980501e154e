"""One call of an answer on one case, and what was wrong or unsafe about it."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npulab.ascendc import CompileError, NoCompiler
from npulab.ascendc.skipping import cause_of
from npulab.course import evidence
from npulab.course.decoys import HostError, garbage_in_new_arrays
from npulab.course.exercise import Case, Exercise, Output
from npulab.course.judges import Exact, Judge
from npulab.course.opaque import Array, OpaqueSession
from npulab.course.report import CaseRun
from npulab.language import _
from npulab.machine.device import get_device
from npulab.runtime import Finding, KernelError, Run
from npulab.runtime.session import DEFAULT_MAX_RECORDS


class EmptyGap(Exception):
    """The answer reached the stub of a gap that is still to be filled."""

    def __init__(self, line: int | None) -> None:
        super().__init__(line)
        self.line = line


class _Wrong(Exception):
    """The result is not the one asked for. The template's sentence says how."""

    def __init__(self, template: str, /, *more_lines: str, **fields: object) -> None:
        super().__init__("\n".join(filter(None, (template.format(**fields), *more_lines))))


@dataclass(frozen=True)
class Trial:
    wrong: str = ""  # starts with the broken rule of the chip, if there is one
    unsafe: str = ""
    run: Run | None = None
    warnings: Sequence[Finding] = ()  # those that neither remark holds


def run_case(
    exercise: Exercise,
    case: Case,
    answer: Callable[..., Any],
    max_records: int = DEFAULT_MAX_RECORDS,
) -> Trial:
    session = OpaqueSession(get_device(case.device), strict=False, max_records=max_records)
    wrong, fatal = "", []
    with session as run:
        try:
            _judge(exercise, case, answer, session)
        except _Wrong as failure:
            wrong = str(failure)
        except KernelError as error:
            wrong, fatal = _("the kernel cannot finish."), [error.finding]
    findings: list[Finding] = [*run.findings, *fatal]
    broken = [f for f in findings if f.severity == "error"]
    broken += [f for f in findings if f.kind in exercise.forbid]
    warnings = [f for f in findings if f.severity == "warning" and f not in broken]
    if wrong and broken:
        then = _("Fix that first. As things stand, {consequence}")
        then = then.format(consequence=wrong.splitlines()[0])
        wrong = f"{broken[0]}\n{then}"
    elif wrong and (overflow := next((f for f in warnings if f.kind == "overflow"), None)):
        warnings.remove(overflow)
        wrong += "\n" + _("This warning may be why. {finding}").format(finding=overflow)
    in_case = _("With {case}: {failure}")
    wrong = wrong and in_case.format(case=case.name, failure=wrong)
    unsafe = in_case.format(case=case.name, failure=broken[0]) if broken else ""
    shown = CaseRun(run.device, run.launches, run.findings, case.name, bool(wrong or unsafe), case)
    return Trial(wrong, unsafe, None if exercise.host_only else shown, warnings)


def _judge(
    exercise: Exercise, case: Case, answer: Callable[..., Any], session: OpaqueSession
) -> None:
    """Raises _Wrong unless the answer does what the case asks."""

    def hand_over(value: Any) -> Any:
        if isinstance(value, Output):
            blank = np.zeros(value.shape, value.dtype)
            if not value.zeroed:
                blank.reshape(-1).view(np.uint8).fill(session.device.garbage_byte)
            return session.place(blank, blank=not value.zeroed)
        if isinstance(value, np.ndarray) and not exercise.host_only:
            return session.place(value)
        return copy.deepcopy(value)

    args = [hand_over(value) for value in case.args]
    kwargs = {name: hand_over(value) for name, value in case.kwargs.items()}
    judge = case.judge or exercise.judge
    with garbage_in_new_arrays(session.device.garbage_byte, session.blank):
        returned = _call(answer, args, kwargs, case.expected)
    if _is_exception(case.expected):
        return
    if exercise.host_only:
        _judge_plain(returned, case, judge)
        return
    if not session.run.launches:
        raise _Wrong(
            _(
                "it launches no kernel. Only what the simulated cores store counts: host code "
                "sees an array's shape and dtype, never its values."
            )
        )

    given = (
        dict(zip(evidence.parameter_names(answer, len(args)), case.args, strict=True)) | case.kwargs
    )
    outputs = []
    for (name, value), passed in zip(given.items(), [*args, *kwargs.values()], strict=True):
        values = session.fetch(passed)
        if values is None:
            continue
        if isinstance(value, Output):
            outputs.append(_Stored(name, values, value.zeroed))
        elif values.tobytes() != value.tobytes():
            raise _Wrong(_("it changes its input {name}, which must stay as it was."), name=name)
    comparison = _Comparison(session, given, exercise.depends)
    comparison.judge(outputs or _returned_outputs(returned, case, session), case.expected, judge)
    for rule in (*exercise.rules, *case.rules):
        if complaint := rule(session.run):
            raise _Wrong(_("the values agree, but that is not all. {rule}"), rule=complaint)


def _is_exception(expected: object) -> bool:
    return isinstance(expected, type) and issubclass(expected, Exception)


def _call(answer: Callable[..., Any], args: list[Any], kwargs: Any, expected: Any) -> Any:
    try:
        returned = answer(*args, **kwargs)
    except KernelError:
        raise
    except (Exception, SystemExit) as error:
        cause = cause_of(error)
        if isinstance(cause, NoCompiler):  # the machine's fault, not the answer's
            raise cause from None
        if isinstance(cause, CompileError):
            raise _Wrong(_("its C++ does not compile. {error}"), error=cause) from None
        frames = traceback.extract_tb(error.__traceback__)
        if type(error) is NotImplementedError and not error.args:
            raise EmptyGap(frames[-1].lineno) from None
        if _is_exception(expected) and isinstance(error, expected):
            return None
        raise _raised(error, frames) from None
    if _is_exception(expected):
        template = _("it must raise {error}, and it returns {value}.")
        raise _Wrong(template, error=expected.__name__, value=_brief(returned))
    return returned


def _raised(error: BaseException, frames: traceback.StackSummary) -> _Wrong:
    """An exception, on the learner's innermost line and with the calls that led there."""
    site = evidence.own_site(frames)
    what = ": ".join(filter(None, (type(error).__name__, str(error))))
    ruled_out = isinstance(error, HostError)
    if site is None:
        template = _("the call is ruled out. {why}") if ruled_out else _("the call raises {error}")
        return _Wrong(template, why=error, error=what)
    template = _("{place} is ruled out. {why}") if ruled_out else _("{place} raises {error}")
    return _Wrong(template, *evidence.quoted(site), place=site.place, why=error, error=what)


def _brief(value: object) -> str:
    text = repr(value)
    return f"`{text}`" if len(text) <= 200 else f"`{text[:200]}…`"


def _judge_plain(returned: Any, case: Case, judge: Judge | tuple[Judge, ...]) -> None:
    expected, given = case.expected, [*case.args, *case.kwargs.values()]
    inputs = _("Its inputs: {inputs}.").format(inputs=", ".join(map(_brief, given)))
    if _is_verifier(expected):
        try:
            complaint = expected(returned)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            complaint = _("That is not the kind of value that the exercise asks for.")
        if complaint:
            template = _("it returns {value}. {why}")
            raise _Wrong(template, inputs, value=_brief(returned), why=complaint)
    elif not _same(returned, expected, judge[0] if isinstance(judge, tuple) else judge):
        template = _("it returns {value}, and should return {expected}.")
        raise _Wrong(template, inputs, value=_brief(returned), expected=_brief(expected))


def _is_verifier(expected: object) -> bool:
    return callable(expected) and not isinstance(expected, type)


def _same(got: Any, expected: Any, judge: Judge) -> bool:
    """Equality that takes a list for a tuple, np.float16 for its dtype, and near floats."""
    if isinstance(expected, dict):
        return (
            isinstance(got, dict)
            and got.keys() == expected.keys()
            and all(_same(got[key], value, judge) for key, value in expected.items())
        )
    if isinstance(expected, list | tuple):
        items = got.tolist() if isinstance(got, np.ndarray) else got
        return (
            isinstance(items, list | tuple | range)
            and len(items) == len(expected)
            and all(_same(*pair, judge) for pair in zip(items, expected, strict=True))
        )
    try:
        if isinstance(expected, np.ndarray | float):
            values, oracle = np.asarray(got), np.asarray(expected)
            if values.shape != oracle.shape or values.dtype.kind in "OSU":
                return False
            with np.errstate(all="ignore"):
                return not judge.wrong(values, oracle).any()
        return bool(expected == got)
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class _Stored:
    """An output array, as it lies in GM."""

    name: str
    values: Array
    zeroed: bool = False


def _as_tuple(value: Any, count: int = 1) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,) * count


def _returned_outputs(returned: Any, case: Case, session: OpaqueSession) -> list[_Stored]:
    arrays = tuple(returned) if isinstance(returned, list) else _as_tuple(returned)
    count = len(arrays) if _is_verifier(case.expected) else len(_as_tuple(case.expected))
    if len(arrays) != count or not all(isinstance(array, np.ndarray) for array in arrays):
        template = (
            _("it must return its output array, and it returns {kind}.")
            if count == 1
            else _("it must return a tuple of {count} arrays, and it returns {kind}.")
        )
        raise _Wrong(template, count=count, kind=type(returned).__name__)
    first = next((value.dtype for value in case.args if isinstance(value, np.ndarray)), None)
    dtypes = _as_tuple(first if case.dtype is None else case.dtype, count)
    outputs = []
    for place, (array, dtype) in enumerate(zip(arrays, dtypes, strict=True)):
        name = "result" if count == 1 else f"result {place + 1}"
        values = session.fetch(array)
        if values is None:
            template = _(
                "the {name} is an array that host code made or worked out, and no kernel was "
                "given. Only what the simulated cores store counts."
            )
            raise _Wrong(template, name=name)
        if dtype is not None and values.dtype != dtype:
            template = _("the {name} has dtype {got}, and needs {expected}.")
            raise _Wrong(template, name=name, got=values.dtype, expected=np.dtype(dtype))
        outputs.append(_Stored(name, values))
    return outputs


@dataclass(frozen=True)
class _Comparison:
    """Holds the outputs of one call against their oracles."""

    session: OpaqueSession
    given: dict[str, Any]  # the case's arguments, under the answer's names for them
    depends: str

    def judge(
        self, outputs: list[_Stored], expected: Any, judge: Judge | tuple[Judge, ...]
    ) -> None:
        if _is_verifier(expected):
            for output in outputs:  # only for the elements that no core stored
                self._compare(output, output.values.astype(np.float64), Exact())
            if complaint := expected(*(output.values for output in outputs)):
                raise _Wrong("{complaint}", complaint=complaint)
            return
        judges = _as_tuple(judge, len(outputs))
        for output, oracle, its_judge in zip(outputs, _as_tuple(expected), judges, strict=True):
            self._compare(output, np.asarray(oracle), its_judge)

    def _compare(self, output: _Stored, expected: Array, judge: Judge) -> None:
        got, session = output.values, self.session
        if got.shape != expected.shape and not got.size == expected.size == 1:
            template = _("{name} has shape {got}, and needs {expected}.")
            raise _Wrong(template, name=output.name, got=got.shape, expected=expected.shape)
        expected = expected.reshape(got.shape)
        stored = session.stored(got)
        with np.errstate(all="ignore"):
            bad = np.asarray(judge.wrong(got, expected) | ~(stored | output.zeroed))
        if not bad.any():
            return
        index = evidence.first(bad)
        if stored[index]:
            told = evidence.wrong_value(
                session, output.name, got, expected, bad, judge, self.given, self.depends
            )
        else:
            told = _("no core stores {element}. Wrong: {bad:,} of {all:,} values.").format(
                element=evidence.element(output.name, index), bad=int(bad.sum()), all=bad.size
            )
        computed_on_host = _(
            "Host code fills one of the kernel's arrays. It sees an array's shape and dtype, never "
            "its values, so what it works out from one is noise."
        )
        raise _Wrong("{told}", computed_on_host if session.host_made_data else "", told=told)
