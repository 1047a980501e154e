"""The live timeline: the still one, drawn again for each zoom and click."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

import numpy as np

from npulab.machine.trace import Launch, Record
from npulab.profile.usage import blocks_by_core
from npulab.runtime import Run
from npulab.views.style import INK, MARGIN, WIDTH
from npulab.views.timelines.explanation import explain
from npulab.views.timelines.lanes import Bar, Wait
from npulab.views.timelines.panel import Cores, Panel, core_name
from npulab.views.timelines.picture import LANE_PX, TimelinePicture
from npulab.views.timelines.still import last_drawn, timeline
from npulab.views.widgets.explorer import Explorer

_NARROWEST_US = 0.002
# By how much of itself a key moves the window, and by what factor it widens it.
_KEYS = {"ArrowLeft": (-0.2, 1), "ArrowRight": (0.2, 1), "+": (0, 0.5), "=": (0, 0.5), "-": (0, 2)}
_HELP = "Drag to zoom, and click a bar for its source. Keys: ← → move, + − zoom."


class LiveTimeline(Explorer):
    """`click`, `drag` and `press` are the reader's gestures, in the picture's pixels."""

    record: Record | None = None  # of what was clicked

    def __init__(self, run: Run | Launch, cores: Cores, colour: str, critical_path: bool) -> None:
        still = timeline(run, cores=cores, critical_path=critical_path)
        whole = still.panels[0]
        self._title, self._warnings, self._end_us = still.title, still.warnings, whole.time_us
        self._panel = lru_cache(1)(lambda core, critical: Panel(run, core.split(" + "), critical))
        self._window_us, self._clicked = (0.0, whole.time_us), ("", 0.0, 0.0)
        names = [" + ".join(core.name for core in whole.cores), *map(core_name, whole.all_cores)]
        choices = {"core": _distinct(names), "colour": _distinct([colour, "tile", "line"])}
        super().__init__(self._draw, choices | {"critical_path": critical_path})
        self.still, self.purpose = still, "to zoom, hover and click"
        self.with_still().widget.add_class("npulab-live")
        self.add_button("Zoom out", lambda: self._step(0, 3), 3)
        self.add_button("Whole run", lambda: self.zoom(0, self._end_us), 4)
        self.controls["critical_path"].observe(self._follow_the_path, "value")
        gestures: Any = {"click": self.click, "drag": self.drag, "press": self.press}
        self.output.on_msg(lambda _, sent, _buffers: gestures[sent[0]](*sent[1:]))
        self.output.gestures = True

    def zoom(self, start_us: float, end_us: float) -> None:
        span_us = min(max(end_us - start_us, _NARROWEST_US), self._end_us)
        start_us = min(max(start_us, 0), self._end_us - span_us)
        self._window_us = (start_us, start_us + span_us)
        self.redraw()

    def drag(self, from_x: float, to_x: float) -> None:
        scale = self._picture.scale
        left, right = sorted(min(max(x, scale.first), scale.last) for x in (from_x, to_x))
        self.zoom(scale.value_at(left), scale.value_at(right))

    def press(self, key: str) -> None:
        self._step(*_KEYS[key])

    def click(self, x: float, y: float) -> None:
        self._clicked = (self.controls["core"].value, self._picture.scale.value_at(x), y)
        self._reach_us = self._picture.painter.us_per_px  # a thin bar is caught from a pixel away
        self.redraw()

    def _step(self, shift: float, factor: float) -> None:
        start, end = self._window_us
        middle, half = start + (end - start) * (0.5 + shift), (end - start) * factor / 2
        self.zoom(middle - half, middle + half)

    def _follow_the_path(self, change: Any) -> None:
        """Go to the core that ends the run, where all of this one would fade."""
        panel = self._picture.panels[0]
        if change.new and not any(lane.bars.column("critical").any() for lane in panel.lanes):
            blocks = blocks_by_core(panel.launches[-1])
            self.controls["core"].value = core_name(max(blocks, key=lambda k: blocks[k][-1].end))

    def _draw(self, core: str, colour: str, critical_path: bool) -> object:
        panel = self._panel(core, critical_path)
        picture = self._picture = TimelinePicture([panel], self._title, self._window_us, WIDTH)
        picture.compact, picture.warnings, picture.painter.timed = False, self._warnings, True
        picture.painter.lines = panel.lines if colour == "line" else {}
        picture.height = picture.draw().paragraph(MARGIN, picture.height - 8, _HELP) + 8
        self.record = None
        clicked_core, time_us, y = self._clicked
        for top, lane in picture.rows.items():
            if clicked_core == core and top <= y < top + LANE_PX + 4:
                tracks: list[Any] = [(lane.bars, 0), (lane.bars, self._reach_us), (lane.waits, 0)]
                for track, reach_us in tracks:
                    for place in track.within(time_us - reach_us, time_us + reach_us):
                        return picture, self._select(track.items[place], top)
        return picture

    def _select(self, item: Bar | Wait, top: float) -> object:
        """Outline the item, and with dashes what it waited for. Returns the note on it."""
        self.record, (note, cause) = item.record, explain(item)
        self._outline(item, top, dashed=False)
        for y, lane in self._picture.rows.items():
            for place in np.flatnonzero(lane.bars.column("record") == cause):
                if not lane.bars.items[place].lead_up:
                    self._outline(lane.bars.items[place], y, dashed=True)
        return note

    def _outline(self, item: Bar | Wait, top: float, dashed: bool) -> None:
        box = self._picture.painter.box(item.start, item.end, top, LANE_PX)
        if box[2] > 0:
            self._picture.rect(*box, "none", stroke=INK, stroke_width=2, dashed=dashed)


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def live_timeline(
    run: Run | Launch | None = None,
    *,
    cores: Cores = None,
    colour: Literal["tile", "line"] = "tile",
    critical_path: bool = False,
) -> LiveTimeline:
    """A timeline to zoom, hover and click. Where no kernel runs, it is the still one.

    By default it is of the run whose still timeline was drawn last.
    """
    if run is None and not last_drawn:
        raise TypeError("give live_timeline a run, as no timeline has been drawn yet")
    if colour not in ("tile", "line"):
        raise ValueError(f'colour is "tile" or "line", not {colour!r}')
    return LiveTimeline(run or last_drawn[0], cores, colour, critical_path)
