"""Copies to GM that combine with what is there."""

import numpy as np
import pytest
from ops.kit import JOINED, E, both, f16, f32, full, gm, i32, launch, load, order, says, store, ub

import npulab
from npulab import asc


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "float16", "float32"])
@pytest.mark.parametrize(("mode", "combine"), [("add", np.sum), ("max", np.max), ("min", np.min)])
def test_atomic_stores_of_all_cores_combine(dtype, mode, combine):
    def kernel(x, z):
        local = load(x + asc.get_block_idx() * 32, 32)
        getattr(asc, f"set_atomic_{mode}")(x.dtype)
        asc.data_copy(gm(z), local, 32)
        asc.set_atomic_none()

    rows = np.random.default_rng(0).integers(-20, 20, (5, 32)).astype(dtype)
    z = rows[4].copy()
    assert not launch(kernel, rows, z, cores=4).findings
    assert (z == combine(rows, axis=0)).all()


LT, SATURATING = asc.CMPMODE.LT, npulab.Device(saturate=True)


def test_atomics_saturate():
    def kernel(z):
        tile = load(z, 16)
        asc.set_atomic_add(f16)
        store(z, tile, 16)
        asc.set_atomic_none()

    for device, expected in ((npulab.Device(), np.inf), (SATURATING, 65504)):
        launch(kernel, z := full(16, 65504, np.float16), device=device)
        assert z[0] == expected


def test_atomic_add_that_is_left_on_reaches_later_stores():
    def kernel(a, b, mended):
        values = ub(f32, 0, 16)
        asc.duplicate(values, 1, 8)
        asc.duplicate(values[8:], 2, 8)
        order(E.V_MTE3)
        asc.set_atomic_add(f32)
        asc.data_copy(gm(a), values, 8)
        if mended:
            asc.set_atomic_none()
        asc.data_copy(gm(b), values[8:], 8)

    bad, run, good = both(kernel, full(8, 0), full(8, 5))
    assert says(run, "leftover-state", "set_atomic_none")
    assert (bad, good) == ([7] * 8, [2] * 8)


def test_dirty_padding_is_not_added_atomically():
    def kernel(table, mended):
        counts = ub(i32, 0, 8)
        asc.duplicate(counts, 0, 8 if mended else 4)
        asc.adds(counts, counts, 1, 4)
        order(E.V_MTE3)
        asc.set_atomic_add(i32)
        asc.data_copy(gm(table), counts, 8)
        asc.set_atomic_none()

    bad, run, good = both(kernel, full(8, 0, np.int32))
    assert says(run, "uninitialized", "byte 16")
    assert good == [1] * 4 + [0] * 4 != bad


def test_clearing_and_adding_need_a_barrier():
    def kernel(x, z, mended):
        ones = load(x, 8)
        if asc.get_block_idx() == 0:
            store(z, ones, 8)
        if mended:
            asc.sync_all()
        asc.set_atomic_add(f32)
        store(z, ones, 8)
        asc.set_atomic_none()

    run = both(kernel, full(8, 1), full(8, 7), cores=2, options=JOINED)[1]
    assert says(run, "core-overlap", "sync_all")
    assert not says(run, "core-overlap", "set_atomic_add")
