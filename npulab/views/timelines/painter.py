"""Drawing a lane at any zoom: as bars, as merged bars, or as how busy the pipe is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from npulab.machine.trace import Site
from npulab.profile.sources import quoted
from npulab.runtime.sites import own_place
from npulab.views.axes import Scale
from npulab.views.canvas import HATCH, Box, Canvas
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
from npulab.views.timelines.lanes import Bar, Lane, period

MOST_BARS = 260  # past this a bar is too thin to see, and a lane shows how busy it is instead
_MOST_SHAPES = 4000  # in all lanes together, which bounds a picture's size
_THIN_PX = 9
_NARROWEST_WAIT_PX = 10
# Past so many changes of tile in a lane, colours by tile are confetti. Many lanes bear fewer.
_MOST_TILES, _MOST_TILES_IF_MIXED = 72, 24
JOB_COLOURS = {"copies": BLUE, "arithmetic": ORANGE}


class LanePainter:
    """Draws lanes against one time scale, and remembers what the legend has to explain."""

    fade = False  # whatever is off the critical path
    timed = False  # bars give their durations, and all have tooltips
    lines: Mapping[Site, int] = {}  # if there are any, bars are coloured by these numbers
    dense = hatched = False

    def __init__(self, canvas: Canvas, scale: Scale, lanes: list[Lane]) -> None:
        self.canvas, self.scale = canvas, scale
        self.us_per_px = (scale.high - scale.low) / (scale.last - scale.first)
        self.most_bars = min(MOST_BARS, _MOST_SHAPES // len(lanes))
        self.tiles: set[int | None] = set()
        mixed = {"M", "V"} <= {lane.pipe for lane in lanes}
        changes = max(len(lane.bars.groups(scale, "tile", math.inf)) - 1 for lane in lanes)
        self.by_tile = changes <= (_MOST_TILES_IF_MIXED if mixed else _MOST_TILES)

    def box(self, start_us: float, end_us: float, y: float, height: float) -> Box:
        """The part of a stretch of time that is in sight."""
        left = self.scale(max(start_us, self.scale.low))
        return left, y, self.scale(min(end_us, self.scale.high)) - left, height

    def draw(self, lane: Lane, y: float, height: float) -> None:
        scalar = lane.pipe == "S"
        alike = "site" if self.lines and not scalar else "tile"
        thin_us = math.inf if scalar else _THIN_PX * self.us_per_px
        groups = lane.bars.groups(self.scale, alike, 0.3 * self.us_per_px, thin_us)
        labels = self._draw_waits(lane, y, height) if height >= 20 else []
        if len(groups) <= self.most_bars:
            self._draw_bars(lane, groups.tolist(), y, height)
        else:
            self.dense, colour = True, _job_colour(lane.pipe)
            times = np.column_stack([lane.bars.column("start"), lane.bars.column("end")])
            self._draw_density(times, y, height, tint(colour, 0.6) if self.fade else colour)
            if self.fade:
                self._draw_density(times[lane.bars.column("critical")], y, height, colour)
        # Last, as slivers of scalar work may cut through a long wait.
        for x, words in labels:
            width = text_width(words, 10) + 4
            self.canvas.rect(x - width / 2, y + height / 2 - 6, width, 12, PAPER, radius=3)
            self.canvas.text(x, y + height / 2, words, size=10, colour=MUTED, anchor="middle")

    def _fill(self, bar: Bar, pipe: str) -> str:
        if pipe == "S" or not (self.lines or self.by_tile):
            return _job_colour(pipe)
        if self.lines:
            return tile_colour(self.lines[bar.site])
        self.tiles.add(bar.tile)
        return tile_colour(bar.tile)

    def _draw_bars(self, lane: Lane, groups: list[list[int]], y: float, height: float) -> None:
        bars, plain = lane.bars.items, defaultdict(list)
        for first, last in groups:
            bar, count = bars[first]._replace(end=bars[last].end), last + 1 - first
            critical = self.fade and lane.bars.column("critical")[first : last + 1].any()
            x, _, width, _ = self.box(bar.start, bar.end, y, height)
            # A hairline of paper parts neighbours of one colour.
            box = (x, y, max(width - (0.6 if width > 3 else 0), 0.5), height)
            fill = self._fill(bar, lane.pipe)
            fill = tint(fill, 0.65) if self.fade and not critical else fill
            if height < 20 or (box[2] < 4 and not self.timed):
                plain[fill].append(box)
                continue
            outline = INK if critical and box[2] >= 4 else None
            self.canvas.rect(*box, fill, stroke=outline, tip=_tip(bar, lane.pipe, count))
            if lane.pipe != "S" and width > _THIN_PX:
                self._label(bar, count, box, ink_on(fill))
        for fill, boxes in plain.items():
            self.canvas.rects(boxes, fill)

    def _label(self, bar: Bar, count: int, box: Box, colour: str) -> None:
        x, y, room = box[0] + box[2] / 2, box[1] + box[3] / 2, box[2] - (2 if self.timed else 6)
        name = "" if bar.tile is None else _fitting([f"tile {bar.tile}", f"{bar.tile}"], room, 11)
        op, lasts = bar.record.label, f"{bar.end - bar.start:.2g}"
        words = [f"{op}, {lasts} µs", f"{lasts} µs", lasts] if self.timed else [op]
        detail = _fitting(words, room, 10) if count == 1 else ""
        apart = 6 if name and detail else 0
        self.canvas.text(x, y - apart, name, size=11, colour=colour, anchor="middle", bold=True)
        self.canvas.text(x, y + apart, detail, size=10, colour=colour, anchor="middle")

    def _draw_waits(self, lane: Lane, y: float, height: float) -> list[tuple[float, str]]:
        """Hatch the waits. Returns the words for those wide enough, and their middles."""
        # Another pipe's thin bars are its real work, and a wait must not seem to run through them.
        sliver_us = 1.5 * self.us_per_px if lane.pipe == "S" else 1e-9
        waits, labels = lane.waits, []
        groups = waits.groups(self.scale, "reason", sliver_us)
        lengths_us = waits.column("end")[groups[:, 1]] - waits.column("start")[groups[:, 0]]
        for first, last in groups[lengths_us >= _NARROWEST_WAIT_PX * self.us_per_px]:
            wait, end = waits.items[first], waits.items[last].end
            x, _, width, _ = box = self.box(wait.start, end, y + 4, height - 8)
            self.hatched = True
            self.canvas.rect(*box, HATCH, tip=f"{wait.stall.text} ({end - wait.start:.3f} µs)")
            endings = [" to catch up", ""] if wait.stall.reason == "queue-full" else [""]
            if words := _fitting((f"waits for {wait.reason}{e}" for e in endings), width - 6, 10):
                labels.append((x + width / 2, words))
        return labels

    def _draw_density(self, bars: Any, y: float, height: float, fill: str) -> None:
        """`bars` has a row for each: its start and its end."""
        times = np.append(0, bars)
        work = np.append(0, np.cumsum(np.diff(times) * (np.arange(bars.size) % 2)))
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


def _tip(bar: Bar, pipe: str, count: int) -> str:
    what = "scalar work" if pipe == "S" else bar.record.label
    if count > 1:
        what += f" for {count} calls" if pipe == "S" else f" and {count - 1} more"
    what += "" if bar.tile is None else f", tile {bar.tile}"
    return f"{what}: {period(bar.start, bar.end)}\n{own_place(bar.site)}: {quoted(bar.site)}"
