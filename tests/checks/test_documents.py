"""Limits and special values from the vendor's documents, each beside its nearest legal form."""

import numpy as np
import pytest
from checks.field import full
from checks.kit import (
    ROUND,
    P,
    f16,
    f32,
    gm,
    in_ub,
    kinds,
    launch,
    load,
    refused,
    same_bits,
    store,
    ub,
)
from cube.kernels import tensor, tiling

import npulab
from npulab import asc, views
from npulab.profile.msprof import msprof_tables

LT, SATURATING = asc.CMPMODE.LT, npulab.Device(saturate=True)


def block(dtype, channels, rows, columns):
    l1, a = (asc.LocalTensor(dtype, at, 0, 1024) for at in (P.A1, P.A2))
    asc.load_data(a, l1, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 32, channels, columns, rows))


# A call on 4,096 floats in UB with one argument left open, a faulty value, and a right one.
VECTOR = {
    "p04 max": (
        lambda t, n: asc.reduce_max(t, t, ub(f32, 65536, n), 4096),
        120,
        128,
        "out-of-bounds",
    ),
    "p04 min": (lambda t, n: asc.reduce_min(t, t, ub(f32, 65536, n), 320), 8, 16, "out-of-bounds"),
    "scratch": (lambda t, n: asc.reduce_sum(t, t, ub(f32, 65536)[n:], 64), 1, 8, "misaligned"),
    "p13 pair": (lambda t, n: asc.whole_reduce_max(t[n:], t, 64, 1, 1, 1, 8), 65, 66, "misaligned"),
    "p13 brcb": (
        lambda t, n: asc.brcb(t[64:], t, 1, asc.BrcbRepeatParams(n, 8)),
        0,
        1,
        "parameter",
    ),
    "p13 axpy": (lambda t, n: asc.axpy(t, t.reinterpret_cast(f16)[n:], 1, 64), 64, 128, "overlap"),
    "p13 left": (lambda t, n: asc.shift_left(*[ub(asc.int16, 0)] * 2, n, 16), 17, 16, "parameter"),
    "p13 right": (lambda t, n: asc.shift_right(*[ub(asc.int32, 0)] * 2, n, 8), -1, 0, "parameter"),
    "p13 compare": (
        lambda t, dtype: asc.compare_scalar(ub(dtype, 65536), t, 0.0, LT, 64),
        asc.int8,
        asc.uint8,
        "parameter",
    ),
}
CUBE = {
    "p14 channels": (lambda n: block(f16, n, 32, n), 17, 24, "parameter"),
    "p14 rows": (lambda n: block(f16, 32, n, 16), 7, 23, "misaligned"),
    "p14 columns": (lambda n: block(f16, 32, 16, n), 7, 23, "misaligned"),
    "p14 dtype": (lambda dtype: block(dtype, 32, 32, 32), asc.int16, f16, "parameter"),
}


@pytest.mark.parametrize("name", VECTOR)
def test_a_vector_limit(name):
    call, faulty, right, kind = VECTOR[name]
    assert kinds(in_ub(full(4096, 0), lambda t: call(t, faulty), strict=False)[1]) == {kind}
    assert not in_ub(full(4096, 0), lambda t: call(t, right))[1].findings


@pytest.mark.parametrize("name", CUBE)
def test_a_cube_limit(name):
    call, faulty, right, kind = CUBE[name]
    options = {"kernel_type": asc.KernelType.AIC_ONLY}
    refused(kind, lambda: call(faulty), options=options)
    assert not launch(lambda: call(right), options=options).findings


def test_p13_fixpipe_rows_may_not_overlap():
    def kernel(z, stride):
        c = asc.LocalTensor(f32, P.CO1, 0, 256)
        asc.fixpipe(gm(z), c, asc.FixpipeParamsV220(16, 16, 16, stride))

    refused("overlap", kernel, full(256, 0), 8, timing_only=True)
    assert not launch(kernel, full(256, 0), 16, timing_only=True).findings


def test_p05_a_full_reduction_takes_over_255_repeats():
    result, _ = in_ub(full(16384, 1), lambda t: asc.reduce_sum(t, t, ub(f32, 65536), 64, 256, 8))
    assert result[0] == 16384


def test_p15_real_paths_are_not_blamed_on_the_kernel():
    def from_gm(x):
        asc.load_data(asc.LocalTensor(f16, P.A2, 0, 256), gm(x), asc.LoadData2DParams(0, 1, 1))

    def from_ub(x):
        asc.data_copy(asc.LocalTensor(f16, P.A1, 0, 256), ub(f16, 0, 256), 256)

    for kernel in (from_gm, from_ub):
        assert "does not model" in refused("parameter", kernel, full(256, 0, np.float16)).message


AS_PYASC = dict.fromkeys(("step_k_a", "step_k_b", "db_l0a", "db_l0b", "db_l0c"), 0)
AS_PYASC |= {"depth_a1": 1, "depth_b1": 1}


@pytest.mark.parametrize(
    ("fields", "slip", "words", "severity"),
    [
        ({}, "", "", None),
        ({"step_m": 0, "depth_a1": 1, "db_l0c": 0}, "", "step_m, db_l0c at 0", "error"),
        ({"depth_a1": 0}, "", "depth_a1 at 0", "error"),
        (AS_PYASC, "", "step_k_a, step_k_b, db_l0a, db_l0b, db_l0c at 0", "warning"),
        (AS_PYASC | {"depth_b1": 2}, "", "at 0", "error"),
        (AS_PYASC | {"db_l0c": 2}, "", "at 0", "error"),
        ({"depth_b1": 4}, "", "depth_b1 = 4", "error"),
        ({"is_bias": 0}, "", "is_bias", "error"),
        ({}, "workspace", "set_workspace", "error"),
        ({}, "transpose", "is_trans", "error"),
        ({}, "VECCALC", "before any init_buffer", "warning"),
        ({}, "A1", "before any init_buffer", "error"),
    ],
)
def test_what_matmul_needs(fields, slip, words, severity):
    def kernel(a, bias, room, workspace, t):
        pipe, block_of_c = asc.TPipe(), asc.TBuf(P.VECCALC)
        kinds = [(P.GM, f16), (P.GM, f16), (P.VECIN, f32)]
        mm = asc.adv.Matmul(*(asc.adv.MatmulType(at, asc.CubeFormat.ND, of) for at, of in kinds))
        if slip == "VECCALC" or (slip == "A1" and asc.ascend_is_aic()):
            pipe.init_buffer(asc.TBuf(P[slip]), 32)
        asc.adv.register_matmul(pipe, workspace, mm, t)
        pipe.init_buffer(block_of_c, 4096)
        mm.set_tensor_a(tensor(a))
        mm.set_tensor_b(tensor(a), slip == "transpose")
        mm.set_bias(tensor(bias))
        if slip != "workspace":
            mm.set_workspace(room + 1024 * asc.get_block_idx())
        for _ in mm.iterate(sync=False):
            mm.get_tensor_c(block_of_c.get(f32), en_sequential_write=True)
        mm.end()

    arrays = full(1024, 1, np.float16), full(32, 1), full(2048, 0), full(1 << 16, 0, np.uint8)
    run = launch(kernel, *arrays, tiling(32, 32, 32, **{"is_bias": 1} | fields), strict=False)
    found = [(words in each.message, each.severity) for each in run.findings]
    assert found == [(True, severity)] * bool(words)
    assert kinds(run) <= {"parameter" if slip == "transpose" else "portability"}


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
def test_p09_to_p11_special_values(call, dtype, first, second, plain, saturated):
    for device, expected in ((npulab.Device(), plain), (SATURATING, saturated)):
        got = result_of(call, dtype, first, second, device=device)
        assert same_bits(got, np.array([expected], dtype)), (got, expected)


def test_p11_atomics_saturate():
    def kernel(z):
        tile = load(z, 16)
        asc.set_atomic_add(f16)
        store(z, tile, 16)
        asc.set_atomic_none()

    for device, expected in ((npulab.Device(), np.inf), (SATURATING, 65504)):
        launch(kernel, z := full(16, 65504, np.float16), device=device)
        assert z[0] == expected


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
def test_p12_the_estimates_give_the_documents_samples(name, inputs, outputs):
    result, _ = in_ub(np.float16(inputs + [1] * 11), lambda t: getattr(asc, name)(t, t, 16))
    assert result[:5].tolist() == np.float16(outputs).tolist()


def test_floor_division_of_floats_is_pointed_out():
    def kernel(x):
        assert gm(x).get_value(0) // 2 == 3.5  # as pyasc compiles it

    assert "does not round down" in refused("portability", kernel, full(8, 7)).message
    assert kinds(launch(kernel, full(8, 7), strict=False)) == {"portability"}
    assert not launch(lambda x: gm(x).get_value(0) // 2, full(8, 7, np.int32)).findings


def test_p16_msprofs_gigabyte_is_two_to_the_thirtieth():
    row = msprof_tables(in_ub(full(4096, 1), lambda t: None)[1])["Memory"][0]
    rate = row["GM_to_UB_datas(KB)"] / 2**20 / (row["aiv_time(us)"] / 1e6)
    assert row["aiv_gm_to_ub_bw(GB/s)"] == pytest.approx(rate, 1e-3)


def test_gathered_rows_are_not_told_to_use_larger_tiles():
    def kernel(table, ids):
        for i in range(64):
            load(table + gm(ids).get_value(i) * 32, 32)

    mend = views.diagnose(launch(kernel, full(2048, 0), np.arange(64, dtype=np.int32))).mend
    assert "picked by index" in mend


def test_advice_fits_the_mistake():
    turned = refused(
        "parameter", lambda x: asc.transpose(ub(f32, 1024), load(x, 256)), full(256, 0)
    )
    assert "Use cast" not in turned.message
    indexed = refused("out-of-bounds", lambda table: load(table + 10 * 8, 8), full(64, 0))
    assert "index" in indexed.message
    assert "shorten" not in indexed.message
    with pytest.raises(TypeError, match="is a vector instruction"):
        launch(lambda x: asc.sqrt(gm(x).get_value(0)), full(8, 4))
