"""The two forms of a vector instruction, and the factories of the elementwise ones.

The forms are `add(dst, a, b, count)` and `add(dst, a, b, mask, repeat_times, repeat_params)`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from npulab.machine.device import REPEAT_BYTES
from npulab.machine.trace import WORK, V
from npulab.ops import numerics
from npulab.ops.decoding import decoded
from npulab.ops.dtypes import float16, float32, int32, uint16, uint32
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.naming import named
from npulab.ops.numerics import Values
from npulab.ops.params import (
    UnaryRepeatParams,
)
from npulab.ops.scalars import Int, Number, Scalar, Skipped
from npulab.ops.vector.masks import Mask, MaskRegister, count_or_mask
from npulab.ops.vector.vector_unit import (
    BITS,
    FLOATS,
    NUMBERS,
    VectorOp,
    check_types,
    scalar_operand,
)
from npulab.runtime.core import current_core

Instruction = Callable[..., None]
Formula = Callable[..., Values]
Form = tuple[Any, Any, Any, bool]  # the count or the mask, repeat_times, the strides, is_set_mask
_SATURATING = ("add", "sub", "mul", "adds", "muls", "add_relu", "sub_relu")
_SLOW = ("div", "exp", "ln", "sqrt")


def by_count_or_mask(body: Instruction) -> Instruction:
    """Turn `body(form, dst, ...)` into an instruction whose last parameters are its form."""

    def form(
        count: Mask | None = None,
        repeat_times: Int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> Form:
        return (
            count_or_mask(op, count, mask, repeat_times),
            repeat_times,
            repeat_params,
            is_set_mask,
        )

    def instruction(*args: Any, **keywords: Any) -> None:
        if len(args) == arity + 1 and not keywords:  # by count, as most calls are
            return body((args[-1], None, None, True), *args[:-1])
        if len(args) > arity + 4:
            raise TypeError(f"{op}() takes at most {arity + 4} positional arguments")
        if "count" in keywords and "repeat_times" in keywords:
            current_core().refuse(f"{op} takes repeat_times with a mask, and not with a count.")
        operands = keywords and {name: keywords.pop(name) for name in names if name in keywords}
        return body(form(*args[arity:], **keywords), *args[:arity], **operands)

    op, own = body.__name__, list(inspect.signature(body).parameters.values())[1:]
    names, arity, form.__qualname__ = [each.name for each in own], len(own), op
    if "src1" in names:
        form.__annotations__["repeat_params"] = "BinaryRepeatParams | None"
    parameters = [*own, *inspect.signature(form).parameters.values()]
    instruction.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(instruction)["__signature__"] = inspect.Signature(parameters, return_annotation="None")
    return named(instruction, op, body.__doc__ or "")


def _cycles_per_repeat(unit: VectorOp) -> float:
    lanes = REPEAT_BYTES / unit.tensors[0].dtype.size_bytes
    return lanes / unit.core.device.slow_lanes_per_cycle if unit.op in _SLOW else 1


def _plain(tensors: Sequence[LocalTensor], op: str, types: Any, count: int) -> Any:
    """All about an instruction by count, if its ranges coincide or lie apart, as most do."""
    unit, dst = VectorOp(op, tensors, types), tensors[0]
    for src in tensors[1:]:
        same = src.address == dst.address and src.dtype is dst.dtype
        lower, upper = (src, dst) if src.address < dst.address else (dst, src)
        if not same and lower.address + count * lower.dtype.size_bytes > upper.address:
            return False
    if numerics.has_modes(unit.core.device):
        return False
    unit.shape(count, None, None)
    return unit, unit.price(_cycles_per_repeat(unit)), *(each.elements(count) for each in tensors)


def lane_by_lane(
    op: str,
    function: Formula,
    tensors: tuple[LocalTensor, ...],
    types: Any,
    form: Form,
    reads_dst: bool = False,
) -> None:
    """Run an instruction whose every result depends on the same lane of its sources alone."""
    core, (count, repeat_times, params, is_set_mask) = current_core(), form
    count = count.value if type(count) is Scalar else count
    counted = repeat_times is None and params is None and type(count) is int and 0 < count < 2**32
    if counted and is_set_mask and not reads_dst:
        core.state.pop(MaskRegister, None)
        if plain := decoded(core, _plain, tensors, op, types, count):
            return _run_plain(function, plain)
    unit = VectorOp(op, tensors, types)
    if not unit.shape(*form):
        return
    dtype = tensors[0].dtype
    unit.accumulates = reads_dst or (len(tensors) == 3 and op not in _SLOW and dtype not in BITS)
    unit.operands += unit.operands[:reads_dst]
    if core.device.saturate and op in _SATURATING and dtype.is_int():
        function = numerics.saturating(function)
    if unit.run(_cycles_per_repeat(unit)):
        unit.compute(function)


def _run_plain(function: Formula, plain: Any) -> None:
    unit, (cycles, reads, writes, detail), dst, *sources = plain
    core, memory = unit.core, unit.tensors[0].region.memory
    core.given(unit.op, *unit.tensors)
    unit.record = core.record(WORK, V, unit.op, cycles, reads, writes, detail, skip=3)
    if not core.compute:
        return
    for span in reads:
        if not memory.is_written(span.start, span.stop):
            unit.compute(function)
            return
    core.float_trouble = False
    result = function(*sources)
    if core.float_trouble:
        result = numerics.check_overflow(unit.op, result, sources)
    dst[...] = result
    memory.mark_written(writes[0].start, writes[0].stop)


def documented(body: Instruction, op: str, formula: str, types: Collection[object]) -> Instruction:
    doc = (
        f"dst = {formula}, for {', '.join(map(str, types))}.\n\nGive a count of elements, or in "
        "its place a mask, followed by repeat_times and repeat_params."
    )
    return by_count_or_mask(named(body, op, doc))


def unary(op: str, formula: str, function: Formula, types: Any = FLOATS) -> Instruction:
    def body(form: Form, dst: LocalTensor, src: LocalTensor) -> None:
        lane_by_lane(op, function, (dst, src), types, form)

    return documented(body, op, formula, types)


def binary(op: str, formula: str, function: Formula, types: Any = NUMBERS) -> Instruction:
    def body(form: Form, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor) -> None:
        tensors: tuple[LocalTensor, ...] = dst, src0, src1
        if types is BITS and form[1] is None and getattr(dst, "dtype", None) in (int32, uint32):
            check_types(op, tensors, (int32, uint32))  # the count is still one of 16-bit words
            tensors = tuple(each.reinterpret_cast(uint16) for each in tensors)
        lane_by_lane(op, function, tensors, types, form)

    return documented(body, op, formula, types)


def with_scalar(op: str, formula: str, function: Formula, types: Any = NUMBERS) -> Instruction:
    def body(form: Form, dst: LocalTensor, src: LocalTensor, scalar: Number) -> None:
        def compute(*values: Values) -> Values:
            return function(*values, scalar_operand(op, scalar, src.dtype))

        current_core().given(op, scalar)
        if op.startswith("shift"):
            _check_shift(op, src, scalar)
        widens = reads_dst and [getattr(t, "dtype", None) for t in (dst, src)] == [float32, float16]
        lane_by_lane(op, compute, (dst, src), () if widens else types, form, reads_dst)

    reads_dst = "dst" in formula
    return documented(body, op, formula, types)


def _check_shift(op: str, src: LocalTensor, places: Number) -> None:
    if type(src) is LocalTensor and isinstance(places, Scalar | int | np.integer):
        bits = 8 * src.dtype.size_bytes
        if not isinstance(places, Skipped) and not 0 <= int(places) <= bits:
            current_core().report(
                "parameter", f"{op} shifts {src.dtype} by {places}, but takes 0 to {bits}."
            )
