"""Elementwise functions that the chip has no instruction for: activations, sin, power and so on.

Each is a body over n elements, `body(n, y, x, ..., temporaries)`, which is done with x
before it writes y. `apply` cuts the work into pieces as large as the scratch allows, and
widens float16.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from npulab import ops
from npulab.library.checks import Call
from npulab.library.scratch import convert, size
from npulab.machine.device import BLOCK_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops import RoundMode
from npulab.ops.memory.buffers import round_up
from npulab.ops.naming import named
from npulab.ops.scalars import Int, Number
from npulab.ops.vector.vector_unit import check_types, scalar_operand
from npulab.runtime.core import current_core

LANES = 64  # of float32 in a repeat
_Function = Callable[..., None]
# Pi in parts of few bits, so that each part times a whole number is exact.
_PI = (3.140625, 0.0009670257568359375, 6.2771141529083251953e-07, 1.2154201256553420762e-10)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
_GELU = (2 * math.sqrt(2 / math.pi), 2 * math.sqrt(2 / math.pi) * 0.044715)
# Abramowitz and Stegun, formula 7.1.26.
_ERF = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _call(op: str, tensors: Sequence[Any], count: Any, temp: Any, **facts: Any) -> Call:
    """A source may be a number. Without a count, all of the shortest source is done."""
    tensors = [False if n and isinstance(x, Number | Int) else x for n, x in enumerate(tensors)]
    check_types(op, [x for x in tensors if x is not False])
    if count is None:
        count = min((x.get_size() for x in tensors[1:] if x), default=tensors[0].get_size())
    count = size(op, "count", count)
    return Call(op, tensors, (1, count, count), temp, is_scalar=False in tensors, **facts)


def apply(
    call: Call, body: _Function, dst: Tensor, sources: Sequence[Any], dtype: Any = None
) -> None:
    """The body computes in `dtype`, which for floats is float32 by default."""
    dtype = dtype or (ops.float32 if dst.dtype.is_float() else dst.dtype)
    count, parameters = call.columns, signature(body).parameters.values()
    temporaries = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) - 2 - len(sources)
    with call:
        piece = call.at_a_time(-(-count // LANES)) * LANES
        as_they_are = [isinstance(x, Tensor) and x.dtype is dtype for x in (dst, *sources)]
        result, *stages = [None if direct else call.take(piece, dtype) for direct in as_they_are]
        spare = [call.take(piece, dtype) for _ in range(temporaries)]
        for start in range(0, count, piece):
            n = min(piece, count - start)
            xs = [_staged(each, start, n, at) for each, at in zip(sources, stages, strict=True)]
            body(n, result or dst[start:], *xs, *spare)
            if result:
                convert(dst[start:], result, n)


def _staged(source: Any, start: int, n: int, stage: Tensor | None) -> Any:
    if stage is None:
        return source[start:]
    if isinstance(source, Tensor):
        convert(stage, source[start:], n)
    else:
        ops.duplicate(stage, source, n)
    return stage


def _unary(op: str, formula: str, body: _Function, widens: bool = True) -> _Function:
    def function(
        dst: Tensor,
        src: Tensor,
        count: Int | None = None,
        temp_buffer: Tensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        call = _call(op, [dst, src], count, temp_buffer, reuse=is_reuse_source)
        apply(call, body, dst, [src], None if widens else dst.dtype)

    return named(function, op, f"dst = {formula}.")


def _binary(op: str, formula: str, body: _Function, on_int32: Any = None) -> _Function:
    def function(
        dst: Tensor,
        src0: Tensor | Number,
        src1: Tensor | Number,
        count: Int | None = None,
        temp_buffer: Tensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        whole = getattr(dst, "dtype", None) is ops.int32
        call = _call(op, [dst, src0, src1], count, temp_buffer, is_whole=whole)
        apply(call, on_int32 if whole else body, dst, [src0, src1])

    return named(function, op, f"dst = {formula}.")


def _gelu_form(op: str, formula: str, series: tuple[float, float]) -> _Function:
    def function(
        dst: Tensor,
        src: Tensor,
        count: Int | None = None,
        temp_buffer: Tensor | None = None,
        *,
        high_precision: bool = False,
        high_performance: bool = False,
    ) -> None:
        call = _call(op, [dst, src], count, temp_buffer)
        body = partial(_gelu, series=series, coarse=high_performance)
        apply(call, body, dst, [src], ops.float32 if high_precision else dst.dtype)

    return named(function, op, f"dst = {formula}. Only `high_precision` widens float16.")


# Steps that several bodies share


def _clamp(n: int, y: Tensor, x: Tensor, limit: float) -> None:
    ops.mins(y, x, limit, n)
    ops.maxs(y, y, -limit, n)


def _polynomial(n: int, y: Tensor, x: Tensor, coefficients: Sequence[Any]) -> None:
    """By Horner's rule. The constant comes first."""
    ops.muls(y, x, coefficients[-1], n)
    for coefficient in coefficients[-2:0:-1]:
        ops.adds(y, y, coefficient, n)
        ops.mul(y, y, x, n)
    ops.adds(y, y, coefficients[0], n)


def _gate(n: int, y: Tensor, top: Tensor, t: Tensor) -> None:
    """y = top / (1 + e ** t), which overwrites t."""
    with np.errstate(over="ignore"):  # no finding: an infinite divisor gives the limit, 0
        ops.exp(t, t, n)
    ops.adds(t, t, 1, n)
    ops.div(y, top, t, n)


def _alternate(n: int, y: Tensor, k: Tensor) -> None:
    """y = (-1) ** k, for whole numbers k."""
    ops.muls(y, k, 0.5, n)
    ops.cast(y, y, RoundMode.CAST_FLOOR, n)
    ops.muls(y, y, 4, n)
    ops.axpy(y, k, -2, n)
    ops.adds(y, y, 1, n)


# The bodies


def _sigmoid(n: int, y: Tensor, x: Tensor, t: Tensor) -> None:
    ops.muls(t, x, -1, n)
    ops.duplicate(y, 1, n)
    _gate(n, y, y, t)


def _swish(n: int, y: Tensor, x: Tensor, t: Tensor, *, beta: float = 1) -> None:
    ops.muls(t, x, -beta, n)
    _gate(n, y, x, t)


def _swiglu(n: int, y: Tensor, x: Tensor, gate: Tensor, t: Tensor, *, beta: float) -> None:
    _swish(n, t, gate, t, beta=beta)
    ops.mul(y, x, t, n)


def _gelu(
    n: int, y: Tensor, x: Tensor, t: Tensor, u: Tensor, *, series: Any = _GELU, coarse: bool = False
) -> None:
    """x * sigmoid(t), as x * e ** min(t, 0) / (1 + e ** -|t|), which float16 can hold too."""
    _clamp(n, u, x, 60)
    ops.mul(t, u, u, n)
    _polynomial(n, t, t, series)
    ops.mul(t, t, u, n)
    ops.mins(u, t, 0, n)
    ops.axpy(t, u, -2, n)
    ops.muls(t, t, -1, n)
    ops.exp(t, t, n)
    ops.adds(t, t, 1, n)
    ops.exp(u, u, n)
    ops.mul(u, u, x, n)
    if coarse:
        ops.reciprocal(t, t, n)
    (ops.mul if coarse else ops.div)(y, u, t, n)


def _geglu(n: int, y: Tensor, x: Tensor, gate: Tensor, t: Tensor, u: Tensor) -> None:
    _gelu(n, u, gate, t, u)
    ops.mul(y, x, u, n)


def _tanh(n: int, y: Tensor, x: Tensor, t: Tensor) -> None:
    _clamp(n, t, x, 10)
    ops.muls(t, t, 2, n)
    ops.exp(t, t, n)
    ops.adds(y, t, -1, n)
    ops.adds(t, t, 1, n)
    ops.div(y, y, t, n)


def _sign(n: int, y: Tensor, x: Tensor) -> None:
    _clamp(n, y, x, 1)
    for _ in range(2):  # twice, to lift even a subnormal to 1
        ops.muls(y, y, 2.0**100, n)
        _clamp(n, y, y, 1)


def _erf(n: int, y: Tensor, x: Tensor, t: Tensor, u: Tensor, v: Tensor) -> None:
    ops.abs(v, x, n)
    ops.mins(v, v, 5, n)
    _polynomial(n, t, v, (1, 0.3275911))
    ops.duplicate(u, 1, n)
    ops.div(t, u, t, n)
    _polynomial(n, u, t, (0, *_ERF))
    ops.mul(v, v, v, n)
    ops.exp(v, v, n)
    ops.div(u, u, v, n)
    _polynomial(n, u, u, (1, -1))
    _sign(n, t, x)
    ops.mul(y, u, t, n)


def _sin(n: int, y: Tensor, x: Tensor, k: Tensor, r: Tensor, s: Tensor, *, turn: float = 0) -> None:
    """sin(x + turn * pi). Take off k half turns, and a short series does the rest."""
    _polynomial(n, k, x, (turn, 1 / math.pi))
    ops.cast(k, k, RoundMode.CAST_RINT, n)
    _alternate(n, s, k)
    ops.adds(k, k, -turn, n)
    ops.muls(r, k, -_PI[0], n)
    ops.add(r, r, x, n)
    for part in _PI[1:]:
        ops.axpy(r, k, -part, n)
    ops.mul(s, s, r, n)
    ops.mul(r, r, r, n)
    _polynomial(n, k, r, _SINE)
    ops.mul(y, k, s, n)


def _hyperbolic(n: int, y: Tensor, x: Tensor, t: Tensor, *, sign: int) -> None:
    ops.muls(t, x, -1, n)
    ops.exp(t, t, n)
    ops.exp(y, x, n)
    ops.axpy(y, t, sign, n)
    ops.muls(y, y, 0.5, n)


def _log(n: int, y: Tensor, x: Tensor, *, base: float) -> None:
    ops.ln(y, x, n)
    ops.muls(y, y, 1 / math.log(base), n)


def _power(n: int, y: Tensor, a: Tensor, b: Tensor, t: Tensor, u: Tensor, v: Tensor) -> None:
    """e ** (b ln |a|), with the cases of a <= 0 in arithmetic, as there is no branch."""
    _sign(n, u, a)
    ops.mul(v, u, u, n)
    _polynomial(n, v, v, (1, -1))  # 1 where a is 0
    ops.abs(t, a, n)
    ops.add(t, t, v, n)
    ops.ln(t, t, n)
    ops.axpy(t, v, -1e20, n)  # stands for the logarithm of 0
    ops.mul(t, t, b, n)
    ops.exp(t, t, n)
    ops.mins(u, u, 0, n)
    ops.mul(u, u, b, n)  # -b where a is negative, else 0
    _alternate(n, v, u)
    ops.mul(t, t, v, n)
    ops.cast(v, u, RoundMode.CAST_FLOOR, n)
    ops.sub(v, v, u, n)
    ops.sqrt(v, v, n)  # NaN where that is no whole number, else 0
    ops.add(y, t, v, n)


def _whole_power(n: int, y: Tensor, a: Tensor, b: Tensor, t: Tensor, u: Tensor, v: Tensor) -> None:
    """Square and multiply, for each bit of b. With b < 0 only a base of 1 or -1 does not give 0."""
    _clamp(n, t, a, 1)
    _clamp(n, u, a, 2)
    ops.muls(t, t, -2, n)
    ops.add(t, t, u, n)
    ops.add(t, t, a, n)  # a, unless that is 1 or -1
    ops.shift_right(v, b, 31, n)  # -1 where b is negative
    ops.mul(t, t, v, n)
    ops.add(t, t, a, n)
    _polynomial(n, t, t, (1, -1))  # 1 less the base
    ops.duplicate(u, 1, n)
    for bit in range(32):
        ops.shift_left(v, b, bit, n)
        ops.shift_right(v, v, 31, n)
        ops.mul(v, v, t, n)
        ops.adds(v, v, 1, n)  # the base where the bit is set, else 1
        ops.mul(u, u, u, n)
        ops.mul(y if bit == 31 else u, u, v, n)


def _exp(n: int, y: Tensor, x: Tensor, t: Tensor, u: Tensor, *, level: int) -> None:
    ops.cast(t, x, RoundMode.CAST_FLOOR, n)
    ops.sub(u, x, t, n)
    ops.exp(t, t, n)
    _polynomial(n, y, u, [1 / math.factorial(k) for k in range(level + 1)])
    ops.mul(y, y, t, n)


def _xor(n: int, y: Tensor, a: Tensor, b: Tensor, t: Tensor) -> None:
    ops.bitwise_and(t, a, b, n)
    ops.bitwise_not(t, t, n)
    ops.bitwise_or(y, a, b, n)
    ops.bitwise_and(y, y, t, n)


def _acosh(n: int, y: Tensor, x: Tensor, t: Tensor, u: Tensor) -> None:
    for root, shift in ((t, 1), (u, -1)):  # apart, as x * x could overflow
        ops.adds(root, x, shift, n)
        ops.sqrt(root, root, n)
    ops.fused_mul_add(t, u, x, n)
    ops.ln(y, t, n)


def _fmod(n: int, y: Tensor, a: Tensor, b: Tensor, t: Tensor) -> None:
    ops.div(t, a, b, n)
    ops.cast(t, t, RoundMode.CAST_TRUNC, n)
    ops.mul(t, t, b, n)
    ops.sub(y, a, t, n)


def _whole(n: int, y: Tensor, x: Tensor, *, mode: RoundMode) -> None:
    ops.cast(y, x, mode, n)


def _frac(n: int, y: Tensor, x: Tensor, t: Tensor) -> None:
    ops.cast(t, x, RoundMode.CAST_TRUNC, n)
    ops.sub(y, x, t, n)


sigmoid = _unary("sigmoid", "1 / (1 + e ** -src)", _sigmoid, widens=False)
silu = _unary("silu", "src * sigmoid(src)", _swish, widens=False)
gelu = _gelu_form("gelu", "GELU of src, in its tanh form", _GELU)
faster_gelu = _gelu_form("faster_gelu", "src * sigmoid(1.702 src)", (1.702, 0))
geglu = _binary("geglu", "src0 * gelu(src1)", _geglu)
tanh = _unary("tanh", "tanh(src)", _tanh)
erf = _unary("erf", "erf(src)", _erf)
sin = _unary("sin", "sin(src)", _sin)
cos = _unary("cos", "cos(src)", partial(_sin, turn=0.5))
sinh = _unary("sinh", "sinh(src)", partial(_hyperbolic, sign=-1))
cosh = _unary("cosh", "cosh(src)", partial(_hyperbolic, sign=1))
acosh = _unary("acosh", "acosh(src)", _acosh)
fmod = _binary("fmod", "src0 - trunc(src0 / src1) * src1", _fmod)
log = _unary("log", "ln(src)", lambda n, y, x: ops.ln(y, x, n))
log2 = _unary("log2", "log2(src)", partial(_log, base=2))
log10 = _unary("log10", "log10(src)", partial(_log, base=10))
power = _binary("power", "src0 ** src1, either of which may be a number", _power, _whole_power)
sign = _unary("sign", "-1, 0 or 1, as src is", _sign)
floor = _unary("floor", "src rounded down", partial(_whole, mode=RoundMode.CAST_FLOOR))
ceil = _unary("ceil", "src rounded up", partial(_whole, mode=RoundMode.CAST_CEIL))
trunc = _unary("trunc", "src rounded towards 0", partial(_whole, mode=RoundMode.CAST_TRUNC))
round = _unary("round", "src rounded, ties to even", partial(_whole, mode=RoundMode.CAST_RINT))
frac = _unary("frac", "src - trunc(src)", _frac)
clamp_min = _binary("clamp_min", "max(src0, src1)", lambda n, y, a, b: ops.max(y, a, b, n))
clamp_max = _binary("clamp_max", "min(src0, src1)", lambda n, y, a, b: ops.min(y, a, b, n))
xor = _binary("xor", "src0 ^ src1, for int16 and uint16", _xor)


def swish(dst: Tensor, src: Tensor, count: Int, beta: Number) -> None:
    """dst = src * sigmoid(beta * src)."""
    call = _call("swish", [dst, src], count, None)
    apply(call, partial(_swish, beta=float(beta)), dst, [src], dst.dtype)


def swiglu(
    dst: Tensor,
    src0: Tensor,
    src1: Tensor,
    beta: Number = 1.0,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
) -> None:
    """dst = src0 * swish(src1). The gate is the second source."""
    call = _call("swiglu", [dst, src0, src1], count, temp_buffer)
    apply(call, partial(_swiglu, beta=float(beta)), dst, [src0, src1])


def exp(
    dst: Tensor,
    src: Tensor,
    count: Int,
    taylor_expand_level: Int = 0,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = e ** src. With a level, a series of so many terms does the fractional part."""
    level = current_core().field("exp", "taylor_expand_level", taylor_expand_level, 8)
    call = _call("exp", [dst, src], count, temp_buffer, reuse=is_reuse_source, is_needed=level > 0)
    body: Any = partial(_exp, level=level) if level else lambda n, y, x: ops.exp(y, x, n)
    apply(call, body, dst, [src])


def axpy(
    dst: Tensor,
    src: Tensor,
    scalar: Number,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst += src * scalar. Unlike the instruction, it computes float16 in float32."""

    def body(n: int, y: Tensor, x: Tensor, before: Tensor, t: Tensor) -> None:
        ops.muls(t, x, float(scalar_operand("axpy", scalar, src.dtype)), n)
        ops.add(y, before, t, n)

    apply(_call("axpy", [dst, src], count, temp_buffer), body, dst, [src, dst])


def arange(dst: Tensor, first_value: Number, diff_value: Number, count: Int) -> None:
    """dst[i] = first_value + i * diff_value. Past the first block of 32 B it fills whole blocks."""
    call = _call("arange", [dst], count, None)
    count, block = call.columns, BLOCK_BYTES // dst.dtype.size_bytes
    count = round_up(count, block) if count > block else count
    with call:
        ops.create_vec_index(dst, 0, count)
        ops.muls(dst, dst, diff_value, count)
        ops.adds(dst, dst, first_value, count)


@dataclass
class QuantConfig:
    """With `calc_count` and `work_local_size`, those stand for the count and the scratch's size."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


def quant(
    dst: Tensor,
    src: Tensor,
    scale: Number,
    offset: Number,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """dst = round(src * scale + offset) as int8, saturated. The arithmetic is in float16."""
    if isinstance(scale, Tensor):
        current_core().refuse("npulab does not model quant with a tensor of scales.")
    if config and config.calc_count and config.work_local_size:
        count, temp_buffer = config.calc_count, temp_buffer and temp_buffer[0:]
        if temp_buffer:
            temp_buffer.set_buffer_len(config.work_local_size)
    call = _call("quant", [dst, src], count, temp_buffer)
    apply(call, lambda n, y, x: _polynomial(n, y, x, (offset, scale)), dst, [src], ops.float16)
