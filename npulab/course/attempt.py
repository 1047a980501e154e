"""One call of anybody's operator, held against its expected result. Host code sees the values."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npulab.course import evidence
from npulab.course.decoys import garbage_in_new_arrays
from npulab.course.judges import Close, Exact, Judge
from npulab.machine.device import Device
from npulab.runtime import KernelError, Run, Session

# By the output's dtype. The 16-bit types get two steps at 1.0, and float32 room for long sums.
TOLERANCES: dict[str, Judge] = {
    "float16": Close(rtol=2e-3, atol=2e-3),
    "bfloat16": Close(rtol=1.6e-2, atol=1.6e-2),
    "float32": Close(rtol=1e-5, atol=1e-5),
    "float64": Close(rtol=1e-5, atol=1e-5),  # the host's last step on float32 results
}


@dataclass(frozen=True)
class Attempt:
    run: Run
    kind: str = ""  # of the failure: a finding's kind, an exception's name, or "wrong"
    why: str = ""


def attempt(
    operator: Callable[..., Any],
    args: Sequence[Any],
    expected: Any,
    device: Device,
    judge: Judge | None = None,
    forbid: Collection[str] = (),
    keywords: Mapping[str, Any] | None = None,
) -> Attempt:
    """Calls the operator on copies of the arrays. With `expected` None, values are not judged."""
    session = Session(device)
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in args]
    with session as run:
        try:
            # Else np.empty may hand back the right result of the attempt before.
            with garbage_in_new_arrays(device.garbage_byte):
                returned = operator(*copies, **(keywords or {}))
        except KernelError as error:
            return Attempt(run, error.kind, str(error.finding))
        except Exception as error:
            site = evidence.own_site(traceback.extract_tb(error.__traceback__))
            lines = [f"{type(error).__name__}: {error}", *(evidence.quoted(site) if site else ())]
            return Attempt(run, type(error).__name__, "\n".join(lines))
        if forbidden := [found for found in run.findings if found.kind in forbid]:
            return Attempt(run, forbidden[0].kind, str(forbidden[0]))
        if not run.launches:
            return Attempt(run, "wrong", "it launches no kernel.")
        given = dict(zip(evidence.parameter_names(operator, len(args)), args, strict=True))
        why = "" if expected is None else _difference(session, given, returned, expected, judge)
    return Attempt(run, "wrong" if why else "", why)


def _difference(
    session: Session, given: dict[str, Any], returned: Any, expected: Any, judge: Judge | None
) -> str:
    outputs, oracles = (v if isinstance(v, tuple | list) else (v,) for v in (returned, expected))
    if len(outputs) != len(oracles) or any(o is None or isinstance(o, Run) for o in outputs):
        return f"it must return {len(oracles)} array(s), and returns {type(returned).__name__}."
    for place, pair in enumerate(zip(outputs, oracles, strict=True), 1):
        got, oracle = map(np.asarray, pair)
        name = "result" if len(outputs) == 1 else f"result {place}"
        if got.shape != oracle.shape and not got.size == oracle.size == 1:
            return f"{name} has shape {got.shape}, and needs {oracle.shape}."
        oracle = oracle.reshape(got.shape)
        its_judge = judge or TOLERANCES.get(got.dtype.name, Exact())
        with np.errstate(all="ignore"):
            bad = np.asarray(its_judge.wrong(got, oracle))
        if bad.any():
            return evidence.wrong_value(session, name, got, oracle, bad, its_judge, given)
    return ""
