"""A timeline's layout: panels over one time axis, the legend, and the costliest lines."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from npulab.machine.trace import Site
from npulab.profile.metrics import PIPE_NAMES, share
from npulab.profile.sources import quoted
from npulab.runtime.sites import own_place
from npulab.views.axes import Scale, time_axis
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import GREY, INK, MARGIN, MUTED, shorten, tile_colour
from npulab.views.timelines.lanes import Lane
from npulab.views.timelines.painter import JOB_COLOURS, LanePainter
from npulab.views.timelines.panel import CoreLanes, Panel, Window

LANE_PX, _THIN_LANE_PX = 28, 4
_LEFT, _RIGHT = 112, 54  # room for the lanes' names, and for their busy shares
_CODE = 330  # where the quoted lines start
_MOST_LABELLED_CORES = 4
_MOST_LEGEND_LINES = 12


class TimelinePicture(Canvas):
    """`scale` maps µs to x, and the lanes fill `top` to `bottom`. `rows` has the top of each."""

    def __init__(self, panels: list[Panel], title: str, window_us: Window | None, width: float):
        super().__init__(width, 0, title)
        low, high = window_us or (0, max(panel.time_us for panel in panels) or 1)
        if not 0 <= low < high < math.inf:
            raise ValueError(f"window_us must be (start, end) with 0 <= start < end: {window_us}")
        self.panels, self.scale = panels, Scale(low, high, _LEFT, width - _RIGHT)
        self.rows: dict[float, Lane] = {}
        self.painter = LanePainter(self, self.scale, [x for panel in panels for x in panel.lanes])
        self.painter.fade = panels[0].critical
        self.compact = max(len(panel.cores) for panel in panels) > _MOST_LABELLED_CORES

    def draw(self) -> Self:
        y = self.top
        for panel in self.panels:
            y = self._draw_panel(panel, y) + 6
        self.bottom = y - 4
        if not self.compact:
            self.remark(self.width - MARGIN, self.top + 8, "busy", "end")
        y = self.legend(MARGIN, time_axis(self, self.scale, self.bottom, self.bottom), self._key())
        self.height = self.paragraph(MARGIN, y + 2, self._notes()) + 8
        return self

    def _draw_panel(self, panel: Panel, y: float) -> float:
        if panel.heading:
            self.text(MARGIN, y + 8, shorten(panel.heading, self.width - 130), size=13, bold=True)
            y += 20
        if len(panel.launches) > 1:
            self._name_launches(panel, y)
            y += 22
        lane_px, gap = (_THIN_LANE_PX, 1) if self.compact else (LANE_PX, 4)
        for core in panel.cores:
            height = max((lane_px + gap) * len(core.lanes), 12)
            if self.compact:
                self.text(_LEFT - 8, y + height / 2, core.name, size=11, anchor="end")
            elif len(panel.all_cores) > 1 or not panel.heading:
                peers = sum(core.name.startswith(kind) for kind, _ in panel.all_cores)
                self.remark(MARGIN, y + 8, core.name + f" (of {peers})" * (peers > 1))
                y += 18
            self._draw_idle_times(panel, core, y, height - gap)
            for row, lane in enumerate(core.lanes):
                self.rows[top := y + row * (lane_px + gap)] = lane
                self.painter.draw(lane, top, lane_px)
                if not self.compact:
                    self._name_lane(core, lane, top + lane_px / 2)
            y += height + 4 * self.compact
        return y

    def _name_lane(self, core: CoreLanes, lane: Lane, y: float) -> None:
        self.text(MARGIN, y, lane.pipe, bold=True)
        self.remark(_LEFT - 8, y, PIPE_NAMES[lane.pipe].job, "end")
        busy_us = (lane.bars.column("end") - lane.bars.column("start")).sum()
        self.text(self.width - MARGIN, y, f"{share(busy_us, core.time_us):.0%}", anchor="end")

    def _draw_idle_times(self, panel: Panel, core: CoreLanes, y: float, height: float) -> None:
        """Shade the time before each launch's first core starts, and mark each launch's end."""
        named, middle = height > 40 and not self.compact, y + height / 2
        for launch in panel.launches[:100]:
            start = panel.starts_us[launch]
            x, _, width, _ = box = self.painter.box(start, panel.first_start_us(launch), y, height)
            if width > 1:
                self.rect(*box, tip="the launch starts the cores")
            if named and width > 13:
                look: dict[str, Any] = {"colour": MUTED, "anchor": "middle", "upright": width < 44}
                self.text(x + width / 2, middle, "launch", size=11, **look)
            if self.scale.low <= (end := start + launch.time_us) <= self.scale.high:
                self.line([(self.scale(end), y), (self.scale(end), y + height)], INK, dashed=True)
        # The blank between this core's end and the run's would be a riddle.
        x, _, width, _ = self.painter.box(core.end_us, panel.time_us, y, height)
        if named and width > 42 and len(panel.launches) == 1 and len(panel.all_cores) > 1:
            self.remark(x + width / 2, middle, "other\ncores\nfinish", "middle")

    def _name_launches(self, panel: Panel, y: float) -> None:
        for launch, start in panel.starts_us.items():
            x, _, width, _ = self.painter.box(start, start + launch.time_us, y, 17)
            if width > 4:
                name, tip = shorten(launch.name, width - 10, 11), f"{launch.time_us:.2f} µs"
                self.box(x + 1, y, width - 2, 17, name, size=11, tip=f"{launch.name}: {tip}")

    def _key(self) -> dict[str, str]:
        painter, fills = self.painter, {}
        tiles = sorted(tile for tile in painter.tiles if tile is not None)
        for fill in dict.fromkeys(map(tile_colour, tiles)):
            first, *more = (tile for tile in tiles if tile_colour(tile) == fill)
            fills[f"tile {first}, {more[0]}, …" if more else f"tile {first}"] = fill
        for site, number in list(painter.lines.items())[:_MOST_LEGEND_LINES]:
            line = shorten(f"{own_place(site)}: {quoted(site)}", self.width - 50)
            fills[line] = tile_colour(number)
        if not painter.by_tile and not painter.lines:
            fills |= JOB_COLOURS
        fills["scalar work" + ", or on no tile" * (None in painter.tiles)] = GREY
        return fills | ({"idle, waiting for what is named": HATCH} if painter.hatched else {})

    def _notes(self) -> str:
        painter, pipes = self.painter, (lane.pipe for lane in self.panels[0].cores[0].lanes)
        zoom = "zoom in" if painter.timed else "run npulab.views.live_timeline() next, and zoom"
        notes = {
            f"Each core's lanes: {', '.join(pipes)}.": self.compact,
            "Strong colours mark the critical path.": painter.fade,
            "Where bars are too many to draw, height shows how busy the pipe is.": painter.dense,
            f"To tell the tiles apart, {zoom}.": not painter.by_tile and not painter.lines,
        }
        return " ".join(note for note, applies in notes.items() if applies)

    def add_sources(self) -> None:
        """List each lane's longest lines of work, and its longest wait."""
        y, above, cores = self.height + 6, None, self.panels[0].cores
        for core in cores[:2]:
            for lane in core.lanes:
                name = f"{core.name.split()[0]} {lane.pipe}" if len(cores) > 1 else lane.pipe
                for (verb, site), time_us in _longest(lane, core.time_us):
                    where = shorten(f"{verb} {own_place(site)}", _CODE - _LEFT - 14, 11)
                    code = shorten(quoted(site), self.width - MARGIN - _CODE, 11, mono=True)
                    self.text(MARGIN, y, name, size=11, bold=True)
                    self.text(_LEFT + 2, y, f"{time_us / core.time_us:.0%}", size=11, anchor="end")
                    self.remark(_LEFT + 10, y, where)
                    self.text(_CODE, y, "" if site == above else code, size=11, mono=True)
                    y, above, name = y + 15, site, ""
        self.height = y + 4


def _longest(lane: Lane, total_us: float) -> Iterator[tuple[tuple[str, Site], float]]:
    work: Any = Counter()
    waits: Any = Counter()
    for bar in lane.bars.items:
        work["works up to" if lane.pipe == "S" else "works at", bar.site] += bar.end - bar.start
    for wait in lane.waits.items:
        if wait.stall.reason != "queue-full":
            waits[f"waits for {wait.reason} at", wait.record.site] += wait.end - wait.start
    return (row for row in work.most_common(2) + waits.most_common(1) if row[1] > 0.05 * total_us)
