"""Rounding, special values, estimates and the float modes."""

from dataclasses import replace

import numpy as np
import pytest
from ops.kit import ROUND, in_ub, same_bits, ub

import npulab
from npulab import asc


def device(**modes):
    return {"device": replace(npulab.Device(), **modes)}


def test_saturation_clamps_half_and_leaves_float_alone():
    def body(t):
        asc.div(t, t, t[16:], 3)

    values = [1, -1, 0] + [0] * 29
    half, _ = in_ub(np.array(values, np.float16), body, **device(saturate=True))
    single, _ = in_ub(np.array(values, np.float32), body, **device(saturate=True))
    assert half[:3].tolist() == [65504, -65504, 0]
    assert same_bits(single[:3], np.array([np.inf, -np.inf, np.nan], np.float32))


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ({}, [2.0**-15, 2.0**-10]),
        ({"flush_to_zero": True}, [0, 2.0**-10]),
        ({"denormals_are_zero": True}, [2.0**-15, 0]),
    ],
)
def test_subnormal_results_and_inputs(modes, expected):
    image = np.zeros(32, np.float16)
    image[[0, 1, 16, 17]] = 2.0**-14, 2.0**-20, 0.5, 1024
    assert (
        in_ub(image, lambda t: asc.mul(t, t, t[16:], 2), **device(**modes))[0][:2].tolist()
        == expected
    )


def test_half_rounds_after_every_instruction():
    def body(t):
        asc.adds(t, t, 1, 1)
        asc.adds(t, t, 1, 1)

    assert in_ub(np.full(16, 2048, np.float16), body)[0][0] == 2048


@pytest.mark.parametrize(("name", "power"), [("rsqrt", -0.5), ("reciprocal", -1)])
def test_the_quick_inverses_have_nine_bits(name, power):
    image = np.geomspace(1e-20, 1e20, 4096).astype(np.float32)
    result, _ = in_ub(image, lambda t: getattr(asc, name)(t, t, 4096))
    assert 2.0**-9 < np.abs(result / image.astype(float) ** power - 1).max() <= 2.0**-8


LT, SATURATING = asc.CMPMODE.LT, npulab.Device(saturate=True)


def result_of(call, dtype, first, second=0, **how):
    """`call(a, b)` on two tensors of 16, of which the first is looked at."""
    image = np.repeat(np.array([first, second], dtype), 16)
    return in_ub(image, lambda t: call(t, t[16:]), **how)[0][:1]


def binary(name):
    return lambda a, b: getattr(asc, name)(a, a, b, 16)


def reduction(name):
    return lambda a, _: getattr(asc, name)(a, a, ub(a.dtype, 1024), 32)


@pytest.mark.parametrize(
    ("call", "dtype", "first", "second", "plain", "saturated"),
    [
        (lambda a, b: asc.axpy(a, b, 65504, 16), "f2", -np.inf, 65504, np.nan, -65504),
        (lambda a, b: asc.axpy(a, b, 300, 16), "f2", -60000, 300, np.inf, 5504),
        (binary("max"), "f4", 0.0, -0.0, 0.0, 0.0),
        (binary("max"), "f2", -0.0, 0.0, 0.0, 0.0),
        (binary("min"), "f2", 0.0, -0.0, -0.0, -0.0),
        (binary("min"), "f4", -0.0, 0.0, -0.0, -0.0),
        (lambda a, _: asc.relu(a, a, 16), "f2", -0.0, 0, 0.0, 0.0),
        (lambda a, _: asc.cast(a, a, ROUND.CAST_RINT, 16), "f4", -0.0, 0, 0.0, 0.0),
        (lambda a, _: asc.leaky_relu(a, a, -1, 16), "f2", -0.0, 0, 0.0, 0.0),
        (binary("add"), "i2", 32767, 32767, -2, 32767),
        (binary("mul"), "i4", -(2**31), -(2**31), 0, 2**31 - 1),
        (lambda a, _: asc.adds(a, a, -32768, 16), "i2", -32768, 0, 0, -32768),
        (reduction("reduce_max"), "f2", 1, np.inf, np.inf, 65504),
        (reduction("reduce_max"), "f2", -0.0, 0.0, 0.0, 0.0),
        (reduction("reduce_min"), "f2", 1, np.nan, np.nan, 0.0),
    ],
)
def test_special_values_with_and_without_saturation(call, dtype, first, second, plain, saturated):
    for device, expected in ((npulab.Device(), plain), (SATURATING, saturated)):
        got = result_of(call, dtype, first, second, device=device)
        assert same_bits(got, np.array([expected], dtype)), (got, expected)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("rsqrt", [0.8335, 2.2, 2.672, 2.312, 5.36], [1.094, 0.676, 0.6113, 0.6562, 0.4316]),
        (
            "reciprocal",
            [-7.152, -7.24, 1.771, -1.339, 4.473],
            [-0.1396, -0.1382, 0.5645, -0.748, 0.2231],
        ),
    ],
)
def test_the_estimates_give_the_documents_samples(name, inputs, outputs):
    result, _ = in_ub(np.float16(inputs + [1] * 11), lambda t: getattr(asc, name)(t, t, 16))
    assert result[:5].tolist() == np.float16(outputs).tolist()
