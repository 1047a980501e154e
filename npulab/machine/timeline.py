"""Reading a scheduled trace: when each pipe worked, why it stood idle, and the critical path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from npulab.machine.trace import BARRIER, PIPES, TRANSFER, WORK, CoreTrace, Launch, Record, S

WORKING = (WORK, TRANSFER)
REASONS = {
    "flag": "{record} waits for {cause}",
    "cross-core": "{record} waits for {cause} of {core}",
    "barrier": "{record} waits for earlier work to finish",
    "issue": "the scalar unit has not yet issued {record}",
    "queue-full": "{record} waits for room in its pipe's queue, behind {cause}",
    "data": "{record} waits for {cause}: a get_value or set_value needs the same bytes",
    "done": "this pipe has no more work",
}


class Interval(NamedTuple):
    """A pipe's work on one record, in cycles from the start of the launch."""

    start: float
    end: float
    record: Record


class Stall(NamedTuple):
    """A time in which a pipe did nothing."""

    pipe: str
    start: float
    end: float
    reason: str  # a key of REASONS
    record: Record | None  # what was held up
    cause: Record | None  # what it waited for; for "issue", what last held the scalar unit up

    @property
    def text(self) -> str:
        record, cause = (
            r and f"{r.op} on {PIPES[r.pipe]} (line {r.site.line})"
            for r in (self.record, self.cause)
        )
        core = self.cause and self.cause.core.name
        return REASONS[self.reason].format(record=record, cause=cause, core=core)


def _work(core: CoreTrace) -> Iterator[tuple[int, float, float, Record]]:
    scalar_free = core.start
    for record in core.records:
        yield S, scalar_free, record.prepared, record
        if record.step.kind in WORKING:
            yield record.step.pipe, record.start, record.end, record
        scalar_free = record.end if record.step.pipe == S else record.issued


def busy(core: CoreTrace) -> dict[str, list[Interval]]:
    """Each pipe's work, in order and disjoint. "S" has the scalar work and issue of each record."""
    lanes: list[list[Interval]] = [[] for _ in PIPES]
    for pipe, start, end, record in _work(core):
        lanes[pipe].append(Interval(start, end, record))
    return dict(zip(PIPES, lanes, strict=True))


def busy_cycles(core: CoreTrace) -> dict[str, float]:
    """Each pipe's busy time. As in msprof, a copy is busy while it waits for bandwidth."""
    cycles = [0.0] * len(PIPES)
    for pipe, start, end, _ in _work(core):
        cycles[pipe] += end - start
    return dict(zip(PIPES, cycles, strict=True))


def union_length(intervals: Iterable[tuple[float, float]]) -> float:
    """How much of the axis from 0 on lies in at least one of the intervals."""
    total = reached = 0.0
    for start, end in sorted(intervals):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total


def pipe_time_us(launches: Iterable[Launch]) -> dict[str, float]:
    """Each pipe's busy time: the mean over the cores that use it, summed over the launches."""
    times = dict.fromkeys(PIPES, 0.0)
    for launch in launches:
        device = launch.device
        blocks = [(core, busy_cycles(core)) for core in launch.cores]
        for pipe in PIPES:
            # Blocks beyond the chip's cores add to the time of the core that they share.
            users = {(c.kind, c.block % device.cores_of(c.kind)) for c, on in blocks if on[pipe]}
            total = sum(cycles[pipe] for _, cycles in blocks)
            times[pipe] += total / max(len(users), 1) / device.clock_mhz
    return times


def _why_waiting(record: Record) -> str:
    if record.kind == BARRIER:
        return "barrier"
    if record.op == "auto_sync":
        return "data"
    return "flag" if record.cause and record.cause.core is record.core else "cross-core"


def stalls(core: CoreTrace) -> list[Stall]:
    """Every idle gap between the core's start and end, on S and on each pipe that has records."""
    found: list[Stall] = []
    idle_from = {S: core.start}
    holder: Record | None = None  # the last record at which the scalar unit stood still
    queues: list[list[Record]] = [[] for _ in PIPES]

    def add(pipe: int, start: float, end: float, *why: str | Record | None) -> None:
        if end > start:
            found.append(Stall(PIPES[pipe], start, end, *why))  # type: ignore[arg-type]

    for record in core.records:
        pipe = record.pipe
        if record.issued > record.prepared:
            ahead = next(r for r in reversed(queues[pipe]) if r.end <= record.issued)
            add(S, record.prepared, record.issued, "queue-full", record, ahead)
            holder = record
        if pipe != S:
            queues[pipe].append(record)
            add(pipe, idle_from.get(pipe, core.start), record.start, "issue", record, holder)
        if record.kind not in WORKING and record.end > record.start:
            add(pipe, record.start, record.end, _why_waiting(record), record, record.cause)
            holder = record if pipe == S else holder
        idle_from[S] = record.issued
        idle_from[pipe] = record.end
    for pipe, start in idle_from.items():
        add(pipe, start, core.end, "done", None, None)
    return sorted(found, key=lambda stall: (PIPES.index(stall.pipe), stall.start))


def critical_path(launch: Launch) -> list[Record]:
    """The chain of instructions, each held up by the one before, that ends the launch.

    Time between two of them went on scalar work, or on a flag's way to another core.
    """
    record = max(launch.records(), key=lambda r: r.end, default=None)
    path = []
    while record is not None:
        if record.kind in WORKING:
            path.append(record)
        record = record.cause
    return path[::-1]
