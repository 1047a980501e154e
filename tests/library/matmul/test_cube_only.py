"""adv.Matmul on a cube core of its own."""

import numpy as np
import pytest
from library.matmul.kernels import (
    DTYPES,
    assert_product,
    bytes_loaded,
    matmul,
    random_matrix,
    registered,
    result_like,
    tensor,
    tiling,
    to_nz,
)

import npulab
from npulab import asc
from npulab.machine.trace import M

DOUBLE = dict(depth_a1=2, depth_b1=2, db_l0a=2, db_l0b=2)


def halves(m, n, k, seed=0):
    rng = np.random.default_rng(seed)
    a, b = (random_matrix(rng, shape, "float16") for shape in ((m, k), (k, n)))
    return a, b, result_like(m, n, "float16")


def random_tiling(rng, m, n, k):
    fields = {name: int(rng.integers(3)) for name in ("db_l0a", "db_l0b", "db_l0c")}
    for outer, side in ("ma", "nb"):
        step, step_k, buffers = (int(rng.choice(each)) for each in ([1, 1, 2], [1, 2], [1, 2, 4]))
        fields |= {
            f"step_{outer}": step,
            f"step_k_{side}": step_k,
            f"depth_{side}1": step * step_k * buffers,
        }
    base = [int(rng.choice([32, 64])) for _ in range(3)]
    return tiling(m, n, k, base, iterate_order=int(rng.integers(2)), **fields)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("trans", [(False, False), (True, False), (False, True), (True, True)])
def test_agrees_with_numpy_on_random_shapes_and_tilings(dtype, trans):
    rng = np.random.default_rng([len(dtype), *trans])
    edges = [(1, 40, 70), (33, 17, 1), (1, 1, 1), (65, 1, 33), (64, 128, 64)]
    for case, (m, n, k) in enumerate(edges + rng.integers(1, 150, (3, 3)).tolist()):
        a, b = (random_matrix(rng, shape, dtype) for shape in ((m, k), (k, n)))
        c, nz = result_like(m, n, dtype), (case % 4 == 3, case % 3 == 2)
        bias = rng.integers(-99, 99, n).astype(
            np.float16 if dtype == "float16" and case % 4 == 1 else c.dtype
        )
        stored = [np.ascontiguousarray(x.T if t else x) for x, t in zip((a, b), trans, strict=True)]
        stored = [to_nz(x) if packed else x for x, packed in zip(stored, nz, strict=True)]
        t = random_tiling(rng, m, n, k)
        t.is_bias = case % 2
        with npulab.simulate(strict=False) as run:
            matmul[1](*stored, c, t, case % 2, trans, nz, bias)
        assert_product(c, a, b, bias.astype(float) if case % 2 else 0)
        assert {each.kind for each in run.findings} <= {"portability"}  # 0 or 4 buffers
        mmads = [r for r in run.launches[0].records() if r.op == "mmad"]
        assert sum(r.detail.multiply_adds for r in mmads) == m * n * k


def test_int8_takes_base_blocks_that_are_not_whole_squares():
    rng = np.random.default_rng(1)
    a, b, c = (
        random_matrix(rng, (100, 70), "int8"),
        random_matrix(rng, (70, 100), "int8"),
        result_like(100, 100, "int8"),
    )
    matmul[1](a.T.copy(), b, c, tiling(100, 100, 70, (48, 48, 64)), trans=(True, False))
    assert_product(c, a, b)


def test_cores_share_m_n_and_k():
    a, b, c = halves(70, 90, 200)
    c[...] = 0
    shares = dict(single_core_m=48, single_core_n=32, single_core_k=128, used_core_num=12)
    assert not matmul[12](a, b, c, tiling(70, 90, 200, **shares)).findings
    assert_product(c, a, b)


def test_rows_longer_than_the_stride_field():
    a, b, c = halves(2, 66000, 3)
    t = tiling(2, 66000, 3, single_core_n=40)
    with pytest.raises(npulab.KernelError, match="intrinsics_check"):
        matmul[1](a, b, c, t)
    matmul[1](a, b, c, t, config=asc.adv.get_normal_config(intrinsics_limit=True))
    assert_product(c[:, :40], a, b[:, :40])


def test_c_can_be_float16():
    a, b, c = halves(40, 40, 300)
    narrow = c.astype(np.float16)
    for result in (c, narrow):
        matmul[1](a, b, result, tiling(40, 40, 300))
    np.testing.assert_array_equal(narrow, c.astype(np.float16))


@pytest.mark.parametrize(
    ("fields", "a_times", "b_times"),
    [
        ({}, 5, 3),  # A once for each column of blocks, and B once for each row
        (dict(step_k_b=4, depth_b1=4), 5, 1),
        (dict(depth_b1=4), 5, 1),
        (dict(depth_a1=4), 5, 3),  # along M, each block has another strip of A
        (dict(depth_a1=4, iterate_order=1), 1, 3),
        (dict(step_m=3, step_k_a=4, depth_a1=12, depth_b1=4), 1, 1),
        (dict(depth_a1=24), 1, 3),
    ],
)
def test_bytes_loaded_follow_the_traffic_formula(fields, a_times, b_times):
    a, b, c = halves(90, 150, 120)
    with npulab.simulate(strict=False) as run:  # the chip has at most two buffers in L1
        matmul[1](a, b, c, tiling(90, 150, 120, **fields))
    assert_product(c, a, b)
    assert bytes_loaded(run, "a") == a_times * a.nbytes
    assert bytes_loaded(run, "b") == b_times * b.nbytes


def timed(t, cores=1):
    a, b, c = (np.zeros(shape, np.float16) for shape in ((t.m, t.k_a), (t.k_a, t.n), (t.m, t.n)))
    with npulab.simulate(timing_only=True) as run:
        matmul[cores](a, b, c, t)
    return run


def test_each_kind_of_buffering_pays():
    steps = [
        {},
        dict(depth_a1=2, depth_b1=2),
        DOUBLE,
        DOUBLE | dict(step_k_a=4, step_k_b=4, depth_a1=8, depth_b1=8),
    ]
    cycles = [timed(tiling(512, 512, 1024, (128, 256, 64), **fields)).cycles for fields in steps]
    assert cycles == sorted(set(cycles), reverse=True)
    single, double = (
        timed(tiling(512, 512, 128, (128, 128, 128), db_l0c=n, **DOUBLE)) for n in (1, 2)
    )
    assert double.cycles < single.cycles


def test_a_tuned_kernel_keeps_the_cube_busy_and_beats_no_limit():
    shares = dict(single_core_m=512, single_core_n=768, used_core_num=24)
    fields = DOUBLE | dict(step_k_a=4, step_k_b=4, depth_a1=8, depth_b1=8) | shares
    run = timed(tiling(3072, 3072, 3072, (128, 256, 64), **fields), 24)
    assert run.pipe_time_us["M"] >= 0.75 * run.time_us
    assert run.pipe_time_us["M"] * run.device.clock_mhz * 24 >= 3072**3 / 16**3
    records = list(run.launches[0].records())
    assert all(
        r.end - r.start >= r.detail.multiply_adds / 16**3
        for r in records
        if r.pipe == M and r.writes
    )
    moved = bytes_loaded(run, "a") + bytes_loaded(run, "b")
    assert moved <= run.cycles * run.device.l2_bytes_per_cycle
    hbm_bytes = sum(getattr(r.detail, "hbm_bytes", 0) for r in records)
    assert 2 * 2 * 3072**2 <= hbm_bytes <= run.cycles * run.device.hbm_bytes_per_cycle


def test_timing_only_gives_the_same_cycles():
    a, b, c = halves(70, 90, 200)
    t = tiling(70, 90, 200, **DOUBLE)
    assert matmul[1](a, b, c.astype(np.float16), t).cycles == timed(t).cycles


@pytest.mark.parametrize("order", [0, 1])
def test_iterate_walks_the_blocks_in_the_tilings_order(order):
    @asc.jit(matmul_cube_only=True)
    def kernel(a, b, c, t):
        mm, _ = registered(a, b, c, t, 0)
        mm.set_tensor_a(tensor(a))
        mm.set_tensor_b(tensor(b))
        with mm.iterate() as i:
            mm.get_tensor_c(tensor(c + i * 32 * 32), en_sequential_write=True)
        mm.end()

    a, b, c = halves(64, 96, 40)
    run = kernel[1](a, b, c, tiling(64, 96, 40, iterate_order=order))
    blocks = c.reshape(2, 3, 32, 32) if order else c.reshape(3, 2, 32, 32).swapaxes(0, 1)
    assert_product(blocks.swapaxes(1, 2).reshape(64, 96), a, b)
    lines = {r.op: r.site.text for r in run.launches[0].records()}
    assert "iterate" in lines["mmad"] and "get_tensor_c" in lines["fixpipe"]


@pytest.mark.parametrize("cube_only", [True, False])
def test_partial_sums_stay_in_l0c(cube_only):
    @asc.jit(matmul_cube_only=cube_only)
    def kernel(a, b, c, t):
        mm, _ = registered(a, b, c, t, 0)
        if asc.get_block_idx() == 0:
            for i in range(3):
                mm.set_tensor_a(tensor(a + i * 20))
                mm.set_tensor_b(tensor(b + i * 20 * 30))
                with mm.iterate(en_partial_sum=i > 0):
                    pass
            mm.get_tensor_c(tensor(c))
            mm.end()

    a, b, c = halves(25, 30, 60)
    run = kernel[1](a, b, c, tiling(25, 30, 60, single_core_k=20, db_l0c=2))
    assert_product(c, a, b)
    assert [r.op for r in run.launches[0].records()].count("fixpipe") == 1 and not run.findings


@pytest.mark.parametrize("cube_only", [True, False])
@pytest.mark.parametrize("batches", [(4, 4), (4, 2), (1, 3)])
def test_batches_broadcast(cube_only, batches):
    @asc.jit(matmul_cube_only=cube_only)
    def kernel(a, b, c, t):
        mm, _ = registered(a, b, c, t, 0)
        if asc.get_block_idx() == 0:
            mm.set_tensor_a(tensor(a))
            mm.set_tensor_b(tensor(b))
            if cube_only:
                mm.set_batch_num(*batches)
                mm.iterate_batch(tensor(c), False, 0, False)
            else:
                mm.iterate_batch(tensor(c), *batches, False)
            mm.end()

    rng, count = np.random.default_rng(2), max(batches)
    a, b = (
        random_matrix(rng, (batches[0], 40, 50), "float16"),
        random_matrix(rng, (batches[1], 50, 35), "float16"),
    )
    c = np.zeros((count, 40, 35), np.float32)
    assert not kernel[1](a, b, c, tiling(40, 35, 50, **DOUBLE)).findings
    assert_product(c, a.repeat(count // len(a), 0), b.repeat(count // len(b), 0))


def test_a_batch_reads_heads_in_place():
    @asc.jit(matmul_cube_only=True)
    def kernel(q, k, c, t):
        heads = asc.adv.MatmulType(
            asc.TPosition.GM, asc.CubeFormat.ND, q.dtype, True, asc.LayoutMode.BSNGD
        )
        scores = asc.adv.MatmulType(
            asc.TPosition.GM, asc.CubeFormat.ND, c.dtype, False, asc.LayoutMode.BNGS1S2
        )
        mm = asc.adv.Matmul(heads, heads, scores, matmul_config=asc.adv.get_normal_config())
        asc.adv.register_matmul(asc.TPipe(), 0, mm, t)
        mm.set_tensor_a(tensor(q))
        mm.set_tensor_b(tensor(k), True)
        mm.iterate_batch(tensor(c), 3, 3, False)

    rng = np.random.default_rng(3)
    q, k = (random_matrix(rng, (40, 3, 24), "float16") for _ in "qk")
    c = np.zeros((3, 40, 40), np.float32)
    axes = {
        f"{x}_layout_info_{axis}": n
        for x in "ab"
        for axis, n in zip("bsngd", (1, 40, 3, 1, 24), strict=True)
    }
    kernel[1](q, k, c, tiling(40, 40, 24, **axes))
    assert_product(c, q.swapaxes(0, 1), k.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("fields", "kind", "words"),
    [
        (dict(base_m=20), "parameter", "base_m = 20"),
        (dict(base_k=0), "parameter", "base_k = 0"),
        (dict(step_k_a=4, depth_a1=2), "portability", "depth_a1 = 2"),
        (dict(db_l0c=3), "parameter", "db_l0c"),
        (dict(depth_b1=-1), "parameter", "negative"),
        (dict(base_m=256, base_n=256), "capacity", "L0C"),
        (dict(base_n=256, base_k=128, db_l0a=2, db_l0b=2), "capacity", "L0B"),
        (dict(base_m=256, base_k=128, step_k_a=4, depth_a1=8), "capacity", "L1"),
        (dict(m=80, single_core_m=80), "out-of-bounds", " of a,"),
    ],
)
def test_a_bad_tiling_is_named(fields, kind, words):
    a, b, c = halves(64, 64, 64)
    t = tiling(64, 64, 64)
    for name, value in fields.items():
        setattr(t, name, value)
    with pytest.raises(npulab.KernelError, match=words) as error:
        matmul[1](a, b, c, t)
    assert error.value.kind == kind and error.value.finding.site.file.endswith("kernels.py")
    assert (c == 77).all()


def test_iterate_is_no_context_manager_outside_jit():
    def helper(mm):
        with mm.iterate():
            pass

    @asc.jit(matmul_cube_only=True)
    def kernel(a, b, c, t):
        mm, _ = registered(a, b, c, t, 0)
        mm.set_tensor_a(tensor(a))
        mm.set_tensor_b(tensor(b))
        helper(mm)

    with pytest.raises(TypeError, match="is a loop only"):
        kernel[1](*halves(16, 16, 16), tiling(16, 16, 16))
