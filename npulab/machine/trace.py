"""The trace: one record for each instruction. Checks, timing, pictures and grades all read it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import Device
from npulab.machine.layout import Layout

# Pipes and record kinds are plain ints because they index lists in the hottest loops.
PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
S, V, M, MTE1, MTE2, MTE3, FIX = range(len(PIPES))

WORK = 0  # occupies its pipe and stays inside the core; also scalar reads and writes of GM
TRANSFER = 1  # moves bytes between GM and the core, so it shares bandwidth with other cores
SET = 2  # raises a flag once all earlier work on its pipe has finished; blocks nothing
WAIT = 3  # blocks its pipe until every record in `after` is done; on S that blocks all issue
BARRIER = 4  # blocks its pipe until the pipe's earlier work has finished; on S, all pipes' work

UNTIMED = -1.0

CoreKind = Literal["vector", "cube"]


class Site(NamedTuple):
    """A line of the learner's code."""

    file: str
    line: int
    function: str
    text: str
    callers: tuple[Site, ...] = ()  # the learner's calls that led to it, innermost first

    @property
    def place(self) -> str:
        """Where a reader finds it: "cell 5, line 19" or "add.asc:19"."""
        if cell := cell_name(self.file):
            return f"{cell}, line {self.line}"
        return f"{os.path.basename(self.file)}:{self.line}"


def cell_name(file: str) -> str | None:
    """A notebook's cell goes by the number in its prompt. A file `<cell 5>` names itself."""
    if file.startswith("<cell"):
        return file.strip("<>")
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    prompts = getattr(shell and shell.compile, "_filename_map", {})
    if file not in prompts:
        return None
    counted = len(set(prompts.values())) > 1  # a shell without history, as nbval's, does not count
    return f"cell {prompts[file] if counted else list(prompts).index(file) + 1}"


@dataclass(frozen=True, slots=True, eq=False)
class Space:
    """An address space: one of a core's memories, or one array in GM."""

    kind: str  # "GM", "UB", "L1", "L0A", "L0B", "L0C" or "BT"
    name: str  # for GM, the kernel parameter that holds the array; else the same as `kind`
    size_bytes: int
    base: int = 0  # for GM, the address of byte 0; an array keeps it from launch to launch


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    """A named range of a core's memory: a queue's buffer, a TBuf or a tensor at a fixed address."""

    space: Space
    start: int
    size_bytes: int
    owner: str  # the learner's name for the queue, TBuf or tensor
    position: str  # "VECIN", "A1", ...
    site: Site
    slot: int | None = None  # which of its queue's buffers this is; None outside a queue

    @property
    def name(self) -> str:
        return self.owner if self.slot is None else f"{self.owner}[{self.slot}]"


@dataclass(slots=True, eq=False)
class Span:
    """The bytes that one operand touches: all of `start` to `stop`, unless a pattern thins them."""

    space: Space
    start: int
    stop: int
    burst_bytes: int = 0  # if not 0: bursts of this length, whose starts lie `pitch_bytes` apart
    pitch_bytes: int = 0
    layout: Layout | None = None  # any other pattern, such as a vector operand's lanes

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """One flag for each byte from `start` on, if the layout leaves some out."""
        return None if self.layout is None else self.layout.byte_mask

    @property
    def bursts(self) -> int:
        if not self.burst_bytes:
            return 1
        return (self.stop - self.start - self.burst_bytes) // self.pitch_bytes + 1

    @property
    def size_bytes(self) -> int:
        if self.mask is not None:
            return int(self.mask.sum())
        return self.bursts * self.burst_bytes or self.stop - self.start

    def offsets(self) -> NDArray[np.intp]:
        """Every byte that it touches, in rising order."""
        if self.mask is not None:
            return self.start + np.flatnonzero(self.mask)
        starts = self.start + self.pitch_bytes * np.arange(self.bursts)
        return np.add.outer(starts, np.arange(self.burst_bytes or self.stop - self.start)).ravel()

    def touches(self, offsets: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which of these bytes, all between `start` and `stop`, it really touches."""
        if self.mask is not None:
            return self.mask[offsets - self.start]
        if self.burst_bytes:
            return (offsets - self.start) % self.pitch_bytes < self.burst_bytes
        return np.ones(offsets.size, np.bool_)


def strided_span(space: Space, start: int, bursts: int, burst_bytes: int, pitch_bytes: int) -> Span:
    """The span of `bursts` equal bursts. Bursts that touch make a plain range."""
    stop = start + (bursts - 1) * pitch_bytes + burst_bytes
    if bursts == 1 or pitch_bytes <= burst_bytes:
        return Span(space, start, stop)
    return Span(space, start, stop, burst_bytes, pitch_bytes)


class Detail(NamedTuple):
    """What only some WORK and TRANSFER records have to tell."""

    conflict_cycles: float = 0  # the part of `Record.cycles` lost to UB bank conflicts
    multiply_adds: int = 0  # of an Mmad, without padding
    needs_barrier: bool = False  # an Mmad too small to have ended before the next one starts
    bypass_l2: bool = False
    atomic: bool = False
    l2_hit_bytes: int = 0  # of a TRANSFER, filled in by the scheduler
    hbm_bytes: int = 0  # likewise: the lines that it fetched from HBM or pushed out to it
    reduces: bool = False  # a reduction, whose result comes some time after its last repeat


NO_DETAIL = Detail()


@dataclass(slots=True, eq=False)
class Step:
    """All of a record that stays the same in each turn of a loop. Records share it."""

    core: CoreTrace
    site: Site
    scalar_ops: int  # scalar operations that the kernel did since the record before
    kind: int
    pipe: int
    op: str  # as the learner wrote it: "add", "data_copy", "enque", "set_flag", ...
    buffer: Buffer | None = None  # of a queue call: what it hands over
    flag: str = ""  # of any other SET or WAIT: its name, such as "MTE2_V 0"
    # WORK: cycles that grow with the data; the scheduler adds start-up.
    # WAIT: how long before its flag it may end, as a unit flag lets two pipes overlap.
    cycles: float = 0
    detail: Detail = NO_DETAIL
    read_count: int = 0  # how many of the record's spans it reads


def _of_step(name: str) -> Any:
    return property(attrgetter(f"step.{name}"))


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """One instruction. Queue calls are records too: each is a SET or a WAIT.

    A launch can have millions, so a record holds only what differs from turn to turn. The fields
    of its step can be read as its own.
    """

    step: Step
    spans: tuple[Span, ...] = ()  # what it reads, and then what it writes
    awaits: Any = None  # WAIT: a SET record, or on S a tuple of them, of any core
    # The scheduler fills in the rest. Times are cycles from the start of the launch.
    prepared: float = 0  # when the scalar unit had done the work that leads up to it
    issued: float = UNTIMED  # when it entered its pipe's queue: later only if that queue was full
    start: float = 0  # when it reached the head of its pipe and began to work or to wait
    end: float = UNTIMED
    cause: Record | None = None  # the record that it had to wait for last

    core, site, scalar_ops = map(_of_step, ("core", "site", "scalar_ops"))
    kind, pipe, op = map(_of_step, ("kind", "pipe", "op"))
    buffer, flag, cycles, detail = map(_of_step, ("buffer", "flag", "cycles", "detail"))

    @property
    def index(self) -> int:
        """Its place in `core.records`."""
        records, places = self.core.records, self.core.places
        if self not in places:
            places.update((records[place], place) for place in range(len(places), len(records)))
        return places[self]

    @property
    def reads(self) -> tuple[Span, ...]:
        return self.spans[: self.step.read_count]

    @property
    def writes(self) -> tuple[Span, ...]:
        return self.spans[self.step.read_count :]

    @property
    def after(self) -> tuple[Record, ...]:
        """The SET records that it waits for."""
        return (self.awaits,) if type(self.awaits) is Record else self.awaits or ()

    @property
    def label(self) -> str:
        """Its `op`, as the kernel's language spells it."""
        return self.core.wording(self.op)

    def __repr__(self) -> str:
        where = f"{self.core.name} {PIPES[self.pipe]}, line {self.site.line}"
        return f"<{self.op} on {where}, cycles {self.start:.0f} to {self.end:.0f}>"


@dataclass(eq=False, repr=False)
class CoreTrace:
    """What one block of a launch did, in program order."""

    kind: CoreKind
    block: int  # counted among the launch's cores of this kind
    records: list[Record] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    start: float = 0  # filled in by the scheduler, as in Record
    end: float = 0
    wording: Callable[[str], str] = str  # puts a text in the terms of the kernel's language
    places: dict[Record, int] = field(default_factory=dict)  # filled by `Record.index`

    @property
    def name(self) -> str:
        return f"{self.kind} core {self.block}"


@dataclass(eq=False, repr=False)
class Launch:
    """One kernel launch. In a mixed launch, cube core i works with vector cores 2i and 2i + 1."""

    name: str
    device: Device
    cores: list[CoreTrace]
    arrays: list[Space] = field(default_factory=list)  # its GM arguments, in order
    cycles: int = 0  # as msprof's Task Duration; filled in by the scheduler
    compiled: bool = False  # from C++
    warm: bool = False  # the cores still hold its code from an earlier launch

    @property
    def time_us(self) -> float:
        return self.cycles / self.device.clock_mhz

    def records(self) -> Iterator[Record]:
        for core in self.cores:
            yield from core.records
