"""The elementwise vector instructions, one a row. Both front ends get every public name here."""

import numpy as np

from npulab.ops import dtypes as _dtypes
from npulab.ops import numerics, vector
from npulab.ops.dtypes import int16, int32, uint32
from npulab.runtime import current_core as _current_core

_FLOATS, _BITS = vector.FLOATS, vector.BITS
_SHIFTS = (*_BITS, int32, uint32)


def _relu(x: np.ndarray) -> np.ndarray:
    return numerics.maximum(x, np.zeros((), x.dtype))


def _axpy(x: np.ndarray, total: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The product is rounded, and may saturate, before it is added."""
    product = x.astype(total.dtype) * scale.astype(total.dtype)
    return (
        numerics.apply_modes(_current_core().device, product, _dtypes.of_numpy(total.dtype)) + total
    )


add = vector.binary("add", "src0 + src1", np.add)
sub = vector.binary("sub", "src0 - src1", np.subtract)
mul = vector.binary("mul", "src0 * src1", np.multiply)
div = vector.binary("div", "src0 / src1", np.divide, _FLOATS, slow=True)
max = vector.binary("max", "the larger of src0 and src1", numerics.maximum)
min = vector.binary("min", "the smaller of src0 and src1", numerics.minimum)
add_relu = vector.binary(
    "add_relu", "max(src0 + src1, 0)", lambda a, b: _relu(a + b), (*_FLOATS, int16)
)
sub_relu = vector.binary(
    "sub_relu", "max(src0 - src1, 0)", lambda a, b: _relu(a - b), (*_FLOATS, int16)
)
bitwise_and = vector.binary("bitwise_and", "src0 & src1", np.bitwise_and, _BITS)
bitwise_or = vector.binary("bitwise_or", "src0 | src1", np.bitwise_or, _BITS)

adds = vector.with_scalar("adds", "src + scalar", np.add)
muls = vector.with_scalar("muls", "src * scalar", np.multiply)
maxs = vector.with_scalar("maxs", "the larger of src and scalar", numerics.maximum)
mins = vector.with_scalar("mins", "the smaller of src and scalar", numerics.minimum)
leaky_relu = vector.with_scalar(
    "leaky_relu",
    "src, times scalar where negative",
    lambda x, s: np.where(np.signbit(x), x * s, x),
    _FLOATS,
)
axpy = vector.with_scalar("axpy", "dst + src * scalar", _axpy, _FLOATS, reads_dst=True)
shift_left = vector.with_scalar("shift_left", "src << scalar", np.left_shift, _SHIFTS)
shift_right = vector.with_scalar("shift_right", "src >> scalar", np.right_shift, _SHIFTS)

exp = vector.unary("exp", "e ** src", numerics.via_float64(np.exp), slow=True)
ln = vector.unary("ln", "the natural logarithm of src", numerics.via_float64(np.log), slow=True)
sqrt = vector.unary("sqrt", "the square root of src", np.sqrt, slow=True)
rsqrt = vector.unary(
    "rsqrt", "about 1 / sqrt(src)", numerics.looked_up(lambda x: 1 / np.sqrt(x), 8)
)
reciprocal = vector.unary("reciprocal", "about 1 / src", numerics.looked_up(np.reciprocal, 9))
abs = vector.unary("abs", "the magnitude of src", np.abs)
relu = vector.unary("relu", "max(src, 0)", _relu, (*_FLOATS, int32))
bitwise_not = vector.unary("bitwise_not", "~src", np.invert, _BITS)
