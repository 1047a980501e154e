"""The forms of the vector instructions in `elementwise`, and those that need code of their own.

The forms are `add(dst, a, b, count)` and `add(dst, a, b, mask, repeat_times, repeat_params)`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.machine.trace import WORK, Detail, Span, V
from npulab.ops import numerics
from npulab.ops.decoding import decoded
from npulab.ops.dtypes import (
    DataType,
    bfloat16,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
)
from npulab.ops.enums import RoundMode
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    CopyRepeatParams,
    UnaryRepeatParams,
)
from npulab.ops.scalars import Int, Number, Scalar, Skipped, number
from npulab.ops.vector import vector_unit
from npulab.ops.vector.masks import Lanes, Mask, MaskRegister
from npulab.ops.vector.vector_unit import Operand
from npulab.runtime.core import Core, current_core

FLOATS = (float16, float32)
NUMBERS = (*FLOATS, int16, int32)
MOVABLE = (*NUMBERS, bfloat16, uint16, uint32)
BITS = (int16, uint16)
_SATURATING = ("add", "sub", "mul", "adds", "muls", "add_relu", "sub_relu")
_Instruction = Callable[..., None]


def scalar_operand(core: Core, op: str, value: Number, dtype: DataType) -> Values:
    """The scalar in the tensor's type, to which the chip rounds it before the arithmetic."""
    if not isinstance(value, Scalar | int | float | np.generic):
        core.fail("parameter", f"{op} needs a number for its scalar, not {type(value).__name__}.")
    if dtype.is_float():
        return np.array(float(value)).astype(dtype.numpy)
    if not float(value).is_integer():
        core.report(
            "parameter",
            f"{op} works on {dtype}, so its scalar {value} is cut to a whole number. Cast the "
            "tensor to a float type first.",
        )
    elif not -(1 << 8 * dtype.size_bytes - 1) <= int(value) < 1 << 8 * dtype.size_bytes:
        # A pattern of bits such as 0xFFFF is fine, signed or not.
        core.report(
            "parameter",
            f"{op} works on {dtype}, so its scalar {int(value):,} wraps to "
            f"{number(value, dtype).value:,}. Use a wider type.",
        )
    return np.array(number(value, dtype).value, dtype.numpy)


def _named(
    instruction: _Instruction, op: str, formula: str, types: Sequence[DataType]
) -> _Instruction:
    instruction.__name__ = instruction.__qualname__ = op
    instruction.__doc__ = (
        f"dst = {formula}, for {', '.join(map(str, types))}.\n\nGive a count of elements, or in "
        "its place a mask, followed by repeat_times and repeat_params."
    )
    return instruction


class _Plain(NamedTuple):
    """An instruction by count, on whole ranges that coincide or lie apart. Most are."""

    operands: list[Operand]
    priced: tuple[float, tuple[Span, ...], tuple[Span, ...], Detail]
    target: Values
    sources: list[Values]


def _cycles_per_repeat(core: Core, dst: LocalTensor, slow: bool) -> float:
    return REPEAT_BYTES / dst.dtype.size_bytes / core.device.slow_lanes_per_cycle if slow else 1


def _plain(
    core: Core, tensors: Sequence[LocalTensor], op: str, types: Any, count: int, slow: bool
) -> _Plain | bool:
    vector_unit.check_types(core, op, tensors, types)
    dst = tensors[0]
    for src in tensors[1:]:
        same = src.address == dst.address and src.dtype is dst.dtype
        lower, upper = (src, dst) if src.address < dst.address else (dst, src)
        if not same and lower.address + count * lower.dtype.size_bytes > upper.address:
            return False
    if numerics.has_modes(core.device):
        return False
    _, operands = vector_unit.shape(core, op, tensors, count, None, None, True)
    priced = vector_unit.priced(core, op, operands, _cycles_per_repeat(core, dst, slow))
    target, *sources = [tensor.elements(count) for tensor in tensors]
    return _Plain(operands, priced, target, sources)


def _run(
    op: str,
    function: Callable[..., Values],
    tensors: tuple[LocalTensor, ...],
    types: Sequence[DataType],
    form: tuple[Any, Any, Any, bool],
    slow: bool = False,
    reads_dst: bool = False,
) -> None:
    """`form` is the count or the mask, repeat_times, repeat_params and is_set_mask."""
    core, (count, repeat_times, params, is_set_mask) = current_core(), form
    count = count.value if type(count) is Scalar else count
    plain: _Plain | bool = False
    counted = repeat_times is None and params is None and type(count) is int and 0 < count < 2**32
    if counted and is_set_mask and not reads_dst:
        core.state.pop(MaskRegister, None)
        plain = decoded(core, _plain, tensors, op, tuple(types), count, slow)
    if isinstance(plain, bool):
        vector_unit.check_types(core, op, tensors, types)
        dst, (_, operands) = tensors[0], vector_unit.shape(core, op, tensors, *form)
        accumulates = reads_dst or (len(tensors) == 3 and not slow and dst.dtype not in BITS)
        operands += operands[:reads_dst]
        if core.device.saturate and op in _SATURATING and dst.dtype.is_int():
            function = numerics.saturating(function)
        cycles = _cycles_per_repeat(core, dst, slow)
        vector_unit.elementwise(core, op, function, operands, cycles, accumulates)
        return
    record, memory = core.record(WORK, V, op, *plain.priced), tensors[0].region.memory
    if not core.compute:
        return
    for span in record.reads:
        if not memory.is_written(span.start, span.stop):
            vector_unit.compute(core, op, function, plain.operands, record, False)
            return
    core.float_trouble = False
    result = function(*plain.sources)
    if core.float_trouble:
        result = numerics.check_overflow(core, op, result, tensors[0].dtype, plain.sources)
    plain.target[...] = result
    memory.mark_written(record.writes[0].start, record.writes[0].stop)


def unary(
    op: str,
    formula: str,
    function: Callable[..., Values],
    types: Sequence[DataType] = FLOATS,
    slow: bool = False,
) -> _Instruction:
    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        count: Mask | None = None,
        repeat_times: Int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        form = (mask if count is None else count, repeat_times, repeat_params, is_set_mask)
        _run(op, function, (dst, src), types, form, slow)

    return _named(instruction, op, formula, types)


def binary(
    op: str,
    formula: str,
    function: Callable[..., Values],
    types: Sequence[DataType] = NUMBERS,
    slow: bool = False,
) -> _Instruction:
    def instruction(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Mask | None = None,
        repeat_times: Int | None = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        form = (mask if count is None else count, repeat_times, repeat_params, is_set_mask)
        _run(op, function, (dst, src0, src1), types, form, slow)

    return _named(instruction, op, formula, types)


def _check_shift(op: str, src: LocalTensor, places: Number) -> None:
    if type(src) is LocalTensor and isinstance(places, Scalar | int | np.integer):
        bits = 8 * src.dtype.size_bytes
        if not isinstance(places, Skipped) and not 0 <= int(places) <= bits:
            current_core().report(
                "parameter", f"{op} shifts {src.dtype} by {places}, but takes 0 to {bits}."
            )


def with_scalar(
    op: str,
    formula: str,
    function: Callable[..., Values],
    types: Sequence[DataType] = NUMBERS,
    reads_dst: bool = False,
) -> _Instruction:
    def instruction(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Number,
        count: Mask | None = None,
        repeat_times: Int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        def compute(*values: Values) -> Values:
            return function(*values, scalar_operand(current_core(), op, scalar, src.dtype))

        if op.startswith("shift"):
            _check_shift(op, src, scalar)
        widens = reads_dst and [getattr(t, "dtype", None) for t in (dst, src)] == [float32, float16]
        form = (mask if count is None else count, repeat_times, repeat_params, is_set_mask)
        _run(op, compute, (dst, src), () if widens else types, form, reads_dst=reads_dst)

    return _named(instruction, op, formula, types)


_NONE = frozenset({RoundMode.CAST_NONE})
_FIVE = frozenset(RoundMode) - {RoundMode.CAST_NONE, RoundMode.CAST_ODD}
# In an error's mend, the first route that fits is the one suggested.
_CASTS = {
    (source, target): modes
    for modes, pairs in (
        (_NONE, [(float16, float32), (bfloat16, float32), (int8, float16), (uint8, float16)]),
        (_NONE, [(int16, float32), (int32, int16), (int32, int64), (int64, int32)]),
        (_FIVE, [(float32, to) for to in (bfloat16, int16, int32, int64, float32)]),
        (_FIVE, [(float16, int16), (float16, int32), (bfloat16, int32), (int64, float32)]),
        (_FIVE | _NONE, [(float16, int8), (float16, uint8), (int16, float16), (int32, float32)]),
        (frozenset(RoundMode), [(float32, float16), (int32, float16)]),
    )
    for source, target in pairs
}


class _DeqScale:
    value: float | None = None


def set_deq_scale(scale: Number) -> None:
    """The factor that a cast from int32 to float16 applies."""
    current_core().state[_DeqScale].value = number(scale, float16).value


def cast(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    count: Mask | None = None,
    repeat_times: Int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """dst = src in another type. A repeat is 256 B of the wider one."""
    core, tensors = current_core(), (dst, src)
    vector_unit.check_types(core, "cast", tensors)
    core.expect("cast", "round_mode", round_mode, RoundMode)
    pair, what = (src.dtype, dst.dtype), f"cast from {src.dtype.name} to {dst.dtype.name}"
    if pair not in _CASTS:
        steps = [
            str(via) for start, via in _CASTS if start is src.dtype and (via, dst.dtype) in _CASTS
        ]
        mend = f" Go by way of {steps[0]}." if steps and src.dtype is not dst.dtype else ""
        core.fail("parameter", f"the chip has no {what}.{mend}")
    if round_mode not in _CASTS[pair]:
        modes = ", ".join(mode.name for mode in sorted(_CASTS[pair]))
        core.fail("parameter", f"a {what} has no {round_mode.name}. It takes {modes}.")
    scale = core.state[_DeqScale].value if pair == (int32, float16) else 1
    if scale is None:
        core.fail("parameter", f"a {what} multiplies by a scale. Call set_deq_scale first.")

    def compute(values: Values) -> Values:
        if pair == (int32, float16):
            return (values * np.float64(scale)).astype(np.float16)
        core.float_trouble |= dst.dtype is bfloat16  # its conversions raise no NumPy flag
        return numerics.convert(values, *pair, round_mode)

    form = (mask if count is None else count, repeat_times, repeat_params, is_set_mask)
    _run("cast", compute, tensors, (), form)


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
    core, op, strides = current_core(), "duplicate", None
    vector_unit.check_types(core, op, (dst,), MOVABLE)
    if repeat_times is not None:
        block = core.field(op, "dst_block_stride", dst_block_stride, 16)
        strides = ((block, core.field(op, "dst_repeat_stride", dst_repeat_stride, 8)),)
    count = mask if count is None else count
    _, operands = vector_unit.shape(core, op, (dst,), count, repeat_times, strides, is_set_mask)
    if operands:
        vector_unit.issue(core, op, operands, 1)
        if core.compute:
            vector_unit.store(operands[0], scalar_operand(core, op, scalar, dst.dtype), None)


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: Int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """Move lanes within UB, with a mask and strides."""
    core, op, params = current_core(), "copy", repeat_params
    vector_unit.check_types(core, op, (dst, src), MOVABLE)
    core.expect(op, "repeat_params", params, CopyRepeatParams)
    strides = tuple(
        (
            core.field(op, block, getattr(params, block), 16),
            core.field(op, repeat, getattr(params, repeat), 12),
        )
        for block, repeat in (("dst_stride", "dst_repeat_size"), ("src_stride", "src_repeat_size"))
    )
    _, operands = vector_unit.shape(core, op, (dst, src), mask, repeat_time, strides, is_set_mask)
    vector_unit.move(core, op, operands)


@lru_cache(maxsize=32)
def _broadcast_source(repeats: int, size_bytes: int) -> Layout:
    offsets = np.arange(repeats * 8).repeat(BLOCK_BYTES // size_bytes).reshape(repeats, -1)
    return Layout(offsets, np.ones(offsets.shape, np.bool_), size_bytes)


def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: Int, repeat_params: BrcbRepeatParams
) -> None:
    """In each repeat, spread 8 consecutive elements over 8 blocks: one value fills one block."""
    core, op = current_core(), "brcb"
    vector_unit.check_types(core, op, (dst, src0), MOVABLE)
    core.expect(op, "repeat_params", repeat_params, BrcbRepeatParams)
    repeats, size = core.field(op, "repeat_times", repeat_times, 8), dst.dtype.size_bytes
    block = core.field(op, "dst_blk_stride", repeat_params.dst_blk_stride, 16)
    repeat = core.field(op, "dst_rep_stride", repeat_params.dst_rep_stride, 16)
    if repeats and not block:
        core.report("parameter", f"{op} has a destination block stride of 0, which is undefined.")
    if repeats:
        lanes = Lanes.counted(repeats * REPEAT_BYTES // size, REPEAT_BYTES // size)
        operands = vector_unit.lay_out(core, op, lanes, [(dst, block, repeat)])
        vector_unit.move(core, op, [*operands, (src0, _broadcast_source(repeats, size))])
