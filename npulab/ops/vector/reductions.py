"""Reductions. A sum is a tree of adjacent pairs, and every node is rounded to the tensor's type."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.trace import S, V
from npulab.ops import numerics
from npulab.ops.decoding import decoded
from npulab.ops.dtypes import (
    uint32,
)
from npulab.ops.enums import ReduceOrder
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.naming import named
from npulab.ops.numerics import Values
from npulab.ops.registers import Registers
from npulab.ops.scalars import Int, Scalar
from npulab.ops.vector.forms import Instruction
from npulab.ops.vector.masks import (
    Mask,
    MaskRegister,
    count_or_mask,
    counted_lanes,
    masked_lanes,
    packed,
)
from npulab.ops.vector.vector_unit import (
    FLOATS,
    Price,
    VectorOp,
    store,
)
from npulab.runtime.core import current_core

_NEUTRAL = {"sum": 0.0, "max": -np.inf, "min": np.inf}


class _Reduction(VectorOp):
    """Its tensors are dst, src and perhaps a scratch. Its name ends in its kind."""

    shrinks = True

    def __init__(self, op: str, *tensors: LocalTensor) -> None:
        super().__init__(op, tensors, FLOATS)
        self.kind, self.dtype = op.rpartition("_")[2], tensors[1].dtype
        self.width = REPEAT_BYTES // self.dtype.size_bytes

    def source(self, block: Int, repeat: Int, mask: Any, repeats: Int, sets: bool = True) -> bool:
        """Lay out the source. `sets` is is_set_mask. False if no lane is on."""
        lanes = masked_lanes(self.op, mask, repeats, self.width, sets)
        strides = self.field("src_blk_stride", block, 16), self.field("src_rep_stride", repeat, 16)
        return self.lay_out(lanes, self.tensors[1:2], [strides])

    def rows(self, length: int) -> tuple[Values, Values, Any]:
        """The source's values, the same in rows with masked lanes neutral, and their taint."""
        self.core.float_trouble = False
        rows = values = self.read(self.operands[1])
        active = self.operands[1][1].active
        if values.size < active.size:
            rows = np.full(active.shape, _NEUTRAL[self.kind], values.dtype)
            rows[active] = values
        tainted: Any = None
        if marks := self.tainted_lanes():
            tainted = np.zeros(active.shape, np.bool_)
            tainted[active] = marks[0]
            tainted = tainted.reshape(-1, length).any(axis=1)
        return values, rows.reshape(-1, length), tainted

    def rounded(self, values: Values) -> Values:
        return numerics.apply_modes(self.core.device, values, self.dtype)

    def reduce(self, rows: Values) -> Values:
        """One result for each row, whose length is a power of two."""
        if self.kind == "sum":
            while rows.shape[1] > 1:
                rows = self.rounded(rows[:, ::2] + rows[:, 1::2])
            return rows[:, 0]
        extremes = rows.max(axis=1) if self.kind == "max" else rows.min(axis=1)
        if not extremes.all():  # 0.0 is above -0.0
            signs = np.signbit(rows)
            negative = signs.all(axis=1) if self.kind == "max" else signs.any(axis=1)
            extremes = np.where(negative, -np.abs(extremes), np.abs(extremes))
        return self.rounded(extremes)

    def index_bits(self, rows: Values, as_type: np.dtype[Any]) -> Values:
        """The first index of each row's extreme, as raw integer bits in a slot of another type."""
        found = rows.argmax(axis=1) if self.kind == "max" else rows.argmin(axis=1)
        return found.astype(f"u{as_type.itemsize}").view(as_type)

    def finish(self, result: Values, values: Values, tainted: Any) -> None:
        """Max and min round nothing, and no float mode may touch the bits of their indices."""
        if self.kind == "sum":
            self.write(result, [values], tainted)
        else:
            store(self.operands[0], result, tainted)

    def by_groups(self, length: int, dst_rep_stride: Int, cycles: float, grain_bytes: int) -> None:
        """One result for each `length` lanes. A group whose lanes are all masked writes nothing."""
        results, size = self.width // length, self.dtype.size_bytes
        step = results * self.field("dst_rep_stride", dst_rep_stride, 16)
        live: Any = self.operands[0][1].active.reshape(-1, length).any(axis=1)
        bits = sum(int(on) << n for n, on in enumerate(live[:results]))
        count = int(np.flatnonzero(live)[-1]) + 1
        target = packed(self.lanes.repeats, results, size, step, bits, count)
        self.operands.insert(0, (self.tensors[0], target))
        if self.run(cycles, grain_bytes):
            values, rows, tainted = self.rows(length)
            self.finish(self.reduce(rows[live]), values, None if tainted is None else tainted[live])


def _block_reduction(kind: str) -> Instruction:
    op = f"block_reduce_{kind}"

    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: Int,
        mask: Mask,
        dst_rep_stride: Int,
        src_blk_stride: Int,
        src_rep_stride: Int,
        is_set_mask: bool = True,
    ) -> None:
        """One result for each 32 B block. dst_rep_stride counts groups of 8 results."""
        unit = _Reduction(op, dst, src)
        if unit.source(src_blk_stride, src_rep_stride, mask, repeat, is_set_mask):
            size = dst.dtype.size_bytes
            cycles = unit.core.device.reduce_cycles_per_repeat if size == 2 else 1
            unit.by_groups(BLOCK_BYTES // size, dst_rep_stride, cycles, 8 * size)

    return named(instruction, op)


def _whole_reduction(kind: str) -> Instruction:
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
        unit = _Reduction(op, dst, src)
        if kind == "sum":  # it has no order, so a positional is_set_mask lands there
            order, is_set_mask = ReduceOrder.ORDER_ONLY_VALUE, is_set_mask and order is not False
        unit.core.expect(op, "order", order, ReduceOrder)
        if not unit.source(src_blk_stride, src_rep_stride, mask, repeat_time, is_set_mask):
            return
        parts = order.name.removeprefix("ORDER_").removeprefix("ONLY_").split("_")
        if parts == ["INDEX"]:
            dst = dst.reinterpret_cast(uint32)
        size = dst.dtype.size_bytes
        step = len(parts) * unit.field("dst_rep_stride", dst_rep_stride, 16)
        unit.operands.insert(0, (dst, packed(unit.lanes.repeats, len(parts), size, step)))
        if unit.run(unit.core.device.reduce_cycles_per_repeat, len(parts) * size):
            values, rows, tainted = unit.rows(unit.width)
            columns = [
                unit.reduce(rows) if part == "VALUE" else unit.index_bits(rows, dst.dtype.numpy)
                for part in parts
            ]
            tainted = None if tainted is None else tainted.repeat(len(parts))
            unit.finish(np.stack(columns, axis=1).ravel(), values, tainted)

    return named(instruction, op)


def _full_reduction(kind: str) -> Instruction:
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
        core, tensors = current_core(), (dst, src, shared_tmp_buffer)
        if isinstance(repeat_time, bool):
            repeat_time, cal_index = None, repeat_time
        count = count_or_mask(op, count, mask, repeat_time, src_rep_stride)
        count = count.value if type(count) is Scalar else count
        core.given(op, *tensors)
        if repeat_time is None and type(count) is int and type(cal_index) is bool:
            core.state.pop(MaskRegister, None)
            plan = decoded(core, _plan, tensors, op, cal_index, count)
        else:
            plan = _plan(tensors, op, cal_index, count, repeat_time, src_rep_stride)
        if plan:
            _reduce_all(*plan)

    return named(instruction, op)


def _plan(
    tensors: Any, op: str, cal_index: Any, count: Any, repeat_time: Any = None, stride: Int = 8
) -> tuple[_Reduction, Price] | None:
    """The first pass leaves a sum, or an extreme and its index, for each repeat in the scratch."""
    unit, (dst, src, tmp) = _Reduction(op, *tensors), tensors
    core, size, sums = unit.core, unit.dtype.size_bytes, unit.kind == "sum"
    core.expect(op, "cal_index", cal_index, bool, int)
    if cal_index and sums:
        core.refuse(f"{op} has no index, so it takes no cal_index.")
    if repeat_time is None:
        unit.lay_out(counted_lanes(op, count, unit.width), [src], [(1, None)])
    else:
        unit.source(1, stride, count, repeat_time)
    if not unit.operands:
        return None
    results, pace = 1 + bool(cal_index), core.device.reduce_cycles_per_repeat
    repeats = 0 if sums and repeat_time is None else unit.lanes.repeats
    if cal_index and size == 2 and repeats * unit.width > 2**16:
        core.refuse(f"{op} keeps its index in 16 bits, so it covers 65,536 float16 elements.")
    # A count's last, partial repeat is reduced on its own. For an index, each pass is kept.
    left = repeats - (repeats > 1 and repeat_time is None and unit.lanes.total % unit.width > 0)
    scratch_bytes = round_up(left * size * (1 if sums else 2), BLOCK_BYTES)
    while cal_index and left > 1:
        left = -(-2 * left // unit.width)
        scratch_bytes += round_up(2 * left * size, BLOCK_BYTES)
    scratch = tmp.span(f"the scratch of {op}", scratch_bytes)
    unit.operands.insert(0, (dst, packed(1, results, size, 0)))
    cycles, reads, writes, detail = unit.price(pace, results * size)
    if repeats > 1:  # the second pass
        cycles += core.device.vector_startup_cycles + pace * -(-repeats // unit.width)
    return unit, (cycles, reads, (*writes, scratch) if repeats else writes, detail)


def _reduce_all(unit: _Reduction, price: Price) -> None:
    """One that needs no scratch adds its repeats one after another."""
    core, scratch, results = unit.core, price[2][1:], unit.operands[0][1].extent
    unit.issue(*price)
    if not scratch or results == 2:  # the result passes through the scalar unit
        core.order(V, S, unit.op)
    if not core.compute:
        return
    values, rows, tainted = unit.rows(unit.width)
    partial = unit.reduce(rows)
    if scratch:
        core.memory("UB").forget(scratch[0].start, scratch[0].stop)
        leaves = 2 ** (len(partial) - 1).bit_length()
        padding = np.full(leaves - len(partial), _NEUTRAL[unit.kind], partial.dtype)
        result = unit.reduce(np.concatenate([partial, padding])[None])
    elif numerics.has_modes(core.device):
        result = reduce(lambda total, value: unit.rounded(total + value), partial[1:], partial[:1])
    else:
        result = np.add.accumulate(partial)[-1:]
    if not scratch:
        core.state[Registers].total = result
    if results == 2:
        result = np.concatenate([result, unit.index_bits(rows.reshape(1, -1), result.dtype)])
    unit.finish(result, values, None if tainted is None else tainted.any().repeat(results))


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
    unit = _Reduction("pair_reduce_sum", dst, src)
    if unit.source(src_blk_stride, src_rep_stride, mask, repeat_time, is_set_mask):
        unit.by_groups(2, dst_rep_stride, 1, BLOCK_BYTES)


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
