"""A run's time, shared out among the instructions on its critical path."""

from __future__ import annotations

from collections import defaultdict

from npulab.machine.timeline import critical_path
from npulab.machine.trace import PIPES, Launch, Site
from npulab.profile.selection import launches_of
from npulab.runtime import Run

LAUNCH = "launch"
Step = tuple[str, Site | None]  # a pipe and a line; or LAUNCH, which has none


def critical_times_us(run: Run | Launch) -> dict[Step, float]:
    """The time that each pipe and line is on the critical path. It adds up to the run's time.

    Busy times cannot explain a gain from overlap, which leaves them as they were.
    """
    times_us: defaultdict[Step, float] = defaultdict(float)
    for launch in launches_of(run):
        path, clock_mhz = critical_path(launch), launch.device.clock_mhz
        first = reached = path[0].core.start if path else 0.0
        for record in path:
            begin = max(record.start, reached)
            times_us["S", record.site] += (begin - reached) / clock_mhz
            reached = max(record.end, begin)
            times_us[PIPES[record.pipe], record.site] += (reached - begin) / clock_mhz
        # Scalar work may follow the last instruction, or be all that there is.
        core = path[-1].core if path else launch.cores[0]
        after = max(core.end - max(reached, core.start), 0) if core.records else 0
        if after:
            times_us["S", core.records[-1].site] += after / clock_mhz
        times_us[LAUNCH, None] += (launch.cycles - (reached - first) - after) / clock_mhz
    return dict(times_us)
