"""What a simulation returns: its launches, their times and their findings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from npulab.machine import timeline
from npulab.machine.device import Device
from npulab.machine.trace import Launch
from npulab.runtime import notebook
from npulab.runtime.findings import Finding


@dataclass(eq=False, repr=False)
class Run:
    """One launch, or all the launches inside a `with npulab.simulate()` block, back to back."""

    device: Device
    launches: list[Launch] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def cycles(self) -> int:
        return sum(launch.cycles for launch in self.launches)

    @property
    def time_us(self) -> float:
        """As msprof's Task Duration, summed over launches."""
        return sum((launch.time_us for launch in self.launches), 0.0)

    @property
    def pipe_time_us(self) -> dict[str, float]:
        """Each pipe's busy time, as a mean over the cores that have work for it."""
        return timeline.pipe_time_us(self.launches)

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(launch.name for launch in self.launches)) or "no launch"
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in self.findings)) or "none"
        return f"<Run of {names} on {self.device.name}: {self.time_us:.2f} µs, findings: {kinds}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return notebook.show_run(self)
