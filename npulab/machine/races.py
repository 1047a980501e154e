"""The race check inside a core.

Each pipe has a vector clock: `clock[q] = n` says that every record on pipe q with an index below
n has finished before this pipe's next instruction starts. Flags and barriers advance the clocks.
Two accesses race when they share a byte, one of them writes, and the later one's clock has not
passed the earlier one. Modelled times play no part.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import PIPES, M, Record, S, Span, Step, V

Clock = list[int]  # never changed in place, so flags and logs can share one
Access = tuple[Record, Span, bool, int]  # who, which bytes, whether it writes them, and its index
Flag = tuple[Record, int, Clock]  # a raised flag: its SET record, its index, what its pipe knew


class Clocks:
    """The clocks of one core's pipes."""

    def __init__(self) -> None:
        self.of: list[Clock] = [[0] * len(PIPES)] * len(PIPES)
        self.heard: set[int] = set()  # pipes that were waited for: no flag brings news of others

    def wait(self, pipe: int, flag: Flag) -> None:
        """The pipe learns all that the flag's pipe knew, and that its earlier work is done."""
        raised, index, theirs = flag
        source, clock = raised.step.pipe, self.of[pipe].copy()
        self.heard.add(source)
        for other in self.heard:
            if theirs[other] > clock[other]:
                clock[other] = theirs[other]
        if clock[source] < index:
            clock[source] = index
        if pipe == S:
            self.learn(clock)
        else:
            self.of[pipe] = clock

    def learn(self, clock: Clock) -> None:
        """The scalar unit issues everything, so what it has waited for holds for every pipe."""
        self.of = [list(map(max, own, clock)) for own in self.of]

    def drain(self, pipe: int, index: int) -> None:
        """A barrier, which is the record at this index."""
        if pipe == S:
            self.of = [[index] * len(PIPES)] * len(PIPES)
        else:
            clock = self.of[pipe] = self.of[pipe].copy()
            clock[pipe] = index


def shared_bytes(first: Span, second: Span) -> NDArray[np.intp]:
    if first.burst_bytes and first.pitch_bytes == second.pitch_bytes:
        # Column blocks of one matrix interleave without meeting; that needs no byte list.
        shift = (second.start - first.start) % first.pitch_bytes
        if first.burst_bytes <= shift <= first.pitch_bytes - second.burst_bytes:
            return np.empty(0, np.intp)
    start, stop = max(first.start, second.start), min(first.stop, second.stop)
    thin = first if first.burst_bytes else second
    if thin.burst_bytes and thin.size_bytes < stop - start:  # a column block spans its whole matrix
        offsets = thin.offsets()
        offsets = offsets[(start <= offsets) & (offsets < stop)]
    else:
        offsets = np.arange(start, stop)
    return offsets[first.touches(offsets) & second.touches(offsets)]


def pipe_keeps_order(earlier: Step, pipe: int, auto_sync: bool = True) -> bool:
    """Vector instructions, and all but the smallest Mmads, finish in order. Copies do not."""
    if earlier.pipe != pipe:
        return False
    if pipe == V:
        return auto_sync
    return pipe == S or (pipe == M and not earlier.detail.needs_barrier)


def _racing(
    intervals: list[dict[Hashable, Access]],
    span: Span,
    writes: bool,
    pipe: int,
    clock: Clock,
    auto_sync: bool,
) -> list[Access]:
    found = []
    for interval in intervals:
        for access in interval.values():
            earlier, earlier_span, wrote, index = access
            if (
                index >= clock[earlier.step.pipe]
                and (writes or wrote)
                and not pipe_keeps_order(earlier.step, pipe, auto_sync)
                and shared_bytes(earlier_span, span).size
            ):
                found.append(access)
    return found


class History:
    """The accesses to one memory that a later access could still race with.

    The memory is cut into intervals at every start and stop seen. Each interval keeps its last
    write and each pipe's last read since: whatever is ordered after those is ordered after the
    ones that they replaced.
    """

    def __init__(self, size_bytes: int, auto_sync: bool = True) -> None:
        self.auto_sync = auto_sync
        self.bounds = [0, size_bytes]
        self.intervals: list[dict[Hashable, Access]] = [{}]

    def unordered(self, span: Span, writes: bool, pipe: int, clock: Clock) -> list[Access]:
        """The earlier accesses that this one would race with."""
        first = bisect_right(self.bounds, span.start) - 1
        intervals = self.intervals[first : bisect_left(self.bounds, span.stop, first)]
        return _racing(intervals, span, writes, pipe, clock, self.auto_sync)

    def add(self, access: Access, clock: Clock | None) -> Access | None:
        """Remember an access. Given its pipe's clock, return an earlier one that it races with."""
        record, span, writes, _ = access
        bounds, pipe = self.bounds, record.step.pipe
        first = bisect_left(bounds, span.start)
        last = first + 1
        if bounds[first] != span.start or bounds[last] != span.stop:  # rare: tiles repeat
            first, last = self._cut(span.start), self._cut(span.stop)
        intervals = self.intervals[first:last]
        rivals = clock and _racing(intervals, span, writes, pipe, clock, self.auto_sync)
        key: Hashable = pipe
        if span.burst_bytes or (span.layout and span.layout.byte_mask is not None):
            # A patterned access replaces only its own like, as it leaves other bytes alone.
            pattern = (span.burst_bytes, span.pitch_bytes, span.layout)
            key = (key, writes, span.start, span.stop, pattern)
        elif writes:
            key = None
            if last > first + 1:
                del bounds[first + 1 : last], self.intervals[first + 1 : last], intervals[1:]
            intervals[0].clear()
        for interval in intervals:
            interval[key] = access
        if not rivals:
            return None
        # Name the latest: the flag that orders it tends to order the others too.
        others = (each for each in rivals if each[0] is not record)
        return max(others, key=lambda each: each[3], default=None)

    def _cut(self, offset: int) -> int:
        index = bisect_left(self.bounds, offset)
        if self.bounds[index] != offset:
            self.bounds.insert(index, offset)
            self.intervals.insert(index, self.intervals[index - 1].copy())
        return index
