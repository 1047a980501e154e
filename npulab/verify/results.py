"""Holding what a call has returned or stored against what its case expects."""

from __future__ import annotations

from typing import Any

import numpy as np

from npulab.language import _
from npulab.runtime import Run
from npulab.verify import mismatches
from npulab.verify.cases import Case, Output
from npulab.verify.mirrors import Array, OpenSession
from npulab.verify.tolerances import Exact, Judge, judge_of


class Wrong(Exception):
    """The result is not the one asked for. The template's sentence says how."""

    kind = "wrong"  # or the name of the exception that the call raised

    def __init__(self, template: str, /, *more_lines: str, **fields: object) -> None:
        super().__init__("\n".join(filter(None, (template.format(**fields), *more_lines))))


class BrokenRule(Wrong):
    """The values are right, but not the way to them that the exercise asks for."""


def is_exception(expected: object) -> bool:
    return isinstance(expected, type) and issubclass(expected, Exception)


def brief(value: object) -> str:
    text = repr(value)
    return f"`{text}`" if len(text) <= 200 else f"`{text[:200]}…`"


def judge_plain(returned: Any, case: Case) -> None:
    expected, given = case.expected, [*case.args, *case.kwargs.values()]
    inputs = _("Its inputs: {inputs}.").format(inputs=", ".join(map(brief, given)))
    if _is_verifier(expected):
        try:
            complaint = expected(returned)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            complaint = _("That is not the kind of value that the exercise asks for.")
        if complaint:
            template = _("it returns {value}. {why}")
            raise Wrong(template, inputs, value=brief(returned), why=complaint)
    elif not _same(returned, expected, judge_of(case.judge, 0, np.zeros(0))):
        template = _("it returns {value}, and should return {expected}.")
        raise Wrong(template, inputs, value=brief(returned), expected=brief(expected))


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
            return not judge.wrong(values, oracle).any()
        return bool(expected == got)
    except (TypeError, ValueError):
        return False


def _as_tuple(value: Any, count: int = 1) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,) * count


def judge_arrays(
    returned: Any, case: Case, passed: dict[str, Any], session: OpenSession, depends: str
) -> None:
    """Raises `Wrong` unless the kernels did what the case asks. `passed` is what the call got."""
    if not session.run.launches:
        why = _(
            "it launches no kernel. Only what the simulated cores store counts: host code "
            "sees an array's shape and dtype, never its values."
        )
        raise Wrong(why if session.hides else "it launches no kernel.")
    if case.expected is None:
        return
    given = dict(zip(passed, [*case.args, *case.kwargs.values()], strict=True))
    outputs = {}
    for name, value in given.items():
        values = session.fetch(passed[name]) if session.hides else None
        if values is not None and isinstance(value, Output):
            outputs[name] = values
        elif values is not None and values.tobytes() != value.tobytes():
            raise Wrong(_("it changes its input {name}, which must stay as it was."), name=name)
    outputs = outputs or _returned_outputs(returned, case, session)
    for place, (name, got) in enumerate(outputs.items()):
        if _is_verifier(case.expected):  # only for the elements that no core stored
            _compare(name, got, got.astype(np.float64), Exact(), given, session, depends)
        else:
            oracle = np.asarray(_as_tuple(case.expected)[place])
            _compare(name, got, oracle, judge_of(case.judge, place, got), given, session, depends)
    if _is_verifier(case.expected) and (complaint := case.expected(*outputs.values())):
        raise Wrong("{complaint}", complaint=complaint)
    for rule in case.rules:
        if complaint := rule(session.run):
            raise BrokenRule(_("the values agree, but that is not all. {rule}"), rule=complaint)


def _returned_outputs(returned: Any, case: Case, session: OpenSession) -> dict[str, Array]:
    arrays = _as_tuple(returned)
    count = len(arrays) if _is_verifier(case.expected) else len(_as_tuple(case.expected))
    if not session.hides:  # the host may take a last step of its own, to a plain number
        arrays = tuple(np.asarray(a) for a in arrays if not isinstance(a, Run | None))
    if len(arrays) != count or not all(isinstance(array, np.ndarray) for array in arrays):
        template = (
            _("it must return its output array, and it returns {kind}.")
            if count == 1
            else _("it must return a tuple of {count} arrays, and it returns {kind}.")
        )
        raise Wrong(template, count=count, kind=type(returned).__name__)
    first = next((value.dtype for value in case.args if isinstance(value, np.ndarray)), None)
    dtypes = _as_tuple(first if case.dtype is None and session.hides else case.dtype, count)
    outputs = {}
    for place, (array, dtype) in enumerate(zip(arrays, dtypes, strict=True)):
        name = "result" if count == 1 else f"result {place + 1}"
        values = session.fetch(array)
        if values is None:
            template = _(
                "the {name} is an array that host code made or worked out, and no kernel was "
                "given. Only what the simulated cores store counts."
            )
            raise Wrong(template, name=name)
        if dtype is not None and values.dtype != dtype:
            template = _("the {name} has dtype {got}, and needs {expected}.")
            raise Wrong(template, name=name, got=values.dtype, expected=np.dtype(dtype))
        outputs[name] = values
    return outputs


def _compare(
    name: str,
    got: Array,
    expected: Array,
    judge: Judge,
    given: dict[str, Any],
    session: OpenSession,
    depends: str,
) -> None:
    if got.shape != expected.shape and not got.size == expected.size == 1:
        template = _("{name} has shape {got}, and needs {expected}.")
        raise Wrong(template, name=name, got=got.shape, expected=expected.shape)
    expected, stored = expected.reshape(got.shape), session.stored(got)
    zeroed = isinstance(given.get(name), Output) and given[name].zeroed
    bad = np.asarray(judge.wrong(got, expected) | ~(stored | zeroed))
    if not bad.any():
        return
    index = mismatches.first(bad)
    if stored[index]:
        told = mismatches.wrong_value(session, name, got, expected, bad, judge, given, depends)
    else:
        told = _("no core stores {element}. Wrong: {bad:,} of {all:,} values.").format(
            element=mismatches.element(name, index), bad=int(bad.sum()), all=bad.size
        )
    computed_on_host = _(
        "Host code fills one of the kernel's arrays. It sees an array's shape and dtype, never "
        "its values, so what it works out from one is noise."
    )
    raise Wrong("{told}", computed_on_host if session.host_made_data else "", told=told)
