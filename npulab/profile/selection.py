"""The launches, cores and findings of a run that a caller asks for."""

from __future__ import annotations

from npulab.machine.trace import CoreTrace, Launch
from npulab.runtime import Finding, Run


def launches_of(run: Run | Launch) -> list[Launch]:
    if isinstance(run, Launch):
        return [run]
    if not isinstance(run, Run):
        raise TypeError(f"give a Run, as a launch returns it, not a {type(run).__name__}")
    return run.launches


def findings_of(run: Run | Launch, severity: str) -> list[Finding]:
    found = run.findings if isinstance(run, Run) else []
    return [finding for finding in found if finding.severity == severity]


def pick_launch(run: Run | Launch, launch: int) -> Launch:
    launches = launches_of(run)
    if not -len(launches) <= launch < len(launches):
        raise ValueError(f"this run has no launch {launch}: it has {len(launches)}")
    return launches[launch]


def pick_cores(run: Run | Launch, core: int | str) -> list[CoreTrace]:
    """In each launch, the core of that name, or the core of each kind with that number."""
    blocks = [block for launch in launches_of(run) for block in launch.cores]
    if found := [block for block in blocks if core in (block.block, block.name)]:
        return found
    last = max(blocks, key=lambda block: (block.kind, block.block))
    raise ValueError(f"this run has no core {core!r}: its last is {last.name!r}")
