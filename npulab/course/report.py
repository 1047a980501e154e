"""The outcome of a check, and how it is shown."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from npulab import views
from npulab.course.exercise import Exercise, gm_bytes
from npulab.course.rules import core_limit
from npulab.language import _
from npulab.runtime import Run
from npulab.verify.cases import Case
from npulab.views import markup

PASS_MARKS = 3  # right, safe and the first tier; the second tier is for those who want more
_QUOTED = re.compile(r"((?:(?:\n|^) *\d* \| .*)+)\n?")  # lines of code, as a finding quotes them


@dataclass(eq=False, repr=False)
class CaseRun(Run):
    """The run of one case. It shows what its report does not: the timeline, and any warnings."""

    case: Case = field(kw_only=True)
    failed: bool = False  # so its speed means nothing yet

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        if self.failed:
            title = f"The run that failed, with {self.case.name}"
        else:
            title = f"With {self.case.name}: {views.format_number(self.time_us)} µs"
        errors = [found for found in self.findings if found.severity == "error"]
        shown = Run(self.device, self.launches, errors) if self.failed else self
        return {"text/html": views.timeline(shown, title=title).html(), "text/plain": title}


def shape_remark(exercise: Exercise, case: Case, run: Run, advise: bool) -> str:
    """What one timed case costs, what holds it back and, on request, what to try."""
    if exercise.budget and exercise.budget.unit == "gm_bytes":
        return _("• With {case}: {cost:,} B.").format(case=case.name, cost=gm_bytes(run))
    found = views.diagnose(run, max_cores=core_limit(case.rules))
    own_step = exercise.budget and exercise.budget.step and exercise.budget.step(run)
    step = found.mend if own_step is None else own_step
    template = (
        _("• With {case}: {cost:,} cycles. {verdict} **Try:** {step}")
        if advise and step
        else _("• With {case}: {cost:,} cycles. {verdict}")
    )
    return template.format(case=case.name, cost=run.cycles, verdict=found.verdict, step=step)


def formatted(remark: str) -> views.View:
    """Words as text, and code as it was typed."""
    parts = enumerate(_QUOTED.split(remark))
    views_of = (
        markup.preformatted(part.strip("\n")) if place % 2 else markup.text(part)
        for place, part in parts
        if part
    )
    return markup.Stack(views_of, gap_px=0)


@dataclass(eq=False)
class Result:
    """What one answer earned."""

    exercise: Exercise
    earned: tuple[str, ...] = ()
    remarks: dict[str, str] = field(default_factory=dict)  # by mark: why it is won or lost
    not_started: str = ""  # if set, why the answer counts as not started
    cost: int | None = None  # of the timed cases, in the budget's unit
    run: Run | None = None  # of the case that failed, or else of the costliest one
    warnings: list[str] = field(default_factory=list)  # they cost no mark
    wrong_values: bool = False  # so that the debugger has something to trace
    starter: Result | None = None  # what an answer that is not started would have earned

    @property
    def passed(self) -> bool:
        return len(self.earned) >= len(self.exercise.marks[:PASS_MARKS])

    @property
    def first_missed(self) -> str | None:
        return next((mark for mark in self.exercise.marks if mark not in self.earned), None)

    @property
    def headline(self) -> str:
        if self.not_started:
            template = _("Exercise {id} is not started: {why}.")
        elif self.passed:
            template = _("Exercise {id} passes: {earned} of {marks} marks.")
        else:
            template = {
                "right": _("Exercise {id} is not right yet: {earned} of {marks} marks."),
                "safe": _("Exercise {id} is not safe yet: {earned} of {marks} marks."),
                "fast": _("Exercise {id} is not fast yet: {earned} of {marks} marks."),
            }[self.exercise.marks[len(self.earned)]]
        earned, marks = len(self.earned), len(self.exercise.marks)
        return template.format(
            id=self.exercise.id, why=self.not_started, earned=earned, marks=marks
        )

    def lines(self) -> list[tuple[str, str]]:
        """A label and a remark for each mark that was judged, and for each warning."""
        names = {"right": _("right"), "safe": _("safe"), "fast": _("fast"), "faster": _("faster")}
        marks = [
            (f"{'✓' if mark in self.earned else '✗'} {names[mark]}", self.remarks[mark])
            for mark in self.exercise.marks
            if mark in self.remarks
        ]
        return marks + [(f"! {_('warning')}", warning) for warning in self.warnings]

    def view(self) -> views.View:
        lines = (self.starter or self).lines()
        body = "\n".join(f"**{label}** · {remark}" for label, remark in lines)
        colour = views.BLUE if self.not_started else views.GREEN if self.passed else views.RED
        return views.note(self.headline, formatted(body), colour)

    def __repr__(self) -> str:
        return self.view().plain()


class CheckFailed(AssertionError):
    """An answer that does not pass. A notebook shows one line for it, and no traceback."""

    def __init__(self, result: Result) -> None:
        hint = _('For a hint, run npulab.hint("{id}").').format(id=result.exercise.id)
        if result.wrong_values and result.run and result.run.launches:
            offer = _('To trace a wrong value to its line, run npulab.debug("{id}", {answer}).')
            hint += " " + offer.format(id=result.exercise.id, answer=result.exercise.answer)
        super().__init__(result.headline if result.not_started else f"{result.headline} {hint}")
        self.result = result

    def _render_traceback_(self) -> list[str]:
        return [str(self)]
