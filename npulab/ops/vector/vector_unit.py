"""The path that every vector instruction takes: checks, cost, record, arithmetic and taint."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine import banks
from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.machine.races import shared_bytes
from npulab.machine.trace import NO_DETAIL, WORK, Detail, Record, Span, V
from npulab.ops import numerics
from npulab.ops.dtypes import DataType, uint16, uint32
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.params import BinaryRepeatParams, UnaryRepeatParams
from npulab.ops.vector.masks import Lanes, counted_lanes, masked_lanes, strided
from npulab.runtime.core import Core

Operand = tuple[LocalTensor, Layout]
Taint = NDArray[np.uint8]  # a row of bytes for each element
_BIT_FOR_BIT: tuple[Any, ...] = (np.copy, np.invert, np.bitwise_and, np.bitwise_or)
_TYPE_MENDS = {
    "transpose": "A cast would lose bits: for 32-bit elements use trans_data_to_5hd or gather.",
    "compare_scalar": "Give dst the type uint8, and the sources a float type.",
}


def check_types(
    core: Core, op: str, tensors: Sequence[LocalTensor], allowed: Sequence[DataType] = ()
) -> None:
    """Operands must be tensors in UB and, if types are given, all of one of those types."""
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            mend = " Copy it into UB first." if hasattr(tensor, "argument") else ""
            core.fail(
                "parameter", f"{op} works on LocalTensors, not on {type(tensor).__name__}.{mend}"
            )
        if tensor.where != "UB":
            core.fail("parameter", f"{op} works in UB, not in {tensor.where}.")
        if allowed and (tensor.dtype is not tensors[0].dtype or tensor.dtype not in allowed):
            given = " and ".join(
                dict.fromkeys(str(getattr(each, "dtype", "?")) for each in tensors)
            )
            core.fail(
                "parameter",
                f"{op} is given {given}, but takes operands of one type out of "
                f"{', '.join(map(str, allowed))}. {_TYPE_MENDS.get(op, 'Use cast first.')}",
            )


def shape(
    core: Core,
    op: str,
    tensors: Sequence[LocalTensor],
    count: Any,
    repeat_times: Any,
    params: Any,
    is_set_mask: bool,
) -> tuple[Lanes, list[Operand]]:
    """Lay out operands, destination first, by a count or by a mask, repeats and strides."""
    sizes = [tensor.dtype.size_bytes for tensor in tensors]
    width = REPEAT_BYTES // max(sizes)
    if params is None and (repeat_times is None or isinstance(repeat_times, bool)):
        lanes = counted_lanes(core, op, count, width, is_set_mask and repeat_times is not False)
        return lanes, lay_out(core, op, lanes, [(tensor, 1, None) for tensor in tensors])
    lanes = masked_lanes(core, op, count, repeat_times, width, is_set_mask)
    if not isinstance(params, tuple):
        params = strides_of(core, op, params, binary=len(tensors) == 3)
    if params[0][0] == 0 and lanes.bits >> BLOCK_BYTES // sizes[0]:
        core.report("parameter", f"{op} has a destination block stride of 0, which is undefined.")
    return lanes, lay_out(
        core, op, lanes, [(t, b, r) for t, (b, r) in zip(tensors, params, strict=True)]
    )


def strides_of(core: Core, op: str, params: Any, binary: bool) -> tuple[tuple[int, int], ...]:
    """The block and repeat stride of each operand, destination first."""
    core.expect(op, "repeat_params", params, BinaryRepeatParams if binary else UnaryRepeatParams)
    mend = "Strides count 32 B blocks; for a longer one, issue an instruction for each row."
    return tuple(
        (
            core.field(op, block, getattr(params, block), 8 if binary else 16, mend),
            core.field(op, repeat, getattr(params, repeat), 8, mend),
        )
        for name in (("dst", "src0", "src1") if binary else ("dst", "src"))
        for block, repeat in [(f"{name}_blk_stride", f"{name}_rep_stride")]
    )


def lay_out(
    core: Core, op: str, lanes: Lanes, strides: Sequence[tuple[LocalTensor, int, int | None]]
) -> list[Operand]:
    """Empty if no lane is active: such an instruction does nothing."""
    if not lanes.total:
        return []
    operands = []
    for tensor, block, repeat in strides:
        size = tensor.dtype.size_bytes
        farthest = (lanes.repeats - 1) * (
            lanes.width * size if repeat is None else repeat * BLOCK_BYTES
        )
        if farthest > core.device.ub_bytes:  # refuse before building a huge layout
            tensor.span(core, op, lanes.total * size if repeat is None else farthest + size)
        operands.append((tensor, strided(lanes, size, block, repeat)))
    return operands


def issue(
    core: Core,
    op: str,
    operands: Sequence[Operand],
    cycles_per_repeat: float,
    grains: Sequence[int] = (),
    extra_cycles: float = 0,
    also_reads: tuple[Span, ...] = (),
    also_writes: tuple[Span, ...] = (),
) -> Record:
    """Check and record an instruction. Operands start on 32 B unless `grains` says otherwise."""
    cycles, reads, writes, detail = priced(core, op, operands, cycles_per_repeat, grains)
    reads, writes = reads + also_reads, writes + also_writes
    if "reduce" in op:
        detail = detail._replace(reduces=True)
    return core.record(WORK, V, op, cycles + extra_cycles, reads, writes, detail)


def priced(
    core: Core,
    op: str,
    operands: Sequence[Operand],
    cycles_per_repeat: float,
    grains: Sequence[int] = (),
) -> tuple[float, tuple[Span, ...], tuple[Span, ...], Detail]:
    """The checked operands' cycles, reads, writes and detail."""
    spans, places = [], []
    for n, (tensor, layout) in enumerate(operands):
        grain_bytes = grains[n] if n < len(grains) else BLOCK_BYTES
        span = tensor.span(core, op, layout.extent_bytes, grain_bytes, layout)
        spans.append(span)
        if n < 2 or operands[n - 1][1] is not layout or spans[n - 1].start != span.start:
            start = span.start - span.start % BLOCK_BYTES
            if start // banks.TIER_BYTES == (span.stop - 1) // banks.TIER_BYTES:
                start -= start % banks.TIER_BYTES // banks.ROW_BYTES * banks.ROW_BYTES  # same banks
            places.append((start // BLOCK_BYTES, layout))
    cycles, lost = _cost(tuple(places), cycles_per_repeat, core.device.read_write_conflict_cycles)
    detail = Detail(conflict_cycles=lost) if lost else NO_DETAIL
    return cycles, tuple(spans[1:]), (spans[0],), detail


@lru_cache(maxsize=256)
def _cost(
    places: tuple[tuple[int, Layout], ...], cycles_per_repeat: float, read_write_cycles: float
) -> tuple[float, float]:
    """All cycles of an instruction's repeats, and how many of them conflicts cause."""
    repeats = max(len(layout.blocks) for _, layout in places)
    touched = []
    for n, (first, layout) in enumerate(places):
        blocks = np.full((repeats, layout.blocks.shape[1]), -1)
        rows = 1 if n and layout.stands_still else len(layout.blocks)  # such a source is read once
        blocks[:rows] = np.where(layout.blocks >= 0, layout.blocks + first, -1)[:rows]
        touched.append(blocks)
    each = np.maximum(
        banks.access_cycles(touched[1:], touched[0], read_write_cycles), cycles_per_repeat
    )
    return float(each.sum()), float(each.sum() - repeats * cycles_per_repeat)


def read(core: Core, operand: Operand, index: Any = None) -> Values:
    tensor, layout = operand
    values = tensor.elements(layout.extent)[layout.index if index is None else index]
    return numerics.flush(values, tensor.dtype) if core.device.denormals_are_zero else values


def taint_of(operand: Operand) -> Taint:
    """A view of the taint of every element in the operand's extent."""
    tensor, layout = operand
    taint = tensor.region.memory.taint[tensor.address : tensor.address + layout.extent_bytes]
    return taint.reshape(-1, layout.size_bytes)


def tainted_lanes(core: Core, record: Record, sources: Sequence[Operand]) -> list[Any] | None:
    """For each source, which of its lanes hold never-written data. None if all are clean."""
    memory = core.memory("UB")
    for span in record.reads:
        if not memory.is_written(span.start, span.stop):
            break
    else:
        return None
    for span in record.reads:
        core.note_taint(record, span)
    return [taint_of(source)[source[1].index].any(axis=1) for source in sources]


def write(
    core: Core,
    op: str,
    dst: Operand,
    result: Values,
    sources: Sequence[Values],
    tainted: Any,
    index: Any = None,
) -> None:
    """Store a result of arithmetic, under the device's modes and with a warning of overflow."""
    tensor = dst[0]
    if numerics.has_modes(core.device):
        result = numerics.apply_modes(core.device, result, tensor.dtype)
    if core.float_trouble:
        result = numerics.check_overflow(
            core, op, result, tensor.dtype, sources, tainted is None or ~tainted
        )
    store(dst, result, tainted, index)


def store(dst: Operand, result: Values, tainted: Any, index: Any = None) -> None:
    """`tainted` is None, or marks the elements that were made from never-written data."""
    tensor, layout = dst
    index = layout.index if index is None else index
    tensor.elements(layout.extent)[index] = result
    if tainted is not None:
        taint_of(dst)[index] = (tainted * np.uint8(0xFF))[:, None]
    elif not tensor.region.memory.is_written(tensor.address, tensor.address + layout.extent_bytes):
        taint_of(dst)[index] = 0


def move(core: Core, op: str, operands: Sequence[Operand], cycles_per_repeat: float = 1) -> None:
    """Run an instruction that only moves lanes, bit for bit whatever the float modes."""
    raw = [
        (t.reinterpret_cast(uint16 if t.dtype.size_bytes == 2 else uint32), layout)
        for t, layout in operands
    ]
    elementwise(core, op, np.copy, raw, cycles_per_repeat)


def elementwise(
    core: Core,
    op: str,
    function: Callable[..., Values],
    operands: Sequence[Operand],
    cycles_per_repeat: float,
    may_accumulate: bool = False,
) -> None:
    """Run an instruction whose every result depends on the same lane of its sources alone."""
    if not operands:
        return
    record = issue(core, op, operands, cycles_per_repeat)
    in_sequence = check_overlap(core, op, record, operands, may_accumulate)
    if core.compute:
        compute(core, op, function, operands, record, in_sequence)


def compute(
    core: Core,
    op: str,
    function: Callable[..., Values],
    operands: Sequence[Operand],
    record: Record,
    in_sequence: bool,
) -> None:
    dst, *sources = operands
    tainted = tainted_lanes(core, record, sources)
    if not in_sequence:
        core.float_trouble = False
        values = [read(core, source) for source in sources]
        if tainted and function in _BIT_FOR_BIT:  # a compare's padding lanes share words with data
            bits = np.bitwise_or.reduce([taint_of(source)[source[1].index] for source in sources])
            store(dst, function(*values), None)
            taint_of(dst)[dst[1].index] = bits
            return
        write(core, op, dst, function(*values), values, tainted and np.logical_or.reduce(tainted))
        return
    for repeat in range(len(dst[1].grid)):  # later repeats read what earlier ones wrote
        core.float_trouble = False
        target, *rows = (layout.grid[repeat][layout.active[repeat]] for _, layout in operands)
        values = [read(core, source, row) for source, row in zip(sources, rows, strict=True)]
        marks = [taint_of(s)[row].any(axis=1) for s, row in zip(sources, rows, strict=True)]
        write(core, op, dst, function(*values), values, np.logical_or.reduce(marks), target)


def check_overlap(
    core: Core,
    op: str,
    record: Record,
    operands: Sequence[Operand],
    may_accumulate: bool = False,
    shrinks: bool = False,
) -> bool:
    """Report a forbidden overlap. True if a repeat reads what an earlier one wrote."""
    written, (dst, dst_layout) = record.writes[0], operands[0]
    dependent = False
    for n, (span, (src, layout)) in enumerate(zip(record.reads, operands[1:], strict=False)):
        if span.stop <= written.start or written.stop <= span.start:
            continue
        if span.start == written.start and layout is dst_layout and not layout.revisits:
            continue
        if not shared_bytes(span, written).size:
            continue
        across, partly = _overlap(dst_layout, layout, span.start - written.start)
        dependent |= across
        # A narrower result may start where its source does, and a wider one may end there.
        growth = dst_layout.size_bytes - layout.size_bytes
        trails = (
            shrinks
            or (growth < 0 and written.start <= span.start)
            or (
                growth > 0
                and op != "axpy"  # which reads its wider operand too
                and written.stop <= span.stop
                and written.start < span.start
            )
        )
        accumulates = may_accumulate and n == 1 and (layout.stands_still or dst_layout.stands_still)
        if (across and not accumulates) or (partly and not trails):
            core.report(
                "overlap", _overlap_message(op, written, span, dst, src, across, may_accumulate)
            )
    return dependent


@lru_cache(maxsize=64)
def _overlap(dst: Layout, src: Layout, shift_bytes: int) -> tuple[bool, bool]:
    """Does a repeat write what a later one reads? Does one write part of what it reads?"""

    def touched(layout: Layout, repeat: int, shift: int) -> set[int]:
        if repeat >= len(layout.grid):
            return set()
        starts = layout.grid[repeat][layout.active[repeat]] * layout.size_bytes + shift
        return set((starts[:, None] + np.arange(layout.size_bytes)).ravel().tolist())

    across = partly = False
    earlier: set[int] = set()
    for repeat in range(len(src.grid)):
        writes, reads = touched(dst, repeat, 0), touched(src, repeat, shift_bytes)
        across |= not earlier.isdisjoint(reads)
        partly |= writes != reads and not writes.isdisjoint(reads)
        earlier |= writes
    return across, partly


def _overlap_message(
    op: str,
    written: Span,
    span: Span,
    dst: LocalTensor,
    src: LocalTensor,
    across: bool,
    may_accumulate: bool,
) -> str:
    rule = (
        "An earlier repeat overwrites what a later one reads"
        if across
        else "Within a repeat they must coincide fully or not at all"
    )
    mend = "Write the result to another buffer"
    if may_accumulate and across:
        mend += ", or to accumulate, pass the running total as src1 with a repeat stride of 0"
    return (
        f"{op} writes {dst.dtype} to UB bytes {written.start:,} to {written.stop - 1:,} of "
        f"{dst.region.buffer.name} and reads {src.dtype} from bytes {span.start:,} to "
        f"{span.stop - 1:,}. {rule}. {mend}."
    )
