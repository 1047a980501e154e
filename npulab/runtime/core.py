"""One core while it runs a kernel. Every instruction enters the trace here."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple, NoReturn

import numpy as np

from npulab.machine.gm_races import Knowledge
from npulab.machine.memory import NEVER_WRITTEN, LocalMemory
from npulab.machine.races import Access, Clocks, Flag, History
from npulab.machine.trace import (
    BARRIER,
    FIX,
    MTE2,
    MTE3,
    NO_DETAIL,
    PIPES,
    SET,
    WAIT,
    WORK,
    Buffer,
    CoreKind,
    CoreTrace,
    Detail,
    Record,
    S,
    Site,
    Space,
    Span,
    Step,
)
from npulab.runtime import messages
from npulab.runtime.chip import Chip, State
from npulab.runtime.findings import Finding, KernelError, Severity
from npulab.runtime.turns import Halt


class Signal(NamedTuple):
    """A flag raised for other cores."""

    record: Record
    known: Knowledge


class _Active(threading.local):
    core: Core | None = None


active = _Active()


def current_core() -> Core:
    core = active.core
    if core is None:
        raise RuntimeError("this works only inside a kernel: launch one with kernel[cores](...)")
    return core


class Core:
    def __init__(self, chip: Chip, peers: list[Core], kind: CoreKind, block: int) -> None:
        self.chip = chip
        self.device = chip.device
        self.peers = peers  # all cores of the launch, this one included
        self.number = len(peers)  # its place among them
        self.kind = kind
        self.block = block
        self.trace = CoreTrace(kind, block)
        self.finished = False
        self.compute = not chip.session.timing_only
        self.max_records = chip.session.max_records
        self.scalar_ops = 0  # since the last record
        self.pinned_site: Site | None = None  # if set, the line that all records are put down to
        self.in_library = False  # which brings its own barriers, whatever `auto_sync` says
        self.insert_sync = False  # order all hazards with flags, as the compiler can on request
        self.auto_sync = chip.auto_sync
        self.float_trouble = False  # set by NumPy when a result overflows or is invalid
        self.reports = 0  # findings so far, repeated ones included
        self.note = ""  # something seen earlier that may explain a wild address
        self.tainted: list[messages.Taint] = []
        self.state = State()
        self.clocks = Clocks()
        self.memories: dict[str, LocalMemory] = {}
        self._histories: dict[Space, History] = {}
        self._known: Knowledge | None = None
        self._last_copies: dict[tuple[Space, int], Access] = {}
        self._shared: dict[object, Any] = {}  # steps and spans, which each turn of a loop repeats
        self._remembered = 0  # with timing_only: how many records the histories have seen

    @property
    def group(self) -> list[Core]:
        """The cores of this block: in a mixed launch, a cube core and then its vector cores."""
        size = len(self.chip.kinds)
        first = self.number - self.number % size
        return self.peers[first : first + size]

    def memory(self, kind: str) -> LocalMemory:
        if kind not in self.memories:
            space = Space(kind, kind, self.device.bytes_of(kind))
            reachable = (kind == "UB") == (self.kind == "vector")
            self.memories[kind] = LocalMemory(space, self.device.garbage_byte, reachable)
            self._histories[space] = History(sys.maxsize, self.auto_sync)  # UB has an annex
        return self.memories[kind]

    def finish(self) -> None:
        """Keep only the trace, so that a launch's memory follows its work and not its blocks."""
        self.finished = True
        for memory in self.memories.values():
            memory.release()
        for held in (self.state, self.tainted, self.memories, self._histories, self._last_copies):
            held.clear()
        self._shared.clear()

    def site(self) -> Site:
        """The learner's line that is running."""
        return self.pinned_site or self.chip.sites.here(2)

    # Findings

    def report(
        self,
        kind: str,
        message: str,
        site: Site | None = None,
        other: Site | None = None,
        severity: Severity | None = None,
    ) -> None:
        """Note a broken rule. An error raises in a strict run; otherwise the kernel goes on."""
        self.reports += 1
        self.chip.report(kind, message, self.trace, site or self.site(), other, severity)

    def fail(self, kind: str, message: str, other: Site | None = None) -> NoReturn:
        """Report an error that the chip has no defined way past. This core stops in any mode."""
        self.report(kind, message, other=other)
        self.chip.turns.one_has_failed = True
        raise Halt

    def refuse(self, message: str) -> NoReturn:
        """Fail for the commonest reason: a value, type or path that the instruction lacks."""
        self.fail("parameter", message)

    def abort(self, kind: str, message: str, site: Site) -> NoReturn:
        """End the whole launch with an error, in any mode."""
        if self.chip.turns.error is not None:
            raise Halt
        text = self.chip.worded(message, self.trace, site, None)
        raise KernelError(Finding(kind, "error", text, site)) from None

    def give_up(self, reason: str, site: Site) -> NoReturn:
        """End the launch for a loop that seems to have no end."""
        more = f"with npulab.simulate(max_records={self.chip.session.max_records * 4:_})"
        self.abort("record-limit", f"{reason} If the loop does end, raise the limit: {more}.", site)

    def field(self, op: str, name: str, value: Any, bits: int, mend: str = "") -> int:
        """A value for an unsigned field of an instruction. One that does not fit wraps round."""
        try:
            whole = index(value)
        except TypeError:
            self.refuse(f"{op} needs an integer for {name}, not {value!r}.")
        if whole < 0:
            self.refuse(f"{op} has {name} = {whole:,}, which cannot be negative.{self.note}")
        if whole >> bits:
            wrapped = whole % (1 << bits)
            self.report(
                "parameter",
                f"{op} has {name} = {whole:,}, but the field holds 0 to {(1 << bits) - 1:,}, so "
                f"the chip sees {wrapped:,}. {mend or 'Split the work over several instructions.'}",
            )
            return wrapped
        return whole

    def fields(self, op: str, params: Any, mend: str = "", **bits: int) -> list[int]:
        """These fields of a parameter struct, each held to its width."""
        return [self.field(op, name, getattr(params, name), bits[name], mend) for name in bits]

    def expect(self, op: str, name: str, value: Any, *kinds: type) -> None:
        if not isinstance(value, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            given = "nothing" if value is None else type(value).__name__
            self.refuse(f"{op} needs a {wanted} for {name}, but got {given}.")

    def note_taint(self, record: Record, reads: Sequence[Span]) -> bool:
        """Whether these ranges hold never-written bytes. Notes where, to trace them back later."""
        dirty = False
        for read in reads:
            memory = self.memories[read.space.kind]
            if not memory.is_written(read.start, read.stop):
                dirty = True
                offsets = read.start + np.flatnonzero(memory.taint[read.start : read.stop])
                for first in offsets[read.touches(offsets)][:1].tolist():
                    self.tainted.append((record, read.space, first))
        return dirty

    # Instructions

    def given(self, op: str, *operands: object) -> None:
        """What an instruction was given, destination first. Only a debugger's core keeps it."""

    def record(
        self,
        kind: int,
        pipe: int,
        op: str,
        cycles: float,
        reads: tuple[Span, ...],
        writes: tuple[Span, ...],
        detail: Detail = NO_DETAIL,
        skip: int = 0,
    ) -> Record:
        """Record an instruction that touches memory, and check it for races.

        `skip` frames above the caller's are known to be the simulator's. Looking at one is slow.
        """
        if self.insert_sync or (pipe == S if self.auto_sync else self.in_library):
            self._synchronise(pipe, reads, writes)
        place, clock, writing = len(self.trace.records), self.clocks.of[pipe], False
        record = self._append((kind, pipe, op, None, "", cycles, detail, len(reads)), skip)
        record.spans = spans = reads + writes
        if kind == WORK and pipe != S:
            record.spans = self._shared.setdefault(spans, spans)
        for spans in (reads, writes):
            for span in spans:
                access, history = (record, span, writing, place), self._histories.get(span.space)
                if history is None:
                    self._last_copies[span.space, pipe] = access
                    if self.compute:
                        row = (record, span, writing, place, self.number, self._known, *clock)
                        self.chip.logs[span.space].append(row)
                elif self.compute and pipe != S:  # all later work waits for the scalar unit
                    if earlier := history.add(access, clock):
                        self._report_race(earlier, access)
                elif self.compute and not self.auto_sync:
                    self._check_scalar(history, access)
            writing = True
        return record

    def scalar_work(self, op: str, cycles: float) -> Record:
        """Record time on the scalar unit that touches no memory."""
        return self.record(WORK, S, op, cycles, (), ())

    def set(self, pipe: int, op: str, name: str = "", buffer: Buffer | None = None) -> Flag:
        """Raise a flag that has a name, or that hands a queue's buffer over."""
        place = len(self.trace.records)
        return self._append((SET, pipe, op, buffer, name)), place, self.clocks.of[pipe]

    def wait(
        self, pipe: int, op: str, flag: Flag | None, name: str = "", buffer: Buffer | None = None
    ) -> Record:
        record = self._append((WAIT, pipe, op, buffer, name))
        if flag is not None:
            self.clocks.wait(pipe, flag)
            record.awaits = flag[0]
        return record

    def order(self, source: int, target: int, op: str) -> None:
        """Make the target pipe wait for all that the source pipe has been given so far."""
        name = f"{PIPES[source]}_{PIPES[target]}"
        self.wait(target, op, self.set(source, op, name), name)

    def barrier(self, pipe: int, op: str) -> None:
        """Drain one pipe, or all of them if `pipe` is S."""
        self._append((BARRIER, pipe, op))
        self.clocks.drain(pipe, len(self.trace.records) - 1)

    def signal(self, pipe: int, op: str, name: str) -> Signal:
        """Raise a flag for other cores, once the pipe has finished its earlier work."""
        record, place, clock = self.set(pipe, op, name)
        shape = (len(self.peers), len(PIPES))
        known = np.zeros(shape, np.int32) if self._known is None else self._known.copy()
        known[self.number] = clock
        known[self.number, [S, pipe]] = place
        return Signal(record, known)

    def receive(self, op: str, signals: Sequence[Signal], name: str) -> Record:
        """Hold back all later instructions until these signals are up."""
        record = self._append((WAIT, S, op, None, name))
        record.awaits = tuple(signal.record for signal in signals)
        sources = [signal.known for signal in signals]
        self._known = np.maximum.reduce(sources if self._known is None else [*sources, self._known])
        self.clocks.learn(self._known[self.number].tolist())
        return record

    def _append(self, fields: tuple[Any, ...], skip: int = 0) -> Record:
        """`fields` are those of its Step, from the kind on."""
        records, site = self.trace.records, self.pinned_site or self.chip.sites.here(3 + skip)
        if len(records) >= self.max_records:
            limit = f"the core has reached the limit of {len(records):,} records, flags included."
            self.give_up(limit, site)
        step = self._shared.get(key := (id(site), self.scalar_ops, fields))
        if step is None:
            step = self._shared[key] = Step(self.trace, site, self.scalar_ops, *fields)
        self.scalar_ops = 0
        records.append(record := Record(step))
        return record

    def _report_race(self, earlier: Access, later: Access) -> None:
        message = messages.race(self.trace, earlier, later)
        self.report("race", message, later[0].site, earlier[0].site)

    def _check_scalar(self, history: History, access: Access) -> None:
        """Without the compiler's flags. A load has ended before anything later is issued."""
        _, span, writing, _ = access
        for earlier in history.unordered(span, writing, S, self.clocks.of[S])[-1:]:
            self._report_race(earlier, access)
        if writing and not self.in_library:
            history.add(access, None)

    def _synchronise(self, pipe: int, reads: tuple[Span, ...], writes: tuple[Span, ...]) -> None:
        """Insert the flags that the compiler would, ahead of an access from this pipe."""
        if not self.compute:
            self._catch_up()
        for spans, writing in ((reads, False), (writes, True)):
            for span in spans:
                if history := self._histories.get(span.space):
                    earlier = history.unordered(span, writing, pipe, self.clocks.of[pipe])
                else:
                    rivals = (MTE2, MTE3, FIX) if writing else (MTE3, FIX)
                    copies = (self._last_copies.get((span.space, rival)) for rival in rivals)
                    earlier = [access for access in copies if access is not None]
                for record, _, _, place in earlier:
                    if place < self.clocks.of[pipe][record.pipe]:
                        continue
                    if record.pipe == pipe:
                        self.barrier(pipe, "auto_sync")
                    else:
                        self.order(record.pipe, pipe, "auto_sync")

    def _catch_up(self) -> None:
        """A timing-only run keeps no histories until an inserted flag depends on them."""
        for place, record in enumerate(self.trace.records[self._remembered :], self._remembered):
            for spans, writing in ((record.reads, False), (record.writes, True)):
                for span in spans:
                    if record.pipe != S and span.space in self._histories:
                        self._histories[span.space].add((record, span, writing, place), None)
                        if writing:  # so that get_value knows that the data was skipped
                            taint = self.memories[span.space.kind].taint
                            taint[span.start : span.stop] = NEVER_WRITTEN
        self._remembered = len(self.trace.records)
