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
    x[:, columns:], shape, size = 0, (1, rows, pitch), x.itemsize
    rms_tiling, layer_tiling = adv.RmsNormTiling(), adv.LayerNormTiling()
    _, least = adv.get_rms_norm_max_min_tmp_size(shape, size)
    assert adv.get_rms_norm_tiling_info(shape, (1, rows, columns), least, size, rms_tiling)
    y = run(
        lambda *t: adv.rmsnorm(*t[:3], 1e-5, rms_tiling, t[3]),
        [x, gamma],
        [(x.shape, dtype)],
        least,
    )
    _, least = adv.get_layer_norm_max_min_tmp_size(shape, size)
    adv.get_layer_norm_nd_tiling_info((*shape, columns), least, size, False, layer_tiling)
    z, mean, variance = run(
        lambda *t: adv.layernorm(*t[:6], 1e-5, layer_tiling, t[6]),
        [x, gamma, beta],
        [(x.shape, dtype), *[(rows, dtype)] * 2],
        least,
    )
    x, gamma, beta = (each[..., :columns].astype(np.float64) for each in (x, gamma, beta))
    assert_close(y[:, :columns], x / np.sqrt((x**2).mean(1)[:, None] + 1e-5) * gamma)
    centred = x - x.mean(1)[:, None]
    spread = x.var(1) + (pitch - columns) / columns * x.mean(1) ** 2  # the padding counts
    assert_close(z[:, :columns], centred / np.sqrt(spread[:, None] + 1e-5) * gamma + beta)
    assert_close(mean, x.mean(1))
    assert_close(variance, spread)


@pytest.mark.parametrize("kind", ["sum", "max", "min"])
@pytest.mark.parametrize("pattern", adv.ReducePattern)
def test_reductions_of_either_axis(kind, pattern):
    x, function = uniform(0, 1, (9, 104)), getattr(adv, f"reduce_{kind}")
    expected = getattr(x[:, :100].astype(np.float64), kind)(axis=1 - pattern)
    got = run(lambda y, x: function(y, x, (9, 100), pattern=pattern), [x], [(len(expected), "f")])
    assert_close(got, expected)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int32])
@pytest.mark.parametrize(
    ("have", "columns"), [((1, 1), 7), ((19, 1), 7), ((19, 1), 160), ((1, 160), 160)]
)
def test_broadcast_in_the_least_scratch(have, columns, dtype):
    shape, x = (19, columns), uniform(-99, 99, have, dtype)
    _, least = adv.get_broadcast_max_min_tmp_size(shape, x.itemsize, source=have)
    got = run(lambda y, x, t: adv.broadcast(y, x, shape, have, t), [x], [(shape, dtype)], least)
    assert (got == x).all()


def test_a_row_can_be_broadcast_over_itself():
    def body(y, x):
        asc.adds(y, x, 0, 16)
        adv.broadcast(y, y, (5, 16), (1, 16))

    x = uniform(0, 1, 16)
    assert (run(body, [x], [((5, 16), "f")]) == x).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_softmax_is_to_the_base_10_and_the_gradient_is_softmaxs(dtype):
    (x, g), shape = uniform(0, 1, (2, 3, 80), dtype), adv.SoftMaxShapeInfo(3, 80, 3, 80)

    def body(log, back, front, x, g):
        adv.log_softmax(log, None, None, x, shape=shape)
        adv.softmax_grad(back, g, x, shape=shape)
        adv.softmax_grad(front, g, x, is_front=True, shape=shape)

    outputs = [(x.shape, dtype), (x.shape, dtype), ((3, 32 // x.itemsize), dtype)]
    log, back, front = run(body, [x, g], outputs)
    x, g = x.astype(np.float64), g.astype(np.float64)
    total = (x * g).sum(1, keepdims=True)
    assert_close(log, np.log10(np.exp(x) / np.exp(x).sum(1, keepdims=True)))
    assert_close(back, (g - total) * x)
    assert_close(front, np.broadcast_to(total, front.shape))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum(axis, dtype):
    x, config = uniform(0, 1, (3, 48), dtype), adv.CumSumConfig(is_last_axis=axis == 1)
    outputs = [(x.shape, dtype), (48, dtype)]
    y, last = run(lambda *t: adv.cumsum(*t, x.shape, config=config), [x], outputs)
    assert_close(y, x.astype(np.float64).cumsum(axis))
    assert (last == y[-1]).all()


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint32])
def test_select_by_a_mask_with_longer_rows(kind):
    x, mask = uniform(0, 1, (3, 24)), uniform(0, 3, (3, 32), kind)

    def body(y, z, x, mask):
        adv.select(y, x, 5.0, mask, (3, 24, 32), reuse_mask=False)
        adv.select(z, 5.0, x, mask, (3, 24, 32))

    y, z = run(body, [x, mask], [(x.shape, "f")] * 2)
    assert (y == np.where(mask[:, :24], 5, x)).all() and (z == np.where(mask[:, :24], x, 5)).all()


@pytest.mark.parametrize(
    ("params", "mode", "done"),
    [
        (adv.DequantParams(4, 16, 16), 0, 64),
        (adv.DequantParams(1, 64, 16), 0, 64),
        (adv.DequantParams(1, 64, 16), 1, 16),
        (40, 0, 40),
        (None, 0, 64),
    ],
)
def test_dequant_scales_columns(params, mode, done):
    x, scales = np.arange(64, dtype=np.int32), uniform(2, 3, 16)
    got = run(lambda *t: adv.dequant(*t, params, mode=mode), [x, scales], [(64, "f")])
    assert_close(got[:done], (x * np.tile(scales, 4))[:done])
    assert (got[done:] == x[done:] * mode).all()  # past cal_count it only casts


def test_dequant_to_float16_reads_a_float_from_each_uint64():
    x, scales = np.arange(48, dtype=np.int32).reshape(3, 16), uniform(0, 1, 16)
    packed = scales.view(np.uint32).astype(np.uint64) | np.uint64(1 << 46)
    assert_close(run(adv.dequant, [x, packed], [(x.shape, np.float16)]), x * scales)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("k", [3, 20])
def test_small_top_k_packs_its_rows(k, dtype):
    x, info, tiling = uniform(-1, 1, (5, 32), dtype), adv.TopKInfo(5, 32, 32), adv.TopkTiling()
    mode = {"mode": adv.TopKMode.TOPK_NSMALL}
    assert adv.topk_tiling_func(32, 5, k, x.itemsize, tiling, **mode)
    _, least = adv.get_topk_max_min_tmp_size((5, 32), x.itemsize, **mode)

    def body(values, indices, x, temp):
        adv.topk(values, indices, x, None, None, k, tiling, info, True, temp, **mode)

    values, indices = run(body, [x], [((5, k), dtype), ((5, k), np.int32)], least)
    assert (indices == np.argsort(-x, axis=1, kind="stable")[:, :k]).all()
    assert (values == np.take_along_axis(x, indices, 1)).all()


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
