"""The state of one core at a moment of a launch: what each buffer holds and each pipe does."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from npulab.machine.timeline import WORKING
from npulab.machine.trace import MTE2, TRANSFER, Buffer, CoreTrace, Record, S, Space, Span
from npulab.machine.transfers import gm_span
from npulab.profile.tiles import tiles_of

_AFTER_CALL = {"alloc_tensor": "allocated", "enque": "queued", "deque": "dequeued"}


@dataclass
class Contents:
    tile: int | None = None
    state: str = ""


@dataclass
class Moment:
    cycle: float
    running: list[Record]
    buffers: dict[Buffer, Contents]


class Walk:
    """One core's launch as steps: one whenever an instruction starts, and one for the end."""

    def __init__(self, core: CoreTrace) -> None:
        self.core, self.tiles = core, tiles_of(core)
        self.buffer_at = cache(self._buffer_at)
        # A tensor at a fixed address may be declared anew in each round of a loop.
        distinct = {(b.space, b.start, b.size_bytes, b.name): b for b in core.buffers}
        self.buffers = list(distinct.values())
        self.work = [r for r in core.records if r.kind in WORKING and (r.reads or r.writes)]
        self.cycles = [*sorted({record.start for record in self.work}), core.end]
        # The loads (True) or the stores (False) of each GM array.
        self.copies: defaultdict[tuple[Space, bool], list[Record]] = defaultdict(list)
        for record in self.work:
            if record.kind == TRANSFER and record.reads and record.writes:
                self.copies[gm_span(record).space, record.pipe == MTE2].append(record)

    def _buffer_at(self, space: Space, start: int) -> Buffer | None:
        there = (buffer for buffer in self.buffers if buffer.space is space)
        return next((each for each in there if 0 <= start - each.start < each.size_bytes), None)

    def buffers_of(self, spans: tuple[Span, ...]) -> list[Buffer]:
        return [buffer for span in spans if (buffer := self.buffer_at(span.space, span.start))]

    def moment(self, step: int) -> Moment:
        if not -len(self.cycles) <= step < len(self.cycles):
            raise ValueError(f"there is no step {step}: they run from 0 to {len(self.cycles) - 1}")
        now = self.cycles[step]
        buffers = {b: Contents(None, "" if b.slot is None else "free") for b in self.core.buffers}
        running = []
        # A buffer's own records happen in program order, because its flags order them.
        for record in self.core.records:
            if record.kind not in WORKING:
                if record.end <= now and record.buffer:
                    contents = buffers[record.buffer]
                    contents.state = _AFTER_CALL.get(record.op, "free")
                    contents.tile = None if contents.state == "free" else contents.tile
            elif record.start <= now:
                if now < record.end:
                    running.append(record)
                for buffer in self.buffers_of(record.writes):
                    buffers[buffer].tile = self.tiles[record.index]
        for record in running:
            for spans, state in ((record.reads, "being read"), (record.writes, "being written")):
                for buffer in self.buffers_of(spans):
                    buffers[buffer].state = state
        return Moment(now, sorted(running, key=lambda r: (r.pipe == S, -r.start)), buffers)
