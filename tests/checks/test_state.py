"""A core's hidden state: event ids, freed buffers, the data cache, masks, unit flags."""

import numpy as np
import pytest
from checks.field import both, full, queue, says
from checks.kit import (
    JOINED,
    PIPE,
    E,
    P,
    drain,
    errors,
    f16,
    f32,
    gm,
    in_ub,
    kinds,
    launch,
    load,
    order,
    refused,
    store,
    ub,
)

from npulab import asc

LINE, WHOLE = asc.CacheLine.SINGLE_CACHE_LINE, asc.CacheLine.ENTIRE_DATA_CACHE
flush = asc.data_cache_clean_and_invalid


def test_b41_a_freed_buffer_holds_nothing():
    def kernel(x, z, mended):
        tiles = queue(asc.TPipe(), P.VECIN, 1, 64)
        for count in (16, 8):
            tile = tiles.alloc_tensor(f32)
            if mended:
                asc.duplicate(tile, 0.0, 16)
                order(E.V_MTE2, 1)
            asc.data_copy(tile, gm(x), count)
            tiles.enque(tile)
            store(z, tiles.deque(f32), 16)
            tiles.free_tensor(tile)

    stale, run, right = both(kernel, full(16, 1), full(16, 0))
    assert (sum(stale), sum(right)) == (16, 8)
    assert says(run, "uninitialized", "freed")


@pytest.mark.parametrize("hand_first", [False, True])
def test_b44_a_hand_set_flag_meets_a_queues(hand_first):
    def kernel(x, mended):
        pipe = asc.TPipe()
        tiles = queue(pipe, P.VECIN, 1, 32)
        tile = tiles.alloc_tensor(f32)
        if not hand_first:
            tiles.enque(tile)
        event_id = pipe.alloc_event_id(E.MTE2_V) if mended else 0
        asc.set_flag(E.MTE2_V, event_id)
        if hand_first:
            tiles.enque(tile)
        asc.wait_flag(E.MTE2_V, event_id)
        tiles.free_tensor(tiles.deque(f32))

    assert says(both(kernel, full(8, 0))[1], "race", "MTE2_V 0", "alloc_event_id")


def test_p02_ids_come_from_one_pool():
    def kernel():
        pipe = asc.TPipe()
        tiles = queue(pipe, P.VECIN, 1, 32)
        tiles.enque(tiles.alloc_tensor(f32))
        assert [pipe.fetch_event_id(E.MTE2_V), pipe.alloc_event_id(E.MTE2_V)] == [1, 1]
        assert pipe.fetch_event_id(E.MTE2_V) == 2
        pipe.release_event_id(1, E.MTE2_V)
        tiles.free_tensor(tiles.deque(f32))
        assert [pipe.fetch_event_id(event) for event in (E.MTE2_V, E.V_MTE2)] == [0, 1]
        tiles.free_all_event()
        assert pipe.fetch_event_id(E.V_MTE2) == 0

    assert not launch(kernel).findings


def test_p01_freed_buffers_hold_ids_until_free_all_event():
    def kernel(x, mended):
        pipe = asc.TPipe()
        for tiles in [queue(pipe, P.VECIN, 2, 32) for _ in range(5)]:
            for _ in range(2):
                tiles.free_tensor(tiles.alloc_tensor(f32))
            if mended:
                tiles.free_all_event()

    assert says(both(kernel, full(8, 0))[1], "capacity", "V_MTE2", "free_all_event")


def test_p08_depth_zero_has_no_alloc_by_dtype():
    def kernel(x, mended):
        tiles = asc.TQueBind(P.VECIN, P.VECOUT, int(mended))
        asc.TPipe().init_buffer(tiles, 1, 32)
        tiles.free_tensor(tiles.alloc_tensor(f32))

    run = both(kernel, full(8, 0))[1]
    assert says(run, "portability", "depth 0") and errors(run)


@pytest.mark.parametrize("mistake", ["none", "another line", "after the barrier"])
def test_b42_a_scalar_store_needs_a_flush_to_reach_another_core(mistake):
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


def test_b48_clearing_and_adding_need_a_barrier():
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


def test_b51_a_slot_needs_a_flag_back():
    def kernel(x, slot, mended):
        for turn in range(2):
            if asc.ascend_is_aic():
                if mended and turn:
                    asc.cross_core_wait_flag(1)
                l1 = asc.LocalTensor(f32, P.A1, 0, 8)
                asc.data_copy(l1, gm(x), 8)
                drain()
                asc.data_copy(gm(slot), l1, 8)
                asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)
                drain()
            else:
                asc.cross_core_wait_flag(0)
                load(slot, 8)
                if mended and not turn:
                    asc.cross_core_set_flag(1, 2, PIPE.PIPE_MTE2)

    run = both(kernel, full(8, 1), full(8, 0))[1]
    assert says(run, "core-overlap", "from the reader back to the writer")


def test_b54_a_tensor_starts_inside_another():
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


@pytest.mark.parametrize("missing", ["PIPE_V", "V_S", "S_V"])
def test_b58_without_auto_sync_the_kernel_orders_everything(missing):
    def kernel(x, mended):
        tile = load(x, 8)
        asc.adds(tile, tile, 1, 8)
        if mended or missing != "PIPE_V":
            asc.pipe_barrier(PIPE.PIPE_V)
        asc.adds(tile, tile, 1, 8)
        if mended or missing != "V_S":
            order(E.V_S)
        tile.set_value(1, tile.get_value(0) + 1)
        if mended or missing != "S_V":
            order(E.S_V)
        asc.adds(tile, tile, 1, 8)

    assert says(
        both(kernel, full(8, 0, np.int32), options={"auto_sync": False})[1], "race", missing
    )
    assert not launch(kernel, full(8, 0), False).findings


def test_a_library_function_brings_its_own_barriers():
    def kernel(x):
        result = ub(f32, 1024, 64)
        asc.adv.sigmoid(result, load(x, 64, room=64), count=64)
        store(x, result, 64)

    assert not launch(kernel, full(64, 0), options={"auto_sync": False}).findings


def test_p03_cores_join_only_in_a_mix_type():
    def barrier(vector_only):
        asc.sync_all(is_aiv_only=bool(vector_only))

    def flags():
        asc.cross_core_set_flag(0, 0, PIPE.PIPE_FIX)
        asc.cross_core_wait_flag(0)

    assert "MIX_AIV_1_0" in refused("portability", barrier, 1, cores=2).message
    assert not launch(barrier, 1, cores=2, options=JOINED).findings
    refused("deadlock", barrier, 0, cores=2, options=JOINED)
    apart, joined = ({"kernel_type": asc.KernelType[name]} for name in ("AIC_ONLY", "MIX_AIC_1_0"))
    assert "MIX_AIC_1_0" in refused("portability", flags, cores=2, options=apart).message
    assert not launch(flags, cores=2, options=joined).findings


@pytest.mark.parametrize("times", [1, 2])  # the second takes the remembered way
def test_p06_a_count_resets_the_mask(times):
    def body(t):
        for _ in range(times):
            asc.set_mask_count()
            asc.set_vector_mask(8)
            asc.adds(t, t, 0, 64)
        asc.adds(t, t, 1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)

    result, run = in_ub(full(128, 0), body)
    assert (result.sum(), run.findings) == (64, [])


@pytest.mark.parametrize("resets", [False, True])
def test_p06_a_count_obeys_an_outer_mask_which_has_to_be_reset(resets):
    def body(t):
        asc.set_mask_count()
        asc.set_vector_mask(100)
        asc.adds(t, t, 1, 1, is_set_mask=False)
        asc.set_mask_norm()
        if resets:
            asc.reset_mask()

    result, run = in_ub(full(128, 0), body)
    assert (result.sum(), kinds(run)) == (100, set() if resets else {"leftover-state"})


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
def test_p07_unit_flags(steps, expected):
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


def test_a_core_that_polls_gm_is_told_that_this_is_not_modelled():
    def body(flags):
        flag = gm(flags)
        flag.set_value(16 * asc.get_block_idx(), 1)
        while flag.get_value(16) == 0:
            asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, flag)

    assert "polling" in refused("deadlock", body, np.zeros(32, np.int32), cores=2).message
