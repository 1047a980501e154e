"""The scalar unit's data cache, held against the log of an array in GM when a launch ends.

get_value and set_value go through a cache of 64 B lines in each core, and copies go round it.
Nothing keeps the two in step but data_cache_clean_and_invalid, so flags alone do not help.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from npulab.machine.gm_races import SCALAR_LINE_BYTES, GlobalAccess
from npulab.machine.races import shared_bytes
from npulab.machine.trace import S, Space, Span


def line_of(space: Space, offset: int) -> int:
    return (space.base + offset) // SCALAR_LINE_BYTES


class Flushes(defaultdict[tuple[int, int | None], list[int]]):
    """By core and line (None for all lines): how many records the core had at each flush."""

    def __init__(self) -> None:
        super().__init__(list)

    def between(self, cached: GlobalAccess, line: int, later: GlobalAccess) -> bool:
        """Whether the line is sure to have left its core's cache before the later access."""
        core, reached = cached.core_number, later.place
        if later.core_number != core:
            reached = 0 if later.known is None else int(later.known[core, S])
        return any(
            bisect_right(counts, cached.place) < bisect_right(counts, reached)
            for counts in (self.get((core, line), ()), self.get((core, None), ()))
        )


class _Line:
    """One line in one core's cache."""

    def __init__(self, filled: GlobalAccess) -> None:
        self.filled = filled
        self.stores: dict[int, GlobalAccess] = {}  # not yet written back, by offset
        self.missed: dict[tuple[int, int], GlobalAccess] = {}  # what others wrote to GM since


def incoherent_pairs(
    log: Sequence[GlobalAccess], flushes: Flushes
) -> Iterator[tuple[GlobalAccess, GlobalAccess, bool]]:
    """A write, a later access that the cache cuts off from it, and whether that one is stale.

    If it is not, the write is a scalar store that has not left its cache.
    """
    space = log[0].span.space
    numbers = sorted({line_of(space, each.span.start) for each in log if each.record.pipe == S})
    cached: dict[int, dict[int, _Line]] = {number: {} for number in numbers}
    for access in log if numbers else ():
        span = access.span
        first = bisect_left(numbers, line_of(space, span.start))
        for number in numbers[first : bisect_right(numbers, line_of(space, span.stop - 1))]:
            for earlier, stale in _meet(cached[number], number, access, flushes):
                if earlier.precedes(access):  # otherwise it is a plain race
                    yield earlier, access, stale


def _meet(
    copies: dict[int, _Line], number: int, access: GlobalAccess, flushes: Flushes
) -> Iterator[tuple[GlobalAccess, bool]]:
    """Bring each core's copy of a line up to this access, and give what clashes with it."""
    span, own = access.span, access.core_number if access.record.pipe == S else None
    start = number * SCALAR_LINE_BYTES - span.space.base
    if not shared_bytes(Span(span.space, start, start + SCALAR_LINE_BYTES), span).size:
        return
    for core, line in copies.items():
        if core == own:
            continue
        for store in line.stores.values():
            # A line is written back whole, so it undoes a later write to any of its bytes.
            meets = access.writes or shared_bytes(store.span, span).size
            if meets and not flushes.between(store, number, access):
                yield store, False
                break
        if access.writes:
            line.missed[span.start, span.stop] = access
    if own is None:
        return
    if own not in copies or flushes.between(copies[own].filled, number, access):
        stores = copies[own].stores if own in copies else {}
        copies[own] = _Line(access)
        copies[own].stores = stores  # other cores may not know of the flush yet
    line = copies[own]
    if access.writes:
        line.stores[span.start] = access
        yield from ((write, True) for write in line.missed.values())  # which its write-back undoes
    elif span.start not in line.stores or flushes.between(line.stores[span.start], number, access):
        for write in line.missed.values():
            if shared_bytes(write.span, span).size:
                yield write, True
