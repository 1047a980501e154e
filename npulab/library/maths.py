"""Elementwise functions that the chip has no instruction for: activations, sin, power and so on.

Each is a body over n float32 elements, `body(n, y, x, ..., temporaries)`, which is done with x
before it writes y. `apply` cuts the work into pieces that fit the scratch, and widens float16.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import signature
from typing import Any

from npulab import ops
from npulab.library.scratch import Scratch, check_floats, convert, one_call, size
from npulab.ops import LocalTensor as Tensor
from npulab.ops import RoundMode
from npulab.ops.naming import named
from npulab.ops.scalars import Int, Number
from npulab.ops.vector.vector_unit import check_types
from npulab.runtime.core import current_core

LANES = 64  # of float32 in a repeat
_Function = Callable[..., None]
_LARGEST_EXPONENT = 88  # e ** 88 is still a float32
# Pi in parts of few bits, so that each part times a whole number is exact.
_PI = (3.140625, 0.0009670257568359375, 6.2771141529083251953e-07, 1.2154201256553420762e-10)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
# Abramowitz and Stegun, formula 7.1.26.
_ERF = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


@one_call
def apply(
    op: str, body: _Function, dst: Tensor, sources: Sequence[Any], count: Any, temp: Tensor | None
) -> None:
    """A source is a tensor or a number. Without a count, all of the shortest tensor is done."""
    tensors = [each for each in sources if not isinstance(each, Number)]
    check_floats(op, dst, *tensors)
    if count is None:
        count = min(each.get_size() for each in tensors or [dst])
    if not (count := size(op, "count", count)):
        return
    narrow = dst.dtype is ops.float16
    staged = [narrow or not isinstance(each, Tensor) for each in sources]
    parameters = signature(body).parameters.values()
    temporaries = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) - 2 - len(sources)
    slots = temporaries + sum(staged)
    scratch = Scratch(op, temp, lambda repeats: slots * repeats * 256, -(-count // LANES))
    piece = scratch.units * LANES
    stages = [scratch.take(piece) if needed else None for needed in staged]
    spare = [scratch.take(piece) for _ in range(temporaries)]
    for start in range(0, count, piece):
        n = min(piece, count - start)
        xs = [_widened(each, start, n, stage) for each, stage in zip(sources, stages, strict=True)]
        y = xs[0] if narrow else dst[start:]
        body(n, y, *xs, *spare)
        if narrow:
            convert(dst[start:], y, n)


def _widened(source: Any, start: int, n: int, stage: Tensor | None) -> Any:
    if stage is None:
        return source[start:]
    if isinstance(source, Tensor):
        convert(stage, source[start:], n)
    else:
        ops.duplicate(stage, source, n)
    return stage


def _unary(op: str, formula: str, body: _Function) -> _Function:
    def function(
        dst: Tensor,
        src: Tensor,
        count: Int | None = None,
        temp_buffer: Tensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        apply(op, body, dst, [src], count, temp_buffer)

    return named(function, op, f"dst = {formula}.")


def _binary(op: str, formula: str, body: _Function, run: _Function = apply) -> _Function:
    def function(
        dst: Tensor,
        src0: Tensor | Number,
        src1: Tensor | Number,
        count: Int | None = None,
        temp_buffer: Tensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        run(op, body, dst, [src0, src1], count, temp_buffer)

    return named(function, op, f"dst = {formula}.")


# Steps that several bodies share


def _clamp(n: int, y: Tensor, x: Tensor, limit: float) -> None:
    ops.mins(y, x, limit, n)
    ops.maxs(y, y, -limit, n)


def _polynomial(n: int, y: Tensor, x: Tensor, coefficients: Sequence[float]) -> None:
    """By Horner's rule. The constant comes first."""
    ops.muls(y, x, coefficients[-1], n)
    for coefficient in coefficients[-2:0:-1]:
        ops.adds(y, y, coefficient, n)
        ops.mul(y, y, x, n)
    ops.adds(y, y, coefficients[0], n)


def _gate(n: int, y: Tensor, top: Tensor, t: Tensor) -> None:
    """y = top / (1 + e ** t), which overwrites t."""
    ops.mins(t, t, _LARGEST_EXPONENT, n)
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


def _gelu(n: int, y: Tensor, x: Tensor, t: Tensor, u: Tensor) -> None:
    scale = -2 * math.sqrt(2 / math.pi)
    _clamp(n, u, x, 20)
    ops.mul(t, u, u, n)
    _polynomial(n, t, t, (scale, scale * 0.044715))
    ops.mul(t, t, u, n)
    _gate(n, y, x, t)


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


sigmoid = _unary("sigmoid", "1 / (1 + e ** -src)", _sigmoid)
silu = _unary("silu", "src * sigmoid(src)", _swish)
gelu = _unary("gelu", "GELU of src, in its tanh form", _gelu)
faster_gelu = _unary("faster_gelu", "src * sigmoid(1.702 src)", partial(_swish, beta=1.702))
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
power = _binary("power", "src0 ** src1, either of which may be a number", _power)
sign = _unary("sign", "-1, 0 or 1, as src is", _sign)
floor = _unary("floor", "src rounded down", partial(_whole, mode=RoundMode.CAST_FLOOR))
ceil = _unary("ceil", "src rounded up", partial(_whole, mode=RoundMode.CAST_CEIL))
trunc = _unary("trunc", "src rounded towards 0", partial(_whole, mode=RoundMode.CAST_TRUNC))
round = _unary("round", "src rounded, ties to even", partial(_whole, mode=RoundMode.CAST_RINT))
frac = _unary("frac", "src - trunc(src)", _frac)
clamp_min = _binary("clamp_min", "max(src0, src1)", lambda n, y, a, b: ops.max(y, a, b, n))
clamp_max = _binary("clamp_max", "min(src0, src1)", lambda n, y, a, b: ops.min(y, a, b, n))


def swish(dst: Tensor, src: Tensor, count: Int, beta: Number) -> None:
    """dst = src * sigmoid(beta * src)."""
    apply("swish", partial(_swish, beta=float(beta)), dst, [src], count, None)


def swiglu(
    dst: Tensor,
    src0: Tensor,
    src1: Tensor,
    beta: Number = 1.0,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
) -> None:
    """dst = src0 * swish(src1). The gate is the second source."""
    apply("swiglu", partial(_swiglu, beta=float(beta)), dst, [src0, src1], count, temp_buffer)


def exp(
    dst: Tensor,
    src: Tensor,
    count: Int,
    taylor_expand_level: Int = 0,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = e ** src. The instruction rounds correctly here, so no series is needed."""
    apply("exp", lambda n, y, x: ops.exp(y, x, n), dst, [src], count, temp_buffer)


def axpy(
    dst: Tensor,
    src: Tensor,
    scalar: Number,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst += src * scalar. It is the instruction, which rounds the product and then the sum."""
    ops.axpy(dst, src, scalar, src.get_size() if count is None else count)


@one_call
def _on_bits(op: str, body: _Function, dst: Tensor, sources: Any, count: Any, temp: Any) -> None:
    """As `apply`, for 16-bit integers and a body with one temporary."""
    check_types(op, (dst, *sources), (ops.int16, ops.uint16))
    for start, n, t in _pieces(op, sources[0], count, temp, dst.dtype):
        body(n, *(each[start:] for each in (dst, *sources)), t)


def _xor(n: int, y: Tensor, a: Tensor, b: Tensor, t: Tensor) -> None:
    ops.bitwise_and(t, a, b, n)
    ops.bitwise_not(t, t, n)
    ops.bitwise_or(y, a, b, n)
    ops.bitwise_and(y, y, t, n)


xor = _binary("xor", "src0 ^ src1, for int16 and uint16", _xor, _on_bits)


def _pieces(
    op: str, src: Tensor, count: Int | None, temp: Tensor | None, dtype: ops.DataType
) -> Iterator[tuple[int, int, Tensor]]:
    """Each piece's start and length, and one temporary of a 16-bit type."""
    count = size(op, "count", src.get_size() if count is None else count)
    scratch = Scratch(op, temp, lambda repeats: repeats * 256, count // 128 + 1)
    piece = scratch.units * 128
    temporary = scratch.take(piece, dtype)
    for start in range(0, count, piece):
        yield start, min(piece, count - start), temporary


@one_call
def arange(dst: Tensor, first_value: Number, diff_value: Number, count: Int) -> None:
    """dst[i] = first_value + i * diff_value."""
    ops.create_vec_index(dst, 0, count)
    ops.muls(dst, dst, diff_value, count)
    ops.adds(dst, dst, first_value, count)


@one_call
def quant(
    dst: Tensor,
    src: Tensor,
    scale: Number,
    offset: Number,
    count: Int | None = None,
    temp_buffer: Tensor | None = None,
    reuse_source: bool = False,
    config: object = None,
) -> None:
    """dst = round(src * scale + offset) as int8, saturated. The arithmetic is in float16."""
    check_floats("quant", src)
    check_types("quant", (dst,), (ops.int8,))
    if isinstance(scale, Tensor):
        current_core().refuse("npulab does not model quant with a tensor of scales.")
    for start, n, t in _pieces("quant", src, count, temp_buffer, ops.float16):
        x = src[start:]
        if x.dtype is ops.float32:
            convert(t, x, n)
            x = t
        ops.muls(t, x, scale, n)
        ops.adds(t, t, offset, n)
        ops.cast(dst[start:], t, RoundMode.CAST_RINT, n)
