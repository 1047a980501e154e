"""The elementwise high-level functions, against float64 NumPy."""

import math

import numpy as np
import pytest
from library.in_ub import FLOATS, assert_close, run, uniform

from npulab import asc
from npulab.asc import adv


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


UNARY = {
    "sigmoid": (sigmoid, -200, 200),
    "silu": (lambda x: x * sigmoid(x), -100, 100),
    "gelu": (gelu, -30, 30),
    "faster_gelu": (lambda x: x * sigmoid(1.702 * x), -9, 9),
    "tanh": (np.tanh, -12, 12),
    "erf": (np.vectorize(math.erf), -6, 6),
    "sin": (np.sin, -30000, 30000),
    "cos": (np.cos, -30000, 30000),
    "sinh": (np.sinh, -10, 10),
    "cosh": (np.cosh, -10, 10),
    "acosh": (np.arccosh, 1, 100),
    "log": (np.log, 0.01, 100),
    "log2": (np.log2, 0.01, 100),
    "log10": (np.log10, 0.01, 100),
    "sign": (np.sign, -1e-6, 1e-6),
    "floor": (np.floor, -9, 9),
    "ceil": (np.ceil, -9, 9),
    "trunc": (np.trunc, -9, 9),
    "round": (np.rint, -900, 900),
    "frac": (lambda x: x - np.trunc(x), -9, 9),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_elementwise_functions_in_the_least_scratch(name, dtype):
    reference, low, high = UNARY[name]
    x = uniform(low, high, 333, dtype)
    helper = {"silu": "silu", "faster_gelu": "gelu_max_min"}.get(name, f"{name}_max_min")
    _, least = getattr(adv, f"get_{helper}_tmp_size")([333], x.itemsize)
    got = run(lambda y, x, t: getattr(adv, name)(y, x, 333, t), [x], [(333, dtype)], least)
    assert_close(got, reference(x.astype(np.float64)), 2 if "gelu" in name else 1)


@pytest.mark.parametrize("call", [adv.sigmoid, adv.silu, lambda y, x: adv.swish(y, x, 2, 1)])
def test_float16_is_not_widened_where_the_vendor_does_not(call):
    within, beyond = run(call, [np.float16([-11, -11.5])], [(2, np.float16)])
    assert within != 0 and beyond == 0


@pytest.mark.parametrize(("count", "written"), [(5, 5), (8, 8), (9, 16), (70, 72)])
def test_arange_fills_whole_blocks_past_its_first(count, written):
    got = run(lambda y: adv.arange(y, 1, 2, count), [], [(80, np.int32)])
    assert got.tolist() == [*range(1, 2 * written, 2), *[0] * (80 - written)]


def test_arange_fits_a_tensor_of_just_its_count():
    assert run(lambda y: adv.arange(y, 0, 1, 9), [], [(9, "f")]).tolist() == [*range(9)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_gated_activations_gate_by_their_second_source(dtype):
    a, b = uniform(-4, 4, (2, 256), dtype)

    def body(y, z, a, b):
        adv.swiglu(y, a, b, 1.5)
        adv.geglu(z, a, b)

    y, z = run(body, [a, b], [(256, dtype)] * 2)
    a, b = a.astype(np.float64), b.astype(np.float64)
    assert_close(y, a * b * sigmoid(1.5 * b))
    assert_close(z, a * gelu(b))


def test_power_of_zero_and_of_negative_numbers():
    a = np.array([2, 0, 0, -2, -2, -3, 0.5, 7], np.float32)
    b = np.array([0.5, 0, 0.1, 3, -2, 0, -3, 2], np.float32)
    assert_close(run(adv.power, [a, b], [(8, np.float32)]), a.astype(np.float64) ** b)
    assert_close(run(lambda y, b: adv.power(y, 3.0, b), [b], [(8, np.float32)]), 3.0**b)


def test_quant_saturates():
    x = np.arange(-150, 150, dtype=np.float16)
    got = run(lambda y, x: adv.quant(y, x, 1.5, 0.25, 300), [x], [(300, np.int8)])
    assert (got == np.rint(x * 1.5 + 0.25).clip(-128, 127)).all()


def test_quant_takes_its_count_from_a_config():
    config, x = adv.QuantConfig(calc_count=32, work_local_size=512), np.ones(64, np.float16)
    got = run(lambda y, x: adv.quant(y, x, 3, 0, 64, config=config), [x], [(64, np.int8)])
    assert got.tolist() == [3] * 32 + [0] * 32


def test_power_of_whole_numbers():
    a = np.array([3, -3, 0, 0, 1, -1, -1, 2, -2, 0, 7, 2], np.int32)
    b = np.array([5, 3, 0, 4, -7, -3, -4, -1, -2, -1, 11, 30], np.int32)
    got = run(adv.power, [a, b], [(12, np.int32)])
    assert got.tolist() == [243, -27, 1, 0, 1, -1, 1, 0, 0, 0, 7**11, 2**30]


def test_exp_sums_as_many_terms_as_it_is_told():
    x = uniform(-4, 4, 64)
    whole, part = np.floor(x).astype(np.float64), x - np.floor(x)
    for level, series in ((0, np.exp(part)), (1, 1 + part), (12, np.exp(part))):
        got = run(lambda y, x, level=level: adv.exp(y, x, 64, level), [x], [(64, "f")])
        assert_close(got, np.exp(whole) * series)


def test_gelu_is_as_precise_as_it_is_told():
    def error(dtype, **options):
        x = uniform(0, 4, 256, dtype)
        got = run(lambda y, x: adv.gelu(y, x, **options), [x], [(256, dtype)])
        return np.abs(got - gelu(x.astype(np.float64))).mean()

    assert error(np.float16, high_precision=True) < error(np.float16)
    assert 10 * error(np.float32) < error(np.float32, high_performance=True) < 0.01


def test_axpy_rounds_float16_once():
    x, start = uniform(-9, 9, (2, 128), np.float16)

    def body(y, x, start):
        asc.adds(y, start, 0, 128)
        adv.axpy(y, x, 0.3, 128)

    wanted = x.astype("f") * np.float32(np.float16(0.3)) + start
    assert (run(body, [x, start], [(128, np.float16)]) == wanted.astype(np.float16)).all()


def test_xor_in_several_pieces():
    a, b = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 320), np.int16)
    result = run(lambda z, a, b, t: adv.xor(z, a, b, 320, t), [a, b], [(320, np.int16)], 256)
    assert (result == a ^ b).all()
