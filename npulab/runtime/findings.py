"""Findings: the rules that a kernel broke, each on a line of the learner's code."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from npulab.machine.trace import Site
from npulab.runtime import notebook
from npulab.runtime.sites import own_line

Severity = Literal["error", "warning"]
WARNING_KINDS = frozenset({"tail-overrun", "leftover-state", "overflow", "bank-conflict"})


@dataclass(frozen=True)
class Finding:
    """One broken rule. The same kind on the same line is reported once a launch."""

    kind: str
    severity: Severity
    message: str  # the line, the core, what happened, the rule and the likely mend
    site: Site = field(repr=False)
    other_site: Site | None = field(default=None, repr=False)  # a race has two

    @property
    def line(self) -> int:
        return own_line(self.site).line

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class KernelError(Exception):
    """The first error finding of a strict run."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
        self.kind = finding.kind
        self.line = finding.line
        self.message = finding.message

    def _render_traceback_(self) -> list[str]:
        return notebook.show_failure(self)
