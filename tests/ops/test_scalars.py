"""Run-time numbers."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.kit import f32, full, gm, i32, kinds, launch, load, refused, says, seeded, store

from npulab import asc

int32s = st.integers(-(2**31), 2**31 - 1)


def evaluate(function, first, second=0):
    results = []
    launch(lambda a, b: results.append(function(a, b)), first, second)
    return results[0]


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


@seeded(100)
@given(int32s, int32s.filter(bool))
def test_integers_divide_as_in_c_and_wrap_at_32_bits(a, b):
    quotient = math.trunc(Fraction(a, b))
    expected = [a + b, a - b, a * b, quotient, quotient, a - b * quotient, -a, ~a]
    expected.append(math.ceil(Fraction(a, b)))

    def all_of(x, y):
        return [x + y, x - y, x * y, x / y, x // y, x % y, -x, ~x, asc.ceildiv(x, y)]

    def reflected(_, y):
        return all_of(a, y)[:6]

    assert evaluate(all_of, a, b) == [wrapped(value) for value in expected]
    assert evaluate(reflected, a, b) == [wrapped(value) for value in expected[:6]]


def test_the_first_run_time_operand_sets_the_width():
    big = 2**20
    assert evaluate(lambda a, b: a * b, np.int64(big), big) == 2**40
    assert evaluate(lambda a, b: (a * b).cast(asc.int64), big, big) == 0
    assert evaluate(lambda a, b: a - b, np.uint8(1), 2) == 255


def test_floats_are_float32():
    assert evaluate(lambda a, b: a + b, 2.0**24, 1.0) == 2.0**24
    assert evaluate(lambda a, b: 1 / a.cast(f32), 3) == float(np.float32(1 / 3))
    assert evaluate(lambda a, b: a.cast(i32), -2.7) == -2


def test_loop_variables_are_run_time_integers_and_constants_are_not():
    def kernel(n: asc.ConstExpr[int]):
        assert [type(n), n / 2] == [int, -1.5]
        for i in range(n, n + 1):
            assert i // 2 == -1
        for i in asc.static_range(n, n + 1):
            assert i // 2 == -2

    launch(kernel, -3)


def test_what_a_scalar_cannot_do():
    assert "zero" in refused("parameter", lambda a: 1 // a, 0).message
    with pytest.raises(TypeError, match=r"no \*\*"):
        launch(lambda a: a**2, 3)


def test_a_loop_variable_wraps_as_any_int32_does():
    seen = []

    def kernel(first):
        for i in range(first, first + 2):
            seen.append((int(i), i.dtype))

    launch(kernel, np.int64(2**31 - 1))
    assert seen == [(2**31 - 1, i32), (-(2**31), i32)]


def test_a_step_of_0_is_refused_on_the_loops_line():
    def kernel(n):
        for _ in range(0, n, n // 8):
            pass

    with pytest.raises(ValueError, match="step is 0") as caught:
        launch(kernel, 4)
    assert caught.traceback[-1].name == "kernel"


def test_floor_division_of_floats_is_pointed_out():
    def kernel(x):
        assert gm(x).get_value(0) // 2 == 3.5  # as pyasc compiles it

    assert "does not round down" in refused("portability", kernel, full(8, 7)).message
    assert kinds(launch(kernel, full(8, 7), strict=False)) == {"portability"}
    assert not launch(lambda x: gm(x).get_value(0) // 2, full(8, 7, np.int32)).findings


def test_an_offset_that_overflows_int32_is_explained():
    def kernel(cache, z, page, stride, mended):
        store(z, load(cache + (page.cast(asc.int64) if mended else page) * stride, 16), 16)

    # The host commits only the pages that are touched.
    try:
        cache = np.zeros(29078 * 73856, np.int8)
    except MemoryError:
        pytest.skip("the host cannot reserve 2 GiB of addresses")
    cache[29077 * 73856], z = 7, full(16, 0, np.int8)
    run = launch(kernel, cache, z, 29077, 73856, False, strict=False)
    assert says(run, "out-of-bounds", "-2,147,456,384", "int32", "int64")
    assert not launch(kernel, cache, z, 29076, 73856, False).findings
    assert not launch(kernel, cache, z, 29077, 73856, True).findings
    assert z[0] == 7
