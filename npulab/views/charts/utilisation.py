"""How busy a run keeps its pipes and its cores."""

from __future__ import annotations

from collections.abc import Mapping

from npulab.machine.trace import Launch
from npulab.profile.formats import format_number
from npulab.profile.metrics import PIPE_NAMES, Shares, measure, pipe_label
from npulab.profile.selection import pick_launch
from npulab.profile.usage import blocks_by_core, core_usage
from npulab.runtime import Run
from npulab.views.axes import Scale, row_names, time_axis
from npulab.views.canvas import Canvas
from npulab.views.charts.bars import bars
from npulab.views.markup import with_warnings
from npulab.views.style import BLUE, GREY, MARGIN, ORANGE, WIDTH
from npulab.views.view import Picture

_SHARE_COLOURS = (BLUE, ORANGE, GREY)


def _percent(value: float) -> str:
    return f"{value:.0f}%"


@with_warnings
def share_bars(runs: Mapping[str, Run], title: str = "Where the cores' time goes") -> Picture:
    """The active, memory and stall shares of each named run."""
    shares = [measure(run).shares for run in runs.values()]
    names = ("active: computing", "memory: only copying", "stall: neither")
    series = {name: [100 * parts[place] for parts in shares] for place, name in enumerate(names)}
    label = "share of the cores' time (%)"
    return bars(title, runs, series, label, stacked=True, colours=_SHARE_COLOURS, write=_percent)


@with_warnings
def pipe_bars(runs: Run | Mapping[str, Run], title: str = "How busy each pipe is") -> Picture:
    """Each pipe's busy share, for one run or for several named ones."""
    named = runs if isinstance(runs, Mapping) else {"": runs}
    metrics = {name: measure(run) for name, run in named.items()}
    pipes = [pipe for pipe in PIPE_NAMES if any(m.ratio(pipe) for m in metrics.values())] or ["S"]
    series = {name: [100 * m.ratio(pipe) for pipe in pipes] for name, m in metrics.items()}
    labels = map(pipe_label, pipes)
    axis = "share of the cores' time (%)"
    return bars(title, labels, series, axis, limit=(100, "always busy"), write=_percent)


@with_warnings
def core_chart(run: Run | Launch, *, launch: int = 0, width: float = WIDTH) -> Picture:
    """When each core starts and ends, with its time split into active, memory and stall."""
    chosen = pick_launch(run, launch)
    cores, blocks, clock_mhz = core_usage(chosen), blocks_by_core(chosen), chosen.device.clock_mhz
    title = f"{chosen.name}: the slowest core takes {measure(chosen).imbalance:.2f}× the mean"
    canvas = Canvas(width, 0, title)
    fills = dict(zip(Shares._fields, _SHARE_COLOURS, strict=True))
    top = canvas.legend(MARGIN, canvas.top - 2, fills) + 6
    pitch = min(max(320 // len(cores), 5), 22)
    scale = Scale(0, chosen.time_us or 1, 104, width - 28)
    y = time_axis(canvas, scale, top, top + pitch * len(cores))
    note = "A bar runs from a core's start to its end. Its colours show shares, not their order."
    canvas.height = canvas.paragraph(MARGIN, y + 2, note) + 10
    row_names(canvas, scale.first - 6, top, pitch, [core.name for core in cores])
    for row, core in enumerate(cores):
        y, cycle = top + row * pitch, blocks[core.kind, core.number][0].start
        parts = (core.active_cycles, core.memory_cycles, core.stall_cycles)
        tip = f"{core.name}: {format_number(core.cycles / clock_mhz)} µs"
        for cycles, fill in zip(parts, _SHARE_COLOURS, strict=True):
            left, cycle = scale(cycle / clock_mhz), cycle + cycles
            canvas.rect(left, y, scale(cycle / clock_mhz) - left, pitch * 0.8, fill, tip=tip)
    return canvas
