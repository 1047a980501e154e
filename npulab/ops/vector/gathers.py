"""Instructions that pick elements or blocks out of UB."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.trace import S, Span, V
from npulab.ops.dtypes import (
    DataType,
    uint8,
    uint16,
    uint32,
    uint64,
)
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.registers import Registers
from npulab.ops.scalars import Int, Scalar, Skipped
from npulab.ops.vector import masks
from npulab.ops.vector.masks import Lanes, Mask
from npulab.ops.vector.vector_unit import (
    MOVABLE,
    Addresses,
    Operand,
    VectorOp,
    check_types,
    taint_of,
)
from npulab.runtime.core import current_core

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


def _pick(unit: VectorOp, src: LocalTensor, table: Operand, base: int, cycles: float) -> None:
    """Fetch the pieces that a table of offsets names."""
    core, op, [(dst, layout)] = unit.core, unit.op, unit.operands
    size = BLOCK_BYTES if op == "gatherb" else layout.size_bytes
    table_span = table[0].span(op, table[1].extent_bytes, layout=table[1])
    offsets = _offsets(unit, table, base, size) if core.compute else None
    if offsets is None:  # they are unknown, so it may read anything
        read = src.span(op, src.get_length())
    else:
        whole = src.span(op, int(offsets.max()) + size)
        read = Span(whole.space, src.address + int(offsets.min()), whole.stop)
    written = dst.span(op, layout.extent_bytes, layout=layout)
    unit.issue(cycles, (read, table_span), (written,))
    if offsets is not None:
        if len(layout.grid) > 1 or read.start != written.start:  # one repeat may work in place
            unit.refuse_overlap([read])
        to = dst.address + layout.offsets[:: size // layout.size_bytes] * layout.size_bytes
        unit.move_bytes(to, src.address + offsets, size)


def _offsets(unit: VectorOp, table: Operand, base: int, grain: int) -> Addresses:
    core, op = unit.core, unit.op
    taint = taint_of(table)[table[1].index]
    table[0].require_written(f"{op} takes its offsets from", taint, 4)
    offsets = unit.read(table).astype(np.intp) + base
    if (odd := np.flatnonzero(offsets % grain)).size:
        core.fail(
            "misaligned",
            f"{op} has the offset {offsets[odd[0]]:,} at index {odd[0]:,}, which is no multiple "
            f"of {grain}. Offsets count bytes, so multiply an index by {grain}.",
        )
    return offsets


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
    unit, strides = VectorOp("gather", (dst,)), None
    check_types(unit.op, (dst, src), MOVABLE)
    check_types(unit.op, (src_offset,), (uint32,))
    if repeat_times is not None:
        strides = ((1, unit.field("dst_rep_stride", dst_rep_stride, 16)),)
    count = masks.count_or_mask(unit.op, count, mask, repeat_times, dst_rep_stride)
    if unit.shape(count, repeat_times, strides):
        table = (src_offset, masks.strided(unit.lanes, 4))
        base = unit.field("src_base", src_base, 32)
        _pick(unit, src, table, base, unit.lanes.total / GATHER_ELEMENTS_PER_CYCLE)


def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: Int,
    repeat_params: GatherRepeatParams,
) -> None:
    """In each repeat, fetch the 8 blocks of 32 B that lie at the next 8 byte offsets."""
    unit = VectorOp("gatherb", (dst, src0), (uint16, uint32))
    check_types(unit.op, (offset,), (uint32,))
    unit.core.expect(unit.op, "repeat_params", repeat_params, GatherRepeatParams)
    block, repeat = unit.fields(repeat_params, dst_blk_stride=8, dst_rep_stride=8)
    unit.core.state[masks.MaskRegister].reset()
    repeats = unit.field("repeat_times", repeat_times, 8)
    width = REPEAT_BYTES // dst.dtype.size_bytes
    if unit.lay_out(Lanes.counted(repeats * width, width), [dst], [(block or 1, repeat)]):
        table = (offset, masks.packed(repeats, 8, 4, 8))
        _pick(unit, src0, table, 0, repeats * GATHERB_CYCLES_PER_REPEAT)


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
    unit = VectorOp(op, (dst, src0), MOVABLE)
    core.expect(op, "params", params, GatherMaskParams)
    size, repeats = dst.dtype.size_bytes, core.field(op, "repeat_times", params.repeat_times, 16)
    masks.set_mask_norm()  # it leaves normal mode, and its own mask as the register's bits
    register = core.state[masks.MaskRegister]
    register.bits, register.mask_site = core.field(op, "mask", mask, 32), None
    length = register.bits if reduce_mode else REPEAT_BYTES // size
    core.state[Registers].kept = 0
    if not repeats or not length:
        return
    block, repeat = unit.fields(params, src0_block_stride=8, src0_repeat_stride=16)
    per_block = BLOCK_BYTES // size
    last_block = (repeats - 1) * repeat + (length - 1) // per_block * block
    src0.span(op, last_block * BLOCK_BYTES + 1)  # refuse before building a huge layout
    keep, reads = _kept(src1_pattern, src0.dtype, params, (repeats, length))
    source = masks.strided(Lanes.counted(repeats * length, length), size, block, repeat)
    reads = (src0.span(op, source.extent_bytes, layout=source), *reads)
    count = min(repeats * length, dst.get_size()) if keep is None else int(keep.sum())
    writes = (dst.span(op, count * size),) if count else ()
    cycles = repeats * -(-length * size // REPEAT_BYTES) * GATHER_MASK_CYCLES_PER_REPEAT
    core.state[Registers].kept = None if keep is None else count
    if unit.issue(cycles, reads, writes):
        to = dst.address + np.arange(count) * size
        unit.move_bytes(to, src0.address + source.grid[keep] * size, size)


def _kept(pattern: Any, dtype: DataType, params: GatherMaskParams, shape: Any) -> tuple[Any, Any]:
    """Which lanes of each repeat gather_mask keeps, and what it reads to know that."""
    core, op, (repeats, length) = current_core(), "gather_mask", shape
    if not isinstance(pattern, LocalTensor):
        if (number := core.field(op, "src1_pattern", pattern, 8)) not in _PATTERNS:
            core.refuse(f"{op} has patterns 1 to 7, not {number}.")
        period, phase = _PATTERNS[number]
        return np.tile(np.arange(length) % period == phase, (repeats, 1)), ()
    check_types(op, (pattern,), (uint16 if dtype.size_bytes == 2 else uint32,))
    pitch = core.field(op, "src1_repeat_stride", params.src1_repeat_stride, 8) * BLOCK_BYTES
    bits, bursts = pattern.reinterpret_cast(uint8), (repeats, -(-length // 8), pitch)
    span = bits.bursts(op, *bursts)
    if not core.compute:
        return None, (span,)
    keep, unknown = (np.unpackbits(plane, 1, length, "little") for plane in bits.rows(*bursts))
    unknown = np.packbits(unknown, 1, "little")  # without the bits past the last lane
    bits.require_written(f"{op} takes its pattern from", unknown, pitch)
    return keep.astype(bool), (span,)


def get_gather_mask_remain_count() -> Scalar:
    """How many elements the last gather_mask kept. The scalar unit waits for it."""
    core = current_core()
    core.order(V, S, "gather_mask")
    count = core.state[Registers].kept
    return Skipped(uint64) if count is None else Scalar(count, uint64)
