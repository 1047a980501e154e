"""The tiling search."""

import dataclasses

import numpy as np
import pytest
from library.matmul.kernels import (
    DTYPES,
    assert_product,
    matmul,
    random_matrix,
    result_like,
    tiling,
)

import npulab
from npulab import asc
from npulab.asc import host

GM, ND = host.TPosition.GM, host.CubeFormat.ND


def searcher(m, n, k, cores=24, dtype="float16", trans=(False, False), device=None):
    search = host.MultiCoreMatmulTiling(device)
    search.set_a_type(GM, ND, host.DataType(DTYPES[dtype]), trans[0])
    search.set_b_type(GM, ND, host.DataType(DTYPES[dtype]), trans[1])
    search.set_c_type(GM, ND, host.DataType.DT_INT32 if dtype == "int8" else host.DataType.DT_FLOAT)
    search.set_dim(cores)
    search.set_shape(m, n, k)
    return search


def found(search):
    t = asc.adv.TCubeTiling()
    assert search.get_tiling(t) == 0
    return t


@pytest.mark.parametrize("seed", range(8))
def test_a_searched_tiling_runs_within_its_budgets(seed):
    rng = np.random.default_rng(seed)
    (m, n, k), cores = np.exp(rng.uniform(0, 6.3, 3)).astype(int).tolist(), int(rng.integers(1, 9))
    dtype, trans = list(DTYPES)[seed % 4], tuple(rng.random(2) < 0.5)
    budgets = {"L1": int(rng.choice([20, 64, 512])) << 10, "L0C": int(rng.choice([4, 128])) << 10}
    search = searcher(m, n, k, cores, dtype, trans)
    search.set_buffer_space(*budgets.values())
    search.enable_bias(seed % 3 == 0)
    t = found(search)
    a, b = (random_matrix(rng, shape, dtype) for shape in ((m, k), (k, n)))
    c = result_like(m, n, dtype)
    stored = [
        np.ascontiguousarray(x.T if turned else x) for x, turned in zip((a, b), trans, strict=True)
    ]
    run = matmul[t.used_core_num](*stored, c, t, t.is_bias, trans, bias_array=np.ones(n, c.dtype))
    assert_product(c, a, b, t.is_bias)
    assert t.used_core_num <= cores and not run.findings
    for buffer in run.launches[0].cores[0].buffers:
        assert buffer.start + buffer.size_bytes <= budgets.get(buffer.space.kind, 1 << 16)


def test_it_follows_the_device():
    small = dataclasses.replace(npulab.Device(), l0a_bytes=4096, l0b_bytes=4096)
    t = found(searcher(512, 512, 512, device=small))
    assert max(t.base_m * t.db_l0a, t.base_n * t.db_l0b) * t.base_k * 2 <= 4096


def test_k_is_split_only_on_request():
    search = searcher(16, 16, 8192, 8)
    assert found(search).single_core_k == 8192
    search.enable_multi_core_split_k(True)
    assert found(search).single_core_k <= 8192 // 4


@pytest.mark.parametrize(("m", "n", "cores"), [(1024, 640, 2), (512, 384, 6), (256, 256, 2)])
def test_a_fixed_split_gives_every_core_whole_blocks(m, n, cores):
    search = searcher(m, n, 256, cores)
    search.set_fix_split(256, 128)
    t = found(search)
    assert (t.base_m, t.base_n, t.used_core_num) == (256, 128, cores)
    assert t.single_core_m % 256 == t.single_core_n % 128 == 0
    assert t.single_core_m * t.single_core_n * cores == m * n


def test_it_explains_its_choice():
    search = searcher(2048, 2048, 2048)
    t, text = found(search), search.explain()
    assert f"base block {t.base_m} × {t.base_n} × {t.base_k}" in text
    assert all(words in text for words in ("the busiest", "of 512 KiB", "Next best"))
    assert search.get_core_num()[0] == t.used_core_num


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("set_fix_split", (256, 256), "L0C 131,072 B"),
        ("set_fix_split", (20,), "base_m = 20"),
        ("set_buffer_space", (100,), "L1 100 B"),
        ("set_shape", (0, 4, 4), "positive sizes"),
        ("set_single_shape", (16, 16), "no tiling"),
        ("set_dim", (0,), "1 to 48"),
    ],
)
def test_what_cannot_be_tiled_says_why(method, arguments, words):
    search = searcher(512, 512, 512)
    with pytest.raises(ValueError, match=words):
        getattr(search, method)(*arguments)
        found(search)


@pytest.mark.parametrize(("side", "cores"), [(512, 2), (256, 8), (384, 6)])
def test_of_two_mirrored_splits_the_one_that_cuts_m_more_is_taken(side, cores):
    t = found(searcher(side, side, 128, cores))
    assert t.single_core_m <= t.single_core_n


def into_ub(search):
    search.set_c_type(host.TPosition.VECIN, ND, host.DataType.DT_FLOAT)
    return search


def test_a_free_block_for_ub_leaves_room_for_two_buffers():
    t = found(into_ub(searcher(1024, 512, 256, 16, "float32")))
    assert 2 * t.base_m * t.base_n * 4 <= npulab.Device().ub_bytes


def test_of_equal_splits_the_one_with_the_tallest_shares_is_taken():
    search = into_ub(searcher(512, 128, 128, 2))
    search.set_fix_split(128, 64, 128)
    found(search)
    assert search.get_single_shape() == (512, 64, 128)


@pytest.mark.parametrize("shape", [(512, 512, 512), (2048, 64, 256), (48, 1000, 333)])
def test_it_beats_a_plain_tiling(shape):
    m, n, k = shape
    a, b, c = np.zeros((m, k), "f2"), np.zeros((k, n), "f2"), np.zeros((m, n), "f4")
    doubled = dict(depth_a1=2, depth_b1=2, db_l0a=2, db_l0b=2, db_l0c=2)
    plain, searched = tiling(*shape, (64, 64, 64), **doubled), found(searcher(*shape, cores=1))
    assert matmul[1](a, b, c, searched).cycles < matmul[1](a, b, c, plain).cycles
