"""Ready-made rules on a Run, for `Exercise.rules` and `Case.rules`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from npulab.course.exercise import gm_bytes
from npulab.language import _
from npulab.machine.timeline import WORKING, union_length
from npulab.machine.trace import PIPES, TRANSFER, CoreTrace
from npulab.profile.usage import core_usage
from npulab.runtime import Run
from npulab.verify.cases import Rule


def max_launches(limit: int) -> Rule:
    def rule(run: Run) -> str | None:
        if len(run.launches) <= limit:
            return None
        template = _("It makes {count} launches, and the exercise allows {limit}.")
        return template.format(count=len(run.launches), limit=limit)

    return rule


def max_gm_bytes(limit_bytes: int) -> Rule:
    def rule(run: Run) -> str | None:
        moved_bytes = gm_bytes(run)
        if moved_bytes <= limit_bytes:
            return None
        template = _("It moves {moved:,} B to and from GM, and may move {limit:,} B.")
        return template.format(moved=moved_bytes, limit=limit_bytes)

    return rule


def max_instructions(pipe: str, limit: int) -> Rule:
    """No core gives that pipe more instructions, not counting flags."""

    def rule(run: Run) -> str | None:
        most = max(core.instructions[pipe] for each in run.launches for core in core_usage(each))
        template = _("It gives {pipe} {count} instruction(s), and the exercise allows {limit}.")
        return template.format(pipe=pipe, count=most, limit=limit) if most > limit else None

    return rule


def in_python(run: Run) -> str | None:
    """No launch is of a C++ kernel."""
    if not any(launch.compiled for launch in run.launches):
        return None
    return _("Answer this exercise in Python.")


def min_cores(count: int) -> Rule:
    """Some launch has at least `count` cores that copy to or from GM."""

    def rule(run: Run) -> str | None:
        most = max(sum(map(_copies, launch.cores)) for launch in run.launches)
        if most >= count:
            return None
        template = _("The exercise asks for work on {count} cores, and it has work for {most}.")
        return template.format(count=count, most=most)

    return rule


@dataclass(frozen=True)
class _MaxCores:
    limit: int

    def __call__(self, run: Run) -> str | None:
        most = max(len(launch.cores) for launch in run.launches)
        if most <= self.limit:
            return None
        template = _("It launches {count} cores, and the exercise allows {limit}.")
        return template.format(count=most, limit=self.limit)


def max_cores(limit: int) -> Rule:
    return _MaxCores(limit)


def core_limit(rules: Iterable[Rule]) -> int | None:
    """The most cores that these rules allow, which advice must not go past."""
    return min((rule.limit for rule in rules if isinstance(rule, _MaxCores)), default=None)


def _copies(core: CoreTrace) -> bool:
    return any(record.kind == TRANSFER for record in core.records)


def _ops(run: Run) -> set[str]:
    return {record.op for launch in run.launches for record in launch.records()}


def uses(*ops: str) -> Rule:
    """Each of these instructions, by its `Record.op`, is in the run."""

    def rule(run: Run) -> str | None:
        missing = sorted(set(ops) - _ops(run))
        template = _("The exercise asks for {op}, and it has none.")
        return template.format(op=missing[0]) if missing else None

    return rule


def avoids(*ops: str) -> Rule:
    """None of these instructions is in the run."""

    def rule(run: Run) -> str | None:
        used = sorted(set(ops) & _ops(run))
        template = _("It uses {op}, which the exercise rules out.")
        return template.format(op=used[0]) if used else None

    return rule


def overlaps(first: str, second: str, share: float = 0.5) -> Rule:
    """Two pipes of a core work at once for at least `share` of the less busy one's time."""
    pipes = PIPES.index(first), PIPES.index(second)

    def rule(run: Run) -> str | None:
        both = least = 0.0
        for core in (core for launch in run.launches for core in launch.cores):
            one, other = (_busy_cycles(core, {pipe}) for pipe in pipes)
            both += one + other - _busy_cycles(core, set(pipes))
            least += min(one, other)
        got = max(both, 0) / least if least else 0
        if got >= share:
            return None
        return _(
            "{first} and {second} work side by side for {got:.0%} of the time that they could, "
            "and the exercise asks for {share:.0%}."
        ).format(first=first, second=second, got=got, share=share)

    return rule


def _busy_cycles(core: CoreTrace, pipes: set[int]) -> float:
    """For how long at least one of the pipes works."""
    working = (r for r in core.records if r.pipe in pipes and r.kind in WORKING)
    return union_length((record.start, record.end) for record in working)
