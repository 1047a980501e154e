"""What each core did in a launch, added up: the counters that a hardware profiler keeps."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from npulab.machine import timeline
from npulab.machine.trace import (
    MTE2,
    PIPES,
    TRANSFER,
    CoreKind,
    CoreTrace,
    Launch,
    M,
    Record,
    S,
    Site,
    V,
)
from npulab.machine.transfers import gm_span
from npulab.runtime.gc_pause import collector_paused

_known: WeakKeyDictionary[Launch, list[CoreUsage]] = WeakKeyDictionary()
_times: Any = partial(defaultdict, float)


@dataclass
class CoreUsage:
    """One core's totals. Times are in cycles; pipes go by name, and paths as "GM_to_UB"."""

    kind: CoreKind
    number: int
    weight: float  # makes its cycles its part of a mean over the cores of its kind, in µs
    cycles: float = 0  # from its start to its end
    busy: defaultdict[str, float] = field(default_factory=_times)
    instructions: Counter[str] = field(default_factory=Counter)  # by pipe, without flags
    pipe_bytes: Counter[str] = field(default_factory=Counter)
    bursts: Counter[str] = field(default_factory=Counter)  # by pipe, on the GM side
    path_bytes: Counter[str] = field(default_factory=Counter)
    path_copies: Counter[str] = field(default_factory=Counter)
    gm_bytes: Counter[str] = field(default_factory=Counter)  # "read" and "write"
    l2_hit_bytes: Counter[str] = field(default_factory=Counter)  # likewise
    hbm_bytes: int = 0
    conflict_cycles: float = 0
    multiply_adds: int = 0
    memory_cycles: float = 0  # a copy was under way and no arithmetic was
    line_cycles: defaultdict[tuple[Site, str], float] = field(default_factory=_times)
    line_calls: Counter[tuple[Site, str]] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return f"{self.kind} core {self.number}"

    @property
    def active_cycles(self) -> float:
        return self.busy["V"] + self.busy["M"]

    @property
    def stall_cycles(self) -> float:
        return max(self.cycles - self.active_cycles - self.memory_cycles, 0.0)


def blocks_by_core(launch: Launch) -> dict[tuple[CoreKind, int], list[CoreTrace]]:
    """The blocks that each core ran: more than one if the launch has more blocks than cores."""
    cores = defaultdict(list)
    for block in launch.cores:
        cores[block.kind, block.block % launch.device.cores_of(block.kind)].append(block)
    return dict(sorted(cores.items()))


def core_usage(launch: Launch) -> list[CoreUsage]:
    """Each core's totals, cube cores first."""
    if launch not in _known:
        usages, cores = [], blocks_by_core(launch)
        peers = Counter(kind for kind, _ in cores)
        for (kind, number), blocks in cores.items():
            usages.append(CoreUsage(kind, number, 1 / peers[kind] / launch.device.clock_mhz))
            for block in blocks:
                _add_block(usages[-1], block)
        _known[launch] = usages
    return _known[launch]


@collector_paused()
def _add_block(usage: CoreUsage, block: CoreTrace) -> None:
    usage.cycles += block.end - block.start
    busy = timeline.busy(block)
    for pipe, intervals in busy.items():
        for start, end, record in intervals:
            usage.busy[pipe] += end - start
            usage.line_cycles[record.site, pipe] += end - start
    for record in block.records:
        # Every call costs the scalar unit something, whichever pipe it goes to.
        for on in {S, record.pipe}:
            usage.line_calls[record.site, PIPES[on]] += 1
        if record.kind not in timeline.WORKING:
            continue
        if record.pipe != S or record.reads or record.writes:  # not bare scalar arithmetic
            usage.instructions[PIPES[record.pipe]] += 1
        usage.conflict_cycles += record.detail.conflict_cycles
        usage.multiply_adds += record.detail.multiply_adds
        if record.pipe not in (S, V, M) and record.reads and record.writes:
            _add_copy(usage, record)
    working = timeline.union_length(work[:2] for pipe in busy if pipe != "S" for work in busy[pipe])
    computing = timeline.union_length(work[:2] for work in busy["V"] + busy["M"])
    usage.memory_cycles += max(working - computing, 0.0)


def _add_copy(usage: CoreUsage, record: Record) -> None:
    pipe, source = PIPES[record.pipe], record.reads[0]
    path = f"{source.space.kind}_to_{record.writes[0].space.kind}"
    span = gm_span(record) if record.kind == TRANSFER else record.writes[0]
    size_bytes = span.size_bytes
    usage.pipe_bytes[pipe] += size_bytes
    usage.path_bytes[path] += size_bytes
    usage.path_copies[path] += 1
    if record.kind == TRANSFER:
        direction = "read" if record.pipe == MTE2 else "write"
        usage.bursts[pipe] += span.bursts
        usage.gm_bytes[direction] += size_bytes
        usage.l2_hit_bytes[direction] += record.detail.l2_hit_bytes
        usage.hbm_bytes += record.detail.hbm_bytes
