"""Timelines: a lane for each pipe, of one run or of several on one time axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from npulab.machine.trace import Launch
from npulab.profile.formats import format_number, plural
from npulab.profile.metrics import share
from npulab.profile.selection import findings_of
from npulab.runtime import Run
from npulab.runtime.gc_pause import collector_paused
from npulab.views.markup import with_warnings
from npulab.views.style import WIDTH
from npulab.views.timelines.panel import Cores, Panel, Window
from npulab.views.timelines.picture import TimelinePicture

last_drawn: list[Run | Launch] = []  # at most one, for a bare `live_timeline()`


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
    one core of each kind is drawn, and over four get thin lanes. `window_us` zooms to a stretch of
    time, and `tiles` to the life of those tiles; `skip_launch` starts the axis where the cores
    start. `sources` lists the lines that take each pipe's time.
    """
    panel = Panel(run, cores, critical_path)
    last_drawn[:] = [run]
    several = len(panel.launches) > 1
    what = plural(len(panel.launches), "launch") if several else panel.launches[0].name
    hung = any(found.kind == "deadlock" for found in findings_of(run, "error"))
    heading = f"{what}: {'it never ends' if hung else format_number(panel.time_us) + ' µs'}"
    if tiles is not None:
        window_us = panel.window_of(tiles)
    elif skip_launch and not window_us:
        window_us = panel.after_launch()
    picture = TimelinePicture([panel], heading if title is None else title, window_us, width).draw()
    if sources and not picture.compact and width >= 560:
        picture.add_sources()
    pipes = ", ".join(dict.fromkeys(lane.pipe for lane in panel.lanes))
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
    last_drawn[:] = list(runs.values())[-1:]
    for name, panel in zip(runs, panels, strict=True):
        panel.heading = f"{name}: {format_number(panel.time_us)} µs"
        if panel is not panels[0]:
            gain = share(panels[0].time_us, panel.time_us)
            panel.heading += f" ({gain:.{2 if gain < 10 else 0}f}× as fast)"
    if skip_launch and not window_us:
        starts, ends = zip(*(panel.after_launch() for panel in panels), strict=True)
        window_us = (min(starts), max(ends))
    picture = TimelinePicture(panels, title, window_us, width).draw()
    picture.alt = "Timelines on one axis. " + "; ".join(panel.heading for panel in panels)
    return picture
