"""Instructions that pick elements or blocks out of UB, and the one that makes their indices."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.machine.trace import WORK, Record, S, Span, V
from npulab.ops.dtypes import DataType, uint8, uint16, uint32, uint64
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.scalars import Int, Number, Scalar, Skipped
from npulab.ops.vector import masks, vector_unit
from npulab.ops.vector.forms import MOVABLE, NUMBERS, scalar_operand
from npulab.ops.vector.masks import Lanes, Mask
from npulab.runtime.core import Core, current_core

Addresses = NDArray[np.intp]
# From the vendor's table of theoretical throughput; docs/library.md has the source.
GATHER_ELEMENTS_PER_CYCLE = 5
GATHERB_CYCLES_PER_REPEAT = 3
GATHER_MASK_CYCLES_PER_REPEAT = 2
# The built-in patterns of gather_mask: of every so many elements, which one is kept.
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


@dataclass
class GatherRepeatParams:
    dst_blk_stride: Int = 1
    dst_rep_stride: Int = 8


@dataclass
class GatherMaskParams:
    src0_block_stride: Int = 1
    repeat_times: Int = 1
    src0_repeat_stride: Int = 0
    src1_repeat_stride: Int = 0


class GatherMaskMode(IntEnum):
    DEFAULT = 0


def move_bytes(core: Core, record: Record, to: Addresses, source: Addresses, size: int) -> None:
    """Move pieces of `size` bytes within UB. What was never written stays so."""
    memory = core.memory("UB")
    for span in record.reads:
        if not memory.is_written(span.start, span.stop):
            core.note_taint(record, span)
    for plane in (memory.data, memory.taint):
        pieces = plane.view(f"V{size}")
        pieces[to // size] = pieces[source // size]


def refuse_overlap(core: Core, op: str, dst: Span, sources: Any) -> None:
    if any(src.start < dst.stop and dst.start < src.stop for src in sources):
        core.report("overlap", f"{op} cannot work in place. Write the result to another buffer.")


def _follow(
    core: Core, op: str, src: LocalTensor, table: vector_unit.Operand, base: int, grain: int
) -> tuple[Span, Addresses]:
    """The bytes that a table of offsets reaches, and the address that each entry names."""
    if not core.compute:  # the offsets are unknown, so it may be any of them
        return src.span(core, op, src.get_length()), np.zeros(0, np.intp)
    table[0].require_written(
        core, f"{op} takes its offsets from", vector_unit.taint_of(table)[table[1].index], 4
    )
    offsets = vector_unit.read(core, table).astype(np.intp) + base
    if (odd := np.flatnonzero(offsets % grain)).size:
        core.fail(
            "misaligned",
            f"{op} has the offset {offsets[odd[0]]:,} at index {odd[0]:,}, which is no multiple "
            f"of {grain}. Offsets count bytes, so multiply an index by {grain}.",
        )
    whole = src.span(core, op, int(offsets.max()) + grain)
    span = Span(whole.space, src.address + int(offsets.min()), whole.stop)
    return span, src.address + offsets


def _pick(
    op: str, dst: vector_unit.Operand, src: LocalTensor, table: Any, base: int, cycles: float
) -> None:
    core, (target, layout) = current_core(), dst
    size = BLOCK_BYTES if op == "gatherb" else layout.size_bytes
    table_span = table[0].span(core, op, table[1].extent_bytes, layout=table[1])
    read, addresses = _follow(core, op, src, table, base, size)
    written = target.span(core, op, layout.extent_bytes, layout=layout)
    record = core.record(WORK, V, op, cycles, (read, table_span), (written,))
    if core.compute:
        if len(layout.grid) > 1 or read.start != written.start:  # one repeat may work in place
            refuse_overlap(core, op, written, [read])
        to = target.address + layout.offsets[:: size // layout.size_bytes] * layout.size_bytes
        move_bytes(core, record, to, addresses, size)


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: Int,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    dst_rep_stride: Int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[i] = the element that lies src_base + src_offset[i] bytes into src."""
    core, op, strides = current_core(), "gather", None
    vector_unit.check_types(core, op, (dst, src), MOVABLE)
    vector_unit.check_types(core, op, (src_offset,), (uint32,))
    if repeat_times is not None:
        strides = ((1, core.field(op, "dst_rep_stride", dst_rep_stride, 16)),)
    count = mask if count is None else count
    lanes, operands = vector_unit.shape(core, op, (dst,), count, repeat_times, strides, True)
    if operands:
        table = (src_offset, masks.strided(lanes, 4))
        base = core.field(op, "src_base", src_base, 32)
        _pick(op, operands[0], src, table, base, lanes.total / GATHER_ELEMENTS_PER_CYCLE)


def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: Int,
    repeat_params: GatherRepeatParams,
) -> None:
    """In each repeat, fetch the 8 blocks of 32 B that lie at the next 8 byte offsets."""
    core, op = current_core(), "gatherb"
    vector_unit.check_types(core, op, (dst, src0), (uint16, uint32))
    vector_unit.check_types(core, op, (offset,), (uint32,))
    core.expect(op, "repeat_params", repeat_params, GatherRepeatParams)
    block = core.field(op, "dst_blk_stride", repeat_params.dst_blk_stride, 8)
    repeat = core.field(op, "dst_rep_stride", repeat_params.dst_rep_stride, 8)
    if repeats := core.field(op, "repeat_times", repeat_times, 8):
        width = REPEAT_BYTES // dst.dtype.size_bytes
        lanes = Lanes.counted(repeats * width, width)
        [target] = vector_unit.lay_out(core, op, lanes, [(dst, block, repeat)])
        table = (offset, masks.packed(repeats, 8, 4, 8))
        _pick(op, target, src0, table, 0, repeats * GATHERB_CYCLES_PER_REPEAT)


class _Kept:
    count: int | None = 0  # by the last gather_mask; None if a timing-only run skipped the pattern


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | Int,
    reduce_mode: bool,
    mask: Int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> None:
    """Pack the elements whose bit is 1 at the start of dst.

    The bits are a tensor's, or a pattern: 1 and 2 keep one of each pair, 3 to 6 one of each four,
    and 7 all. A repeat looks at 256 B, or with `reduce_mode` at `mask` elements.
    """
    core, op = current_core(), "gather_mask"
    vector_unit.check_types(core, op, (dst, src0), MOVABLE)
    core.expect(op, "params", params, GatherMaskParams)
    size, repeats = dst.dtype.size_bytes, core.field(op, "repeat_times", params.repeat_times, 16)
    length = core.field(op, "mask", mask, 32) if reduce_mode else REPEAT_BYTES // size
    masks.set_mask_norm()  # it leaves the mask in normal mode, whatever it found
    core.state[_Kept].count = 0
    if not repeats or not length:
        return
    block = core.field(op, "src0_block_stride", params.src0_block_stride, 8)
    repeat = core.field(op, "src0_repeat_stride", params.src0_repeat_stride, 16)
    per_block = BLOCK_BYTES // size
    last_block = (repeats - 1) * repeat + (length - 1) // per_block * block
    src0.span(core, op, last_block * BLOCK_BYTES + 1)  # refuse before building a huge layout
    lane = np.arange(length)
    within = lane // per_block * block * per_block + lane % per_block
    offsets = np.arange(repeats)[:, None] * repeat * per_block + within
    keep, reads = _kept(core, src1_pattern, src0.dtype, params, offsets.shape)
    source = Layout(offsets, np.ones(offsets.shape, np.bool_), size)
    reads = (src0.span(core, op, source.extent_bytes, layout=source), *reads)
    count = min(offsets.size, dst.get_size()) if keep is None else int(keep.sum())
    writes = (dst.span(core, op, count * size),) if count else ()
    cycles = repeats * -(-length * size // REPEAT_BYTES) * GATHER_MASK_CYCLES_PER_REPEAT
    record = core.record(WORK, V, op, cycles, reads, writes)
    core.state[_Kept].count = None if keep is None else count
    if core.compute:
        to = dst.address + np.arange(count) * size
        move_bytes(core, record, to, src0.address + offsets[keep] * size, size)


def _kept(
    core: Core, pattern: Any, dtype: DataType, params: GatherMaskParams, shape: tuple[int, ...]
) -> tuple[Any, tuple[Span, ...]]:
    """Which lanes of each repeat gather_mask keeps, and what it reads to know that."""
    op, (repeats, length) = "gather_mask", shape
    if not isinstance(pattern, LocalTensor):
        if (number := core.field(op, "src1_pattern", pattern, 8)) not in _PATTERNS:
            core.fail("parameter", f"{op} has patterns 1 to 7, not {number}.")
        period, phase = _PATTERNS[number]
        return np.tile(np.arange(length) % period == phase, (repeats, 1)), ()
    vector_unit.check_types(core, op, (pattern,), (uint16 if dtype.size_bytes == 2 else uint32,))
    pitch = core.field(op, "src1_repeat_stride", params.src1_repeat_stride, 8) * BLOCK_BYTES
    bits, bursts = pattern.reinterpret_cast(uint8), (repeats, -(-length // 8), pitch)
    span = bits.bursts(core, op, *bursts)
    if not core.compute:
        return None, (span,)
    keep, unknown = (np.unpackbits(plane, 1, length, "little") for plane in bits.rows(*bursts))
    unknown = np.packbits(unknown, 1, "little")  # without the bits past the last lane
    bits.require_written(core, f"{op} takes its pattern from", unknown, pitch)
    return keep.astype(bool), (span,)


def get_gather_mask_remain_count() -> Scalar:
    """How many elements the last gather_mask kept. The scalar unit waits for it."""
    core = current_core()
    core.order(V, S, "gather_mask")
    count = core.state[_Kept].count
    return Skipped(uint64) if count is None else Scalar(count, uint64)


def create_vec_index(
    dst: LocalTensor,
    first_value: Number,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    dst_blk_stride: Int = 1,
    dst_rep_stride: Int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """Write first_value, first_value + 1, and so on."""
    core, op, strides = current_core(), "create_vec_index", None
    vector_unit.check_types(core, op, (dst,), NUMBERS)
    if repeat_times is not None:
        block = core.field(op, "dst_blk_stride", dst_blk_stride, 16)
        strides = ((block, core.field(op, "dst_rep_stride", dst_rep_stride, 8)),)
    count = mask if count is None else count
    _, operands = vector_unit.shape(core, op, (dst,), count, repeat_times, strides, True)
    if operands:
        vector_unit.issue(core, op, operands, 1)
        if core.compute:
            first = scalar_operand(core, op, first_value, dst.dtype).item()
            values = first + np.flatnonzero(operands[0][1].active)
            vector_unit.store(operands[0], values.astype(dst.dtype.numpy), None)
