"""Time from the trace.

A core's scalar unit walks the records in program order and issues each to its pipe. A pipe works
through its own records in order, and stops only at a flag or a barrier. Nothing here knows what
double buffering is: pipes overlap wherever the flags let them.

The scalar unit and each pipe are generators. One runs ahead until it needs the time of a record
that has none yet, and yields that record. Before a copy it yields the time instead, because all
cores share the memory system, which must see their copies in the order in which they begin.
"""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Generator, Iterator
from itertools import count

from npulab.machine.data_cache import line_of
from npulab.machine.l2 import L2
from npulab.machine.trace import (
    BARRIER,
    MTE1,
    PIPES,
    SET,
    TRANSFER,
    UNTIMED,
    WAIT,
    WORK,
    CoreTrace,
    Launch,
    M,
    Record,
    S,
    V,
)
from npulab.machine.transfers import MemorySystem

Process = Iterator[Record | float]


def schedule(launch: Launch, l2: L2) -> None:
    """Fill in the times of a launch, of its cores and of their records. Updates `l2`."""
    Scheduler(launch, l2).run()


class Scheduler:
    def __init__(self, launch: Launch, l2: L2) -> None:
        self.launch = launch
        self.device = launch.device
        self.memory = MemorySystem(launch.device, l2)
        self.ready: deque[Process] = deque()
        self.waiting: dict[Record, list[Process]] = {}  # for a record to be issued or timed

    def run(self) -> None:
        device, cores = self.device, self.launch.cores
        for core in cores:
            for record in core.records if core.end else ():  # it has been timed before
                record.issued = record.end = UNTIMED
        for kind in ("cube", "vector"):
            blocks, n = [core for core in cores if core.kind == kind], device.cores_of(kind)
            for i in range(min(n, len(blocks))):
                start_us = device.launch_us + device.start_spread_us * i / n
                start_us += 0 if self.launch.warm else device.cold_start_us(kind)
                self.ready.append(self.core(blocks[i::n], start_us * device.clock_mhz))

        ready, waiting = self.ready, self.waiting
        copies: list[tuple[float, int, Process]] = []
        ticket = count()  # breaks ties, the same way on every host
        while ready or copies:
            # The earliest copy may go only when nothing else can, as nothing can precede it then.
            process = ready.popleft() if ready else heapq.heappop(copies)[2]
            need = next(process, None)
            if isinstance(need, Record):
                waiting.setdefault(need, []).append(process)
            elif need is not None:
                heapq.heappush(copies, (need, next(ticket), process))
        if waiting:
            raise RuntimeError("this launch cannot be timed: its cores wait for each other")
        end = max((core.end for core in cores), default=device.launch_us * device.clock_mhz)
        self.launch.cycles = math.ceil(end)

    def core(self, blocks: list[CoreTrace], now: float) -> Process:
        """One physical core runs its blocks one after another."""
        last: Record | None = None
        for block in blocks:
            queues: list[list[Record]] = [[] for _ in PIPES]
            for record in block.records:
                queues[record.step.pipe].append(record)
            self.ready.extend(self.pipe(queue, now) for queue in queues[S + 1 :] if queue)
            block.start = now
            yield from self.scalar(block, now, last)
            now, last = yield from latest([queue[-1] for queue in queues if queue], now, last)
            block.end = now

    def scalar(self, block: CoreTrace, now: float, cause: Record | None) -> Process:
        """Issue a block's records. `cause` is the last record that held the scalar unit up."""
        device, ready, waiting = self.device, self.ready, self.waiting
        op_cycles, depth = device.scalar_op_cycles, device.queue_depth
        issue_cycles = dict.fromkeys((SET, WAIT, BARRIER), device.flag_issue_cycles)
        issue_cycles |= dict.fromkeys((WORK, TRANSFER), device.issue_cycles)
        queues: list[deque[Record]] = [deque(maxlen=depth) for _ in PIPES]
        cached: set[int] = set()  # the lines of GM in its data cache
        now += device.entry_cycles
        for record in block.records:
            step, kind = record.step, record.step.kind
            own_cycles = issue_cycles[kind] if step.buffer is None else device.queue_call_cycles
            record.prepared = now = now + step.scalar_ops * op_cycles + own_cycles
            if step.pipe != S:
                queue = queues[step.pipe]
                if len(queue) == depth:
                    oldest = queue[0]
                    while oldest.end == UNTIMED:
                        yield oldest
                    if oldest.end > now:
                        now, cause = oldest.end, oldest
                queue.append(record)
                record.issued, record.cause = now, cause
            else:
                record.issued = record.start = now
                if kind == WAIT:
                    now, cause = yield from self.flags(record, now, cause)
                elif kind == BARRIER:
                    now, cause = yield from latest([q[-1] for q in queues if q], now, cause)
                    now += device.scalar_resume_cycles * (now > record.start)
                elif kind == WORK:  # get_value or set_value
                    now += step.cycles
                    for span in record.spans:
                        if span.space.kind != "GM":
                            now += yield from self.ub_stall(queues[V], now)
                        elif (line := line_of(span.space, span.start)) not in cached:
                            cached.add(line)
                            now += device.scalar_gm_cycles
                        now += device.scalar_ub_cycles
                record.end, record.cause = now, cause
                cause = record
            if record in waiting:
                ready.extend(waiting.pop(record))

    def ub_stall(self, queued: deque[Record], now: float) -> Generator[Record, None, float]:
        """How long a get_value or set_value has to wait while the vector unit is using UB."""
        end, _ = yield from latest([queued[-1]] if queued else [], now, None)
        if end == now or not any(r.start <= now < r.end and r.kind == WORK for r in queued):
            return 0
        return min(end - now + self.device.scalar_resume_cycles, self.device.ub_stall_cycles)

    def pipe(self, records: list[Record], now: float) -> Process:
        """Run one pipe's records. It is `free` to begin the next before the last is `done`."""
        device, ready, waiting = self.device, self.ready, self.waiting
        startup, latency = {
            V: (device.vector_startup_cycles, 0.0),
            M: (device.cube_startup_cycles, device.cube_latency_cycles),
            MTE1: (device.mte1_startup_cycles, device.mte1_latency_cycles),
        }.get(records[0].pipe, (device.copy_cycles, 0.0))
        free = done = now
        free_after: Record | None = None
        done_after: Record | None = None
        reductions: list[Record] = []  # whose results may still be on their way
        for record in records:
            while record.issued == UNTIMED:
                yield record
            if record.issued > free:
                free, free_after = record.issued, record.cause
            # On the timeline, the part that hides behind the record before is not shown.
            record.start = start = free if free > done else done
            step, kind, cause = record.step, record.step.kind, free_after
            if kind == WAIT:  # for one flag of its own core: only the scalar unit waits for others
                if flag := record.awaits:
                    while flag.end == UNTIMED:
                        yield flag
                    if (up := flag.end - step.cycles if step.cycles else flag.end) > free:
                        free, cause, free_after = up, flag, record
                end = free if free > start else start
            elif kind == WORK:
                if reductions:
                    for earlier in reductions:
                        if earlier.end > free and _feeds(earlier, record):
                            free, cause = earlier.end, earlier
                    reductions = [earlier for earlier in reductions if earlier.end > free]
                free, free_after = free + startup + step.cycles, record
                end = free + latency
                if step.detail.reduces:
                    end += device.reduce_latency_cycles
                    reductions.append(record)
                elif end < done:  # instructions finish in order
                    end = done
            elif kind == TRANSFER:
                yield free
                port_cycles, free, end = self.memory.move(record, free)
                free_after = record
                end = max(end, done + port_cycles)  # copies finish in order
            else:  # a SET or a BARRIER: both take effect once the earlier work is done
                end = start
                if done > free:
                    cause = done_after
                if kind == BARRIER:
                    free, free_after = end, record
            record.end, record.cause = end, cause
            if end > done:
                done, done_after = end, record
            if record in waiting:
                ready.extend(waiting.pop(record))

    def flags(
        self, wait: Record, now: float, cause: Record | None
    ) -> Generator[Record, None, tuple[float, Record | None]]:
        """When the scalar unit sees the last of the flags that it waits for, and that flag."""
        for flag in wait.after:
            own = flag.core is wait.core
            delay = self.device.scalar_resume_cycles if own else self.device.cross_core_cycles
            while flag.end == UNTIMED:
                yield flag
            if flag.end + delay > now:
                now, cause = flag.end + delay, flag
        return now, cause


def _feeds(earlier: Record, later: Record) -> bool:
    result = earlier.writes[0]
    return any(span.start < result.stop and result.start < span.stop for span in later.reads)


def latest(
    records: list[Record], now: float, cause: Record | None
) -> Generator[Record, None, tuple[float, Record | None]]:
    """Wait until all these records are done. Returns that time, and the last one to finish."""
    for record in records:
        while record.end == UNTIMED:
            yield record
        if record.end > now:
            now, cause = record.end, record
    return now, cause
