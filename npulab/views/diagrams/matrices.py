"""Matrices on the cube: fractal layouts, and who computed each block of C, when, and from what."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from npulab.machine.trace import FIX, MTE2, TRANSFER
from npulab.machine.transfers import gm_span
from npulab.profile.formats import format_bytes
from npulab.profile.metrics import measure, share
from npulab.runtime import Run
from npulab.views.axes import Scale, row_names, time_axis
from npulab.views.canvas import HATCH, Box, Canvas, Point
from npulab.views.markup import with_warnings
from npulab.views.style import (
    GREY,
    INK,
    MARGIN,
    MUTED,
    PAPER,
    WIDTH,
    heat,
    tile_colour,
    tint,
)
from npulab.views.view import Picture

Shape = tuple[int, int]
SIDE = 16  # of a fractal of a 16-bit type
_HOMES = {"ND": "row-major, in GM", "Nz": "in L1, and C in L0C", "Zz": "A in L0A", "Zn": "B in L0B"}


def fractal_order(layout: str, down: int, across: int) -> list[Shape]:
    """The row and column of each fractal, in the order in which they lie in memory."""
    if layout[0] == "Z":
        return [(row, column) for row in range(down) for column in range(across)]
    return [(row, column) for column in range(across) for row in range(down)]


def _sweep(x: float, y: float, width: float, height: float, by_rows: bool, n: int) -> list[Point]:
    """A path that reads a rectangle in n lines."""
    shares: list[Point] = [(end, line / (n - 1)) for line in range(n) for end in (0, 1)]
    shares = shares if by_rows else [(b, a) for a, b in shares]
    return [(x + width * across, y + height * down) for across, down in shares]


def layouts(rows: int = 32, columns: int = 48) -> Picture:
    """One matrix in the four layouts, with the order of its elements in memory."""
    down, across = -(-rows // SIDE), -(-columns // SIDE)
    if not (0 < down <= 4 and 0 < across <= 4):
        raise ValueError(f"layouts draws 1 to 64 rows and columns, not {rows} × {columns}")
    canvas = Canvas(WIDTH, 0, f"One {rows} × {columns} matrix of fp16 in four layouts")
    panel = (WIDTH - MARGIN) / len(_HOMES)
    side, top = (panel - MARGIN) / max(across, down), canvas.top + 42
    for place, (layout, home) in enumerate(_HOMES.items()):
        left = MARGIN + place * panel
        canvas.text(left, top - 30, layout, size=14, bold=True)
        canvas.text(left, top - 12, home, colour=MUTED)
        if layout == "ND":
            width, height = side * columns / SIDE, side * rows / SIDE
            canvas.rect(left, top, width, height, stroke=GREY)
            canvas.arrow(_sweep(left + 6, top + 8, width - 12, height - 16, True, 8), width=1)
            continue
        for number, (row, column) in enumerate(fractal_order(layout, down, across)):
            x, y = left + column * side, top + row * side
            colour = tint(tile_colour(row * across + column), 0.65)
            canvas.rect(x, y, side, side, colour, stroke=PAPER, stroke_width=2)
            canvas.arrow(_sweep(x + 8, y + 8, side - 16, side - 16, layout[1] == "z", 4), width=1)
            middle = (x + side / 2, y + side / 2)
            canvas.circle(*middle, 9, PAPER)
            canvas.text(*middle, str(number), size=13, bold=True, anchor="middle")
    caption = (
        "A square is a fractal of 16 × 16 elements, and its number is its place in memory. "
        "An arrow follows rising addresses, with fewer lines than there really are."
    )
    canvas.height = canvas.paragraph(MARGIN, top + down * side + 10, caption) + 10
    return canvas


class Block(NamedTuple):
    """One store from L0C, with what its core did since the store before."""

    core: int
    turn: int  # counted from 0 on its core
    row: int
    column: int
    rows: int
    columns: int
    start_us: float
    end_us: float
    loaded_bytes: int
    hit_bytes: int


Look = Callable[[list[Block]], tuple[str, str]]  # the label and fill for the stores to one place


def blocks_of(run: Run, shape: Shape, name: str = "c") -> list[Block]:
    """The blocks that the run's last launch stored in the row-major array `name` of that shape."""
    launch, found = run.launches[-1], []
    clock_mhz = launch.device.clock_mhz
    for core in launch.cores:
        since, turn, loaded, hit = core.start, 0, 0, 0
        for record in (record for record in core.records if record.kind == TRANSFER):
            span = gm_span(record)
            if record.pipe == MTE2:
                loaded, hit = loaded + span.size_bytes, hit + record.detail.l2_hit_bytes
            elif record.pipe == FIX and span.space.name == name:
                size = span.space.size_bytes // (shape[0] * shape[1])
                if size not in (2, 4):
                    raise ValueError(f"{name} does not have the shape {shape}")
                columns = min((span.burst_bytes or span.size_bytes) // size, shape[1])
                place = (*divmod(span.start // size, shape[1]), span.size_bytes // size // columns)
                times_us = (since / clock_mhz, record.end / clock_mhz)
                found.append(Block(core.block, turn, *place, columns, *times_us, loaded, hit))
                since, turn, loaded, hit = record.end, turn + 1, 0, 0
    if not found:
        raise ValueError(f"no fixpipe of the run's last launch stores to {name!r}")
    return found


def _draw_grid(canvas: Canvas, box: Box, shape: Shape, blocks: list[Block], look: Look) -> None:
    """C in a box."""
    left, top, width, height = box
    across, down = width / shape[1], height / shape[0]
    places: defaultdict[Shape, list[Block]] = defaultdict(list)
    for block in blocks:
        places[block.row, block.column].append(block)
    canvas.rect(*box, HATCH)
    for (row, column), here in places.items():
        x, y = left + column * across, top + row * down
        cell = (x, y, here[0].columns * across, here[0].rows * down)
        canvas.cell(cell, *look(here), stroke=PAPER)


def _owner(here: list[Block]) -> tuple[str, str]:
    label = str(here[0].core) if len(here) == 1 else f"{len(here)} cores"
    return label, tint(tile_colour(here[0].turn), 0.45)


@with_warnings
def owners(
    run: Run, shape: Shape, title: str = "", *, name: str = "c", until_us: float = 0
) -> Picture:
    """Which core computes which block of C, and for how long. The axis reaches `until_us`.

    `name` is the kernel's parameter for C.
    """
    blocks, launch = blocks_of(run, shape, name), run.launches[-1]
    time_us = launch.time_us
    canvas = Canvas(WIDTH, 0, f"{title or 'Blocks and cores'}: {time_us:.1f} µs")
    cores = max(launch.device.cube_cores, len(launch.cores))
    top, height, lane = canvas.top + 20, 216, 216 / cores
    caption = f"C, {shape[0]:,} × {shape[1]:,}: each block's core"
    canvas.text(MARGIN, top - 11, caption, colour=MUTED)
    _draw_grid(canvas, (MARGIN, top, 290, height), shape, blocks, _owner)

    x = Scale(0, max(time_us, until_us), 370, WIDTH - 24)
    canvas.text(x.first, top - 11, "Each core's blocks, until they are stored", colour=MUTED)
    canvas.height = time_axis(canvas, x, top, top + height) + 6
    row_names(canvas, x.first - 6, top, lane, [f"core {core}" for core in range(cores)])
    for block in blocks:
        tip = f"core {block.core}: {block.rows} × {block.columns} at {block.row}, {block.column}"
        box = (x(block.start_us), top + block.core * lane, x(block.end_us) - x(block.start_us))
        canvas.rect(*box, lane, _owner([block])[1], stroke=PAPER, tip=tip)
    canvas.line([(x(time_us), top), (x(time_us), top + height)], INK, dashed=True)
    canvas.paragraph(MARGIN, top + height + 8, "The colour changes with each wave.", width=290)
    return canvas


def _hits(here: list[Block]) -> tuple[str, str]:
    hit = share(sum(block.hit_bytes for block in here), sum(block.loaded_bytes for block in here))
    return str(here[0].turn + 1), heat(1 - hit)


@with_warnings
def l2_hits(runs: Mapping[str, Run], shape: Shape, name: str = "c") -> Picture:
    """For each run, C with each block's wave, shaded by how much of its input missed L2."""
    if not runs:
        raise ValueError("l2_hits needs at least one run")
    canvas = Canvas(WIDTH, 0, "L2 hits by block order")
    panel, top = (WIDTH - MARGIN) / len(runs), canvas.top + 42
    width, height = min(panel - MARGIN, 480), 260
    for place, (label, run) in enumerate(runs.items()):
        left, metrics = MARGIN + place * panel, measure(run.launches[-1])
        canvas.text(left, top - 30, f"{label}: {metrics.time_us:.1f} µs", bold=True)
        facts = f"{metrics.l2_hit_rate:.0%} hits, {format_bytes(metrics.hbm_bytes)} of HBM traffic"
        canvas.text(left, top - 12, facts, colour=MUTED)
        _draw_grid(canvas, (left, top, width, height), shape, blocks_of(run, shape, name), _hits)
    key = {"all of a block's loads hit": heat(0), "half miss": heat(0.5), "all miss": heat(1)}
    y = canvas.legend(MARGIN, top + height + 8, key)
    caption = "A number is the wave in which a block of C is computed."
    canvas.height = canvas.paragraph(MARGIN, y + 2, caption) + 10
    return canvas
