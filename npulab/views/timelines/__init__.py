"""A lane for each pipe along an axis of time: as a still picture, and as a widget."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from npulab.machine.trace import Launch
from npulab.runtime import Run
from npulab.runtime.imports import import_whole
from npulab.views.timelines.still import Cores, compare, last_drawn, timeline

if TYPE_CHECKING:
    from npulab.views.timelines.live import LiveTimeline

__all__ = ["compare", "live_timeline", "timeline"]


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
    widget = import_whole("npulab.views.timelines.live").LiveTimeline  # loads ipywidgets
    return widget(run or last_drawn[0], cores, colour=colour, critical_path=critical_path)
