"""Timelines: a lane for each pipe, of one run or of several on one time axis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from npulab.machine.timeline import critical_path as find_critical_path
from npulab.machine.trace import CoreKind, Launch, Site
from npulab.profile.formats import format_number, plural
from npulab.profile.metrics import MSPROF_PIPES, PIPE_JOBS, share
from npulab.profile.selection import findings_of, launches_of
from npulab.profile.sources import quoted
from npulab.profile.usage import blocks_by_core
from npulab.runtime import Run
from npulab.runtime.gc_pause import collector_paused
from npulab.runtime.sites import own_line
from npulab.views.axes import Scale, linear_ticks, x_axis
from npulab.views.canvas import HATCH, Canvas
from npulab.views.markup import with_warnings
from npulab.views.style import (
    GREY,
    INK,
    MARGIN,
    MUTED,
    PANEL,
    TILE_COLOURS,
    WIDTH,
    shorten,
    text_width,
)
from npulab.views.timelines.lanes import JOB_COLOURS, Lane, LanePainter, add_block

Cores = int | Iterable[int | str] | Literal["all"] | None
Window = tuple[float, float]
CoreKey = tuple[CoreKind, int]

_LEFT, _RIGHT = 112, 54  # room for the lanes' names, and for their busy shares
_CODE = 330  # where the quoted lines start
_MOST_LABELLED_CORES = 4
last_drawn: list[Run | Launch] = []  # at most one, for a bare `live_timeline()`


@dataclass
class _Core:
    name: str
    lanes: list[Lane]
    time_us: float  # that it runs for

    @property
    def end_us(self) -> float:
        parts = (part for lane in self.lanes for part in (lane.bars, lane.waits) if part)
        return max((part[-1].end for part in parts), default=0)


class Panel:
    """The lanes of the chosen cores of one run."""

    def __init__(self, run: Run | Launch, cores: Cores, critical: bool, heading: str = "") -> None:
        self.launches, self.heading = launches_of(run), heading
        last_drawn[:] = [run]
        if not self.launches:
            raise ValueError("this run has no launch to draw")
        by_launch = [blocks_by_core(launch) for launch in self.launches]
        self.all_cores = sorted({key for blocks in by_launch for key in blocks})
        paths = [find_critical_path(launch) if critical else [] for launch in self.launches]
        self.starts_us = [0.0]
        for launch in self.launches:
            self.starts_us.append(self.starts_us[-1] + launch.time_us)
        self.time_us = self.starts_us[-1]

        on_path = {record for path in paths for record in path}
        self.cores = []
        for key in self._chosen(cores, critical):
            lanes: dict[str, Lane] = {}
            running_us = 0.0
            for launch, blocks, start_us in zip(
                self.launches, by_launch, self.starts_us, strict=False
            ):
                for block in blocks.get(key, ()):
                    add_block(lanes, block, start_us, launch.device.clock_mhz, on_path)
                    running_us += (block.end - block.start) / launch.device.clock_mhz
            ordered = [lanes[pipe] for pipe in MSPROF_PIPES if pipe in lanes]
            self.cores.append(_Core(f"{key[0]} core {key[1]}", ordered, running_us))
        self.lane_height = 28 if len(self.cores) <= _MOST_LABELLED_CORES else 4

    def _chosen(self, cores: Cores, critical: bool) -> list[CoreKey]:
        if cores is None:
            return self._telling_cores(critical)
        if cores == "all":
            return self.all_cores
        chosen: list[CoreKey] = []
        for wanted in (
            cores if isinstance(cores, Iterable) and not isinstance(cores, str) else [cores]
        ):
            found = [key for key in self.all_cores if wanted in (key[1], f"{key[0]} core {key[1]}")]
            if not found:
                kind, number = self.all_cores[-1]
                raise ValueError(
                    f"this run has no core {wanted!r}: its last is '{kind} core {number}'"
                )
            chosen += found
        return sorted(set(chosen)) or self._telling_cores(critical)

    def _telling_cores(self, critical: bool) -> list[CoreKey]:
        """The first core of each kind, or the last to end where that one tells more."""
        chosen = []
        for kind in dict(self.all_cores):
            launches = [x for x in self.launches if any(core.kind == kind for core in x.cores)]
            blocks = blocks_by_core(max(launches, key=lambda launch: launch.cycles))
            spans = {key: (b[0].start, b[-1].end) for key, b in blocks.items() if key[0] == kind}
            first, last = min(spans), max(spans, key=lambda key: spans[key][1])
            slower = spans[last][1] - spans[last][0] > 1.3 * (spans[first][1] - spans[first][0])
            everywhere = all(last in blocks_by_core(launch) for launch in launches)
            chosen.append(last if everywhere and (critical or slower) else first)
        return chosen

    def after_launch(self) -> Window:
        """From just before the first core starts to the end."""
        first = self.launches[0]
        start = min(core.start for core in first.cores) / first.device.clock_mhz
        return max(start - (self.time_us - start) / 30, 0), self.time_us + 1e-9

    def window_of(self, tiles: Iterable[int]) -> Window:
        wanted = set(tiles)
        bars = [
            b for core in self.cores for lane in core.lanes for b in lane.bars if b.tile in wanted
        ]
        if not bars:
            raise ValueError(f"the cores drawn have none of the tiles {sorted(wanted)}")
        start, end = min(bar.start for bar in bars), max(bar.end for bar in bars)
        return max(start - (end - start) / 50, 0), end + (end - start) / 50


class TimelinePicture(Canvas):
    """Panels over one time axis. `scale` maps µs to x, and the lanes fill `top` to `bottom`."""

    def __init__(
        self, panels: list[Panel], title: str, window_us: Window | None, fade: bool, width: float
    ) -> None:
        super().__init__(width, 0, title)
        low, high = window_us or (0, max(panel.time_us for panel in panels) or 1)
        if not 0 <= low < high < float("inf"):
            raise ValueError(f"window_us must be (start, end) with 0 <= start < end: {window_us}")
        self.scale = Scale(low, high, _LEFT, width - _RIGHT)
        lanes = [lane for panel in panels for core in panel.cores for lane in core.lanes]
        self._painter = LanePainter(self, self.scale, fade, lanes)
        y = self.top
        for panel in panels:
            y = self._draw_panel(panel, y) + 6
        self.bottom = y - 4
        self.height = x_axis(
            self,
            self.scale,
            self.bottom,
            self.bottom,
            linear_ticks(low, high, width / 80),
            "time (µs)",
        )
        if panels[0].lane_height >= 20:
            self.text(width - MARGIN, self.top + 8, "busy", size=11, colour=MUTED, anchor="end")

    def _draw_panel(self, panel: Panel, y: float) -> float:
        if panel.heading:
            self.text(MARGIN, y + 8, shorten(panel.heading, self.width - 130), size=13, bold=True)
            y += 20
        if len(panel.launches) > 1:
            self._draw_launch_names(panel, y)
            y += 22
        compact = panel.lane_height < 20
        for core in panel.cores:
            if not compact and (len(panel.all_cores) > 1 or not panel.heading):
                peers = sum(core.name.startswith(kind) for kind, _ in panel.all_cores)
                name = core.name + (f" (of {peers})" if peers > 1 else "")
                self.text(MARGIN, y + 8, name, size=11, colour=MUTED)
                y += 18
            pitch = panel.lane_height + (1 if compact else 4)
            height = max(pitch * len(core.lanes), 12)
            self._draw_launches(panel, y, height - (1 if compact else 4), not compact)
            if not compact and len(panel.launches) == 1 and len(panel.all_cores) > 1:
                left, right = self._painter.edges(core.end_us, panel.time_us)
                if (
                    right - left > 42 and height > 42
                ):  # else the blank before the run's end would be a riddle
                    centre, words = ((left + right) / 2, y + height / 2), "other\ncores\nfinish"
                    self.text(*centre, words, size=11, colour=MUTED, anchor="middle")
            if compact:
                self.text(_LEFT - 8, y + height / 2, core.name, size=11, anchor="end")
            for row, lane in enumerate(core.lanes):
                self._painter.draw(lane, y + row * pitch, panel.lane_height)
                if not compact:
                    self._name_lane(core, lane, y + row * pitch + panel.lane_height / 2)
            y += height + (4 if compact else 0)
        return y

    def _name_lane(self, core: _Core, lane: Lane, y: float) -> None:
        self.text(MARGIN, y, lane.pipe, bold=True)
        self.text(_LEFT - 8, y, PIPE_JOBS[lane.pipe], size=11, colour=MUTED, anchor="end")
        busy = share(sum(bar.end - bar.start for bar in lane.bars), core.time_us)
        self.text(self.width - MARGIN, y, f"{busy:.0%}", anchor="end")

    def _draw_launches(self, panel: Panel, y: float, height: float, named: bool) -> None:
        """Shade the time before each launch's first core starts, and mark each launch's end."""
        for launch, start in zip(panel.launches[:100], panel.starts_us, strict=False):
            first_us = start + min(core.start for core in launch.cores) / launch.device.clock_mhz
            left, right = self._painter.edges(start, first_us)
            if right - left > 1:
                self.rect(left, y, right - left, height, PANEL, tip="the launch starts the cores")
            if named and right - left > 13 and height > 40:
                centre, upright = ((left + right) / 2, y + height / 2), right - left < 44
                self.text(
                    *centre, "launch", size=11, colour=MUTED, anchor="middle", upright=upright
                )
            if self.scale.holds(end := start + launch.time_us):
                self.line([(self.scale(end), y), (self.scale(end), y + height)], INK, dashed=True)

    def _draw_launch_names(self, panel: Panel, y: float) -> None:
        for launch, start in zip(panel.launches, panel.starts_us, strict=False):
            left, right = self._painter.edges(start, start + launch.time_us)
            if right - left > 4:
                name = shorten(launch.name, right - left - 10, 11)
                tip = f"{launch.name}: {launch.time_us:.2f} µs"
                self.box(left + 1, y, right - left - 2, 17, name, size=11, tip=tip)

    def add_legend(self, panels: list[Panel]) -> None:
        painter, y = self._painter, self.height + 2
        x: float = MARGIN
        if painter.tiles - {None}:
            for place, colour in enumerate(TILE_COLOURS):
                self.rect(x + 9 * place, y + 3, 8, 12, colour)
            self.text(x + 59, y + 9, "tiles, by number")
            x += 59 + text_width("tiles, by number") + 16
        fills = {"scalar work" + (", or on no tile" if None in painter.tiles else ""): GREY}
        fills = fills if painter.by_tile else JOB_COLOURS | fills
        y = self.legend(
            x, y, fills | ({"idle, waiting for what is named": HATCH} if painter.hatched else {})
        )
        y = max(y, self.height + 20) if x > MARGIN else y
        notes = []
        if panels[0].lane_height < 20:
            notes.append(
                f"Each core's lanes: {', '.join(x.pipe for x in panels[0].cores[0].lanes)}."
            )
        if painter.fade:
            notes.append("Strong colours mark the critical path.")
        if painter.dense:
            notes.append("Where bars are too many to draw, height shows how busy the pipe is.")
        if not painter.by_tile:
            notes.append(
                "To tell the tiles apart, run npulab.views.live_timeline() next, and zoom."
            )
        self.height = (self.paragraph(MARGIN, y + 2, " ".join(notes)) if notes else y) + 10

    def add_sources(self, panel: Panel) -> None:
        """List each lane's longest lines of work, and its longest wait."""
        y, above = self.height + 2, None
        for core in panel.cores[:2]:
            for lane in core.lanes:
                rows = _longest(lane, core.time_us)
                name = f"{core.name.split()[0]} {lane.pipe}" if len(panel.cores) > 1 else lane.pipe
                self.text(MARGIN, y + 4, name if rows else "", size=11, bold=True)
                for part, verb, site in rows:
                    self.text(_LEFT + 2, y + 4, f"{part:.0%}", size=11, anchor="end")
                    self.text(
                        _LEFT + 10,
                        y + 4,
                        shorten(f"{verb} {own_line(site).place}", _CODE - _LEFT - 14, 11),
                        size=11,
                        colour=MUTED,
                    )
                    code = shorten(quoted(site), self.width - MARGIN - _CODE, 11, mono=True)
                    self.text(_CODE, y + 4, "" if site == above else code, size=11, mono=True)
                    y, above = y + 15, site
        self.height = y + 8


def _longest(lane: Lane, total_us: float) -> list[tuple[float, str, Site]]:
    work: defaultdict[tuple[str, Site], float] = defaultdict(float)
    waits: defaultdict[tuple[str, Site], float] = defaultdict(float)
    for bar in lane.bars:
        work["works up to" if lane.pipe == "S" else "works at", bar.record.site] += (
            bar.end - bar.start
        )
    for wait in lane.waits:
        if wait.stall.record and wait.stall.reason != "queue-full":
            waits[f"waits for {wait.reason} at", wait.stall.record.site] += wait.end - wait.start
    rows = []
    for times, count in ((work, 2), (waits, 1)):
        longest = sorted(times.items(), key=lambda item: -item[1])[:count]
        rows += [(share(us, total_us), *key) for key, us in longest if us > 0.05 * total_us]
    return rows


@collector_paused()
@with_warnings
def timeline(
    run: Run | Launch,
    *,
    cores: Cores = None,
    window_us: Window | None = None,
    tiles: Iterable[int] | None = None,
    skip_launch: bool = False,
    critical_path: bool = False,
    sources: bool = True,
    title: str | None = None,
    width: float = WIDTH,
) -> TimelinePicture:
    """What each pipe did and waited for, coloured by tile.

    `cores` is a number, a list of numbers or of names such as "cube core 0", or "all". By default
    one core of each kind is drawn. `window_us` zooms to a stretch of time, and `tiles` to the
    life of those tiles; `skip_launch` starts the axis where the cores start. `sources` lists the
    lines that take each pipe's time.
    """
    panel = Panel(run, cores, critical_path)
    names = list(dict.fromkeys(launch.name for launch in panel.launches))
    what = names[0] if len(panel.launches) == 1 else plural(len(panel.launches), "launch")
    hung = any(found.kind == "deadlock" for found in findings_of(run, "error"))
    heading = f"{what}: {'it never ends' if hung else format_number(panel.time_us) + ' µs'}"
    if tiles is not None:
        window_us = panel.window_of(tiles)
    elif skip_launch and not window_us:
        window_us = panel.after_launch()
    picture = TimelinePicture(
        [panel], heading if title is None else title, window_us, critical_path, width
    )
    picture.add_legend([panel])
    if sources and panel.lane_height >= 20 and width >= 560:
        picture.add_sources(panel)
    pipes = ", ".join(dict.fromkeys(lane.pipe for core in panel.cores for lane in core.lanes))
    picture.alt = f"Timeline of {heading}, with lanes for {pipes}"
    return picture


@collector_paused()
@with_warnings
def compare(
    runs: Mapping[str, Run],
    *,
    cores: Cores = None,
    window_us: Window | None = None,
    skip_launch: bool = False,
    critical_path: bool = False,
    title: str = "",
    width: float = WIDTH,
) -> TimelinePicture:
    """The timelines of several runs, given by name, on one time axis."""
    if not isinstance(runs, Mapping) or not runs:
        raise TypeError('give compare a dict of named runs: {"before": first, "after": second}')
    panels = [Panel(run, cores, critical_path) for run in runs.values()]
    for name, panel in zip(runs, panels, strict=True):
        panel.heading = f"{name}: {format_number(panel.time_us)} µs"
        if panel is not panels[0]:
            gain = share(panels[0].time_us, panel.time_us)
            panel.heading += f" ({gain:.{2 if gain < 10 else 0}f}× as fast)"
    if skip_launch and not window_us:
        starts, ends = zip(*(panel.after_launch() for panel in panels), strict=True)
        window_us = (min(starts), max(ends))
    picture = TimelinePicture(panels, title, window_us, critical_path, width)
    picture.add_legend(panels)
    picture.alt = "Timelines on one axis. " + "; ".join(panel.heading for panel in panels)
    return picture
