"""Instructions with two steps, alone and in a whole kernel."""

import numpy as np
import pytest
from ops.kit import gm, loaded

from npulab import asc

ROWS, WIDTH = 32, 128  # of one tile


@asc.jit
def rope(x, cos, sin, z, swap, interleaved: asc.ConstExpr[bool]):
    """z = x * cos + partner(x) * sin, where sin carries the signs."""
    n, half = ROWS * WIDTH, WIDTH // 2
    t, c, s = loaded(x, n), loaded(cos, n), loaded(sin, n)
    u = asc.LocalTensorAuto(x.dtype, n)
    if interleaved:
        asc.gather(u, t, loaded(swap, n), 0, n)
        asc.mul(u, u, s, n)
    else:
        rows = asc.BinaryRepeatParams(1, 1, 1, *[WIDTH // 8] * 3)
        asc.mul(u, t[half:], s, half, ROWS, rows)
        asc.mul(u[half:], t, s[half:], half, ROWS, rows)
    asc.mul_add_dst(u, t, c, n)
    asc.data_copy(gm(z), u, n)


def test_interleaved_rope_is_within_twice_the_time_of_the_split_form():
    x, cos, sin = np.random.default_rng(0).normal(size=(3, ROWS * WIDTH)).astype(np.float32)
    index, z, cycles = np.arange(x.size, dtype=np.uint32), np.zeros_like(x), {}
    for interleaved, partner in ((False, index ^ WIDTH // 2), (True, index ^ 1)):
        cycles[interleaved] = rope[1](x, cos, sin, z, partner * 4, interleaved).cycles
        expected = x.astype(np.float64) * cos + x[partner].astype(np.float64) * sin
        np.testing.assert_allclose(z, expected, atol=1e-6)
    assert cycles[False] < cycles[True] < 2 * cycles[False]


@pytest.mark.parametrize(
    ("call", "dtype", "reference"),
    [
        (asc.fused_mul_add, np.float16, lambda a, b: a * 3 + b),
        (asc.fused_mul_add_relu, np.float16, lambda a, b: np.maximum(a * 3 + b, 0)),
        (asc.mul_add_dst, np.float32, lambda a, b: a * b + 3),
        (asc.add_relu_cast, np.int8, lambda a, b: (a + b).clip(0, 127)),
        (asc.sub_relu_cast, np.int8, lambda a, b: (a - b).clip(0, 127)),
        (asc.mul_cast, np.int8, lambda a, b: (a * b).clip(-128, 127)),
        (
            lambda z, a, b, n: asc.pair_reduce_sum(z, a, 1, n, 1, 1, 8),
            np.float16,
            lambda a, b: np.append(a[::2] + a[1::2], [3] * 64),
        ),
    ],
)
def test_compound_and_pair_instructions(call, dtype, reference):
    @asc.jit
    def kernel(a, b, z):
        result = loaded(z, 128)
        call(result, loaded(a, 128), loaded(b, 128), 128)
        asc.data_copy(gm(z), result, 128)

    (a, b), z = np.random.default_rng(0).integers(-99, 99, (2, 128)), np.full(128, 3, dtype)
    kernel[1](a.astype(np.float16), b.astype(np.float16), z)
    assert (z == reference(a, b)).all()
