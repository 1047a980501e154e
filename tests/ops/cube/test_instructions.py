"""The cube's instructions, by hand: layouts, results, costs and findings."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from library.matmul.kernels import (
    DTYPES,
    assert_product,
    random_matrix,
    result_like,
    tensor,
    to_nz,
    up,
)

import npulab
from npulab import asc
from npulab.asc import PipeID, TPosition
from npulab.ops.cube.instructions import needs_barrier


def settle():
    asc.pipe_barrier(PipeID.PIPE_ALL)


def to_l1(local, source, rows, columns, height):
    asc.data_copy(
        local, tensor(source), asc.Nd2NzParams(1, rows, columns, 0, columns, height, 1, 0)
    )


def one_block(a, b, c, m, n, k, transposed_b):
    """A whole product in one mmad, with the two-dimensional loads."""
    dtype, c0 = a.dtype, 32 // a.dtype.sizeof()
    a1, b1 = asc.LocalTensor(dtype, TPosition.A1, 0), asc.LocalTensor(dtype, TPosition.B1, 1 << 18)
    a2, b2 = asc.LocalTensor(dtype, TPosition.A2), asc.LocalTensor(dtype, TPosition.B2)
    co1 = asc.LocalTensor(c.dtype, TPosition.CO1)
    side = max(16, c0)
    m1, k1, width, depth = up(m, 16) // 16, up(k, c0) // c0, up(n, side), up(k, side)
    to_l1(a1, a, m, k, 1 if m == 1 else m1 * 16)
    if transposed_b:
        to_l1(b1, b, n, k, width)
    elif c0 == 8:  # a float32 square is two fractals side by side, so B has to lie in Zz
        for row in range(0, k, 16):
            to_l1(b1[row * width], b + row * n, min(16, k - row), n, 16)
    else:
        to_l1(b1, b, k, n, depth)
    settle()
    for row in range(m1):
        params = asc.LoadData2DParams(row, up(k1, 16) // 16 if m == 1 else k1, m1)
        asc.load_data(a2[row * k1 * 16 * c0], a1, params)
    squares = width // side
    if transposed_b:
        asc.load_data(b2, b1, asc.LoadData2DParams(0, k1 * width // 16, 1))
    for row in range(0 if transposed_b else depth // side):
        dst = b2[row * side * width]
        if c0 == 16:
            asc.load_data(dst, b1, asc.LoadData2DParams(row, squares, k1, if_transpose=True))
        elif c0 == 32:
            asc.load_data_with_transpose(
                dst, b1, asc.LoadData2dTransposeParams(row, squares, k1, 1)
            )
        else:
            params = asc.LoadData2dTransposeParams(row * squares, squares, 1, 0, squares - 1)
            asc.load_data_with_transpose(dst, b1, params)
    settle()
    asc.mmad(co1, a2, b2, asc.MmadParams(m, width, k))
    settle()
    asc.fixpipe(tensor(c), co1, asc.FixpipeParamsV220(n, m, m1 * 16, n))


def run_on_cube(body, *arrays, **options):
    with npulab.simulate(**options) as run:
        kernel = {1: lambda x: body(x), 3: lambda a, b, c: body(a, b, c)}[len(arrays)]
        asc.jit(kernel_type=asc.KernelType.AIC_ONLY)(kernel)[1](*arrays)
    return run


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("transposed_b", [False, True])
def test_a_product_by_hand_agrees_with_numpy(dtype, transposed_b):
    rng = np.random.default_rng([len(dtype), transposed_b])
    for m, n, k in [(1, 40, 70), (33, 17, 1), (16, 16, 16), *rng.integers(1, 100, (8, 3)).tolist()]:
        a, b = (random_matrix(rng, shape, dtype) for shape in ((m, k), (k, n)))
        c, stored = result_like(m, n, dtype), b.T.copy() if transposed_b else b
        run = run_on_cube(lambda *x, s=(m, n, k): one_block(*x, *s, transposed_b), a, stored, c)
        assert_product(c, a, b)
        assert not run.findings


@pytest.mark.parametrize("k", [1024, 1056, 2048])
def test_an_int8_product_is_exact_even_past_the_integers_of_float32(k):
    a, b = np.full((2, 16, k), -128, np.int8)
    a[:, 0] = b[:, 0] = 127  # an odd sum
    c = np.zeros((16, 16), np.int32)
    run_on_cube(lambda *x: one_block(*x, 16, 16, k, True), a, b, c)
    assert (c == 127**2 + (k - 1) * 128**2).all()


@pytest.mark.parametrize(("dtype", "cycles"), [("float16", 32), ("float32", 128), ("int8", 16)])
def test_costs_follow_the_documented_rates(dtype, cycles):
    a, b = (np.ones(shape, DTYPES[dtype].numpy) for shape in ((32, 64), (64, 64)))
    run = run_on_cube(lambda *x: one_block(*x, 32, 64, 64, True), a, b, result_like(32, 64, dtype))
    records = list(run.launches[0].records())
    assert sum(r.cycles for r in records if r.op == "mmad") == cycles
    assert sum(r.cycles for r in records if r.op == "load_data") == a.nbytes / 256 + b.nbytes / 128


def test_nd2nz_makes_columns_of_32_bytes_and_fills_short_rows_with_zeros():
    def body(x, out, _):
        local = asc.LocalTensor(x.dtype, TPosition.A1)
        to_l1(local, x, 16, 40, 16)
        settle()
        asc.data_copy(tensor(out), local, 16 * 48)

    x, out = np.arange(640, dtype=np.float16).reshape(16, 40), np.ones((3, 16, 16), np.float16)
    run_on_cube(body, x, out, x)
    np.testing.assert_array_equal(out, to_nz(x))


# What follows varies one step of a 32 × 32 × 32 float16 product.

RNG = np.random.default_rng(0)


A, B = (RNG.integers(-9, 9, (32, 32)).astype(np.float16) for _ in "ab")


PRODUCT = A.astype(np.float32) @ B.astype(np.float32)


BLOCK = asc.LoadData3DParamsV2(l1_w=32, channel_size=32, k_extension=32, m_extension=32)


MMAD, FIXPIPE = asc.MmadParams(32, 32, 32), asc.FixpipeParamsV220(32, 32, 32, 32)


STEPS = {
    "copy": lambda t: (to_l1(t.a1, t.a, 32, 32, 32), to_l1(t.b1, t.b, 32, 32, 32)),
    "load_a": lambda t: asc.load_data(t.a2, t.a1, BLOCK),
    "load_b": lambda t: asc.load_data(t.b2, t.b1, BLOCK),
    "mmad": lambda t: asc.mmad(t.co1, t.a2, t.b2, MMAD),
    "store": lambda t: asc.fixpipe(t.c, t.co1, FIXPIPE),
}


def but(params, **changes):
    return dataclasses.replace(params, **changes)


def product(c=None, a=A, b=B, strict=True, **steps):
    def body(a, b, c):
        t = SimpleNamespace(a=a, b=b, c=tensor(c))
        t.a1, t.b1 = (asc.LocalTensor(a.dtype, TPosition.A1, at, 1024) for at in (0, 4096))
        t.a2, t.b2 = (asc.LocalTensor(a.dtype, at, 0, 1024) for at in (TPosition.A2, TPosition.B2))
        t.co1, t.c2 = (
            asc.LocalTensor(asc.float32, at, 0, n)
            for at, n in ((TPosition.CO1, 1024), (TPosition.C2, 32))
        )
        for step in (STEPS | steps).values():
            step(t)
            settle()

    c = np.ones((32, 32), np.float32) if c is None else c
    return c, run_on_cube(body, a, b, c, strict=strict).findings


def test_a_wrong_stride_scrambles_the_matrix():
    # Moving Nz fractals in the order in which they lie swaps the two off the diagonal.
    c, findings = product(load_a=lambda t: asc.load_data(t.a2, t.a1, asc.LoadData2DParams(0, 4, 1)))
    swapped = A.reshape(2, 16, 2, 16).transpose(2, 1, 0, 3).reshape(32, 32)
    assert_product(c, swapped, B)
    assert not findings


def test_one_row_is_read_as_a_plain_vector():
    c, _ = product(
        mmad=lambda t: asc.mmad(t.co1, t.a2, t.b2, but(MMAD, m=1)),
        store=lambda t: asc.fixpipe(t.c, t.co1, but(FIXPIPE, m_size=1, src_stride=16)),
    )
    assert_product(c[:1], A[:2, :16].reshape(1, 32), B)


def test_bias_starts_the_sum():
    def with_bias(t, from_zero=False):
        asc.data_copy(t.c2, t.b1, asc.DataCopyParams(1, 1))  # 64 B of float16, widened
        settle()
        asc.mmad(t.co1, t.a2, t.b2, t.c2, but(MMAD, cmatrix_init_val=from_zero))

    c, findings = product(mmad=with_bias)
    np.testing.assert_array_equal(c, PRODUCT + B[:2, :16].ravel())
    assert not findings
    with pytest.raises(npulab.KernelError, match="Pass cmatrix_init_val=False"):
        product(mmad=lambda t: with_bias(t, from_zero=True))


def test_fixpipe_casts_rectifies_and_adds():
    def store(t):
        asc.set_atomic_add(asc.float16)
        asc.fixpipe(t.c, t.co1, but(FIXPIPE, quant_pre=asc.QuantModes.F322F16, relu_en=True))
        asc.set_atomic_none()

    c, _ = product(np.ones((32, 32), np.float16), store=store)
    np.testing.assert_array_equal(c, PRODUCT.clip(0) + 1)


def test_fixpipe_can_keep_nz():
    nz = asc.FixpipeConfig.cfg_nz
    c, _ = product(store=lambda t: asc.fixpipe(t.c, t.co1, but(FIXPIPE, dst_stride=64), nz))
    np.testing.assert_array_equal(c.reshape(2, 32, 16).swapaxes(0, 1).reshape(32, 32), PRODUCT)


def test_init_const_value_fills_l0():
    c, _ = product(
        load_a=lambda t: asc.init_const_value(t.a2, asc.InitConstValueParams(1, 4, 0, 2))
    )
    assert_product(c, np.full((32, 32), 2), B)


def test_unit_flags_order_mmad_and_fixpipe():
    def twice(t):
        for _ in range(2):
            asc.mmad(t.co1, t.a2, t.b2, but(MMAD, unit_flag=3))
            asc.fixpipe(t.c, t.co1, but(FIXPIPE, unit_flag=3))

    c, findings = product(mmad=twice, store=lambda t: None)
    assert (c == PRODUCT).all() and not findings


def test_a_cast_that_overflows_warns():
    big, narrow = np.full((32, 32), 99, np.float16), but(FIXPIPE, quant_pre=asc.QuantModes.F322F16)
    c, findings = product(big.copy(), big, big, store=lambda t: asc.fixpipe(t.c, t.co1, narrow))
    assert np.isinf(c).all() and [each.kind for each in findings] == ["overflow"]


def short_a(t):
    to_l1(t.a1, t.a, 20, 32, 32)
    to_l1(t.b1, t.b, 32, 32, 32)


def test_padding_rows_are_legal_until_they_are_stored():
    c, findings = product(
        copy=short_a, store=lambda t: asc.fixpipe(t.c, t.co1, but(FIXPIPE, m_size=20))
    )
    assert (c[:20] == PRODUCT[:20]).all() and not findings
    c, findings = product(copy=short_a, strict=False)
    assert np.isnan(c[20:]).all() and [each.kind for each in findings] == ["uninitialized"]
    assert "load_data" in findings[0].message


ADD = but(MMAD, cmatrix_init_val=False)


FAULTS = [
    ("uninitialized", "never-written", "mmad", lambda t: asc.mmad(t.co1, t.a2, t.b2, ADD)),
    ("uninitialized", "never-written", "load_b", lambda t: None),
    (
        "uninitialized",
        "load_data moved nothing, as its repeat_times was 0",
        "load_b",
        lambda t: asc.load_data(t.b2, t.b1, asc.LoadData2DParams(repeat_times=0)),
    ),
    ("race", "PIPE_M", "mmad", lambda t: [asc.mmad(t.co1, t.a2, t.b2, p) for p in (MMAD, ADD)]),
    ("race", "M_FIX", "mmad", lambda t: (STEPS["mmad"](t), STEPS["store"](t))),
    ("race", "MTE2_MTE1", "copy", lambda t: (STEPS["copy"](t), STEPS["load_a"](t))),
    ("misaligned", "512 B", "load_a", lambda t: asc.load_data(t.a2[16:], t.a1, BLOCK)),
    ("misaligned", "1024 B", "mmad", lambda t: asc.mmad(t.co1[16:], t.a2, t.b2, MMAD)),
    (
        "misaligned",
        "k_start_pt",
        "load_a",
        lambda t: asc.load_data(t.a2, t.a1, but(BLOCK, k_start_pt=8)),
    ),
    ("out-of-bounds", "L0A", "mmad", lambda t: asc.mmad(t.co1, t.a2, t.b2, but(MMAD, k=48))),
    ("out-of-bounds", "L1", "copy", lambda t: to_l1(t.a1, t.a, 32, 32, 48)),
    (
        "out-of-bounds",
        "of c",
        "store",
        lambda t: asc.fixpipe(t.c, t.co1, but(FIXPIPE, dst_stride=64)),
    ),
    (
        "out-of-bounds",
        "48 × 32",
        "load_a",
        lambda t: asc.load_data(t.a2, t.a1, but(BLOCK, m_extension=48)),
    ),
    ("parameter", "4,095", "mmad", lambda t: asc.mmad(t.co1, t.a2, t.b2, but(MMAD, k=4096))),
    (
        "parameter",
        "255",
        "load_a",
        lambda t: asc.load_data(t.a2, t.a1, asc.LoadData2DParams(0, 256)),
    ),
    ("parameter", "dst_nz_c0_stride", "copy", lambda t: to_l1(t.a1, t.a, 32, 32, 0)),
    ("parameter", "fm in L0A", "mmad", lambda t: asc.mmad(t.co1, t.b2, t.a2, MMAD)),
    ("parameter", "load_data", "load_a", lambda t: asc.data_copy(t.a2, t.a1, 1024)),
    (
        "parameter",
        "into float16",
        "mmad",
        lambda t: asc.mmad(t.co1.reinterpret_cast(asc.half), t.a2, t.b2, MMAD),
    ),
    ("parameter", "NoQuant", "store", lambda t: asc.fixpipe(t.c, t.co1, but(FIXPIPE, quant_pre=1))),
    (
        "parameter",
        "plain matrices",
        "load_a",
        lambda t: asc.load_data(t.a2, t.a1, but(BLOCK, filter_w=3)),
    ),
]


@pytest.mark.parametrize(("kind", "words", "step", "fault"), FAULTS)
def test_a_fault_is_found(kind, words, step, fault):
    with pytest.raises(npulab.KernelError, match=words) as error:
        product(**{step: fault})
    assert error.value.kind == kind


@pytest.mark.parametrize(("m", "n", "needed"), [(48, 48, True), (16, 144, True), (32, 80, False)])
def test_an_mmad_of_fewer_than_ten_fractals_needs_a_barrier(m, n, needed):
    assert needs_barrier(m, n) is needed
