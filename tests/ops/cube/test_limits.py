"""The cube's limits, each beside its nearest legal form, and its unit flags."""

from dataclasses import replace

import numpy as np
import pytest
from ops.kit import P, drain, errors, f16, f32, full, gm, kinds, launch, refused, ub

from npulab import asc


def block(dtype, channels, rows, columns, **more):
    l1, a = (asc.LocalTensor(dtype, at, 0, 1024) for at in (P.A1, P.A2))
    asc.load_data(
        a, l1, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 32, channels, columns, rows, **more)
    )


def row(load, dtype, params):
    load(asc.LocalTensor(dtype, P.A2, 0, 4096), asc.LocalTensor(dtype, P.A1, 0, 4096), params)


def turn(dtype, gap):
    row(asc.load_data_with_transpose, dtype, asc.LoadData2dTransposeParams(0, 2, 1, gap, 0))


def fractals(addr_mode):
    row(asc.load_data, asc.int16, asc.LoadData2DParams(1, 2, 1, addr_mode=addr_mode))


CUBE = {
    "channels": (lambda n: block(f16, n, 32, n), 17, 24, "parameter"),
    "rows": (lambda n: block(f16, 32, n, 16), 7, 23, "misaligned"),
    "columns": (lambda n: block(f16, 32, 16, n), 7, 23, "misaligned"),
    "dtype": (lambda dtype: block(dtype, 32, 32, 32), asc.int16, f16, "parameter"),
    "f_matrix_ctrl": (lambda x: block(f16, 32, 32, 32, f_matrix_ctrl=x), True, False, "parameter"),
    "addr_mode": (fractals, 1, 0, "parameter"),
    "transposed dtype": (lambda dtype: turn(dtype, 0), asc.uint16, f16, "parameter"),
    "transposed gap": (lambda gap: turn(f32, gap), 0, 1, "overlap"),
}


@pytest.mark.parametrize("name", CUBE)
def test_a_cube_limit(name):
    call, faulty, right, kind = CUBE[name]
    options = {"kernel_type": asc.KernelType.AIC_ONLY}
    refused(kind, lambda: call(faulty), options=options)
    assert not launch(lambda: call(right), options=options).findings


def to_l1(x, **fields):
    params = replace(asc.Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0), **fields)
    asc.data_copy(asc.LocalTensor(f32, P.A1, 0, 1024), gm(x), params)


def store(z, nz=False, at=0, **fields):
    params = replace(asc.FixpipeParamsV220(16, 16, 16, 32), **fields)
    config = asc.FixpipeConfig.cfg_nz if nz else asc.FixpipeConfig.cfg_row_major
    asc.fixpipe(gm(z)[at], asc.LocalTensor(f32, P.CO1, 0, 1024), params, config)


@pytest.mark.parametrize(
    ("call", "right", "slip", "kind"),
    [
        (to_l1, {}, {"src_d_value": 0}, "parameter"),
        (to_l1, {}, {"dst_nz_c0_stride": 15}, "overlap"),
        (to_l1, {"dst_nz_c0_stride": 1, "dst_nz_n_stride": 2}, {"dst_nz_n_stride": 1}, "overlap"),
        (store, {}, {"dst_stride": 8}, "overlap"),
        (store, {}, {"m_size": 8193}, "parameter"),
        (
            store,
            {"nd_num": 2, "src_nd_stride": 1, "dst_nd_stride": 16},
            {"src_nd_stride": 513},
            "parameter",
        ),
        (store, {"nz": True, "at": 8}, {"at": 4}, "misaligned"),
        (store, {"nz": True, "is_channel_split": True, "n_size": 8}, {"nz": False}, "parameter"),
        (store, {"nz": True, "is_channel_split": True}, {"unit_flag": 3}, "parameter"),
        (store, {"nz": True, "n_size": 8, "nd_num": 0}, {"nd_num": 1}, "misaligned"),
    ],
)
def test_a_limit_between_gm_and_the_cube(call, right, slip, kind):
    how = {"options": {"kernel_type": asc.KernelType.AIC_ONLY}, "timing_only": True}
    refused(kind, lambda x: call(x, **right | slip), full(1024, 0), **how)
    assert not launch(lambda x: call(x, **right), full(1024, 0), **how).findings


def test_real_paths_are_not_blamed_on_the_kernel():
    def from_gm(x):
        asc.load_data(asc.LocalTensor(f16, P.A2, 0, 256), gm(x), asc.LoadData2DParams(0, 1, 1))

    def from_ub(x):
        asc.data_copy(asc.LocalTensor(f16, P.A1, 0, 256), ub(f16, 0, 256), 256)

    for kernel in (from_gm, from_ub):
        assert "does not model" in refused("parameter", kernel, full(256, 0, np.float16)).message


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("m3 f3", None),
        ("m2 m3 f2 f3 m3 f3", None),
        ("m0 f3", "deadlock"),
        ("m2 f3", "deadlock"),
        ("m3 m3", "deadlock"),
        ("m3 f3 f3", "deadlock"),
        ("m3 f2 m3", "deadlock"),
        ("m3 f0", "leftover-state"),
        ("m1 f1", "parameter"),
    ],
)
def test_unit_flags(steps, expected):
    def kernel(z):
        a, b = (asc.LocalTensor(f16, at, 0, 512) for at in (P.A2, P.B2))
        c = asc.LocalTensor(f32, P.CO1, 0, 1024)
        for tensor in (a, b):
            asc.init_const_value(tensor, asc.InitConstValueParams(1, 2, 0, 1))
        for unit, flag in steps.split():
            drain()
            if unit == "m":
                asc.mmad(c, a, b, asc.MmadParams(20, 32, 16, unit_flag=int(flag)))
            else:
                asc.fixpipe(gm(z), c, asc.FixpipeParamsV220(32, 20, 32, 32, unit_flag=int(flag)))

    run = launch(kernel, full(640, 0), strict=False)
    assert kinds(run) == {expected} - {None} and errors(run) == run.findings
