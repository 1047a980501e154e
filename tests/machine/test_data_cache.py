"""The scalar unit's data cache, which stands between get_value or set_value and GM."""

import numpy as np
import pytest
from ops.kit import JOINED, both, full, gm, launch, load, says, store

from npulab import asc

LINE, WHOLE = asc.CacheLine.SINGLE_CACHE_LINE, asc.CacheLine.ENTIRE_DATA_CACHE


flush = asc.data_cache_clean_and_invalid


@pytest.mark.parametrize("mistake", ["none", "another line", "after the barrier"])
def test_a_scalar_store_needs_a_flush_to_reach_another_core(mistake):
    def kernel(x, mended):
        first = asc.get_block_idx() == 0
        if first:
            gm(x).set_value(0, 42)
            if mended or mistake == "another line":
                flush(LINE, gm(x)[0 if mended else 16])
        asc.sync_all()
        if not first:
            gm(x).get_value(0)
        elif mistake == "after the barrier":
            flush(WHOLE, gm(x))

    run = both(kernel, full(32, 0), cores=2, options=JOINED)[1]
    assert says(run, "core-overlap", "data cache", "data_cache_clean_and_invalid")


@pytest.mark.parametrize("copy", ["reads it", "writes beside it"])
def test_a_scalar_store_needs_a_flush_before_a_copy(copy):
    def kernel(x, mended):
        tile = load(x + 16, 8)
        gm(x).set_value(0, 42)
        if mended:
            flush(WHOLE, asc.GlobalTensor())
        if copy == "reads it":
            load(x, 8)
        else:
            store(x + 8, tile, 8)

    assert says(both(kernel, full(32, 0))[1], "race", "data cache")


def test_a_cached_line_goes_stale():
    def kernel(x, mended):
        gm(x).get_value(15)
        store(x, load(x + 16, 8), 8)
        if mended:
            flush(LINE, gm(x))
        gm(x).get_value(0)

    assert says(both(kernel, full(32, 0))[1], "race", "still holds that line")


def test_the_cache_needs_no_flush_for_what_it_never_held_or_holds_itself():
    def kernel(x):
        store(x, load(x + 16, 8), 8)
        gm(x).set_value(8, gm(x).get_value(0))
        gm(x).get_value(8)
        load(x, 8)

    assert not launch(kernel, full(32, 0)).findings


def test_scalar_stores_of_two_cores_may_not_share_a_line():
    def kernel(z, spacing):
        gm(z).set_value(asc.get_block_idx() * spacing, 12345)

    z = full(256, -777, np.int32)
    assert not launch(kernel, z, 16, cores=16).findings
    assert z[::16].tolist() == [12345] * 16
    for spacing in (1, 8):
        assert says(launch(kernel, z, spacing, cores=16, strict=False), "core-overlap", "64 B")


def test_a_store_into_a_stale_line_would_write_it_back_over_a_copy():
    def kernel(x, mended):
        gm(x).get_value(15)
        store(x + 8, load(x + 16, 8), 8)
        if mended:
            flush(LINE, gm(x))
        gm(x).set_value(0, 1)

    assert says(both(kernel, full(32, 0))[1], "race", "still holds that line")
