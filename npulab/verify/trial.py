"""One call of an operator on one case, and what was wrong or unsafe about it."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from npulab.ascendc import CompileError, NoCompiler
from npulab.ascendc.skipping import cause_of
from npulab.language import _
from npulab.runtime import Finding, KernelError, Run
from npulab.verify import mismatches
from npulab.verify.cases import Case, Output
from npulab.verify.device_arrays import HostError, garbage_in_new_arrays
from npulab.verify.mirrors import OpenSession
from npulab.verify.results import Wrong, brief, is_exception, judge_arrays, judge_plain


class EmptyGap(Exception):
    """The answer reached the stub of a gap that is still to be filled."""

    def __init__(self, line: int | None) -> None:
        super().__init__(line)
        self.line = line


@dataclass(frozen=True)
class Trial:
    run: Run
    wrong: Wrong | None
    errors: list[Finding]  # with the warnings that are forbidden
    warnings: list[Finding]

    @property
    def failure(self) -> tuple[str, str]:
        """The kind and the words of the first thing to fix, if there is one."""
        if self.errors:
            return self.errors[0].kind, str(self.errors[0])
        return (self.wrong.kind, str(self.wrong)) if self.wrong else ("", "")


def run_case(
    operator: Callable[..., Any],
    case: Case,
    session: OpenSession,
    forbid: Collection[str] = (),
    depends: str = "",
    host_only: bool = False,
) -> Trial:
    """The session decides whether host code sees values. The options are as in `Exercise`."""

    def hand_over(value: Any) -> Any:
        if isinstance(value, Output):
            return session.place(value.new(session.device), blank=not value.zeroed)
        if isinstance(value, np.ndarray) and not host_only:
            return session.place(value)
        return copy.deepcopy(value) if session.hides else value

    wrong, fatal = None, []
    with session as run:
        args = [hand_over(value) for value in case.args]
        kwargs = {name: hand_over(value) for name, value in case.kwargs.items()}
        try:
            # Else np.empty may hand back the right result of the call before.
            with garbage_in_new_arrays(session.device.garbage_byte, session.blank):
                returned = _call(operator, args, kwargs, case.expected, session.hides)
            if is_exception(case.expected):
                pass
            elif host_only:
                judge_plain(returned, case)
            else:
                names = [*mismatches.parameter_names(operator, len(args)), *kwargs]
                passed = dict(zip(names, [*args, *kwargs.values()], strict=True))
                judge_arrays(returned, case, passed, session, depends)
        except Wrong as failure:
            wrong = failure
        except KernelError as error:
            wrong, fatal = Wrong(_("the kernel cannot finish.")), [error.finding]
    findings = [*run.findings, *fatal]
    errors = [found for found in findings if found.severity == "error"]
    errors += [found for found in findings if found.kind in forbid]
    return Trial(run, wrong, errors, [found for found in findings if found not in errors])


def _call(
    operator: Callable[..., Any], args: list[Any], kwargs: Any, expected: Any, has_gaps: bool
) -> Any:
    try:
        returned = operator(*args, **kwargs)
    except KernelError:
        raise
    except (Exception, SystemExit) as error:
        cause = cause_of(error)
        if isinstance(cause, NoCompiler):  # the machine's fault, not the operator's
            raise cause from None
        frames = traceback.extract_tb(error.__traceback__)
        if has_gaps and type(error) is NotImplementedError and not error.args:
            raise EmptyGap(frames[-1].lineno) from None
        if is_exception(expected) and isinstance(error, expected):
            return None
        failure = _raised(cause, frames)
        failure.kind = type(cause).__name__
        raise failure from None
    if is_exception(expected):
        template = _("it must raise {error}, and it returns {value}.")
        raise Wrong(template, error=expected.__name__, value=brief(returned))
    return returned


def _raised(error: BaseException, frames: traceback.StackSummary) -> Wrong:
    """An exception, on the learner's innermost line and with the calls that led there."""
    if isinstance(error, CompileError):
        return Wrong(_("its C++ does not compile. {error}"), error=error)
    site = mismatches.own_site(frames)
    what = ": ".join(filter(None, (type(error).__name__, str(error))))
    ruled_out = isinstance(error, HostError)
    if site is None:
        template = _("the call is ruled out. {why}") if ruled_out else _("the call raises {error}")
        return Wrong(template, why=error, error=what)
    template = _("{place} is ruled out. {why}") if ruled_out else _("{place} raises {error}")
    return Wrong(template, *mismatches.quoted(site), place=site.place, why=error, error=what)
