"""One pipe's lane of a timeline: its work as bars, and its waits between them."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from npulab.machine import timeline
from npulab.machine.timeline import Stall
from npulab.machine.trace import PIPES, WAIT, CoreTrace, Record, Site
from npulab.profile.tiles import tiles_of
from npulab.views.axes import Scale


class Bar(NamedTuple):
    """One instruction. Times are in µs from the run's start."""

    start: float
    end: float
    record: Record
    site: Site
    tile: int | None
    critical: bool
    lead_up: bool  # the scalar work before the record, and not the record itself


class Wait(NamedTuple):
    start: float
    end: float
    record: Record  # that was held up
    stall: Stall
    reason: str


_Item = TypeVar("_Item", Bar, Wait)


class Track(Generic[_Item]):
    """Bars or waits in order of time. Their fields as arrays keep a zoom quick in a long run."""

    def __init__(self) -> None:
        self.items: list[_Item] = []
        self.column = cache(self._column)

    def _column(self, name: str) -> NDArray[Any]:
        dtype = {"start": float, "end": float, "critical": bool}.get(name, object)
        return np.fromiter((getattr(item, name) for item in self.items), dtype)

    def within(self, low: float, high: float) -> NDArray[np.intp]:
        return np.flatnonzero((self.column("end") > low) & (self.column("start") < high))

    def groups(self, scale: Scale, alike: str, gap_us: float, thin_us: float = math.inf) -> Any:
        """The first and last place of each row of thin neighbours that have one field alike."""
        places = self.within(scale.low, scale.high)
        starts, ends, kinds = (self.column(name)[places] for name in ("start", "end", alike))
        thin = ends - starts < thin_us
        first = np.ones(len(places), bool)
        close = thin[:-1] & thin[1:] & (starts[1:] - ends[:-1] < gap_us)
        first[1:] = ~close | (kinds[:-1] != kinds[1:])
        return np.column_stack([places[first], places[np.roll(first, -1)]])


@dataclass
class Lane:
    pipe: str
    bars: Track[Bar] = field(default_factory=Track)
    waits: Track[Wait] = field(default_factory=Track)


def add_block(
    lanes: dict[str, Lane], block: CoreTrace, from_us: float, mhz: float, path: Collection[Record]
) -> None:
    """Put a block's work and waits in its core's lanes. `path` is the critical one."""
    tiles = tiles_of(block)
    for pipe, intervals in timeline.busy(block).items():
        if intervals or pipe == "S":
            bars = lanes.setdefault(pipe, Lane(pipe)).bars.items
        for start, end, record in intervals:
            times_us = from_us + start / mhz, from_us + end / mhz
            tile = None if pipe == "S" else tiles[record.index]
            critical = record in path and PIPES[record.pipe] == pipe
            lead_up = pipe == "S" and end <= record.prepared
            bars.append(Bar(*times_us, record, record.site, tile, critical, lead_up))
    for stall in timeline.stalls(block):
        if stall.record and stall.pipe in lanes:
            times_us = from_us + stall.start / mhz, from_us + stall.end / mhz
            wait = Wait(*times_us, stall.record, stall, _awaited(stall))
            lanes[stall.pipe].waits.items.append(wait)


def _awaited(stall: Stall) -> str:
    if stall.reason == "issue":
        # To blame the scalar unit would mislead where it is itself waiting for another core, or
        # where the pipe goes on to wait for its data all the same.
        holder, record = stall.cause, stall.record
        if holder and holder.kind == WAIT and holder.cause:
            held = holder.end - max(holder.start, stall.start)
            if holder.cause.core is not holder.core and held > (stall.end - stall.start) / 2:
                return f"{holder.cause.core.kind} core"
        if record and record.kind == WAIT and record.cause and record.end > record.start:
            return PIPES[record.cause.pipe]
        return "S"
    if stall.reason == "barrier" or stall.cause is None:
        return "barrier"
    if stall.reason == "cross-core":
        return f"{stall.cause.core.kind} core"
    return PIPES[stall.cause.pipe]


def period(start: float, end: float) -> str:
    return f"{end - start:.3f} µs, from {start:.3f} to {end:.3f}"
