"""The profile of a run, as numbers."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from npulab.machine.trace import CoreKind, Launch, Site
from npulab.profile.selection import launches_of
from npulab.profile.usage import CoreUsage, core_usage
from npulab.runtime import Run


class PipeName(NamedTuple):
    job: str  # in our pictures and verdicts
    column: str  # in msprof's tables
    lane: str  # in msprof's trace


# In the order in which data flows through them.
PIPE_NAMES = {
    "S": PipeName("scalar", "scalar", "SCALAR"),
    "MTE2": PipeName("load", "mte2", "MTE2"),
    "MTE1": PipeName("L1 to L0", "mte1", "MTE1"),
    "M": PipeName("cube", "cube", "CUBE"),
    "V": PipeName("vector", "vec", "VECTOR"),
    "FIX": PipeName("L0C out", "fixpipe", "FIXP"),
    "MTE3": PipeName("store", "mte3", "MTE3"),
}
MSPROF_PREFIXES: dict[CoreKind, str] = {"cube": "aic", "vector": "aiv"}


class PipeUse(NamedTuple):
    """One pipe of one kind of core."""

    kind: CoreKind
    pipe: str
    time_us: float  # busy time, as a mean over those cores
    ratio: float  # its share of their time

    @property
    def column(self) -> str:
        """What msprof's column names for it begin with, such as "aiv_mte2"."""
        return f"{MSPROF_PREFIXES[self.kind]}_{PIPE_NAMES[self.pipe].column}"


class PathUse(NamedTuple):
    """The copies of all cores from one memory to another."""

    size_bytes: int
    copies: int
    gb_per_s: float  # over the whole run


class LineUse(NamedTuple):
    """The time that one source line kept one pipe busy."""

    site: Site
    pipe: str
    time_us: float  # as a mean over the cores of its kind
    calls: int  # of all cores


class Shares(NamedTuple):
    """How the cores spent their time. The three add up to 1."""

    active: float  # the vector or the cube unit was working
    memory: float  # neither was, but a copy was under way
    stall: float  # the rest: scalar work, and waits for other cores


@dataclass(frozen=True)
class Metrics:
    time_us: float
    launch_us: float  # the part of it in which the slowest core was not running
    pipes: list[PipeUse]
    paths: dict[str, PathUse]  # by msprof's names, such as "GM_to_UB"
    lines: list[LineUse]  # longest first
    shares: Shares
    gm_read_bytes: int
    gm_write_bytes: int
    hbm_bytes: int  # what L2 could not serve or hold
    l2_hit_rate: float  # of the bytes read, from 0 to 1
    conflict_ratio: float  # the share of the vector cores' time lost to bank conflicts
    imbalance: float  # the slowest core's time over the mean core's
    multiply_adds: int  # on the cube

    @property
    def gm_bytes(self) -> int:
        return self.gm_read_bytes + self.gm_write_bytes

    def ratio(self, pipe: str, kind: CoreKind | None = None) -> float:
        """A pipe's busy share of the cores' time; the larger, if both kinds of core have it."""
        if pipe not in PIPE_NAMES:
            raise ValueError(f"unknown pipe {pipe!r}: give one of {', '.join(PIPE_NAMES)}")
        uses = [use for use in self.pipes if use.pipe == pipe and kind in (None, use.kind)]
        return max((use.ratio for use in uses), default=0.0)


def pipe_label(pipe: str) -> str:
    return f"{pipe} ({PIPE_NAMES[pipe].job})"


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def measure(run: Run | Launch) -> Metrics:
    """The profile of a run, or of one of its launches."""
    launches = launches_of(run)
    cores = [core for launch in launches for core in core_usage(launch)]
    total_us = math.fsum(launch.time_us for launch in launches)
    slowest_us = mean_us = 0.0
    for launch in launches:
        slowest = max(core_usage(launch), key=lambda core: core.cycles)
        peers = [core.cycles for core in core_usage(launch) if core.kind == slowest.kind]
        slowest_us += slowest.cycles / launch.device.clock_mhz
        mean_us += math.fsum(peers) / len(peers) / launch.device.clock_mhz

    def total(counter: str) -> Counter[str]:
        return sum((getattr(core, counter) for core in cores), Counter())

    def share_of_time(cycles: str, among: list[CoreUsage]) -> float:
        part = math.fsum(getattr(core, cycles) for core in among)
        return share(part, math.fsum(core.cycles for core in among))

    moved, copies, gm_bytes = total("path_bytes"), total("path_copies"), total("gm_bytes")
    paths = {p: PathUse(moved[p], copies[p], share(moved[p], total_us) / 1e3) for p in moved}
    return Metrics(
        time_us=total_us,
        launch_us=total_us - slowest_us,
        pipes=_pipes(cores),
        paths=paths,
        lines=_lines(cores),
        shares=Shares(*(share_of_time(f"{name}_cycles", cores) for name in Shares._fields)),
        gm_read_bytes=gm_bytes["read"],
        gm_write_bytes=gm_bytes["write"],
        hbm_bytes=sum(core.hbm_bytes for core in cores),
        l2_hit_rate=share(total("l2_hit_bytes")["read"], gm_bytes["read"]),
        conflict_ratio=share_of_time("conflict_cycles", [c for c in cores if c.kind == "vector"]),
        imbalance=share(slowest_us, mean_us) or 1.0,
        multiply_adds=sum(core.multiply_adds for core in cores),
    )


def _pipes(cores: list[CoreUsage]) -> list[PipeUse]:
    uses = []
    for kind in MSPROF_PREFIXES:
        peers = [core for core in cores if core.kind == kind]
        core_us = math.fsum(core.cycles * core.weight for core in peers)
        for pipe in PIPE_NAMES:
            if busy_us := math.fsum(core.busy[pipe] * core.weight for core in peers):
                uses.append(PipeUse(kind, pipe, busy_us, busy_us / core_us))
    return uses


def _lines(cores: list[CoreUsage]) -> list[LineUse]:
    times_us: defaultdict[tuple[Site, str], float] = defaultdict(float)
    calls: Counter[tuple[Site, str]] = Counter()
    for core in cores:
        for key, cycles in core.line_cycles.items():
            times_us[key] += cycles * core.weight
        calls.update(core.line_calls)
    lines = [LineUse(*key, busy_us, calls[key]) for key, busy_us in times_us.items()]
    return sorted(lines, key=lambda line: -line.time_us)
