"""How a tensor splits into cores, tiles and tails, read from the stores of a run."""

from __future__ import annotations

import math
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import TRANSFER, Span
from npulab.profile.formats import plural
from npulab.runtime import Run
from npulab.views.axes import row_names
from npulab.views.canvas import Canvas
from npulab.views.markup import with_warnings
from npulab.views.style import (
    BLUE,
    GREY,
    MARGIN,
    ORANGE,
    PANEL,
    RED,
    WIDTH,
    shorten,
    text_width,
    tile_colour,
    tint,
)
from npulab.views.view import Picture

_LEFT, _RIGHT = 78, WIDTH - 190
_LANES_PX = 264  # what all cores' lanes may take together


def stores(run: Run, name: str) -> list[list[Span]]:
    """For each core of the run's last launch, its copies to the kernel parameter `name`."""
    arrays = [space.name for launch in run.launches[-1:] for space in launch.arrays]
    if name not in arrays:
        raise ValueError(f"the run's last launch has no array {name!r}: it has {arrays}")
    copies = ([r for r in core.records if r.kind == TRANSFER] for core in run.launches[-1].cores)
    written = ([span for record in own for span in record.writes] for own in copies)
    return [[s for s in own if (s.space.kind, s.space.name) == ("GM", name)] for own in written]


def covered(spans: list[Span], array: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of the array's elements, in flat order, the spans touch."""
    flags, size = np.zeros(array.size, np.bool_), array.itemsize
    for span in spans:
        length = span.burst_bytes or span.stop - span.start
        for start in range(span.start, span.stop, span.pitch_bytes or length):
            flags[max(start, 0) // size : (start + length) // size] = True
    return flags


@with_warnings
def split(run: Run, name: str, array: NDArray[Any], *, tile: int | None = None) -> Picture:
    """A lane for each core with the pieces of `array` that it stores, and what no core stores.

    `name` is the kernel's parameter for the array. A piece shorter than `tile` elements is a
    tail. Without `tile`, the longest piece counts as a full tile.
    """
    cores, size = stores(run, name), array.itemsize
    counts = [[span.size_bytes // size for span in spans] for spans in cores]
    tile = tile or max((count for lane in counts for count in lane), default=1)
    missing = ~covered([span for spans in cores for span in spans], array)
    title = f"{plural(array.size, 'element')} on {plural(len(cores), 'core')}"
    fate = f"No core stores {int(missing.sum()):,} of them" if missing.any() else "All are stored"
    canvas = Canvas(title=title, alt=f"{title}. {fate}.")
    scale = (_RIGHT - _LEFT) / max(array.size, 1)

    top = _whole_tensor(canvas, name, missing, scale)
    pitch = min(24, _LANES_PX / len(cores))
    row_names(canvas, _LEFT - 8, top, pitch, [f"core {block}" for block in range(len(cores))])
    row_names(canvas, _RIGHT + 10, top, pitch, [shorten(_as_sum(x), 170) for x in counts], "start")
    for block, (spans, lane) in enumerate(zip(cores, counts, strict=True)):
        y, height = top + block * pitch, pitch - min(4, pitch / 4)
        canvas.rect(_LEFT, y, _RIGHT - _LEFT, height, PANEL)
        for span, count in zip(spans, lane, strict=True):
            first, last = span.start // size, span.stop // size - 1
            box = (_LEFT + first * scale, y, max((last + 1 - first) * scale - 1, 1.5), height)
            tip = f"core {block}: elements {first:,} to {last:,}"
            canvas.rect(*box, BLUE if count >= tile else ORANGE, tip=tip)

    fills = {f"full tile ({tile:,} elements)": BLUE}
    if any(count < tile for lane in counts for count in lane):
        fills["tail"] = ORANGE
    if missing.any():
        fills["never stored"] = RED
    canvas.height = canvas.legend(_LEFT, top + len(cores) * pitch + 6, fills) + MARGIN - 4
    return canvas


def _whole_tensor(canvas: Canvas, name: str, missing: NDArray[np.bool_], scale: float) -> float:
    """The strip above the lanes. Returns the y under it."""
    y = canvas.top + 16
    canvas.remark(_LEFT, y - 9, "element 0")
    canvas.remark(_RIGHT, y - 9, f"{missing.size - 1:,}", "end")
    canvas.text(MARGIN, y + 10, name if text_width(name) < 56 else "all", bold=True)
    canvas.rect(_LEFT, y, _RIGHT - _LEFT, 20, GREY)
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist()
    canvas.rects(((_LEFT + a * scale, y, max((b - a) * scale, 2), 20) for a, b in edges), RED)
    if edges:
        canvas.text(_RIGHT + 10, y + 10, f"{missing.sum():,} never stored", colour=RED, bold=True)
    else:
        canvas.text(_RIGHT + 10, y + 10, "all stored")
    return y + 30


def _as_sum(counts: list[int]) -> str:
    """[96, 96, 64] as '256 = 2 × 96 + 64'."""
    if len(counts) < 2:
        return f"{counts[0]:,}" if counts else "idle"
    runs = [(len(list(same)), count) for count, same in groupby(counts)]
    terms = (f"{times} × {count:,}" if times > 1 else f"{count:,}" for times, count in runs)
    return f"{sum(counts):,} = {' + '.join(terms)}"


def axes(shape: tuple[int, ...]) -> Canvas:
    """For each axis of a small tensor, the result that each element goes into in a reduction."""
    size = math.prod(shape)
    if not 0 < size <= 32:
        raise ValueError(f"axes draws 1 to 32 elements, and the shape {shape} has {size}")
    canvas = Canvas(title=f"Reducing a tensor of shape {shape}")
    note = "The elements as they lie in GM. Those with the same number go into the same result."
    y = canvas.paragraph(MARGIN, canvas.top, note)
    width = (canvas.width - 2 * MARGIN) / size
    for axis, length in enumerate(shape):
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        canvas.text(MARGIN, y + 18, f"axis {axis}: outer {outer}, length {length}, inner {inner}")
        for element in range(size):
            result = element // (length * inner) * inner + element % inner
            box = (MARGIN + element * width, y + 28, width, 26)
            canvas.cell(box, str(result), tint(tile_colour(result)), 12, stroke=GREY)
        y += 60
    canvas.height = y + 10
    return canvas
