"""UB as a grid of bank groups and banks, with the blocks that one repeat touches."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from npulab.machine import banks
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import Span
from npulab.profile.formats import format_number, plural
from npulab.runtime import Run
from npulab.views.canvas import Canvas
from npulab.views.diagrams.blocks import vector_records
from npulab.views.markup import with_warnings
from npulab.views.style import (
    BLUE,
    GREEN,
    MARGIN,
    MUTED,
    ORANGE,
    PANEL,
    RED,
    RULE,
    WIDTH,
)
from npulab.views.view import Picture

_LEFT = 120
_COLUMN_PX = (WIDTH - MARGIN - _LEFT) / banks.GROUPS
_CHIP_PX = 15
_COLOURS = {"src": BLUE, "src0": BLUE, "src1": GREEN, "dst": ORANGE}


@with_warnings
def grid(run: Run, op: str, repeat: int = 0, *, title: str = "") -> Picture:
    """The banks that one repeat of the run's last vector instruction `op` reads and writes.

    A column is a bank group, a cell a bank, and a chip one block of an operand.
    """
    record = vector_records(run, op)[-1]
    sources = [span for span in record.reads if span.layout is not None]
    assert record.writes[0].layout is not None
    repeats = len(record.writes[0].layout.blocks)
    if not 0 <= repeat < repeats:
        raise ValueError(f"{op} has {plural(repeats, 'repeat')}, so there is no repeat {repeat}")
    names = ["src"] if len(sources) == 1 else [f"src{n}" for n in range(len(sources))]
    spans = dict(zip(names, sources, strict=True)) | {"dst": record.writes[0]}
    blocks = {name: _blocks(span, repeat, name != "dst") for name, span in spans.items()}
    if len(sources) == 2 and np.array_equal(blocks["src0"], blocks["src1"]):
        blocks["src1"] = blocks["src1"][:0]  # one operand given twice is read once

    each = record.cycles / repeats
    cost = f"{format_number(each)} {'cycle' if each == 1 else 'cycles'} a repeat"
    canvas = Canvas(title=f"{title or op}: {cost}")
    clashes = _read_write_clashes([blocks[name] for name in names], blocks["dst"])
    y = _banks(canvas, blocks, clashes, -(-run.device.ub_bytes // banks.TIER_BYTES))
    reads = [block for name in names for block in blocks[name].tolist()]
    for label, served in (("reads", reads), ("writes", blocks["dst"].tolist())):
        _queue_lengths(canvas, y, f"{label} a group", np.array(served, np.int64))
        y += 22
    legend = {f"{name} at {span.start:#x}": _COLOURS[name] for name, span in spans.items()}
    if clashes:
        legend["read and written at once"] = RED
    canvas.height = canvas.legend(_LEFT, y + 4, legend) + MARGIN - 4
    return canvas


def _blocks(span: Span, repeat: int, is_source: bool) -> banks.Blocks:
    """The numbers of the UB blocks that an operand needs for that repeat."""
    assert span.layout is not None
    rows = span.layout.blocks
    if repeat >= len(rows) or (repeat and is_source and span.layout.stands_still):
        return rows[0, :0]  # a source that stands still is read once
    return rows[repeat][rows[repeat] >= 0] + span.start // BLOCK_BYTES


def _read_write_clashes(reads: list[banks.Blocks], write: banks.Blocks) -> set[int]:
    """The banks that are both read and written, unless the hardware hides that."""
    rows = [blocks[None] for blocks in reads if blocks.size]
    if banks.access_cycles(rows, write[None], 1) == banks.access_cycles(rows, write[None], 0):
        return set()
    return set(np.intersect1d(banks.bank_of(np.hstack(rows)), banks.bank_of(write)).tolist())


def _banks(canvas: Canvas, blocks: dict[str, banks.Blocks], clashes: set[int], tiers: int) -> float:
    """The grid itself. Returns the y under it."""
    held: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
    for name, numbers in blocks.items():
        for block, bank in zip(numbers.tolist(), banks.bank_of(numbers).tolist(), strict=True):
            held[bank].append((name, block))
    y = canvas.top + 20
    canvas.text(MARGIN, y - 11, "bank group", colour=MUTED)
    for group in range(banks.GROUPS):
        x = _LEFT + (group + 0.5) * _COLUMN_PX
        canvas.text(x, y - 11, str(group), colour=MUTED, anchor="middle")
    for tier in range(tiers):
        row = range(tier * banks.GROUPS, (tier + 1) * banks.GROUPS)
        height = 6 + _CHIP_PX * max(2, *(len(held[bank]) for bank in row))
        label = f"banks {row[0]} to {row[-1]}\nfrom {tier * banks.TIER_BYTES:#x}"
        canvas.remark(MARGIN, y + height / 2, label)
        for group, bank in enumerate(row):
            x = _LEFT + group * _COLUMN_PX
            ground = RED if bank in clashes else PANEL
            canvas.rect(x, y, _COLUMN_PX, height, ground, stroke=RULE, tip=f"bank {bank}")
            for place, (name, block) in enumerate(held[bank]):
                chip = (x + 3, y + 3.5 + _CHIP_PX * place, _COLUMN_PX - 6, _CHIP_PX - 1)
                tip = f"{name}: the block at {block * BLOCK_BYTES:#x}, in bank {bank}"
                canvas.cell(chip, name, _COLOURS[name], 10, radius=2, tip=tip)
        y += height
    return y + 4


def _queue_lengths(canvas: Canvas, y: float, label: str, blocks: banks.Blocks) -> None:
    """How many of the blocks each group has to serve; red where they have to take turns."""
    canvas.text(MARGIN, y + 10, label, colour=MUTED)
    for group, count in sorted(Counter(banks.group_of(blocks).tolist()).items()):
        box = (_LEFT + group * _COLUMN_PX + 3, y + 1, _COLUMN_PX - 6, 18)
        canvas.cell(box, str(count), RED if count > 1 else "none", 12, radius=2)
