"""Tensors: their bounds, their places, and bytes that were never written."""

import numpy as np
import pytest
from ops.kit import P, both, drain, f32, full, gm, kinds, launch, load, refused, says, store, ub

from npulab import asc


def test_a_tensor_starts_inside_another():
    def kernel(x, z, mended):
        first = asc.LocalTensor(f32, P.VECIN, 0, 16)
        second = asc.LocalTensor(f32, P.VECIN, 64 if mended else 32, 8)
        asc.data_copy(first, gm(x), 16)
        drain()
        asc.data_copy(second, gm(x), 8)
        store(z, first, 16)

    _, run, _ = both(kernel, np.arange(16, dtype=np.float32), full(16, 0))
    assert says(run, "overlap", "reads first", "but second")
    assert [finding.severity for finding in run.findings] == ["warning"]


def test_tensors_may_share_bytes_on_purpose():
    def kernel(x):
        whole, half = ub(f32, 0, 16), ub(f32, 32, 8)
        asc.duplicate(whole, 0.0, 16)
        asc.duplicate(half, 1.0, 8)
        store(x, whole, 16)
        asc.data_copy(whole, gm(x), 16)
        drain()
        asc.adds(half, half, 1.0, 8)
        store(x, whole, 16)

    assert not launch(kernel, full(16, 0)).findings


def test_set_buffer_len_counts_bytes():
    def kernel():
        tile = ub(f32, 0, 64)
        tile.set_buffer_len(64)
        assert tile.get_size() == 16

    assert not launch(kernel).findings


def test_an_accumulator_has_to_be_cleared():
    def kernel(x, z, mended):
        total, tiles = ub(f32, 1024, 64), load(x, 256)
        if mended:
            asc.duplicate(total, 0, 64)
        for i in range(4):
            asc.add(total, total, tiles[64 * i :], 64)
        store(z + 64 * asc.get_block_idx(), total, 64)

    _, run, good = both(kernel, full(256, 1), full(128, 0), cores=2)
    assert says(run, "uninitialized", "which add read", "asc.add(total")
    assert good == [4] * 128


@pytest.mark.parametrize("loads", [True, False])
@pytest.mark.parametrize(("blocks", "found"), [(2, {"out-of-bounds"}), (3, set())])
def test_the_gaps_of_a_strided_copy_count_towards_its_buffer(loads, blocks, found):
    def kernel(x):
        tile = load(x, 8 * blocks, room=8 * blocks)
        if loads:
            asc.data_copy(tile, gm(x), asc.DataCopyParams(2, 1, 0, 1))
        else:
            asc.data_copy(gm(x), tile, asc.DataCopyParams(2, 1, 1, 0))

    assert kinds(launch(kernel, full(24, 1), strict=False)) - {"uninitialized"} == found


@pytest.mark.parametrize(
    ("size", "count", "found"),
    [
        (64, 64, []),
        (64, 65, [("out-of-bounds", "error")]),
        (64, 72, [("out-of-bounds", "error")]),
        (65, 72, [("tail-overrun", "warning")]),
        (65, 73, [("out-of-bounds", "error")]),
    ],
)
def test_only_the_rest_of_an_arrays_last_block_is_a_mere_warning(size, count, found):
    run = launch(lambda x: load(x, count), full(size, 1), strict=False)
    assert [(each.kind, each.severity) for each in run.findings] == found


@pytest.mark.parametrize(
    "use", [lambda t: t[8:], lambda t: t.get_value(0), lambda t: asc.data_copy(ub(f32, 0, 8), t, 8)]
)
def test_a_global_tensor_needs_its_buffer_first(use):
    error = refused("parameter", lambda _: use(asc.GlobalTensor()), full(8, 0))
    assert "before its set_global_buffer" in error.message
