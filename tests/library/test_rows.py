"""The high-level functions that work along rows, against float64 NumPy."""

import numpy as np
import pytest
from library.in_ub import FLOATS, assert_close, run, uniform

from npulab import asc
from npulab.asc import adv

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
