"""The cube's limits, each beside its nearest legal form, and its unit flags."""

import numpy as np
import pytest
from ops.kit import P, drain, errors, f16, f32, full, gm, kinds, launch, refused, ub

from npulab import asc


def block(dtype, channels, rows, columns):
    l1, a = (asc.LocalTensor(dtype, at, 0, 1024) for at in (P.A1, P.A2))
    asc.load_data(a, l1, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, 32, channels, columns, rows))


CUBE = {
    "channels": (lambda n: block(f16, n, 32, n), 17, 24, "parameter"),
    "rows": (lambda n: block(f16, 32, n, 16), 7, 23, "misaligned"),
    "columns": (lambda n: block(f16, 32, 16, n), 7, 23, "misaligned"),
    "dtype": (lambda dtype: block(dtype, 32, 32, 32), asc.int16, f16, "parameter"),
}


@pytest.mark.parametrize("name", CUBE)
def test_a_cube_limit(name):
    call, faulty, right, kind = CUBE[name]
    options = {"kernel_type": asc.KernelType.AIC_ONLY}
    refused(kind, lambda: call(faulty), options=options)
    assert not launch(lambda: call(right), options=options).findings


def test_fixpipe_rows_may_not_overlap():
    def kernel(z, stride):
        c = asc.LocalTensor(f32, P.CO1, 0, 256)
        asc.fixpipe(gm(z), c, asc.FixpipeParamsV220(16, 16, 16, stride))

    refused("overlap", kernel, full(256, 0), 8, timing_only=True)
    assert not launch(kernel, full(256, 0), 16, timing_only=True).findings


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
