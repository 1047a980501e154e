"""Memory as 32 B blocks: what a store covers, what a load pads, and the lanes of a mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.trace import MTE2, TRANSFER, WORK, Record, V
from npulab.profile.formats import format_number, plural
from npulab.runtime import Run
from npulab.views.canvas import HATCH, Canvas
from npulab.views.diagrams.splits import covered, stores
from npulab.views.markup import with_warnings
from npulab.views.style import (
    BLUE,
    GREY,
    MARGIN,
    MUTED,
    ORANGE,
    PANEL,
    PAPER,
    RED,
    WIDTH,
    tile_colour,
    tint,
)
from npulab.views.view import Picture

MAX_ROWS = 32
_LEFT, _RIGHT = 88, WIDTH - MARGIN
_DATA, _PADDING = tint(BLUE, 0.65), tint(ORANGE, 0.35)


def vector_records(run: Run, op: str) -> list[Record]:
    """The vector instructions of that name on the first core of the run's last launch."""
    records = run.launches[-1].cores[0].records if run.launches else []
    found = [r for r in records if r.op == op and r.pipe == V and r.kind == WORK]
    if not found:
        raise ValueError(f"the run's first core has no vector instruction {op!r}")
    return found


@with_warnings
def stored(run: Run, name: str, array: NDArray[Any], count: int | None = None) -> Picture:
    """An output array's values after the run, a block to a row, marked by whether a core
    stored them. `name` is the kernel's parameter, and the first `count` elements are its job."""
    count = array.size if count is None else count
    written = covered([span for spans in stores(run, name) for span in spans], array)
    wanted = np.arange(array.size) < count
    fills = {"stored": _DATA, "never stored": RED, "overwritten": ORANGE, "other data": PANEL}
    kinds = np.select([wanted & written, wanted, written], list(fills)[:3], "other data")
    canvas = Canvas(title=f"{name} in GM, one 32 B block to a row")
    y = _cells(canvas, canvas.top, array.ravel(), [fills[kind] for kind in kinds])
    used = {kind: fill for kind, fill in fills.items() if kind in kinds}
    canvas.height = canvas.legend(_LEFT, y + 6, used) + MARGIN - 4
    return canvas


@with_warnings
def loaded(run: Run, matrix: NDArray[Any], ub: NDArray[Any]) -> Picture:
    """The run's first load: its bursts in `matrix`, and the blocks that they became.

    `ub` holds the values of the load's destination, which the kernel has copied out whole.
    """
    records = (record for launch in run.launches for record in launch.records())
    load = next((r for r in records if r.kind == TRANSFER and r.pipe == MTE2), None)
    if load is None or matrix.ndim != 2:
        raise ValueError("loaded needs a run that loads something, and its source as a matrix")
    read, written, size = load.reads[0], load.writes[0], matrix.itemsize
    taken = covered([read], matrix)
    bursts = matrix.ravel()[taken].reshape(read.bursts, -1)
    ub = ub.ravel()[: (written.stop - written.start) // size]
    pitch = written.pitch_bytes // size or ub.size // read.bursts
    width = written.burst_bytes // size or pitch

    fills = [PANEL] * ub.size
    for row, burst in enumerate(bursts):
        start = row * pitch
        left = ub[start : start + width].tobytes().find(burst.tobytes()) // size
        if left < 0:
            raise ValueError("ub lacks the load's bursts: draw rows with gaps between them in GM")
        fills[start : start + width] = [_PADDING] * width
        fills[start + left : start + left + burst.size] = [_DATA] * burst.size

    length_bytes = bursts.shape[1] * size
    canvas = Canvas(title=f"{plural(read.bursts, 'burst')} of {length_bytes} B")
    gap = f", with a gap of {read.pitch_bytes - length_bytes} B" if read.pitch_bytes else ""
    canvas.text(MARGIN, canvas.top + 8, f"In GM: rows of {matrix.shape[1] * size} B{gap}")
    source_fills = [_DATA if flag else PANEL for flag in taken]
    y = _cells(canvas, canvas.top + 20, matrix.ravel(), source_fills, matrix.shape[1])
    canvas.text(MARGIN, y + 16, f"In UB: a pitch of {pitch} elements, or {pitch * size} B")
    y = _cells(canvas, y + 28, ub, fills)
    legend = {"copied": _DATA, "padding": _PADDING, "not touched": PANEL}
    canvas.height = canvas.legend(_LEFT, y + 6, legend) + MARGIN - 4
    return canvas


def _cells(
    canvas: Canvas, top: float, values: NDArray[Any], fills: Sequence[str], per_row: int = 0
) -> float:
    """Values in boxes, by default a block to a row. Returns the y under them."""
    row_name, per_row = "row" if per_row else "block", per_row or BLOCK_BYTES // values.itemsize
    rows, width = -(-values.size // per_row), (_RIGHT - _LEFT) / per_row
    _check_rows(rows)
    for row in range(rows):
        canvas.text(MARGIN, top + 24 * row + 10, f"{row_name} {row}", colour=MUTED)
    for index, (value, fill) in enumerate(zip(values.tolist(), fills, strict=True)):
        x, y = _LEFT + index % per_row * width, top + 24 * (index // per_row)
        canvas.cell((x, y, width - 1, 20), format_number(value), fill)
    return top + 24 * rows


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"that takes {rows:,} rows, and a picture has room for {MAX_ROWS}")


@with_warnings
def lanes(run: Run, op: str, *, rows: int = 1) -> Picture:
    """The elements that the run's last vector instruction `op` writes, coloured by repeat.

    A row is 256 B of UB from the destination's address on. At least `rows` are drawn.
    """
    layout = vector_records(run, op)[-1].writes[0].layout
    assert layout is not None
    per_block, per_row = BLOCK_BYTES // layout.size_bytes, REPEAT_BYTES // layout.size_bytes
    rows = max(rows, int(layout.grid.max()) // per_row + 1)
    _check_rows(rows)
    repeats, active = len(layout.grid), int((layout.grid[0] >= 0).sum())
    canvas = Canvas(title=f"{op}: {plural(repeats, 'repeat')} of {plural(active, 'lane')}")
    block_px, top = (_RIGHT - _LEFT) / 8, canvas.top + 18
    lane_px = (block_px - 4) / per_block

    def place(element: int) -> tuple[float, float]:
        block, lane = divmod(element % per_row, per_block)
        return _LEFT + block * block_px + lane * lane_px, top + 22 * (element // per_row)

    for block in range(8):
        canvas.remark(_LEFT + (block + 0.5) * block_px - 2, top - 10, f"+{block}", "middle")
    for row in range(rows):
        canvas.text(MARGIN, top + 22 * row + 9, f"block {8 * row}", colour=MUTED)
    for first in range(0, rows * per_row, per_block):
        canvas.rect(*place(first), block_px - 4, 18, HATCH, stroke=GREY)
    for repeat, elements in enumerate(layout.grid.tolist()):
        places = [place(element) for element in elements if element >= 0]
        canvas.rects(((x, y, lane_px, 18) for x, y in places), PAPER)
        canvas.rects(((x, y, lane_px - 0.8, 18) for x, y in places), tile_colour(repeat))

    legend = {f"repeat {repeat}": tile_colour(repeat) for repeat in range(min(repeats, 6))}
    legend["keeps its value"] = HATCH
    canvas.height = canvas.legend(_LEFT, top + 22 * rows + 6, legend) + MARGIN - 4
    return canvas
