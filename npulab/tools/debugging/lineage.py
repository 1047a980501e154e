"""From bytes back to the instructions that made them, by the trace alone."""

from __future__ import annotations

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import Span
from npulab.tools.debugging.watching import Call, Key, Operand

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


def _sources(call: Call, written: Offsets) -> list[Offsets]:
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
            elif len(ours) == len(theirs) and not _MIXES.search(op.replace("reduce", "")):
                elements = theirs[ours.any(axis=1)]  # a result of a repeat comes from that repeat
            else:
                elements = theirs
            starts = span.start + np.unique(elements[elements >= 0]) * size
            offsets = np.add.outer(starts, np.arange(size)).ravel()
        found.append(offsets)
    return found


def _inside(span: Span, offsets: Offsets) -> NDArray[np.bool_]:
    inside = (offsets >= span.start) & (offsets < span.stop)
    inside[inside] = span.touches(offsets[inside])
    return inside


def _is_literal(call: Call) -> bool:
    numbers = re.findall(r"(?<![\w.\[(])-?\d+\.?\d*(?:e-?\d+)?", call.record.site.text)
    return any(math.isclose(float(n), call.scalar or 0, rel_tol=1e-3) for n in numbers)


class Lineage:
    def __init__(self, calls: Mapping[Key, Call]) -> None:
        self._by_core: dict[tuple[int, int], list[Call]] = defaultdict(list)
        for call in calls.values():
            self._by_core[call.key[:2]].append(call)
        stores = (c for c in calls.values() if c.writes and c.writes[0].span.space.kind == "GM")
        self.stores = sorted(stores, key=lambda call: (call.key[0], call.record.end))

    def of(self, addresses: Offsets) -> tuple[list[Link], bool]:
        """The links behind these bytes of GM, as they ran, and whether all are here."""
        links: dict[Key, Link] = {}
        queue = deque(self._stored(addresses, None))
        while queue and len(links) < MOST_LINKS:
            call, written = queue.popleft()
            if call.key in links:
                if np.isin(written, links[call.key].written).all():
                    continue
                written = np.union1d(written, links[call.key].written)
            everything = [each.span.offsets() for each in call.reads]
            read = _sources(call, written) if call.writes else everything
            links[call.key] = Link(call, written, read)
            for operand, offsets in zip(call.reads, read, strict=True):
                queue += self._writers(call, operand, offsets)
            if call.record.detail.atomic:
                queue += self._writers(call, call.writes[0], written)
            queue += ((each, written[:0]) for each in self._scalar_reads(call))
        ordered = sorted(
            links.values(), key=lambda k: (k.call.key[0], k.call.record.start, k.call.key)
        )
        return ordered, not queue

    def _earlier(self, call: Call) -> Iterator[Call]:
        calls = self._by_core[call.key[:2]]
        return (each for each in reversed(calls) if each.key < call.key)

    def _writers(
        self, call: Call, operand: Operand, offsets: Offsets
    ) -> Iterator[tuple[Call, Offsets]]:
        space = operand.span.space
        if space.kind == "GM":
            yield from self._stored(space.base + offsets, call)
            return
        for earlier in self._earlier(call):
            if not offsets.size:
                return
            for n, span in enumerate(earlier.record.writes):
                if span.space is space and (inside := _inside(span, offsets)).any():
                    if n == 0:  # what an instruction leaves in its scratch has no meaning
                        yield earlier, offsets[inside]
                    offsets = offsets[~inside]

    def _stored(self, addresses: Offsets, reader: Call | None) -> Iterator[tuple[Call, Offsets]]:
        now = (reader.key[0], reader.record.end) if reader else (math.inf, 0)
        for store in reversed(self.stores):
            span = store.writes[0].span
            if addresses.size and (store.key[0], store.record.end) < now:
                inside = _inside(span, addresses - span.space.base)
                if inside.any():
                    yield store, addresses[inside] - span.space.base
                    addresses = addresses[~inside]

    def _scalar_reads(self, call: Call) -> list[Call]:
        """A scalar carries no history, so the latest get_values stand in for it."""
        if call.scalar is None or _is_literal(call):
            return []
        found: list[Call] = []
        for earlier in self._earlier(call):
            if earlier.record.op == "get_value" and len(found) < 4:
                found.append(earlier)
            elif found:
                break
        return found
