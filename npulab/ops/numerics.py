"""Arithmetic as the chip does it: rounding, saturation, subnormals and approximations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import Device
from npulab.ops.dtypes import DataType, bfloat16, float16, float32, of_numpy
from npulab.ops.enums import RoundMode
from npulab.runtime.core import current_core

Values = NDArray[Any]
APPROXIMATE_BITS = 9  # of the results of rsqrt and reciprocal
# The largest and the smallest normal value of each float type.
_RANGE = {
    float16: (65504.0, 2.0**-14),
    bfloat16: (2.0**128 - 2.0**120, 2.0**-126),
    float32: (2.0**128 - 2.0**104, 2.0**-126),
}
_TO_WHOLE: dict[RoundMode, Callable[[Values], Values]] = {
    RoundMode.CAST_FLOOR: np.floor,
    RoundMode.CAST_CEIL: np.ceil,
    RoundMode.CAST_TRUNC: np.trunc,
    RoundMode.CAST_ROUND: lambda x: np.trunc(x + np.copysign(0.5, x)),
}


def via_float64(function: Callable[..., Values]) -> Callable[..., Values]:
    """Compute wide and round once. NumPy's float32 exp differs from one CPU to the next."""
    return lambda x, *rest: function(x.astype(np.float64), *rest).astype(x.dtype)


def looked_up(function: Callable[[Values], Values], index_bits: int) -> Callable[..., Values]:
    """An estimate from a table, which the input's leading bits index.

    Each entry is the function at the middle of its interval. The vendor documents no table, but
    this one gives all ten values of the samples in Rsqrt.md and Reciprocal.md.
    """

    def estimate(x: Values) -> Values:
        fraction, exponent = np.frexp(x)
        middle = np.trunc(fraction * 2**index_bits) + np.sign(fraction) / 2
        exact = function(np.where(x == 0, x, np.ldexp(middle, exponent - index_bits)))
        fraction, exponent = np.frexp(exact)
        return np.ldexp(np.rint(fraction * 2**APPROXIMATE_BITS), exponent - APPROXIMATE_BITS)

    return via_float64(estimate)


def saturating(function: Callable[..., Values]) -> Callable[..., Values]:
    """Integer arithmetic that stops at the ends of its type."""

    def clamped(*sources: Values) -> Values:
        limits = np.iinfo(sources[0].dtype)
        exact = function(*(source.astype(np.int64) for source in sources))
        return exact.clip(limits.min, limits.max).astype(sources[0].dtype)

    return clamped


def maximum(a: Values, b: Values) -> Values:
    """As NumPy's, but 0.0 is above -0.0."""
    return _ordering_zeros(np.maximum(a, b), a, b, np.bitwise_and)


def minimum(a: Values, b: Values) -> Values:
    return _ordering_zeros(np.minimum(a, b), a, b, np.bitwise_or)


def _ordering_zeros(result: Values, a: Values, b: Values, join_signs: np.ufunc) -> Values:
    """The result's sign bit follows from its operands' alone, which settles a tie of zeros."""
    if result.dtype.kind == "f":
        raw = f"u{result.itemsize}"
        sign, bits = 1 << 8 * result.itemsize - 1, result.view(raw)
        bits[...] = bits & (sign - 1) | join_signs(a.view(raw), b.view(raw)) & sign
    return result


def has_modes(device: Device) -> bool:
    return device.saturate or device.flush_to_zero or device.denormals_are_zero


def flush(values: Values, dtype: DataType) -> Values:
    """Subnormals become zero and keep their sign."""
    if dtype not in _RANGE:
        return values
    wide = values.astype(np.float32)
    subnormal = np.abs(wide) < _RANGE[dtype][1]
    return np.where(subnormal, np.copysign(0, wide), wide).astype(values.dtype)


def apply_modes(device: Device, values: Values, dtype: DataType) -> Values:
    """What the device's saturation and flush-to-zero settings make of a result."""
    if device.saturate and dtype in (float16, bfloat16):
        largest = _RANGE[dtype][0]
        wide = np.nan_to_num(values.astype(np.float32), posinf=largest, neginf=-largest)
        values = wide.astype(values.dtype)
    return flush(values, dtype) if device.flush_to_zero else values


def check_overflow(op: str, result: Values, sources: Sequence[Values], clean: Any = True) -> Values:
    """Warn if finite inputs gave inf or NaN. `clean` marks the results that hold real data."""
    dtype = of_numpy(result.dtype)
    if dtype not in _RANGE:
        return result
    wide = result.astype(np.float32)
    fresh = ~np.isfinite(wide) & clean
    for source in sources:
        finite = np.isfinite(source.astype(np.float64))
        fresh &= finite if finite.shape == fresh.shape else finite.all()
    if fresh.any():
        first = int(np.flatnonzero(fresh)[0])
        inputs = " and ".join(str(s.flat[first]) for s in sources if s.shape == fresh.shape)
        current_core().report(
            "overflow",
            f"{op} turns finite input into {wide.flat[first]} in {int(fresh.sum()):,} element(s), "
            f"first at index {first}{f' (from {inputs})' if inputs else ''}. {dtype} ends at "
            f"{_RANGE[dtype][0]:.5g}. Rescale or clamp the input, guard a zero divisor"
            f"{', or compute in float32' if dtype is float16 else ''}.",
        )
    # A new NaN's sign depends on the host's CPU.
    return np.where(np.isnan(wide), np.array(np.nan, result.dtype), result)


def convert(values: Values, source: DataType, target: DataType, mode: RoundMode) -> Values:
    """Round to another type, or from float32 to float32's whole numbers. Integers saturate."""
    if target.is_int() or target is source:
        whole = _TO_WHOLE.get(mode, np.rint)(values.astype(np.float64))
        if target is source:
            return (whole + 0.0).astype(target.numpy)  # the chip turns -0.0 into 0.0
        limits = np.iinfo(target.numpy)
        high = whole >= limits.max  # apart, as float64 cannot hold int64's largest value
        inside = np.where(high | np.isnan(whole), 0, np.maximum(whole, limits.min))
        return np.where(high, limits.max, inside.astype(target.numpy)).astype(target.numpy)
    nearest = values.astype(target.numpy)
    if mode in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        return nearest
    return _directed(_exact(values), nearest, mode)


def _exact(values: Values) -> Values:
    """As float64. Where int64 has too many bits, a sticky last bit keeps every later rounding."""
    if values.dtype == np.int64:
        sticky = (values >> 11 | (values & 0x7FF != 0)) << 11
        values = np.where((values >= 2**53) | (values <= -(2**53)), sticky, values)
    return values.astype(np.float64)


def _directed(exact: Values, nearest: Values, mode: RoundMode) -> Values:
    """Choose between the two neighbours of each value. Next in bits is next in magnitude."""
    size, bits = np.abs(exact), nearest.view(f"u{nearest.itemsize}")
    rounded = np.abs(nearest.astype(np.float64))
    inexact = (rounded > size) | (rounded < size)
    down = bits - (rounded > size)
    if mode == RoundMode.CAST_ODD:
        return (down | inexact).view(nearest.dtype)
    if mode == RoundMode.CAST_ROUND:
        low, high = (abs(b.view(nearest.dtype).astype(np.float64)) for b in (down, down + inexact))
        away = (rounded > size) | (size - low == high - size)
    else:
        outwards = {RoundMode.CAST_FLOOR: exact < 0, RoundMode.CAST_CEIL: exact > 0}
        away = outwards.get(mode, np.False_)
    return (down + (inexact & away)).view(nearest.dtype)
