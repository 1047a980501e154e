"""Softmax, RMSNorm and LayerNorm, over the last axis. Their arithmetic is in float32."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from npulab import ops
from npulab.library.rows import Group, Tile, groups
from npulab.library.scratch import check_floats, convert, one_call
from npulab.library.tilings import LayerNormTiling, RmsNormTiling, SoftMaxTiling
from npulab.ops import LocalTensor as Tensor
from npulab.ops.scalars import Int, Number
from npulab.runtime.core import current_core


@dataclass
class SoftMaxShapeInfo:
    """Rows and columns as they lie in UB, and then without their padding."""

    src_m: Int = 0
    src_k: Int = 0
    ori_src_m: Int = 0
    ori_src_k: Int = 0


def _shape(src: Tensor, tiling: Any, given: SoftMaxShapeInfo | None, nz: bool) -> tuple[Int, ...]:
    """The shape that was given, or else the tensor's own, or else the tiling's."""
    if nz:
        current_core().refuse("npulab does not model softmax in the NZ format.")
    if given is not None and given.src_m:
        return given.src_m, given.src_k, given.ori_src_k or given.src_k
    if (info := src.get_shape_info()).padded:
        return math.prod(info.padded[:-1]), info.padded[-1], info.original[-1]
    current_core().expect("softmax without a shape", "tiling", tiling, SoftMaxTiling)
    return tiling.src_m, tiling.src_k, tiling.src_k


def _exponentials(group: Group, y: Tile, x: Tile, largest: Tensor, total: Tensor) -> None:
    group.do(ops.sub, y, x, group.spread(largest))
    group.exp(y)
    group.reduce("sum", total, y)


@one_call
def softmax(
    dst: Tensor,
    sum: Tensor | None,
    max: Tensor | None,
    src: Tensor,
    tiling: SoftMaxTiling | None = None,
    temp_buffer: Tensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape: SoftMaxShapeInfo | None = None,
) -> None:
    """dst = e ** (src - max) / sum. `sum` and `max` get a whole block of 32 B for each row."""
    check_floats("softmax", dst, src)
    for group in groups("softmax", src, _shape(src, tiling, shape, data_format_nz), temp_buffer):
        x, y, largest, total = group.load(src), group.result(dst), group.a, group.b
        group.reduce("max", largest, x)
        _exponentials(group, y, x, largest, total)
        group.do(ops.div, y, y, group.spread(total))
        group.store(dst)
        for tensor, column in ((sum, total), (max, largest)):
            if tensor is not None:
                group.store_blocks(tensor, column)


@one_call
def softmax_flash_v2(
    dst: Tensor,
    exp_sum: Tensor,
    max: Tensor,
    src: Tensor,
    exp_max: Tensor,
    in_exp_sum: Tensor,
    in_max: Tensor,
    tiling: SoftMaxTiling | None = None,
    shape: SoftMaxShapeInfo | None = None,
    temp_buffer: Tensor | None = None,
    *,
    is_update: bool = False,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """One step of an online softmax: dst = e ** (src - max), not yet divided by exp_sum.

    With `is_update` the statistics go on from in_max and in_exp_sum, and exp_max gets the factor
    for all earlier results. Each statistic is a whole block of 32 B for each row.
    """
    op = "softmax_flash_v2"
    check_floats(op, dst, src)
    for group in groups(op, src, _shape(src, tiling, shape, data_format_nz), temp_buffer):
        x, y, n = group.load(src), group.result(dst), group.rows
        largest, total, old = group.reduce("max", group.a, x), group.b, group.c
        if is_update:
            ops.max(largest, largest, group.load_blocks(old, in_max), n)
        _exponentials(group, y, x, largest, total)
        group.store(dst)
        group.store_blocks(max, largest)
        if is_update:
            ops.sub(old, old, largest, n)
            ops.exp(old, old, n)
            group.store_blocks(exp_max, old)
            ops.mul(old, old, group.load_blocks(largest, in_exp_sum), n)
            ops.add(total, total, old, n)
        group.store_blocks(exp_sum, total)


def adjust_softmax_res(
    result: Tensor, max: Tensor, from_bits: Int, to: Number, shape: SoftMaxShapeInfo
) -> bool:
    """Fill each row whose maximum has these bits with `to`. True if there was one."""
    check_floats("adjust_softmax_res", result)
    size_bytes, found = max.dtype.size_bytes, False
    bits = max.reinterpret_cast(ops.uint16 if size_bytes == 2 else ops.uint32)
    for row in range(shape.src_m):
        if bits.get_value(row * 32 // size_bytes) == from_bits:
            ops.duplicate(result[row * shape.src_k :], to, shape.src_k)
            found = True
    return found


def _mean(group: Group, column: Tensor, tile: Tile) -> Tensor:
    ops.muls(column, group.reduce("sum", column, tile), 1 / group.columns, group.rows)
    return column


def _mean_square(group: Group, column: Tensor, tile: Tile) -> Tensor:
    group.do(ops.mul, group.spare, tile, tile)
    return _mean(group, column, group.spare)


def _scale(group: Group, y: Tile, x: Tile, square: Tensor, epsilon: Number, gamma: Tensor) -> None:
    """y = x / sqrt(square + epsilon) * gamma. Rsqrt would be too coarse."""
    ops.adds(square, square, epsilon, group.rows)
    ops.sqrt(square, square, group.rows)
    group.do(ops.div, y, x, group.spread(square))
    group.do(ops.mul, y, y, _weights(group, gamma))


def _weights(group: Group, row: Tensor) -> Tile:
    if row.dtype is ops.float32:
        return Tile(row, 0)
    convert(group.spare.tensor, row, group.columns)
    return Tile(group.spare.tensor, 0)


def _rows_of(op: str, tiling: Any, kind: type) -> tuple[int, int, int]:
    current_core().expect(op, "tiling", tiling, kind)
    rows = int(tiling.b_length) * int(tiling.s_length)
    return rows, tiling.h_length, tiling.original_h_length or tiling.h_length


@one_call
def rmsnorm(
    dst: Tensor,
    src: Tensor,
    gamma: Tensor,
    epsilon: Number,
    tiling: RmsNormTiling,
    temp_buffer: Tensor | None = None,
    basic_block: bool = False,
) -> None:
    """dst = src / sqrt(mean(src ** 2) + epsilon) * gamma, for b × s rows of h elements."""
    check_floats("rmsnorm", dst, src, gamma)
    for group in groups("rmsnorm", src, _rows_of("rmsnorm", tiling, RmsNormTiling), temp_buffer):
        x = group.load(src)
        _scale(group, group.result(dst), x, _mean_square(group, group.a, x), epsilon, gamma)
        group.store(dst)


@one_call
def layernorm(
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: Number,
    tiling: LayerNormTiling,
    temp_buffer: Tensor | None = None,
) -> None:
    """dst = (src - mean) / sqrt(variance + epsilon) * gamma + beta, for b × s rows of h."""
    op = "layernorm"
    check_floats(op, dst, mean, variance, src, gamma, beta)
    for group in groups(op, src, _rows_of(op, tiling, LayerNormTiling), temp_buffer):
        x, y = group.load(src), group.result(dst)
        group.store_column(mean, _mean(group, group.a, x))
        group.do(ops.sub, y, x, group.spread(group.a))
        group.store_column(variance, _mean_square(group, group.b, y))
        _scale(group, y, y, group.b, epsilon, gamma)
        group.do(ops.add, y, y, _weights(group, beta))
        group.store(dst)
