"""Where a core's buffers lie in its memories."""

from __future__ import annotations

from collections import defaultdict

from npulab.machine.timeline import union_length
from npulab.machine.trace import Buffer, Launch
from npulab.profile.formats import format_bytes
from npulab.profile.selection import pick_cores, pick_launch
from npulab.runtime import Run
from npulab.runtime.sites import own_place
from npulab.views.axes import Scale
from npulab.views.canvas import HATCH, Canvas
from npulab.views.markup import with_warnings
from npulab.views.style import (
    COLOURS,
    GREY,
    MARGIN,
    PANEL,
    WIDTH,
    shorten,
    text_width,
)
from npulab.views.view import Picture

MEMORIES = ("L1", "L0A", "L0B", "BT", "L0C", "UB")


def ub_map(run: Run | Launch, *, core: int | str = 0, launch: int = 0) -> Picture:
    """A vector core's Unified Buffer, to scale, with each buffer in its place."""
    return memory_map(run, "UB", core=core, launch=launch)


@with_warnings
def memory_map(run: Run | Launch, *memories: str, core: int | str = 0, launch: int = 0) -> Picture:
    """The named memories ("UB", "L1", "L0A", "L0B", "L0C", "BT"), or all that the core uses."""
    if unknown := set(memories) - set(MEMORIES):
        raise ValueError(f"unknown memory {min(unknown)!r}: give any of {', '.join(MEMORIES)}")
    held = defaultdict(list)
    for block in pick_cores(pick_launch(run, launch), core):
        for buffer in block.buffers:
            held[buffer.space.kind].append(buffer)
    canvas = Canvas()
    y, headings = canvas.top, []
    for memory in memories or [name for name in MEMORIES if held[name]] or ["UB"]:
        headings.append(_heading(memory, held[memory]))
        canvas.text(MARGIN, y + 8, headings[-1], size=15, bold=True)
        y = _draw_memory(canvas, y + 26, held[memory]) + 14 if held[memory] else y + 30
    canvas.height, canvas.alt = y, "A map of memory. " + "; ".join(headings)
    return canvas


def _heading(memory: str, buffers: list[Buffer]) -> str:
    if not buffers:
        return f"{memory}: no buffers"
    used_bytes = union_length((b.start, b.start + b.size_bytes) for b in buffers)  # may overlap
    capacity = buffers[0].space.size_bytes
    part = f"{used_bytes / capacity:.0%}" if used_bytes * 100 >= capacity else "under 1%"
    return f"{memory}: {format_bytes(used_bytes)} of {format_bytes(capacity)} in use ({part})"


def _draw_memory(canvas: Canvas, y: float, buffers: list[Buffer]) -> float:
    owners: defaultdict[str, list[Buffer]] = defaultdict(list)
    for buffer in {(b.name, b.start, b.size_bytes): b for b in buffers}.values():
        owners[buffer.owner].append(buffer)
    fills = {owner: COLOURS[place % len(COLOURS)] for place, owner in enumerate(owners)}
    colours = {buffer: fills[owner] for owner in owners for buffer in owners[owner]}
    capacity = buffers[0].space.size_bytes
    top = max(buffer.start + buffer.size_bytes for buffer in buffers) or capacity
    whole = Scale(0, max(capacity, top), MARGIN, WIDTH - MARGIN)
    if top < capacity / 2:  # too small to read at the memory's own scale, so also drawn enlarged
        _draw_bar(canvas, whole, y, 18, colours)
        corners = [(MARGIN, y + 18), (whole(top), y + 18), (whole.last, y + 44), (MARGIN, y + 44)]
        canvas.polygon(corners, PANEL)
        canvas.remark(whole.last, y + 28, format_bytes(capacity), "end")
        y, whole = y + 44, Scale(0, top, MARGIN, WIDTH - MARGIN)
    _draw_bar(canvas, whole, y, 38, colours)

    y, free_from = y + 38, 0.0
    edges = {edge for b in buffers for edge in (b.start, b.start + b.size_bytes)}
    last_label = format_bytes(whole.high)
    canvas.remark(whole.last, y + 12, last_label, "end")
    for edge in sorted(edges):
        label, x = format_bytes(edge), whole(edge)
        end = x + text_width(label, 11)
        if x >= free_from and end < whole.last - text_width(last_label, 11) - 8:
            canvas.line([(x, y), (x, y + 17)], GREY)
            canvas.remark(x + 3, y + 12, label)
            free_from = end + 10
    sizes = {
        f"{owner} ({own[0].position}): {len(own)} × {format_bytes(own[0].size_bytes)}": fills[owner]
        for owner, own in owners.items()
    }
    return canvas.legend(MARGIN, y + 26, sizes | {"free": HATCH})


def _draw_bar(canvas: Canvas, x: Scale, y: float, height: float, fills: dict[Buffer, str]) -> None:
    canvas.rect(x.first, y, x.last - x.first, height, HATCH, stroke=GREY)
    for buffer, fill in fills.items():
        stop = buffer.start + buffer.size_bytes
        width = max(x(stop) - x(buffer.start) - 1, 1)
        name = shorten(buffer.name, width - 4) if height > 20 and width > 30 else ""
        tip = f"{buffer.name}: bytes {buffer.start:,} to {stop:,}, {own_place(buffer.site)}"
        canvas.cell((x(buffer.start), y, width, height), name, fill, 12, tip=tip)
