"""A lane for each pipe along an axis of time: as a still picture, and as a widget."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from npulab.machine.trace import Launch
from npulab.runtime import Run
from npulab.views.timelines.still import Cores, compare, timeline

if TYPE_CHECKING:
    from npulab.views.timelines.live import LiveTimeline

__all__ = ["compare", "live_timeline", "timeline"]


def live_timeline(
    run: Run | Launch,
    *,
    cores: Cores = None,
    colour: Literal["tile", "line"] = "tile",
    critical_path: bool = False,
) -> LiveTimeline:
    """A timeline to zoom, hover and click. Where no kernel runs, it is the still one."""
    from npulab.views.timelines.live import LiveTimeline  # loads ipywidgets

    if colour not in ("tile", "line"):
        raise ValueError(f'colour is "tile" or "line", not {colour!r}')
    return LiveTimeline(run, cores, colour=colour, critical_path=critical_path)
