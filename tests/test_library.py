"""The high-level functions, and the gathers, sorts and transposes, against float64 NumPy."""

import math

import numpy as np
import pytest

import npulab
from npulab import asc
from npulab.asc import adv
from npulab.runtime import KernelError

FLOATS = [np.float32, np.float16]


def run(body, inputs, outputs, temp_bytes=0):
    """Call body(*outputs, *inputs[, temp]) on copies in UB. An output is (shape, dtype)."""
    results = [np.zeros(shape, dtype) for shape, dtype in outputs]
    arrays = [*results, *inputs]

    @asc.jit(insert_sync=True)
    def kernel(a, b, c, d, e, f):
        pairs = []
        for address, array in zip((a, b, c, d, e, f), arrays, strict=False):
            gm = asc.GlobalTensor()
            gm.set_global_buffer(address)
            pairs.append((gm, tensor(address.dtype, array.size), array.size))
        for gm, local, count in pairs:
            params = asc.DataCopyExtParams(1, count * gm.dtype.sizeof())
            asc.data_copy_pad(local, gm, params, asc.DataCopyPadExtParams(gm.dtype))
        temp = [tensor(asc.uint8, temp_bytes)] if temp_bytes else []
        body(*(local for _, local, _ in pairs), *temp)
        for gm, local, count in pairs[: len(results)]:
            asc.data_copy_pad(gm, local, asc.DataCopyExtParams(1, count * gm.dtype.sizeof()))

    def tensor(dtype, count):
        ends.append(ends[-1] + -(-count * dtype.sizeof() // 32) * 32)
        return asc.LocalTensor(dtype, asc.TPosition.VECCALC, ends[-2], count)

    ends = [0]
    done = kernel[1](*arrays, *(np.zeros(8, np.int32) for _ in range(6 - len(arrays))))
    assert not done.findings
    return results[0] if len(results) == 1 else results


def uniform(low, high, shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def assert_close(got, expected, scale=1):
    tolerance = scale * (1e-3 if got.dtype == np.float16 else 1e-6)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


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
    x, (_, least) = uniform(low, high, 333, dtype), adv.get_sin_max_min_tmp_size([333])
    got = run(lambda y, x, t: getattr(adv, name)(y, x, 333, t), [x], [(333, dtype)], least)
    assert_close(got, reference(x.astype(np.float64)))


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


SHAPES = [(3, 16, 9), (20, 208, 200), (2, 2304, 2300), (250, 16, 16)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "pitch", "columns"), SHAPES)
def test_softmax_and_its_statistics(rows, pitch, columns, dtype):
    x, block = uniform(-300, -290, (rows, pitch), dtype), (rows, 32 // np.dtype(dtype).itemsize)

    def body(y, total, largest, x):
        x.set_shape_info(asc.ShapeInfo((rows, pitch), (rows, columns)))
        adv.softmax(y, total, largest, x, adv.SoftmaxTiling())

    y, total, largest = run(body, [x], [(x.shape, dtype), (block, dtype), (block, dtype)])
    x = x[:, :columns].astype(np.float64)
    e = np.exp(x - x.max(1, keepdims=True))
    assert_close(y[:, :columns], e / e.sum(1, keepdims=True))
    assert_close(total, np.broadcast_to(e.sum(1, keepdims=True), block))
    assert (largest == x.max(1, keepdims=True)).all()


def test_two_flash_steps_make_one_softmax():
    x, shape = uniform(-5, 5, (2, 5, 128)), adv.SoftMaxShapeInfo(5, 128, 5, 128)

    def body(y, total, largest, factor, x):
        for step in (0, 1):
            tensors = (y[step * 640 :], total, largest, x[step * 640 :], factor, total, largest)
            adv.softmax_flash_v2(*tensors, shape=shape, is_update=step == 1)

    y, total, _, factor = run(body, [x], [(x.shape, np.float32), *[((5, 8), np.float32)] * 3])
    e = np.exp(np.hstack(x).astype(np.float64))
    assert_close(np.hstack([y[0] * factor[:, :1], y[1]]) / total[:, :1], e / e.sum(1)[:, None])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "pitch", "columns"), SHAPES[:3])
def test_norms_one_row_at_a_time(rows, pitch, columns, dtype):
    x, (gamma, beta) = uniform(-2, 4, (rows, pitch), dtype), uniform(-1, 1, (2, pitch), dtype)
    lengths = dict(b_length=1, s_length=rows, h_length=pitch, original_h_length=columns)
    _, least = adv.get_rms_norm_max_min_tmp_size(x.shape)

    def rms(y, x, gamma, temp):
        adv.rmsnorm(y, x, gamma, 1e-5, adv.RmsNormTiling(**lengths), temp)

    def layer(*tensors):
        adv.layernorm(*tensors[:6], 1e-5, adv.LayerNormTiling(**lengths), tensors[6])

    y = run(rms, [x, gamma], [(x.shape, dtype)], least)
    z, mean, variance = run(
        layer, [x, gamma, beta], [(x.shape, dtype), *[(rows, dtype)] * 2], least
    )
    x, gamma, beta = (each[..., :columns].astype(np.float64) for each in (x, gamma, beta))
    assert_close(y[:, :columns], x / np.sqrt((x**2).mean(1)[:, None] + 1e-5) * gamma)
    centred = x - x.mean(1)[:, None]
    assert_close(z[:, :columns], centred / np.sqrt(x.var(1)[:, None] + 1e-5) * gamma + beta)
    assert_close(mean, x.mean(1))
    assert_close(variance, x.var(1))


@pytest.mark.parametrize("kind", ["sum", "max", "min"])
@pytest.mark.parametrize("pattern", adv.ReducePattern)
def test_reductions_of_either_axis(kind, pattern):
    x, function = uniform(0, 1, (9, 104)), getattr(adv, f"reduce_{kind}")
    expected = getattr(x[:, :100].astype(np.float64), kind)(axis=1 - pattern)
    got = run(lambda y, x: function(y, x, (9, 100), pattern=pattern), [x], [(len(expected), "f")])
    assert_close(got, expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("columns", [7, 144])
@pytest.mark.parametrize("keep", [(0, 0), (0, 1), (1, 0)])
def test_broadcast(keep, columns, dtype):
    shape = (19, columns)
    x = uniform(0, 1, [n if kept else 1 for n, kept in zip(shape, keep, strict=True)], dtype)
    got = run(lambda y, t: adv.broadcast(y, t, shape, x.shape), [x], [(shape, dtype)])
    assert (got == x).all()


def test_quant_saturates_and_dequant_scales_columns():
    x = np.arange(-150, 150, dtype=np.float16)
    got = run(lambda y, x: adv.quant(y, x, 1.5, 0.25, 300), [x], [(300, np.int8)])
    assert (got == np.rint(x * 1.5 + 0.25).clip(-128, 127)).all()
    whole, scale = np.arange(96, dtype=np.int32).reshape(3, 32), uniform(0, 1, 32)
    assert_close(run(adv.dequant, [whole, scale], [((3, 32), np.float16)]), whole * scale)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("inner", "n", "largest"), [(4096, 4096, True), (160, 150, False)])
def test_top_64_sorts(inner, n, largest, dtype):
    x, info = uniform(-1, 1, (2, inner), dtype), adv.TopKInfo(2, inner, n)

    def body(values, indices, x):
        adv.topk(values, indices, x, None, None, 64, None, info, largest)

    values, indices = run(body, [x], [((2, 64), dtype), ((2, 64), np.int32)])
    expected = np.argsort(-x[:, :n] if largest else x[:, :n], axis=1, kind="stable")[:, :64]
    assert (indices == expected).all()
    assert (values == np.take_along_axis(x, expected, 1)).all()


def test_a_float32_transpose_is_exact():
    x = np.random.default_rng(0).integers(0, 2**32, (48, 40), np.uint32).view(np.float32)

    def body(y, x):
        for row in range(0, 48, 16):
            to = [y[i // 2 * 48 + row + i % 2 * 8 :] for i in range(16)]
            source = [x[(row + i) * 40 :] for i in range(16)]
            asc.trans_data_to_5hd(to, source, asc.TransDataTo5HDParams(False, False, 5, 48, 1))

    assert run(body, [x], [((40, 48), np.float32)]).tobytes() == x.T.tobytes()


def test_gathers():
    x, picks = np.arange(128, dtype=np.uint32), np.array([9, 0, 3, 3, 15, 1, 2, 8], np.uint32)

    def body(elements, blocks, odd, x, by_4, by_32):
        asc.gather(elements, x, by_4, 8, 8)
        asc.gatherb(blocks, x, by_32, 1, asc.GatherRepeatParams())
        asc.gather_mask(odd, x, 2, False, 0, asc.GatherMaskParams(1, 2, 8, 0))
        assert asc.get_gather_mask_remain_count() == 64

    outputs = [(8, np.uint32), ((8, 8), np.uint32), (64, np.uint32)]
    elements, blocks, odd = run(body, [x, picks * 4, picks * 32], outputs)
    assert (elements == picks + 2).all()
    assert (blocks == x.reshape(16, 8)[picks]).all()
    assert (odd == x[1::2]).all()


def merge(y, x, lengths, stops=False):
    lists = asc.MrgSortSrcList(x.dtype, x, x[8:])
    asc.mrg_sort(y, lists, asc.MrgSort4Info(lengths, stops, 3))


def test_a_merge_can_stop_when_a_list_is_used_up():
    def body(y, x):
        merge(y, x, [4, 4], stops=True)
        assert asc.get_mrg_sort_result() == (4, 2, 0, 0)

    records = np.repeat([9, 7, 5, 4, 8, 6, 2, 1], 2).astype(np.float32)
    assert run(body, [records], [(12, np.float32)])[::2].tolist() == [9, 8, 7, 6, 5, 4]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda y, x, i: asc.gather(y, x, i, 0, 8), "Offsets count bytes"),
        (lambda y, x, i: asc.gather(y, x, i, 4096, 1), "out-of-bounds"),
        (lambda y, x, i: asc.gather(x[8:], x, i, 32, 1) or asc.sort32(x, x, i, 1), "in place"),
        (lambda y, x, i: merge(y, x, [4, 4]), "do not fall"),
        (lambda y, x, i: adv.softmax(y, None, None, x, adv.SoftmaxTiling()), "shape or tiling"),
        (lambda y, x, i: adv.topk(y, i, x, None, None, 9, None, adv.TopKInfo(1, 32, 8)), "k = 9"),
        (lambda y, x, i: adv.sin(y, i), "one type"),
    ],
)
def test_mistakes_are_named(body, words):
    with pytest.raises(KernelError, match=words):
        run(body, [np.arange(64, dtype=np.float32), np.arange(64, dtype=np.uint32)], [(64, "f")])


def test_a_function_without_room_for_its_scratch_says_so():
    with pytest.raises(KernelError, match="needs 768 B of scratch"):
        run(lambda y, x, rest: adv.sin(y, x), [np.ones(64, "f")], [(64, "f")], 192 * 1024 - 512)


def test_timing_only_takes_the_same_time():
    @asc.jit(insert_sync=True)
    def kernel():
        x, y = asc.LocalTensorAuto(asc.float32, 256), asc.LocalTensorAuto(asc.float32, 256)
        index = asc.LocalTensorAuto(asc.int32, 64)
        adv.arange(x, 0, 0.1, 256)
        adv.broadcast(y, x, (4, 63), (4, 1))
        adv.topk(y, index, x, None, None, 64, None, adv.TopKInfo(1, 256, 256))

    cycles = kernel[1]().cycles
    with npulab.simulate(timing_only=True):
        assert kernel[1]().cycles == cycles
