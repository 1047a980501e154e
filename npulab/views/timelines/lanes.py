"""One pipe's lane of a timeline: its work as bars, and its waits between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np

from npulab.machine import timeline
from npulab.machine.timeline import Stall
from npulab.machine.trace import PIPES, WAIT, CoreTrace, Record
from npulab.profile.sources import quoted
from npulab.profile.tiles import tiles_of
from npulab.runtime.sites import own_place
from npulab.views.axes import Scale
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import (
    BLUE,
    GREY,
    INK,
    MUTED,
    ORANGE,
    PAPER,
    ink_on,
    text_width,
    tile_colour,
    tint,
)

MOST_BARS = 260  # past this a bar is too thin to see, and a lane shows how busy it is instead
_MOST_SHAPES = 4000  # in all lanes together, which bounds a picture's size
_THIN_PX = 9
_NARROWEST_WAIT_PX = 10
# Past so many changes of tile in a lane, colours by tile are confetti. Many lanes bear fewer.
_MOST_TILES, _MOST_TILES_IF_MIXED = 72, 24
JOB_COLOURS = {"copies": BLUE, "arithmetic": ORANGE}


@dataclass(slots=True)
class Bar:
    """One instruction, or several thin ones of one tile. Times are in µs from the run's start."""

    start: float
    end: float
    record: Record
    tile: int | None
    count: int = 1
    critical: bool = False
    lead_up: bool = False  # the scalar work before the record, and not the record itself


@dataclass(slots=True)
class Wait:
    start: float
    end: float
    stall: Stall
    reason: str


@dataclass
class Lane:
    pipe: str
    bars: list[Bar] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)


def add_block(
    lanes: dict[str, Lane],
    block: CoreTrace,
    offset_us: float,
    clock_mhz: float,
    critical: Collection[Record],
) -> None:
    """Put a block's work and waits in its core's lanes."""
    tiles = tiles_of(block)
    for pipe, intervals in timeline.busy(block).items():
        scalar = pipe == "S"
        if intervals or scalar:
            lanes.setdefault(pipe, Lane(pipe)).bars += [
                Bar(
                    offset_us + start / clock_mhz,
                    offset_us + end / clock_mhz,
                    record,
                    None if scalar else tiles[record.index],
                    critical=record in critical and PIPES[record.pipe] == pipe,
                    lead_up=scalar and end <= record.prepared,
                )
                for start, end, record in intervals
            ]
    for stall in timeline.stalls(block):
        if stall.reason != "done" and stall.pipe in lanes:
            start, end = offset_us + stall.start / clock_mhz, offset_us + stall.end / clock_mhz
            lanes[stall.pipe].waits.append(Wait(start, end, stall, _awaited(stall)))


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


class LanePainter:
    """Draws lanes against one time scale, and remembers what the legend has to explain."""

    def __init__(self, canvas: Canvas, scale: Scale, fade: bool, lanes: list[Lane]) -> None:
        self.canvas, self.scale = canvas, scale
        self.fade = fade  # whatever is off the critical path
        self.px_per_us = (scale.last - scale.first) / (scale.high - scale.low)
        self.most_bars = min(MOST_BARS, _MOST_SHAPES // len(lanes))
        self.tiles: set[int | None] = set()
        self.dense = self.hatched = False
        mixed = {"M", "V"} <= {lane.pipe for lane in lanes}
        changes = (sum(a.tile != b.tile for a, b in pairwise(self._visible(x))) for x in lanes)
        self.by_tile = max(changes) <= (_MOST_TILES_IF_MIXED if mixed else _MOST_TILES)

    def _visible(self, lane: Lane) -> list[Bar]:
        low, high = self.scale.low, self.scale.high
        return [bar for bar in lane.bars if bar.end > low and bar.start < high]

    def edges(self, start: float, end: float) -> tuple[float, float]:
        return self.scale(max(start, self.scale.low)), self.scale(min(end, self.scale.high))

    def draw(self, lane: Lane, y: float, height: float) -> None:
        visible = self._visible(lane)
        bars = self._merged(visible, lane.pipe == "S")
        labelled = height >= 20
        labels = self._draw_waits(lane, y, height) if labelled else []
        if len(bars) > self.most_bars:
            colour = _job_colour(lane.pipe)
            self._draw_density(visible, y, height, tint(colour, 0.6) if self.fade else colour)
            if self.fade:
                self._draw_density([bar for bar in visible if bar.critical], y, height, colour)
            self.dense = True
        else:
            self._draw_bars(bars, lane.pipe, y, height)
        # Last, as slivers of scalar work may cut through a long wait.
        for x, words in labels:
            width = text_width(words, 10) + 4
            self.canvas.rect(x - width / 2, y + height / 2 - 6, width, 12, PAPER, radius=3)
            self.canvas.text(x, y + height / 2, words, size=10, colour=MUTED, anchor="middle")

    def _draw_bars(self, bars: list[Bar], pipe: str, y: float, height: float) -> None:
        plain = defaultdict(list)
        for bar in bars:
            left, right = self.edges(bar.start, bar.end)
            # A hairline of paper parts neighbours of one colour.
            width = max(right - left - (0.6 if right - left > 3 else 0), 0.5)
            fill = tile_colour(bar.tile) if self.by_tile else _job_colour(pipe)
            fill = tint(fill, 0.65) if self.fade and not bar.critical else fill
            if pipe != "S" and self.by_tile:
                self.tiles.add(bar.tile)
            if width < 4 or height < 20:
                plain[fill].append((left, y, width, height))
                continue
            outline = INK if bar.critical else None
            self.canvas.rect(left, y, width, height, fill, stroke=outline, tip=_tip(bar, pipe))
            if pipe != "S":
                self._label(bar, left + width / 2, y + height / 2, width, ink_on(fill))
        for fill, boxes in plain.items():
            self.canvas.rects(boxes, fill)

    def _merged(self, bars: list[Bar], scalar: bool) -> list[Bar]:
        gap_us, thin_us = 0.3 / self.px_per_us, _THIN_PX / self.px_per_us
        merged: list[Bar] = []
        last, last_thin = None, False
        for bar in bars:
            thin = scalar or bar.end - bar.start < thin_us
            if (
                last
                and thin
                and last_thin
                and bar.start - last.end < gap_us
                and bar.tile == last.tile
            ):
                last.end, last.count = bar.end, last.count + 1
                last.critical |= bar.critical
            else:
                last = Bar(bar.start, bar.end, bar.record, bar.tile, 1, bar.critical)
                merged.append(last)
            last_thin = thin
        return merged

    def _label(self, bar: Bar, x: float, y: float, width: float, colour: str) -> None:
        name = (
            "" if bar.tile is None else _fitting([f"tile {bar.tile}", f"{bar.tile}"], width - 6, 11)
        )
        source = _fitting([bar.record.op], width - 6, 10) if bar.count == 1 else ""
        apart = 6 if name and source else 0
        self.canvas.text(x, y - apart, name, size=11, colour=colour, anchor="middle", bold=True)
        self.canvas.text(x, y + apart, source, size=10, colour=colour, anchor="middle")

    def _draw_waits(self, lane: Lane, y: float, height: float) -> list[tuple[float, str]]:
        """Hatch the waits. Returns the words for those wide enough, and their middles."""
        # Another pipe's thin bars are its real work, and a wait must not seem to run through them.
        sliver_us = 1.5 / self.px_per_us if lane.pipe == "S" else 1e-9
        labels = []
        spans: list[Wait] = []
        for wait in lane.waits:
            if wait.end <= self.scale.low or wait.start >= self.scale.high:
                continue
            last = spans[-1] if spans else None
            if last and last.reason == wait.reason and wait.start - last.end < sliver_us:
                last.end = wait.end
            else:
                spans.append(Wait(wait.start, wait.end, wait.stall, wait.reason))
        for wait in spans:
            left, right = self.edges(wait.start, wait.end)
            if right - left < _NARROWEST_WAIT_PX:
                continue
            self.hatched = True
            tip = f"{wait.stall.text} ({wait.end - wait.start:.3f} µs)"
            self.canvas.rect(left, y + 4, right - left, height - 8, HATCH, tip=tip)
            phrases = [f"waits for {wait.reason}"]
            if wait.stall.reason == "queue-full":
                phrases.insert(0, f"waits for {wait.reason} to catch up")
            if words := _fitting(phrases, right - left - 6, 10):
                labels.append(((left + right) / 2, words))
        return labels

    def _draw_density(self, bars: list[Bar], y: float, height: float, fill: str) -> None:
        if not bars:
            return
        starts, ends = np.array([(bar.start, bar.end) for bar in bars]).T
        done = np.cumsum(ends - starts)
        times = np.column_stack([starts, ends]).ravel()
        work = np.column_stack([done - (ends - starts), done]).ravel()
        columns = min(int((self.scale.last - self.scale.first) / 4), self.most_bars)
        cuts = np.linspace(self.scale.low, self.scale.high, columns + 1)
        shares = np.diff(np.interp(cuts, times, work)) / np.diff(cuts)
        heights = np.ceil(np.round(shares * height * 2, 3)) / 2
        boxes, x, step = [], self.scale.first, (self.scale.last - self.scale.first) / columns
        for level, group in groupby(heights.tolist()):
            width = step * len(list(group))
            if level:
                boxes.append((x, y + height - level, width + 0.1, level))
            x += width
        self.canvas.rects(boxes, fill)


def _job_colour(pipe: str) -> str:
    return GREY if pipe == "S" else JOB_COLOURS["arithmetic" if pipe in ("V", "M") else "copies"]


def _fitting(choices: Iterable[str], width: float, size: float) -> str:
    return next((text for text in choices if text_width(text, size) <= width), "")


def _tip(bar: Bar, pipe: str) -> str:
    site = bar.record.site
    what = "scalar work" if pipe == "S" else bar.record.op
    if bar.count > 1:
        what += f" for {bar.count} calls" if pipe == "S" else f" and {bar.count - 1} more"
    tile = "" if bar.tile is None else f", tile {bar.tile}"
    return f"{what}{tile}: {period(bar)}\n{own_place(site)}: {quoted(site)}"


def period(item: Bar | Wait) -> str:
    return f"{item.end - item.start:.3f} µs, from {item.start:.3f} to {item.end:.3f}"
