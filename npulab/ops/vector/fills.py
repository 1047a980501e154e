"""Instructions that fill or copy lanes, and compute nothing."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.params import (
    BrcbRepeatParams,
    CopyRepeatParams,
)
from npulab.ops.scalars import Int, Number
from npulab.ops.vector.masks import Lanes, Mask, MaskRegister, count_or_mask, masked_lanes
from npulab.ops.vector.vector_unit import (
    MOVABLE,
    NUMBERS,
    VectorOp,
    scalar_operand,
    store,
)


def duplicate(
    dst: LocalTensor,
    scalar: Number,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    dst_block_stride: Int = 1,
    dst_repeat_stride: Int = 8,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Fill `count` elements with a scalar, or the lanes of a mask in each of `repeat_times`."""
    unit, strides = VectorOp("duplicate", (dst,), MOVABLE), None
    unit.core.given(unit.op, scalar)
    if repeat_times is not None:
        block = unit.field("dst_block_stride", dst_block_stride, 16)
        strides = ((block, unit.field("dst_repeat_stride", dst_repeat_stride, 8)),)
    count = count_or_mask(unit.op, count, mask, repeat_times, dst_block_stride, dst_repeat_stride)
    if unit.shape(count, repeat_times, strides, is_set_mask) and unit.run(1):
        store(unit.operands[0], scalar_operand(unit.op, scalar, dst.dtype), None)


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
    unit, strides = VectorOp("create_vec_index", (dst,), NUMBERS), None
    if repeat_times is not None:
        block = unit.field("dst_blk_stride", dst_blk_stride, 16)
        strides = ((block, unit.field("dst_rep_stride", dst_rep_stride, 8)),)
    count = count_or_mask(unit.op, count, mask, repeat_times, dst_blk_stride, dst_rep_stride)
    if unit.shape(count, repeat_times, strides) and unit.run(1):
        first = scalar_operand(unit.op, first_value, dst.dtype).item()
        values = first + np.flatnonzero(unit.operands[0][1].active)
        store(unit.operands[0], values.astype(dst.dtype.numpy), None)


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: Int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """Move lanes within UB. In counter mode the mask is the length of each repeat."""
    unit, params = VectorOp("copy", (dst, src), MOVABLE), repeat_params
    unit.core.expect(unit.op, "repeat_params", params, CopyRepeatParams)
    target = unit.fields(params, dst_stride=16, dst_repeat_size=12)
    source = unit.fields(params, src_stride=16, src_repeat_size=12)
    if unit.core.state[MaskRegister].counter_site is None:
        unit.shape(mask, repeat_time, (target, source), is_set_mask)
    else:
        length = masked_lanes(unit.op, mask, 1, 1, is_set_mask).total
        total = unit.field("repeat_time", repeat_time, 8) * length
        unit.lay_out(Lanes.counted(total, length or 1), unit.tensors, (target, source))
    if unit.operands:
        unit.move(-(-unit.lanes.width * dst.dtype.size_bytes // REPEAT_BYTES))


@lru_cache(maxsize=32)
def _broadcast_source(repeats: int, size_bytes: int) -> Layout:
    offsets = np.arange(repeats * 8).repeat(BLOCK_BYTES // size_bytes).reshape(repeats, -1)
    return Layout(offsets, np.ones(offsets.shape, np.bool_), size_bytes)


def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: Int, repeat_params: BrcbRepeatParams
) -> None:
    """In each repeat, spread 8 consecutive elements over 8 blocks: one value fills one block."""
    unit = VectorOp("brcb", (dst, src0), MOVABLE)
    unit.core.expect(unit.op, "repeat_params", repeat_params, BrcbRepeatParams)
    repeats, size = unit.field("repeat_times", repeat_times, 8), dst.dtype.size_bytes
    width = REPEAT_BYTES // size
    unit.core.state[MaskRegister].reset()
    strides = unit.fields(repeat_params, dst_blk_stride=16, dst_rep_stride=16)
    if unit.lay_out(Lanes.counted(repeats * width, width), [dst], [strides]):
        if not strides[0]:
            message = "brcb has a destination block stride of 0, which is undefined."
            unit.core.report("parameter", message)
        unit.operands.append((src0, _broadcast_source(repeats, size)))
        unit.move()
