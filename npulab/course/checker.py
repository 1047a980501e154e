"""Marking an answer: right, then safe, then its cost against the budget."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from npulab.course.catalog import get_baseline
from npulab.course.exercise import Budget, Exercise
from npulab.course.report import CaseRun, Result, shape_remark
from npulab.course.starter import Outcome, acts_as_starter, at_gap, watched
from npulab.language import _
from npulab.machine.device import get_device
from npulab.runtime import Run
from npulab.verify.cases import Case
from npulab.verify.mirrors import HidingSession
from npulab.verify.results import BrokenRule
from npulab.verify.trial import EmptyGap, Trial, run_case


def case_rng(exercise: Exercise, seed: str = "") -> np.random.Generator:
    digest = hashlib.sha256(f"{exercise.id}/{seed}".encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def evaluate(
    exercise: Exercise, answer: Any, seed: str = "", allow_starter: bool = False
) -> Result:
    """Runs the answer on the exercise's cases, until one comes out wrong.

    An answer that does just what the starter code does earns nothing, unless `allow_starter`.
    """
    if answer is None:
        why = _("define the function `{name}`, and run its cell").format(name=exercise.answer)
        return Result(exercise, not_started=why)
    if not callable(answer):
        raise TypeError(
            f"check needs the function {exercise.answer} itself, not {type(answer).__name__}"
        )
    outcomes: list[Outcome] = []
    try:
        result = _mark(exercise, watched(answer, outcomes.append), seed)
    except EmptyGap as gap:
        return at_gap(exercise, gap)
    if not (result.passed or allow_starter) and acts_as_starter(
        result, answer, outcomes, lambda starter: _mark(exercise, starter, seed)
    ):
        why = _("it does just what the starter code does. Edit it, and run its cell again")
        return Result(exercise, not_started=why, run=result.run, starter=result)
    return result


def cases_of(exercise: Exercise, seed: str = "") -> list[Case]:
    with np.errstate(all="ignore"):
        cases = list(exercise.cases(case_rng(exercise, seed)))
    if not cases:
        raise ValueError(f"exercise {exercise.id} has no cases")
    return cases


def try_case(exercise: Exercise, case: Case, answer: Callable[..., Any], **limits: Any) -> Trial:
    case = replace(case, judge=case.judge or exercise.judge, rules=[*exercise.rules, *case.rules])
    session = HidingSession(get_device(case.device), strict=False, **limits)
    if exercise.host_only:  # it has no array to hide, and a program has to read its own results
        session.to_device = None
    return run_case(answer, case, session, exercise.forbid, exercise.depends, exercise.host_only)


def _in_case(case: Case, failure: object) -> str:
    return _("With {case}: {failure}").format(case=case.name, failure=failure)


def _why_wrong(trial: Trial) -> str:
    """It starts with the broken rule of the chip, if there is one."""
    if trial.errors:
        then = _("Fix that first. As things stand, {consequence}")
        return f"{trial.errors[0]}\n" + then.format(consequence=str(trial.wrong).splitlines()[0])
    if overflow := next((found for found in trial.warnings if found.kind == "overflow"), None):
        return f"{trial.wrong}\n" + _("This warning may be why. {finding}").format(finding=overflow)
    return str(trial.wrong)


def _mark(exercise: Exercise, answer: Callable[..., Any], seed: str) -> Result:
    cases = cases_of(exercise, seed)
    all_timed = not any(case.timed for case in cases)
    unsafe: tuple[str, Run | None] | None = None
    timed: list[tuple[Case, Run]] = []
    warnings: dict[object, str] = {}
    for case in cases:
        trial = try_case(exercise, case, answer)
        failed = bool(trial.wrong or trial.errors)
        run = None if exercise.host_only else CaseRun(**vars(trial.run), case=case, failed=failed)
        remarks = {"right": _in_case(case, _why_wrong(trial))} if trial.wrong else {}
        for found in (each for each in trial.warnings if str(each) not in remarks.get("right", "")):
            warnings.setdefault((found.kind, found.site.place), _in_case(case, found))
        if trial.wrong:
            result = Result(exercise, (), remarks, run=run, warnings=[*warnings.values()])
            result.wrong_values = not isinstance(trial.wrong, BrokenRule)
            return result
        if trial.errors and not unsafe:
            unsafe = _in_case(case, trial.errors[0]), run
        if run and (case.timed or all_timed):
            timed.append((case, run))

    right = _("It gives the expected result in {count} of {count} cases.").format(count=len(cases))
    costliest = max((run for _case, run in timed), key=lambda run: run.cycles, default=None)
    result = Result(exercise, ("right",), {"right": right}, run=costliest)
    result.warnings += warnings.values()
    if unsafe:
        result.remarks["safe"], result.run = unsafe
    elif not exercise.host_only:
        result.earned += ("safe",)
        clean, warned = _("It breaks no rule of the chip."), _("It has no error, only warnings.")
        result.remarks["safe"] = warned if warnings else clean
        if exercise.budget:
            _mark_cost(result, exercise.budget, timed)
    return result


def _mark_cost(result: Result, budget: Budget, timed: list[tuple[Case, Run]]) -> None:
    result.cost = cost = sum(budget.measure(run) for _case, run in timed)
    baseline = get_baseline(result.exercise)
    if baseline is None or baseline.solution_cost is None:
        result.remarks["fast"] = _("This exercise has no budget yet: run `npulab author tiers`.")
        return
    solution_cost = budget.solution_cost() if budget.solution_cost else baseline.solution_cost
    first, second = (math.ceil(solution_cost * tier) for tier in budget.tiers)
    result.earned += ("fast", "faster")[: (cost <= first) + (cost <= second)]
    against = (
        _("{cost:,} cycles, against a budget of {limit:,}.")
        if budget.unit == "cycles"
        else _("{cost:,} B to and from GM, against a budget of {limit:,}.")
    )
    optional = _("The second tier, which is optional, is {limit:,}.")
    result.remarks["fast"] = against.format(cost=cost, limit=first)
    result.remarks["faster"] = optional.format(limit=second)
    missed = result.first_missed
    shapes = (shape_remark(result.exercise, case, run, bool(missed)) for case, run in timed)
    result.remarks[missed or "fast"] += "\n" + "\n".join(shapes)
