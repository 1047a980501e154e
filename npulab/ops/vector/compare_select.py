"""Compare and select: the vector unit's stand-in for a branch. The choices travel as bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npulab.machine.device import KIB, REPEAT_BYTES
from npulab.machine.races import shared_bytes
from npulab.machine.trace import Span
from npulab.ops.dtypes import (
    int8,
    int32,
    uint8,
    uint16,
    uint32,
    uint64,
)
from npulab.ops.enums import CMPMODE, SelMode
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.scalars import Number
from npulab.ops.vector.forms import Form, by_count_or_mask
from npulab.ops.vector.masks import Lanes, counted_lanes, masked_lanes, packed
from npulab.ops.vector.vector_unit import (
    FLOATS,
    VectorOp,
    check_types,
    scalar_operand,
    store,
    taint_of,
)
from npulab.runtime.core import Core, current_core
from npulab.runtime.findings import Severity

SELECT_SCRATCH_BYTES = 8 * KIB
_TESTS: dict[CMPMODE, Callable[[Values, Values], Values]] = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: lambda a, b: (a < b) | (a > b),  # unlike IEEE, false where either is NaN
}


def _compare(op: str, form: Form, dst: LocalTensor, sources: Any, scalar: Any, mode: Any) -> None:
    core, (count, repeat_times, params, _) = current_core(), form
    core.expect(op, "cmp_mode", mode, CMPMODE)
    core.given(op, scalar)
    unit = VectorOp(op, (dst,), (uint8, int8)[: len(sources)])
    check_types(op, sources, (*FLOATS, int32) if mode == CMPMODE.EQ else FLOATS)
    dtype = sources[0].dtype
    width = REPEAT_BYTES // dtype.size_bytes
    strides: Sequence[Any]
    if repeat_times is None:
        lanes, strides = counted_lanes(op, count, width), [(1, None)] * len(sources)
        if lanes.total % width:
            core.report(
                "misaligned",
                f"{op} takes whole repeats of {width} {dtype} elements, and skips the last "
                f"{lanes.total % width} of {lanes.total:,}. Round the count up to "
                f"{lanes.repeats * width:,}.",
            )
        repeats = lanes.total // width
    else:  # this chip ignores a compare's mask
        repeats = masked_lanes(op, count, repeat_times, width, False).repeats
        strides = unit.strides(params, binary=len(sources) == 2)[1:]
    if not unit.lay_out(Lanes.counted(repeats * width, width), sources, strides):
        return
    bits = (dst.reinterpret_cast(uint8), packed(repeats, width // 8, 1, width // 8))
    unit.operands, unit.shrinks = [bits, *unit.operands], True
    if unit.run(1):
        values = [unit.read(operand) for operand in unit.operands[1:]]
        if len(sources) == 1:
            values.append(scalar_operand(op, scalar, dtype))
        tainted = unit.tainted_lanes()
        store(bits, np.packbits(_TESTS[mode](*values), bitorder="little"), None)
        if tainted:  # bit by bit, as padding lanes share a byte with real ones
            taint_of(bits)[:, 0] = np.packbits(np.logical_or.reduce(tainted), bitorder="little")


@by_count_or_mask
def compare(
    form: Form, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE
) -> None:
    """Write one bit for each element into a uint8 tensor. The count must cover whole 256 B."""
    _compare("compare", form, dst, (src0, src1), None, cmp_mode)


@by_count_or_mask
def compare_scalar(
    form: Form, dst: LocalTensor, src0: LocalTensor, src1_scalar: Number, cmp_mode: CMPMODE
) -> None:
    """As `compare`, against one number."""
    _compare("compare_scalar", form, dst, (src0,), src1_scalar, cmp_mode)


@by_count_or_mask
def select(
    form: Form,
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | Number,
    sel_mode: SelMode,
) -> None:
    """dst = src0 where the bit is 1, else src1. VSEL_CMPMASK_SPR reuses the first repeat's bits."""
    core, op, (count, repeat_times, strides, _) = current_core(), "select", form
    core.expect(op, "sel_mode", sel_mode, SelMode)
    by_scalar = sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE
    if by_scalar == isinstance(src1, LocalTensor):
        wanted = "number" if by_scalar else "tensor"
        core.refuse(f"select in {sel_mode.name} needs a {wanted} for src1.")
    unit = VectorOp(op, (dst, src0, src1) if isinstance(src1, LocalTensor) else (dst, src0), FLOATS)
    check_types(op, (sel_mask,), (uint8, uint16, uint32, uint64))
    if sel_mode != SelMode.VSEL_CMPMASK_SPR:
        _use_scratch(core, 32 * (dst.dtype.size_bytes if by_scalar else 4))
    if repeat_times is not None or strides is not None:
        strides = unit.strides(strides, binary=True)[: len(unit.tensors)]
    if not unit.shape(count, repeat_times, strides):  # it sets its mask, whatever is_set_mask says
        return
    positions = np.flatnonzero(unit.operands[0][1].active)
    if sel_mode == SelMode.VSEL_CMPMASK_SPR:
        positions %= unit.lanes.width
    size = int(positions.max()) // 8 + 1
    bits = (sel_mask.reinterpret_cast(uint8), packed(1, size, 1, 0))
    choices, (cycles, reads, *rest) = bits[0].span(op, size), unit.price(1)
    unit.issue(cycles, (*reads, choices), *rest)
    unit.check_overlap()
    if not core.compute:
        return
    first = np.unpackbits(unit.read(bits), bitorder="little")[positions].astype(bool)
    values = [unit.read(operand) for operand in unit.operands[1:]]
    other = values[1] if isinstance(src1, LocalTensor) else scalar_operand(op, src1, dst.dtype)
    marks, tainted = unit.tainted_lanes(), None
    if marks:  # only the side that is taken counts
        unknown = np.unpackbits(taint_of(bits), bitorder="little")[positions].astype(bool)
        tainted = unknown | np.where(first, marks[0], False if by_scalar else marks[1])
    store(unit.operands[0], np.where(first, values[0], other), tainted)


def _use_scratch(core: Core, size_bytes: int) -> None:
    """The vendor asks for the last 8 KiB of UB, and writes to the start of them."""
    memory, start = core.memory("UB"), core.device.ub_bytes - SELECT_SCRATCH_BYTES
    if not core.compute or memory.taint[start : start + size_bytes].all():
        return
    scratch = Span(memory.space, start, start + size_bytes)
    for record in reversed(core.trace.records):
        spans = (each for each in (*record.writes, *record.reads) if each.space is memory.space)
        if span := next((each for each in spans if shared_bytes(each, scratch).size), None):
            message = (
                f"select in this mode works in the last {SELECT_SCRATCH_BYTES:,} B of UB, and "
                f"overwrites the values at byte {start:,}. Keep buffers below that."
            )
            severity: Severity = "error" if span in record.writes else "warning"  # once read
            core.report("overlap", message, other=record.site, severity=severity)
            break
    memory.forget(scratch.start, scratch.stop)
