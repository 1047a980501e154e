"""Reductions. A sum is a tree of adjacent pairs, and every node is rounded to the tensor's type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.machine.memory import NEVER_WRITTEN
from npulab.machine.trace import Record, S, Span, V
from npulab.ops import numerics
from npulab.ops.dtypes import DataType, uint32
from npulab.ops.enums import ReduceOrder
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.scalars import Int
from npulab.ops.vector import vector_unit
from npulab.ops.vector.forms import FLOATS
from npulab.ops.vector.masks import Lanes, Mask, counted_lanes, masked_lanes, packed
from npulab.ops.vector.vector_unit import Operand
from npulab.runtime.core import Core, current_core

_NEUTRAL = {"sum": 0.0, "max": -np.inf, "min": np.inf}
_Instruction = Callable[..., None]


def _tree_sum(core: Core, rows: Values, dtype: DataType) -> Values:
    """Sum each row, whose length is a power of two."""
    modes = numerics.has_modes(core.device)
    while rows.shape[1] > 1:
        rows = rows[:, ::2] + rows[:, 1::2]
        if modes:
            rows = numerics.apply_modes(core.device, rows, dtype)
    return rows[:, 0]


def _serial_sum(core: Core, values: Values, dtype: DataType) -> Values:
    if not numerics.has_modes(core.device):
        return np.add.accumulate(values)[-1:]
    total = values[:1]
    for value in values[1:]:
        total = numerics.apply_modes(core.device, total + value, dtype)
    return total


def _reduce(core: Core, kind: str, rows: Values, dtype: DataType) -> Values:
    if kind == "sum":
        return _tree_sum(core, rows, dtype)
    extremes = rows.max(axis=1) if kind == "max" else rows.min(axis=1)
    if not extremes.all():  # 0.0 is above -0.0
        signs = np.signbit(rows)
        negative = signs.all(axis=1) if kind == "max" else signs.any(axis=1)
        extremes = np.where(negative, -np.abs(extremes), np.abs(extremes))
    if numerics.has_modes(core.device):
        return numerics.apply_modes(core.device, extremes, dtype)
    return extremes


def _index_bits(kind: str, rows: Values, as_type: np.dtype[Any]) -> Values:
    """The first index of each row's extreme, as raw integer bits in a slot of another type."""
    found = rows.argmax(axis=1) if kind == "max" else rows.argmin(axis=1)
    return found.astype(f"u{as_type.itemsize}").view(as_type)


def _source(
    core: Core,
    op: str,
    src: LocalTensor,
    mask: Any,
    repeats: Any,
    block: Int,
    repeat: Int,
    is_set_mask: bool = True,
    repeat_bits: int = 8,
) -> tuple[Lanes, list[Operand]]:
    width = REPEAT_BYTES // src.dtype.size_bytes
    lanes = masked_lanes(core, op, mask, repeats, width, is_set_mask, repeat_bits)
    strides = (
        core.field(op, "src_blk_stride", block, 16),
        core.field(op, "src_rep_stride", repeat, 16),
    )
    return lanes, vector_unit.lay_out(core, op, lanes, [(src, *strides)])


def _rows(
    core: Core, record: Record, kind: str, source: Operand, length: int
) -> tuple[Values, Values, Any]:
    """The source's values; the same in rows with masked lanes made neutral; each row's taint."""
    core.float_trouble = False
    values, active = vector_unit.read(core, source), source[1].active
    rows = values
    if values.size < active.size:
        rows = np.full(active.shape, _NEUTRAL[kind], values.dtype)
        rows[active] = values
    tainted: Any = None
    if marks := vector_unit.tainted_lanes(core, record, [source]):
        tainted = np.zeros(active.shape, np.bool_)
        tainted[active] = marks[0]
        tainted = tainted.reshape(-1, length).any(axis=1)
    return values, rows.reshape(-1, length), tainted


def _block_reduction(kind: str) -> _Instruction:
    op = f"block_reduce_{kind}"

    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: Int,
        mask: Mask,
        dst_rep_stride: Int,
        src_blk_stride: Int,
        src_rep_stride: Int,
    ) -> None:
        """One result for each 32 B block. dst_rep_stride counts groups of 8 results."""
        core = current_core()
        vector_unit.check_types(core, op, (dst, src), FLOATS)
        lanes, sources = _source(core, op, src, mask, repeat, src_blk_stride, src_rep_stride)
        if not sources:
            return
        size, step = dst.dtype.size_bytes, 8 * core.field(op, "dst_rep_stride", dst_rep_stride, 16)
        length = BLOCK_BYTES // size
        # A block whose lanes are all masked writes nothing.
        live: Any = sources[0][1].active.reshape(-1, length).any(axis=1)
        bits = sum(int(on) << n for n, on in enumerate(live[:8]))
        target = (
            dst,
            packed(lanes.repeats, 8, size, step, bits, int(np.flatnonzero(live)[-1]) + 1),
        )
        cycles = core.device.reduce_cycles_per_repeat if size == 2 else 1
        record = vector_unit.issue(core, op, [target, *sources], cycles, [8 * size])
        vector_unit.check_overlap(core, op, record, [target, *sources], shrinks=True)
        if core.compute:
            values, rows, tainted = _rows(core, record, kind, sources[0], length)
            result = _reduce(core, kind, rows[live], dst.dtype)
            tainted = None if tainted is None else tainted[live]
            vector_unit.write(core, op, target, result, [values], tainted)

    instruction.__name__ = instruction.__qualname__ = op
    return instruction


def _whole_reduction(kind: str) -> _Instruction:
    op = f"whole_reduce_{kind}"

    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: Int,
        dst_rep_stride: Int,
        src_blk_stride: Int,
        src_rep_stride: Int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        """One result for each repeat; dst_rep_stride counts results.

        The result of max and min is a value and its index, unless `order` says otherwise.
        """
        core = current_core()
        vector_unit.check_types(core, op, (dst, src), FLOATS)
        if kind == "sum":  # it has no order, so a positional is_set_mask lands there
            order, is_set_mask = ReduceOrder.ORDER_ONLY_VALUE, is_set_mask and order is not False
        core.expect(op, "order", order, ReduceOrder)
        lanes, sources = _source(
            core, op, src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask
        )
        if not sources:
            return
        parts = order.name.removeprefix("ORDER_").removeprefix("ONLY_").split("_")
        if parts == ["INDEX"]:
            dst = dst.reinterpret_cast(uint32)
        size = dst.dtype.size_bytes
        step = len(parts) * core.field(op, "dst_rep_stride", dst_rep_stride, 16)
        target = (dst, packed(lanes.repeats, len(parts), size, step))
        record = vector_unit.issue(
            core, op, [target, *sources], core.device.reduce_cycles_per_repeat, [len(parts) * size]
        )
        vector_unit.check_overlap(core, op, record, [target, *sources], shrinks=True)
        if core.compute:
            values, rows, tainted = _rows(core, record, kind, sources[0], lanes.width)
            columns = [
                _reduce(core, kind, rows, src.dtype)
                if part == "VALUE"
                else _index_bits(kind, rows, dst.dtype.numpy)
                for part in parts
            ]
            tainted = None if tainted is None else tainted.repeat(len(parts))
            _write(core, op, target, np.stack(columns, axis=1).ravel(), values, tainted, kind)

    instruction.__name__ = instruction.__qualname__ = op
    return instruction


def _scratch(core: Core, op: str, tensor: LocalTensor, repeats: int, kind: str) -> tuple[Span, ...]:
    """What the first pass writes: a sum for each repeat, or an extreme and its index."""
    size_bytes = repeats * tensor.dtype.size_bytes * (1 if kind == "sum" else 2)
    span = tensor.span(core, f"the scratch of {op}", round_up(size_bytes, BLOCK_BYTES))
    return (span,) if repeats else ()


def _full_reduction(kind: str) -> _Instruction:
    op = f"reduce_{kind}"

    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: Mask | None = None,
        repeat_time: Any = None,
        src_rep_stride: Int = 8,
        cal_index: bool = False,
        *,
        mask: Mask | None = None,
    ) -> None:
        """One result in dst[0], and with `cal_index` its index in dst[1].

        Give a count, or a mask, repeat_time and src_rep_stride. A sum by count adds its repeats
        one after another; a sum by mask adds them as a tree.
        """
        core = current_core()
        vector_unit.check_types(core, op, (dst, src, shared_tmp_buffer), FLOATS)
        size, count = dst.dtype.size_bytes, mask if count is None else count
        if isinstance(repeat_time, bool):
            repeat_time, cal_index = None, repeat_time
        core.expect(op, "cal_index", cal_index, bool, int)
        if repeat_time is None:
            lanes = counted_lanes(core, op, count, REPEAT_BYTES // size)
            sources = vector_unit.lay_out(core, op, lanes, [(src, 1, None)])
        else:
            lanes, sources = _source(core, op, src, count, repeat_time, 1, src_rep_stride, True, 31)
        if not sources:
            return
        serial, results = kind == "sum" and repeat_time is None, 1 + (cal_index and kind != "sum")
        scratch = _scratch(core, op, shared_tmp_buffer, 0 if serial else lanes.repeats, kind)
        target = (dst, packed(1, results, size, 0))
        second_pass = 0.0
        if not serial and lanes.repeats > 1:
            repeats = -(-lanes.repeats // lanes.width)
            second_pass = (
                core.device.vector_startup_cycles + core.device.reduce_cycles_per_repeat * repeats
            )
        record = vector_unit.issue(
            core,
            op,
            [target, *sources],
            core.device.reduce_cycles_per_repeat,
            [results * size],
            second_pass,
            also_writes=scratch,
        )
        if serial or results == 2:  # the result passes through the scalar unit
            core.order(V, S, op)
        if not core.compute:
            return
        values, rows, tainted = _rows(core, record, kind, sources[0], lanes.width)
        partial = _reduce(core, kind, rows, dst.dtype)
        if serial:
            result = _serial_sum(core, partial, dst.dtype)
        else:
            leaves = 2 ** (len(partial) - 1).bit_length()
            padding = np.full(leaves - len(partial), _NEUTRAL[kind], partial.dtype)
            result = _reduce(core, kind, np.concatenate([partial, padding])[None], dst.dtype)
        if results == 2:
            result = np.concatenate([result, _index_bits(kind, rows.reshape(1, -1), result.dtype)])
        for span in scratch:
            core.memory("UB").taint[span.start : span.stop] = NEVER_WRITTEN
        tainted = None if tainted is None else tainted.any().repeat(results)
        _write(core, op, target, result, values, tainted, kind)

    instruction.__name__ = instruction.__qualname__ = op
    return instruction


def _write(
    core: Core, op: str, target: Operand, result: Values, values: Values, tainted: Any, kind: str
) -> None:
    """Max and min round nothing, and their indices are raw bits that no float mode may touch."""
    if kind == "sum":
        vector_unit.write(core, op, target, result, [values], tainted)
    else:
        vector_unit.store(target, result, tainted)


block_reduce_sum, block_reduce_max, block_reduce_min = map(_block_reduction, _NEUTRAL)
whole_reduce_sum, whole_reduce_max, whole_reduce_min = map(_whole_reduction, _NEUTRAL)
reduce_sum, reduce_max, reduce_min = map(_full_reduction, _NEUTRAL)


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Int,
    mask: Mask,
    dst_rep_stride: Int,
    src_blk_stride: Int,
    src_rep_stride: Int,
    is_set_mask: bool = True,
) -> None:
    """The sum of each two neighbours. dst_rep_stride counts the 128 B that a repeat gives."""
    core, op = current_core(), "pair_reduce_sum"
    vector_unit.check_types(core, op, (dst, src), FLOATS)
    strides = (src_blk_stride, src_rep_stride)
    lanes, sources = _source(core, op, src, mask, repeat_time, *strides, is_set_mask)
    if not sources:
        return
    results, live = lanes.width // 2, sources[0][1].active.reshape(-1, 2).any(axis=1)
    step = results * core.field(op, "dst_rep_stride", dst_rep_stride, 16)
    offsets = np.arange(lanes.repeats)[:, None] * step + np.arange(results)
    target = (dst, Layout(offsets, np.reshape(live, offsets.shape), dst.dtype.size_bytes))
    record = vector_unit.issue(core, op, [target, *sources], 1)
    vector_unit.check_overlap(core, op, record, [target, *sources], shrinks=True)
    if core.compute:
        values, rows, tainted = _rows(core, record, "sum", sources[0], 2)
        tainted = None if tainted is None else tainted[live]
        vector_unit.write(core, op, target, rows[live].sum(axis=1), [values], tainted)


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Int,
    mask: Mask,
    dst_blk_stride: Int,
    src_blk_stride: Int,
    dst_rep_stride: Int,
    src_rep_stride: Int,
    is_set_mask: bool = True,
) -> None:
    """`whole_reduce_sum`, with its arguments in an older order."""
    strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
    whole_reduce_sum(dst, src, mask, repeat_time, *strides, is_set_mask=is_set_mask)
