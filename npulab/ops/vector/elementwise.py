"""The elementwise vector instructions, one a row. Both front ends get every public name here."""

import numpy as np

from npulab.ops import dtypes as _dtypes
from npulab.ops import numerics
from npulab.ops.dtypes import int16, int32, uint32
from npulab.ops.vector import forms
from npulab.ops.vector.vector_unit import BITS as _BITS
from npulab.ops.vector.vector_unit import FLOATS as _FLOATS
from npulab.runtime import current_core as _current_core

_SHIFTS = (*_BITS, int32, uint32)
_RECTIFIED = (*_FLOATS, int16)


def _relu(x: np.ndarray) -> np.ndarray:
    return numerics.maximum(x, np.zeros((), x.dtype))


def _leaky(x: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return np.where(np.signbit(x), x * slope, x)


def _axpy(x: np.ndarray, total: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The product is rounded, and may saturate, before it is added."""
    product = x.astype(total.dtype) * scale.astype(total.dtype)
    dtype = _dtypes.of_numpy(total.dtype)
    return numerics.apply_modes(_current_core().device, product, dtype) + total


add = forms.binary("add", "src0 + src1", np.add)
sub = forms.binary("sub", "src0 - src1", np.subtract)
mul = forms.binary("mul", "src0 * src1", np.multiply)
div = forms.binary("div", "src0 / src1", np.divide, _FLOATS)
max = forms.binary("max", "the larger of src0 and src1", numerics.maximum)
min = forms.binary("min", "the smaller of src0 and src1", numerics.minimum)
add_relu = forms.binary("add_relu", "max(src0 + src1, 0)", lambda a, b: _relu(a + b), _RECTIFIED)
sub_relu = forms.binary("sub_relu", "max(src0 - src1, 0)", lambda a, b: _relu(a - b), _RECTIFIED)
bitwise_and = forms.binary("bitwise_and", "src0 & src1", np.bitwise_and, _BITS)
bitwise_or = forms.binary("bitwise_or", "src0 | src1", np.bitwise_or, _BITS)

adds = forms.with_scalar("adds", "src + scalar", np.add)
muls = forms.with_scalar("muls", "src * scalar", np.multiply)
maxs = forms.with_scalar("maxs", "the larger of src and scalar", numerics.maximum)
mins = forms.with_scalar("mins", "the smaller of src and scalar", numerics.minimum)
leaky_relu = forms.with_scalar("leaky_relu", "src, times scalar where negative", _leaky, _FLOATS)
axpy = forms.with_scalar("axpy", "dst + src * scalar", _axpy, _FLOATS)
shift_left = forms.with_scalar("shift_left", "src << scalar", np.left_shift, _SHIFTS)
shift_right = forms.with_scalar("shift_right", "src >> scalar", np.right_shift, _SHIFTS)

exp = forms.unary("exp", "e ** src", numerics.via_float64(np.exp))
ln = forms.unary("ln", "the natural logarithm of src", numerics.via_float64(np.log))
sqrt = forms.unary("sqrt", "the square root of src", np.sqrt)
rsqrt = forms.unary("rsqrt", "about 1 / sqrt(src)", numerics.looked_up(lambda x: 1 / np.sqrt(x), 8))
reciprocal = forms.unary("reciprocal", "about 1 / src", numerics.looked_up(np.reciprocal, 9))
abs = forms.unary("abs", "the magnitude of src", np.abs)
relu = forms.unary("relu", "max(src, 0)", _relu, (*_FLOATS, int32))
bitwise_not = forms.unary("bitwise_not", "~src", np.invert, _BITS)
