"""A run seen whole: its launches as a graph, its cores side by side, and where its time went."""

from __future__ import annotations

from collections.abc import Mapping

from npulab.machine.trace import Launch
from npulab.profile.dataflow import Edge, Node, dataflow
from npulab.profile.formats import format_bytes, format_number, plural
from npulab.profile.metrics import MSPROF_PIPES, PIPE_JOBS, Shares, measure
from npulab.profile.selection import pick_launch
from npulab.profile.usage import blocks_by_core, core_usage
from npulab.runtime import Run
from npulab.views.axes import Scale, linear_ticks, x_axis
from npulab.views.canvas import Canvas
from npulab.views.charts.bars import bars
from npulab.views.markup import with_warnings
from npulab.views.style import BLUE, GREY, INK, MARGIN, ORANGE, WIDTH, shorten, tint
from npulab.views.view import Picture

_SHARE_COLOURS = (BLUE, ORANGE, GREY)
_BETWEEN = tint(ORANGE, 0.45)
_MOST_NODES = 24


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
    pipes = [pipe for pipe in MSPROF_PIPES if any(m.ratio(pipe) for m in metrics.values())] or ["S"]
    series = {name: [100 * m.ratio(pipe) for pipe in pipes] for name, m in metrics.items()}
    labels = [f"{pipe} ({PIPE_JOBS[pipe]})" for pipe in pipes]
    axis = "share of the cores' time (%)"
    return bars(title, labels, series, axis, limit=(100, "always busy"), write=_percent)


@with_warnings
def core_chart(run: Run | Launch, *, launch: int = 0, width: float = WIDTH) -> Picture:
    """When each core starts and ends, with its time split into active, memory and stall."""
    chosen = pick_launch(run, launch)
    cores, blocks, clock_mhz = core_usage(chosen), blocks_by_core(chosen), chosen.device.clock_mhz
    title = f"{chosen.name}: the slowest core takes {measure(chosen).imbalance:.2f}× the mean"
    canvas = Canvas(width, 0, title)
    top = (
        canvas.legend(
            MARGIN, canvas.top - 2, dict(zip(Shares._fields, _SHARE_COLOURS, strict=True))
        )
        + 6
    )
    pitch = min(max(320 // len(cores), 5), 22)
    scale = Scale(0, chosen.time_us or 1, 104, width - 28)
    ticks = linear_ticks(0, scale.high, width / 80)
    canvas.height = x_axis(canvas, scale, top, top + pitch * len(cores), ticks, "time (µs)")
    note = "A bar runs from a core's start to its end. Its colours show shares, not their order."
    canvas.height = canvas.paragraph(MARGIN, canvas.height + 2, note) + 10
    every = 1 if pitch >= 13 else 4
    for row, core in enumerate(cores):
        y, cycle = top + row * pitch, blocks[core.kind, core.number][0].start
        if core.number % every == 0:
            canvas.text(scale.first - 6, y + pitch / 2, core.name, size=11, anchor="end")
        parts = (core.active_cycles, core.memory_cycles, core.stall_cycles)
        tip = f"{core.name}: {format_number(core.cycles / clock_mhz)} µs"
        for cycles, fill in zip(parts, _SHARE_COLOURS, strict=True):
            left, cycle = scale(cycle / clock_mhz), cycle + cycles
            canvas.rect(left, y, scale(cycle / clock_mhz) - left, pitch * 0.8, fill, tip=tip)
    return canvas


@with_warnings
def operator_graph(run: Run, title: str = "", *, width: float = WIDTH) -> Picture:
    """The launches from top to bottom, with the bytes that each reads from GM and writes to it.

    Give `width=380` to set two graphs `beside` each other.
    """
    nodes = dataflow(run)
    moved = sum(edge.size_bytes for node in nodes for edge in node.reads + node.writes)
    totals = (
        f"{plural(len(nodes), 'launch')}, {format_bytes(moved)}, {format_number(run.time_us)} µs"
    )
    canvas = Canvas(width, 0, f"{title}: {totals}" if title else totals)
    canvas.alt = (
        f"Operator graph. {canvas.alt}: {', '.join(n.launch.name for n in nodes[:_MOST_NODES])}"
    )
    y = canvas.top + 4
    passed_in: Edge | None = None
    for place, node in enumerate(nodes[:_MOST_NODES]):
        # One result that the next launch reads is drawn between the two. The rest go to the sides.
        following = nodes[place + 1].reads if place + 1 < min(len(nodes), _MOST_NODES) else []
        link = next(((w, r) for w in node.writes for r in following if w.meets(r)), None)
        reads = [edge for edge in node.reads if edge is not passed_in]
        writes = [edge for edge in node.writes if not link or edge is not link[0]]
        y = _draw_node(canvas, y, place, node, reads, writes)
        y = _draw_link(canvas, y, *link) if link else y + 14
        passed_in = link[1] if link else None
    if len(nodes) > _MOST_NODES:
        y = canvas.paragraph(MARGIN, y, f"and {plural(len(nodes) - _MOST_NODES, 'more launch')}")
    fills = {"launch": BLUE, "array in GM": tint(GREY)}
    if any(write.consumers for node in nodes for write in node.writes):
        fills["passed on through GM"] = _BETWEEN
    canvas.height = canvas.legend(MARGIN, y, fills) + 10
    return canvas


def _draw_node(
    canvas: Canvas, y: float, place: int, node: Node, reads: list[Edge], writes: list[Edge]
) -> float:
    middle, half = canvas.width / 2, min(canvas.width * 0.15, 100)
    array_width = min(canvas.width * 0.15, 110)
    arrow = min(middle - half - array_width - MARGIN, 110)
    height = max(44, 36 * len(reads), 36 * len(writes))
    name = shorten(f"{place + 1}. {node.launch.name}", 2 * half - 10)
    label = f"{name}\n{format_number(node.launch.time_us)} µs"
    canvas.box(middle - half, y, 2 * half, height, label, BLUE, stroke=None, tip=node.launch.name)
    for edges, side in ((reads, -1), (writes, 1)):
        for row, edge in enumerate(edges):
            level = y + height * (row + 0.5) / len(edges)
            near, far = middle + side * half, middle + side * (half + arrow)
            ends = [(near, level), (far, level)][::side]
            canvas.arrow(ends, INK, label=format_bytes(edge.size_bytes))
            label = shorten(edge.array, array_width - 8, 11)
            if edge.producer is not None or edge.consumers:
                others = ", ".join(str(other + 1) for other in dict.fromkeys(edge.consumers))
                note = f"to {others}" if edge.producer is None else f"from {edge.producer + 1}"
                label += "\n" + shorten(note, array_width - 8, 11)
            fill = _BETWEEN if "\n" in label else tint(GREY)
            left = far - array_width if side < 0 else far
            canvas.box(left, level - 15, array_width, 30, label, fill, size=11, tip=edge.array)
    return y + height


def _draw_link(canvas: Canvas, y: float, write: Edge, read: Edge) -> float:
    middle = canvas.width / 2
    name = write.array if write.array == read.array else f"{write.array} → {read.array}"
    canvas.arrow([(middle, y), (middle, y + 24)], INK, label=format_bytes(write.size_bytes))
    canvas.box(middle - 56, y + 24, 112, 22, shorten(name, 104, 11), _BETWEEN, size=11, tip=name)
    canvas.arrow([(middle, y + 46), (middle, y + 70)], INK, label=format_bytes(read.size_bytes))
    return y + 70
