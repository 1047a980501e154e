"""The race check in GM, within a core and between cores. It runs once, when a launch ends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import Record, S, Span

SCALAR_LINE_BYTES = 64
Knowledge = NDArray[np.int32]  # a clock for each core of the launch, learnt from cross-core flags


class GlobalAccess(NamedTuple):
    record: Record
    span: Span
    writes: bool
    place: int  # the record's index
    core_number: int
    known: Knowledge | None
    clock: Sequence[int]

    @property
    def atomic(self) -> bool:
        return self.writes and self.record.detail.atomic

    def precedes(self, later: GlobalAccess) -> bool:
        index, pipe = self.place, self.record.pipe
        if self.core_number == later.core_number:
            return pipe == S or index < later.clock[pipe]
        return later.known is not None and bool(index < later.known[self.core_number, pipe])


Pair = tuple[GlobalAccess, GlobalAccess]


def suspects(rows: list[tuple[Any, ...]]) -> list[GlobalAccess]:
    """An array's log, or nothing if it is only read, or only copied in rising order.

    A row is a GlobalAccess with its clock spread out, which takes less memory.
    """
    rising = (first[1].stop <= second[1].start for first, second in pairwise(rows))
    if not any(map(itemgetter(2), rows)) or (all(rising) and all(r[0].pipe != S for r in rows)):
        return []
    return [GlobalAccess._make((*row[:6], row[6:])) for row in rows]


def unordered_pairs(log: Sequence[GlobalAccess]) -> Iterator[Pair]:
    """Accesses that share bytes of one array, with a write among them and no order between them.

    The log is in the order of execution, which never contradicts the flags. So it is enough to
    hold each access against the write just before it and the write just after it.
    """
    pieces = _pieces([access.span for access in log])
    if pieces is None:
        return
    everything = range(len(log))
    reads = {i for i in everything if not log[i].writes}
    stores = {i for i in everything if log[i].writes and not log[i].atomic}
    rounds = [(stores, set(everything))] if stores else []
    if reads:  # atomics may meet one another, but not a read
        atomics: dict[int, set[int]] = defaultdict(set)
        for i in everything:
            if log[i].atomic:
                atomics[log[i].core_number].add(i)
        rounds += [(writers, reads) for writers in atomics.values()]
    for writers, others in rounds:
        order = sorted(writers | others)
        pairs = _neighbours(order, writers, others, *pieces)
        pairs += _neighbours(reversed(order), writers, others - writers, *pieces)
        for first, second in sorted(pairs):
            if not log[first].precedes(log[second]):
                yield log[first], log[second]


def reuses_slot(log: Sequence[GlobalAccess], first: GlobalAccess, second: GlobalAccess) -> bool:
    """Whether the reader of this pair did wait for the writer, but for an earlier store there."""
    writer, reader = (first, second) if first.writes else (second, first)
    return not reader.writes and any(
        each.writes
        and each.core_number == writer.core_number
        and each.span.start == writer.span.start
        and each.precedes(reader)
        for each in log
    )


def shared_lines(log: Sequence[GlobalAccess]) -> Iterator[Pair]:
    """Unordered scalar stores of two cores to different bytes of one cache line."""
    lines: dict[int, list[GlobalAccess]] = defaultdict(list)
    for access in log:
        if access.writes and access.record.pipe == S:
            lines[(access.span.space.base + access.span.start) // SCALAR_LINE_BYTES].append(access)
    for stores in lines.values():
        offsets: dict[int, set[int]] = defaultdict(set)
        for store in stores:
            offsets[store.core_number].add(store.span.start)
        for first, second in pairwise(stores):
            differ = offsets[first.core_number] != offsets[second.core_number]
            if differ and not first.precedes(second):
                yield first, second


def _ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges `start` to `start + count`, joined."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def _pieces(spans: list[Span]) -> tuple[list[slice | NDArray[np.int64]], int] | None:
    """Cut the array at the ends of all bursts. Give each span's pieces, or None if none meet."""
    start, length, count, pitch = np.array(
        [(s.start, s.burst_bytes or s.stop - s.start, s.bursts, s.pitch_bytes) for s in spans],
        np.int64,
    ).T
    burst = _ranges(np.zeros_like(count), count)
    starts = np.repeat(start, count) + burst * np.repeat(pitch, count)
    stops = starts + np.repeat(length, count)
    if (np.sort(starts)[1:] >= np.sort(stops)[:-1]).all():
        return None
    edges = np.unique(np.concatenate([starts, stops]))
    first, last = edges.searchsorted(starts), edges.searchsorted(stops)
    return [
        slice(first[end - 1], last[end - 1])
        if n == 1
        else _ranges(first[end - n : end], last[end - n : end] - first[end - n : end])
        for n, end in zip(count.tolist(), count.cumsum().tolist(), strict=True)
    ], edges.size


def _neighbours(
    order: Iterable[int],
    writers: set[int],
    others: set[int],
    pieces: list[slice | NDArray[np.int64]],
    piece_count: int,
) -> list[tuple[int, int]]:
    """Pair each of `others` with the `writers` that last covered its pieces, in this order."""
    latest = np.full(piece_count, -1)
    pairs = []
    for i in order:
        if i in others:
            pairs += [(min(i, j), max(i, j)) for j in set(latest[pieces[i]].tolist()) if j >= 0]
        if i in writers:
            latest[pieces[i]] = i
    return pairs
