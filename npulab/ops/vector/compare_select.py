"""Compare and select: the vector unit's stand-in for a branch. The choices travel as bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npulab.machine.device import KIB, REPEAT_BYTES
from npulab.ops.dtypes import float16, float32, int8, int32, uint8, uint16, uint32, uint64
from npulab.ops.enums import CMPMODE, SelMode
from npulab.ops.memory.buffers import claimed_ub_bytes
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.params import BinaryRepeatParams, UnaryRepeatParams
from npulab.ops.scalars import Int, Number
from npulab.ops.vector import vector_unit
from npulab.ops.vector.forms import FLOATS, scalar_operand
from npulab.ops.vector.masks import Lanes, Mask, counted_lanes, masked_lanes, packed
from npulab.runtime import explain
from npulab.runtime.core import Core, current_core

SELECT_SCRATCH_BYTES = 8 * KIB
_TESTS: dict[CMPMODE, Callable[[Values, Values], Values]] = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: lambda a, b: (a < b) | (a > b),  # unlike IEEE, false where either is NaN
}


def _compare(
    op: str,
    dst: LocalTensor,
    sources: tuple[LocalTensor, ...],
    scalar: Any,
    mode: CMPMODE,
    count: Any,
    repeat_times: Int | None,
    params: Any,
) -> None:
    core = current_core()
    core.expect(op, "cmp_mode", mode, CMPMODE)
    vector_unit.check_types(core, op, (dst,), (uint8, int8)[: len(sources)])
    vector_unit.check_types(
        core, op, sources, (float16, float32, int32) if mode == CMPMODE.EQ else FLOATS
    )
    dtype = sources[0].dtype
    width = REPEAT_BYTES // dtype.size_bytes
    strides: Sequence[tuple[int, int | None]]
    if repeat_times is None:
        lanes, strides = counted_lanes(core, op, count, width), [(1, None)] * len(sources)
        if lanes.total % width:
            core.report(
                "misaligned",
                f"{op} takes whole repeats of {width} {dtype} elements, and skips the last "
                f"{lanes.total % width} of {lanes.total:,}. Round the count up to "
                f"{lanes.repeats * width:,}.",
            )
        repeats = lanes.total // width
    else:  # this chip ignores a compare's mask
        repeats = masked_lanes(core, op, count, repeat_times, width, False).repeats
        strides = vector_unit.strides_of(core, op, params, binary=len(sources) == 2)[1:]
    if not repeats:
        return
    lanes = Lanes.counted(repeats * width, width)
    operands = vector_unit.lay_out(
        core, op, lanes, [(t, *s) for t, s in zip(sources, strides, strict=True)]
    )
    bits = (dst.reinterpret_cast(uint8), packed(repeats, width // 8, 1, width // 8))
    record = vector_unit.issue(core, op, [bits, *operands], 1)
    vector_unit.check_overlap(core, op, record, [bits, *operands], shrinks=True)
    if core.compute:
        values = [vector_unit.read(core, operand) for operand in operands]
        if len(sources) == 1:
            values.append(scalar_operand(core, op, scalar, dtype))
        tainted = vector_unit.tainted_lanes(core, record, operands)
        vector_unit.store(bits, np.packbits(_TESTS[mode](*values), bitorder="little"), None)
        if tainted:  # bit by bit, as padding lanes share a byte with real ones
            vector_unit.taint_of(bits)[:, 0] = np.packbits(
                np.logical_or.reduce(tainted), bitorder="little"
            )


def compare(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Write one bit for each element into a uint8 tensor. The count must cover whole 256 B."""
    count = mask if count is None else count
    _compare("compare", dst, (src0, src1), None, cmp_mode, count, repeat_times, repeat_params)


def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: Number,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """As `compare`, against one number."""
    count = mask if count is None else count
    _compare(
        "compare_scalar", dst, (src0,), src1_scalar, cmp_mode, count, repeat_times, repeat_params
    )


def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | Number,
    sel_mode: SelMode,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src0 where the bit is 1, else src1. VSEL_CMPMASK_SPR reuses the first repeat's bits."""
    core, op = current_core(), "select"
    core.expect(op, "sel_mode", sel_mode, SelMode)
    by_scalar = sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE
    if by_scalar == isinstance(src1, LocalTensor):
        core.fail(
            "parameter",
            f"select in {sel_mode.name} needs a {'number' if by_scalar else 'tensor'} for src1.",
        )
    tensors = (dst, src0, src1) if isinstance(src1, LocalTensor) else (dst, src0)
    vector_unit.check_types(core, op, tensors, FLOATS)
    vector_unit.check_types(core, op, (sel_mask,), (uint8, uint16, uint32, uint64))
    if sel_mode != SelMode.VSEL_CMPMASK_SPR:
        _check_scratch(core)
    strides = None
    if repeat_times is not None or repeat_params is not None:
        strides = vector_unit.strides_of(core, op, repeat_params, binary=True)[: len(tensors)]
    count = mask if count is None else count
    lanes, operands = vector_unit.shape(
        core, op, tensors, count, repeat_times, strides, is_set_mask
    )
    if not operands:
        return
    positions = np.flatnonzero(operands[0][1].active)
    if sel_mode == SelMode.VSEL_CMPMASK_SPR:
        positions %= lanes.width
    size = int(positions.max()) // 8 + 1
    bits = (sel_mask.reinterpret_cast(uint8), packed(1, size, 1, 0))
    record = vector_unit.issue(core, op, operands, 1, also_reads=(bits[0].span(core, op, size),))
    vector_unit.check_overlap(core, op, record, operands)
    if not core.compute:
        return
    first = np.unpackbits(vector_unit.read(core, bits), bitorder="little")[positions].astype(bool)
    values = [vector_unit.read(core, operand) for operand in operands[1:]]
    other = (
        scalar_operand(core, op, src1, dst.dtype)
        if not isinstance(src1, LocalTensor)
        else values[1]
    )
    marks, tainted = vector_unit.tainted_lanes(core, record, operands[1:]), None
    if marks:  # only the side that is taken counts
        unknown = np.unpackbits(vector_unit.taint_of(bits), bitorder="little")[positions].astype(
            bool
        )
        tainted = unknown | np.where(first, marks[0], False if by_scalar else marks[1])
    vector_unit.store(operands[0], np.where(first, values[0], other), tainted)


def _check_scratch(core: Core) -> None:
    limit, reach = core.device.ub_bytes - SELECT_SCRATCH_BYTES, claimed_ub_bytes(core)
    if reach > limit:
        held = explain.holdings(core.trace.buffers, core.memory("UB").space)
        core.report(
            "capacity",
            f"select in this mode uses the last {SELECT_SCRATCH_BYTES:,} B of UB as scratch, but "
            f"buffers reach byte {reach:,} ({held}). Keep them below {limit:,}.",
        )
