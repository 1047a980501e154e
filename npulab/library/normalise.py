"""Softmax, RMSNorm and LayerNorm, over the last axis. Their arithmetic is in float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npulab import ops
from npulab.library.checks import Call
from npulab.library.row_groups import Group, Tile, groups
from npulab.library.scratch import convert
from npulab.library.tilings import LayerNormTiling, RmsNormTiling, SoftMaxTiling
from npulab.ops import LocalTensor as Tensor
from npulab.ops.naming import named
from npulab.ops.scalars import Int, Number
from npulab.ops.vector.vector_unit import check_types
from npulab.runtime.core import current_core


@dataclass
class SoftMaxShapeInfo:
    """Rows and columns as they lie in UB, and then without their padding."""

    src_m: Int = 0
    src_k: Int = 0
    ori_src_m: Int = 0
    ori_src_k: Int = 0


@dataclass
class SoftmaxConfig:
    """What the compiler may take for granted: that the tiling fits, and the true shape."""

    is_check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0


def _call(op: str, tensors: Any, temp: Any, tiling: Any, given: Any, **facts: Any) -> Call:
    """The shape is the one given, or else the source's own. A tiling of another is passed over."""
    core, config = current_core(), facts.pop("config", None) or SoftmaxConfig()
    check_types(op, tensors[-1:])
    core.expect(op, "tiling", tiling := tiling or SoftMaxTiling(), SoftMaxTiling)
    if facts.pop("nz", False):
        core.refuse(f"npulab does not model {op} with data_format_nz.")
    if given is not None and given.src_m and given.src_k:
        rows, pitch, *true = given.src_m, given.src_k, given.ori_src_m, given.ori_src_k
    elif (info := tensors[-1].get_shape_info()).padded:
        rows, pitch = math.prod(info.padded[:-1]), info.padded[-1]
        true = [math.prod(info.original[:-1]), info.original[-1]]
    else:
        core.refuse(f"{op} needs a SoftMaxShapeInfo, or a ShapeInfo on src. No tiling replaces it.")
    if config.ori_src_m and config.ori_src_k and [config.ori_src_m, config.ori_src_k] != true:
        core.refuse(f"{op} has a config whose ori_src_m and ori_src_k are not its shape, {true}.")
    is_trusted = op == "softmax_flash_v2" and not config.is_check_tiling
    if is_trusted or (tiling.src_m, tiling.src_k) == (rows, pitch):
        facts["tiling"] = tiling
    elif op.endswith("softmax"):  # a tiling that these two make leaves out the rows of padding
        rows = true[0]
    return Call(op, tensors, (rows, pitch, true[1]), temp, **facts)


def _exponentials(group: Group, y: Tile, x: Tile, largest: Tensor, total: Tensor) -> None:
    group.do(ops.sub, y, x, group.spread(largest))
    group.map(ops.exp, y)
    group.reduce("sum", total, y)


def _softmax(op: str, formula: str) -> Callable[..., None]:
    def function(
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
        config: SoftmaxConfig | None = None,
    ) -> None:
        facts = {"reuse": reuse_source and not sum, "basic_block": basic_block, "config": config}
        tensors = (dst, sum or False, max or False, src)
        with _call(op, tensors, temp_buffer, tiling, shape, nz=data_format_nz, **facts) as call:
            for group in groups(call):
                x, largest, total = group.load(src), group.a, group.b
                group.reduce("max", largest, x)
                _exponentials(group, y := group.result(dst, x), x, largest, total)
                group.do(ops.div, y, y, group.spread(total))
                if op == "log_softmax":
                    group.map(ops.ln, y)
                    group.map(lambda to, t, n: ops.muls(to, t, 1 / math.log(10), n), y)
                group.store(dst)
                for tensor, column in ((sum, total), (max, largest)):
                    if tensor is not None:
                        group.store_blocks(tensor, column)

    return named(function, op, f"dst = {formula}. `sum` and `max` get 32 B for each row.")


softmax = _softmax("softmax", "e ** (src - max) / sum")
log_softmax = _softmax("log_softmax", "the logarithm of softmax, to the base 10")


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
    config: SoftmaxConfig | None = None,
) -> None:
    """One step of an online softmax: dst = e ** (src - max), not yet divided by exp_sum.

    With `is_update` the statistics go on from in_max and in_exp_sum, and exp_max gets the factor
    for all earlier results. Each statistic is a whole block of 32 B for each row.
    """
    op, updates = "softmax_flash_v2", [exp_max, in_exp_sum, in_max] if is_update else [False] * 3
    check_types(op, (max,))
    tensors = [dst, exp_sum, max, *updates, src]
    facts = {"basic_block": basic_block, "stat_size": max.dtype.size_bytes, "config": config}
    with _call(op, tensors, temp_buffer, tiling, shape, nz=data_format_nz, **facts) as call:
        for group in groups(call):
            x, n = group.load(src), group.rows
            largest, total, old = group.reduce("max", group.a, x), group.b, group.c
            if is_update:
                ops.max(largest, largest, group.load_blocks(old, in_max), n)
            _exponentials(group, group.result(dst, x), x, largest, total)
            group.store(dst)
            group.store_blocks(max, largest)
            if is_update:
                ops.sub(old, old, largest, n)
                ops.exp(old, old, n)
                group.store_blocks(exp_max, old)
                ops.mul(old, old, group.load_blocks(largest, in_exp_sum), n)
                ops.add(total, total, old, n)
            group.store_blocks(exp_sum, total)


def softmax_grad(
    dst: Tensor,
    grad: Tensor,
    src: Tensor,
    tiling: SoftMaxTiling | None = None,
    is_front: bool = False,
    shape: SoftMaxShapeInfo | None = None,
    temp_buffer: Tensor | None = None,
) -> None:
    """dst = (grad - sum(grad * src)) * src. With `is_front`, only the sum: a block for each row."""
    tensors = (dst, grad, src)
    with _call("softmax_grad", tensors, temp_buffer, tiling, shape, is_front=is_front) as call:
        for group in groups(call):
            x, t = group.load(src), group.spare
            group.do(ops.mul, t, group.load(grad, t), x)
            group.reduce("sum", group.a, t)
            if is_front:
                group.store_blocks(dst, group.a)
                continue
            group.do(ops.sub, t, group.load(grad, t), group.spread(group.a))
            group.do(ops.mul, group.result(dst, x), t, x)
            group.store(dst)


def adjust_softmax_res(
    result: Tensor, max: Tensor, from_bits: Int, to: Number, shape: SoftMaxShapeInfo
) -> bool:
    """Fill each row whose maximum has these bits with `to`. True if there was one."""
    with Call("adjust_softmax_res", (result, max), (shape.src_m, shape.src_k, shape.src_k)) as call:
        size_bytes, found = max.dtype.size_bytes, False
        bits = max.reinterpret_cast(ops.uint16 if size_bytes == 2 else ops.uint32)
        for row in range(call.rows):
            if bits.get_value(row * 32 // size_bytes) == from_bits:
                ops.duplicate(result[row * call.pitch :], to, call.pitch)
                found = True
    return found


def _mean(group: Group, column: Tensor, tile: Tile, length: int) -> Tensor:
    ops.muls(column, group.reduce("sum", column, tile), 1 / length, group.rows)
    return column


def _mean_square(group: Group, column: Tensor, tile: Tile, length: int) -> Tensor:
    group.do(ops.mul, group.spare, tile, tile)
    return _mean(group, column, group.spare, length)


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
    return int(tiling.b_length) * int(tiling.s_length), tiling.h_length, tiling.original_h_length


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
    op, tensors, shape = "rmsnorm", (dst, gamma, src), _rows_of("rmsnorm", tiling, RmsNormTiling)
    with Call(op, tensors, shape, temp_buffer, tiling=tiling, basic_block=basic_block) as call:
        for group in groups(call):
            square = _mean_square(group, group.a, x := group.load(src), call.columns)
            _scale(group, group.result(dst, x), x, square, epsilon, gamma)
            group.store(dst)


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
    reuse_source: bool = False,
) -> None:
    """dst = (src - mean) / sqrt(variance + epsilon) * gamma + beta, for b × s rows of h.

    As on the chip, both sums run over the padding too.
    """
    op, tensors = "layernorm", (dst, mean, variance, gamma, beta, src)
    shape = _rows_of(op, tiling, LayerNormTiling)
    with Call(op, tensors, shape, temp_buffer, tiling=tiling, reuse=reuse_source) as call:
        for group in groups(call):
            group.columns = call.pitch
            y = group.result(dst, x := group.load(src))
            group.store_column(mean, _mean(group, group.a, x, call.columns))
            group.do(ops.sub, y, x, group.spread(group.a))
            group.store_column(variance, _mean_square(group, group.b, y, call.columns))
            _scale(group, y, y, group.b, epsilon, gamma)
            group.do(ops.add, y, y, _weights(group, beta))
            group.store(dst)
