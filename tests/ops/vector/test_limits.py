"""Limits from the vendor's documents, each beside its nearest legal form."""

import numpy as np
import pytest
from ops.kit import f16, f32, full, in_ub, kinds, ub

import npulab
from npulab import asc

LT, SATURATING = asc.CMPMODE.LT, npulab.Device(saturate=True)


# A call on 4,096 floats in UB with one argument left open, a faulty value, and a right one.
VECTOR = {
    "max": (
        lambda t, n: asc.reduce_max(t, t, ub(f32, 65536, n), 4096),
        120,
        128,
        "out-of-bounds",
    ),
    "min": (lambda t, n: asc.reduce_min(t, t, ub(f32, 65536, n), 320), 8, 16, "out-of-bounds"),
    "scratch": (lambda t, n: asc.reduce_sum(t, t, ub(f32, 65536)[n:], 64), 1, 8, "misaligned"),
    "pair": (lambda t, n: asc.whole_reduce_max(t[n:], t, 64, 1, 1, 1, 8), 65, 66, "misaligned"),
    "brcb": (
        lambda t, n: asc.brcb(t[64:], t, 1, asc.BrcbRepeatParams(n, 8)),
        0,
        1,
        "parameter",
    ),
    "axpy": (lambda t, n: asc.axpy(t, t.reinterpret_cast(f16)[n:], 1, 64), 64, 128, "overlap"),
    "left": (lambda t, n: asc.shift_left(*[ub(asc.int16, 0)] * 2, n, 16), 17, 16, "parameter"),
    "right": (lambda t, n: asc.shift_right(*[ub(asc.int32, 0)] * 2, n, 8), -1, 0, "parameter"),
    "compare": (
        lambda t, dtype: asc.compare_scalar(ub(dtype, 65536), t, 0.0, LT, 64),
        asc.int8,
        asc.uint8,
        "parameter",
    ),
}


@pytest.mark.parametrize("name", VECTOR)
def test_a_vector_limit(name):
    call, faulty, right, kind = VECTOR[name]
    assert kinds(in_ub(full(4096, 0), lambda t: call(t, faulty), strict=False)[1]) == {kind}
    assert not in_ub(full(4096, 0), lambda t: call(t, right))[1].findings


@pytest.mark.parametrize(
    ("scalar", "stored", "found"),
    [
        (0xFFFF, -1, set()),
        (-32768, -32768, set()),
        (65536, 0, {"parameter"}),
        (-32769, 32767, {"parameter"}),
    ],
)
def test_a_scalar_wider_than_its_integer_tensor_is_reported(scalar, stored, found):
    image = np.ones(16, np.int16)
    result, run = in_ub(image, lambda tile: asc.duplicate(tile, scalar, 16), strict=False)
    assert (result == stored).all() and kinds(run) == found
