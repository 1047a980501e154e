"""adv.Matmul in mixed launches, where vector cores ask and a cube core serves."""

import numpy as np
import pytest
from library.matmul.kernels import assert_product, random_matrix, registered, tensor, tiling

import npulab
from npulab import asc
from npulab.asc import TPosition
from npulab.machine.trace import M, V

DOUBLE = dict(depth_a1=2, depth_b1=2, db_l0a=2, db_l0b=2)


def operands(m, n, k, workspace_bytes=1 << 21):
    rng = np.random.default_rng(0)
    a, b = (random_matrix(rng, shape, "float16") for shape in ((m, k), (k, n)))
    return a, b, np.zeros((m, n), np.float32), np.zeros(workspace_bytes, np.uint8)


def rows_of_this_core(a, b, c, workspace, t, c_at=TPosition.GM):
    mm, pipe = registered(a, b, c, t, workspace, c_at=c_at)
    row = asc.get_block_idx() * t.single_core_m
    mm.set_tensor_a(tensor(a + row * t.k_a))
    mm.set_tensor_b(tensor(b))
    return mm, pipe, tensor(c + row * t.n)


@asc.jit
def doubled(a, b, c, workspace, t, sync: asc.ConstExpr, position: asc.ConstExpr, passes=1):
    mm, pipe, out = rows_of_this_core(a, b, c, workspace, t, TPosition.VECIN)
    count = t.base_m * t.base_n
    results, outputs = asc.TQue(position, 1), asc.TQue(TPosition.VECOUT, 1)
    pipe.init_buffer(results, 2, count * 4)
    pipe.init_buffer(outputs, 1, count * 4)
    if not sync:  # each core's room lies in the upper half, clear of Matmul's own
        room_bytes = t.single_core_m * t.single_core_n * 4
        mm.set_workspace(workspace + (1 << 20) + asc.get_block_idx() * room_bytes)
    with mm.iterate(sync=sync) as i:
        block = results.alloc_tensor(c.dtype)
        mm.get_tensor_c(block, en_sequential_write=True)
        twice = outputs.alloc_tensor(c.dtype)
        for _ in range(passes):
            asc.add(twice, block, block, count)
        results.free_tensor(block)
        outputs.enque(twice)
        twice = outputs.deque(c.dtype)
        asc.data_copy(out[i * count], twice, count)
        outputs.free_tensor(twice)
    mm.end()


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("position", [TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC])
def test_blocks_reach_ub_in_order_with_no_findings(sync, position):
    a, b, c, workspace = operands(512, 32, 70)
    t = tiling(512, 32, 70, single_core_m=128, **DOUBLE)
    run = doubled[2](a, b, c, workspace, t, sync, position)
    assert_product(c / 2, a, b)
    assert not run.findings
    assert [core.kind for core in run.launches[0].cores] == ["cube", "vector", "vector"] * 2
    with npulab.simulate(timing_only=True):
        assert doubled[2](a, b, c, workspace, t, sync, position).cycles == run.cycles


def test_cube_and_vector_work_overlap_and_more_so_without_sync():
    arrays, t = (
        operands(2048, 64, 1024),
        tiling(2048, 64, 1024, (128, 64, 128), single_core_m=1024, **DOUBLE),
    )
    with npulab.simulate(timing_only=True):
        waiting, ahead = (
            doubled[1](*arrays, t, sync, TPosition.VECIN, 20) for sync in (True, False)
        )
    for run in (waiting, ahead):
        cube, vector = (
            [r for r in run.launches[0].records() if r.pipe == p and r.writes] for p in (M, V)
        )
        assert (
            sum(any(m.start < v.end and v.start < m.end for m in cube) for v in vector)
            > len(vector) / 4
        )
    assert ahead.cycles < waiting.cycles


@pytest.mark.parametrize("sync", [True, False])
def test_iterate_all_is_done_when_it_has_been_waited_for(sync):
    @asc.jit
    def kernel(a, b, c, workspace, t, wait: asc.ConstExpr):
        mm, _, out = rows_of_this_core(a, b, c, workspace, t)
        mm.iterate_all(out, sync=sync, wait_iterate_all=not sync)
        if wait:
            mm.wait_iterate_all()
        asc.data_copy(asc.LocalTensor(c.dtype), out, 64)
        mm.end()

    arrays, t = operands(80, 50, 60), tiling(80, 50, 60, single_core_m=40)
    run = kernel[1](*arrays, t, not sync)
    assert_product(arrays[2], *arrays[:2])
    assert {r.site.text[:14] for r in run.launches[0].records() if r.op == "mmad"} == {
        "mm.iterate_all"
    }
    if not sync:
        with pytest.raises(npulab.KernelError, match="core-overlap"):
            kernel[1](*arrays, t, False)


@pytest.mark.parametrize("whole", [True, False])
def test_a_and_c_can_lie_in_ub(whole):
    @asc.jit
    def kernel(a, b, c, workspace, t):
        mm, _, out = rows_of_this_core(a, b, c, workspace, t, TPosition.VECIN)
        left, result = (
            asc.LocalTensor(a.dtype, addr=0, tile_size=40 * 64),
            asc.LocalTensor(c.dtype, addr=8192),
        )
        asc.data_copy(left, tensor(a + asc.get_block_idx() * 40 * 64), 40 * 64)
        mm.set_tensor_a(left)
        if whole:
            mm.iterate_all(result)
        else:
            with mm.iterate():
                mm.get_tensor_c(result)
        asc.data_copy(out, result, 40 * 56)

    arrays = operands(80, 56, 64)
    assert not kernel[1](*arrays, tiling(80, 56, 64, single_core_m=40)).findings
    assert_product(arrays[2], *arrays[:2])


def test_both_vector_cores_sum_terms_that_pass_through_one_buffer():
    @asc.jit
    def kernel(a, b, c, workspace, t):
        mm, _, out = rows_of_this_core(a, b, c, workspace, t)
        left = asc.LocalTensor(a.dtype)
        for i in range(3):
            corner = a + asc.get_block_idx() * 32 * 96 + i * 32
            asc.data_copy(left, tensor(corner), asc.DataCopyParams(32, 2, 4, 0))
            mm.set_tensor_a(left)
            mm.set_tensor_b(tensor(b + i * 32 * 32))
            with mm.iterate(en_partial_sum=i > 0):
                if i == 2:
                    mm.get_tensor_c(out)

    arrays = operands(64, 32, 96)
    assert not kernel[1](*arrays, tiling(64, 32, 96, single_core_m=32, single_core_k=32)).findings
    assert_product(arrays[2], *arrays[:2])


def test_two_matmuls_share_l0():
    @asc.jit
    def kernel(a, b, c, workspace, t, u):
        first, pipe, out = rows_of_this_core(a, b, c, workspace, t)
        kinds = [asc.adv.MatmulType(TPosition.GM, asc.CubeFormat.ND, x.dtype) for x in (a, b, c)]
        second = asc.adv.Matmul(*kinds)
        asc.adv.register_matmul(pipe, workspace, second, u)
        second.set_tensor_a(tensor(a + asc.get_block_idx() * 32 * 64))
        second.set_tensor_b(tensor(b))
        first.iterate_all(out)
        second.iterate_all(out, en_atomic=1)

    a, b, c, workspace = operands(64, 64, 64)
    t, u = (tiling(64, 64, 64, (128, n, 64), single_core_m=32, **DOUBLE) for n in (256, 128))
    assert not kernel[1](a, b, c, workspace, t, u).findings
    assert_product(c / 2, a, b)


def test_a_small_workspace_is_named():
    with pytest.raises(npulab.KernelError, match="workspace, which has 64 B"):
        doubled[1](
            *operands(64, 32, 32, 64), tiling(64, 32, 32, single_core_m=32), True, TPosition.VECIN
        )


@pytest.mark.parametrize(
    ("guard", "words"),
    [(asc.ascend_is_aic, "matmul_cube_only"), (asc.ascend_is_aiv, "not serving")],
)
def test_both_kinds_of_core_have_to_register(guard, words):
    @asc.jit
    def kernel(a, b, c, workspace, t):
        if guard():
            mm, _, out = rows_of_this_core(a, b, c, workspace, t)
            mm.iterate_all(out)

    with pytest.raises(npulab.KernelError, match=words) as error:
        kernel[1](*operands(64, 32, 32), tiling(64, 32, 32, single_core_m=32))
    assert error.value.kind == "deadlock"


def test_a_fault_on_the_cube_core_points_at_the_request():
    with pytest.raises(npulab.KernelError, match="of a,") as error:
        doubled[2](
            *operands(64, 32, 32), tiling(64, 32, 32, single_core_m=32), False, TPosition.VECIN
        )
    assert "mm.iterate" in error.value.finding.site.text
