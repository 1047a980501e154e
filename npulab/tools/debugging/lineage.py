"""From bytes back to the instructions that made them, by the trace alone."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import Space
from npulab.tools.debugging.watching import Call, Key

Offsets = NDArray[np.intp]
MOST_LINKS = 40
# Where these take a result from depends on more than its place.
_MIXES = re.compile("reduce|gather|scatter|sort|trans_data")


@dataclass
class Link:
    """One instruction on the way: the bytes of its first result that matter, and their sources."""

    call: Call
    written: Offsets
    read: list[Offsets]


def padding(call: Call) -> Offsets:
    """The bytes that a data_copy_pad adds round its bursts."""
    written = call.writes[0].span.offsets() if call.writes else np.zeros(0, np.intp)
    if call.record.op != "data_copy_pad" or call.reads[0].span.space.kind != "GM":
        return written[:0]
    return written[_copied_from(call) < 0]


def _copied_from(call: Call) -> Offsets:
    """For each byte that a copy writes, which byte it reads, counted in order; -1 for padding."""
    written, read = (each[0].span.size_bytes for each in (call.writes, call.reads))
    bursts = call.bursts
    burst, within = np.divmod(np.arange(written), written // bursts)
    within -= call.left_padding * call.writes[0].dtype.itemsize
    length = read // bursts
    return np.where((within >= 0) & (within < length), burst * length + within, -1)


def sources(call: Call, written: Offsets) -> list[Offsets]:
    """For each operand that an instruction reads, the bytes that these results depend on."""
    target, op, found = call.writes[0].span, call.record.op, []
    for span in (each.span for each in call.reads):
        offsets = span.offsets()
        if op.startswith("data_copy") and {span.space.kind, target.space.kind} <= {"GM", "UB"}:
            places = _copied_from(call)[np.searchsorted(target.offsets(), written)]
            offsets = offsets[places[places >= 0]]
        elif target.layout and span.layout:
            ours = np.isin(target.layout.grid, (written - target.start) // target.layout.size_bytes)
            theirs, size = span.layout.grid, span.layout.size_bytes
            if ours.shape == theirs.shape and not _MIXES.search(op):
                elements = theirs[ours]
            elif re.match("block_reduce|pair_reduce", op) and len(ours) == len(theirs):
                elements = theirs.reshape(*ours.shape, -1)[ours]
            elif len(ours) == len(theirs) and not _MIXES.search(op.replace("reduce", "")):
                elements = theirs[ours.any(axis=1)]  # a result of a repeat comes from that repeat
            else:
                elements = theirs
            starts = span.start + np.unique(elements[elements >= 0]) * size
            offsets = np.add.outer(starts, np.arange(size)).ravel()
        found.append(offsets)
    return found


def last_writers(
    calls: Iterable[Call], memory: str, addresses: Offsets
) -> Iterator[tuple[Call, Offsets]]:
    """Of calls given latest first, each with the places in `addresses` that it wrote last.

    The addresses rise. What an instruction leaves in its scratch has no meaning, and no writer.
    """
    unclaimed = np.ones(addresses.size, bool)
    for call in takewhile(lambda _: unclaimed.any(), calls):
        for span in (each for each in call.record.writes if each.space.kind == memory):
            base = span.space.base
            near = np.arange(*np.searchsorted(addresses, [base + span.start, base + span.stop]))
            own = near[span.touches(addresses[near] - base) & unclaimed[near]]
            unclaimed[own] = False
            if own.size and span is call.record.writes[0]:
                yield call, own


def _is_literal(call: Call) -> bool:
    numbers = re.findall(r"(?<![\w.\[(])-?\d+\.?\d*(?:e-?\d+)?", call.record.site.text)
    return any(math.isclose(float(n), call.scalar or 0, rel_tol=1e-3) for n in numbers)


class Lineage:
    def __init__(self, calls: Mapping[Key, Call]) -> None:
        self._calls = calls
        stores = (c for c in calls.values() if c.writes and c.writes[0].span.space.kind == "GM")
        self.stores = sorted(stores, key=lambda call: (call.key[0], call.record.end))

    def of(self, addresses: Offsets) -> tuple[list[Link], bool]:
        """The links behind these bytes of GM, as they ran, and whether all are here."""
        links: dict[Key, Link] = {}
        queue = deque(self._writers(Space("GM", "all of GM", 0), addresses))
        while queue and len(links) < MOST_LINKS:
            call, written = queue.popleft()
            if call.key in links:
                if np.isin(written, links[call.key].written).all():
                    continue
                written = np.union1d(written, links[call.key].written)
            everything = [each.span.offsets() for each in call.reads]
            read = sources(call, written) if call.writes else everything
            links[call.key] = Link(call, written, read)
            for operand, offsets in zip(call.reads, read, strict=True):
                queue += self._writers(operand.span.space, offsets, call)
            if call.record.detail.atomic:
                queue += self._writers(call.writes[0].span.space, written, call)
            queue += ((each, written[:0]) for each in self._scalar_reads(call))
        ordered = sorted(
            links.values(), key=lambda k: (k.call.key[0], k.call.record.start, k.call.key)
        )
        return ordered, not queue

    def _earlier(self, call: Call) -> Iterator[Call]:
        """The calls of the same core before this one, latest first."""
        keys = ((*call.key[:2], index) for index in reversed(range(call.record.index)))
        return (self._calls[key] for key in keys if key in self._calls)

    def _writers(
        self, space: Space, offsets: Offsets, reader: Call | None = None
    ) -> Iterator[tuple[Call, Offsets]]:
        """Who wrote these bytes last, before `reader` or at all, and which of its own they are."""
        now = (reader.key[0], reader.record.end) if reader else (math.inf, 0)
        stores = (each for each in reversed(self.stores) if (each.key[0], each.record.end) < now)
        calls = self._earlier(reader) if reader and space.kind != "GM" else stores
        for call, own in last_writers(calls, space.kind, space.base + offsets):
            yield call, space.base + offsets[own] - call.writes[0].span.space.base

    def _scalar_reads(self, call: Call) -> list[Call]:
        """A scalar carries no history, so the latest get_values stand in for it."""
        if call.scalar is None or _is_literal(call):
            return []
        runs = groupby(self._earlier(call), key=lambda each: each.record.op)
        return next((list(islice(calls, 4)) for op, calls in runs if op == "get_value"), [])
