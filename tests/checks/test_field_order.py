"""Mistakes from public bug reports: flags, queues, modes and speed."""

import numpy as np
from checks.field import both, floats, full, queue, says
from checks.kit import (
    PIPE,
    ROUND,
    E,
    P,
    f16,
    f32,
    gm,
    i32,
    kinds,
    launch,
    load,
    order,
    store,
    ub,
)

from npulab import asc, views
from npulab.machine import timeline


def test_f10_store_straight_from_an_input_queue():
    def kernel(x, mended):
        inputs = queue(asc.TPipe(), P.VECIN, 1, 32)
        tile = inputs.alloc_tensor(f32)
        asc.data_copy(tile, gm(x), 8)
        inputs.enque(tile)
        tile = inputs.deque(f32)
        asc.adds(tile, tile, 1, 8)
        if mended:
            order(E.V_MTE3)
        asc.data_copy(gm(x), tile, 8)
        inputs.free_tensor(tile)

    _, run, good = both(kernel, full(8, 1))
    assert says(run, "race", "V_MTE3", "VECOUT")
    assert good == [2] * 8


def test_f11_the_compiler_orders_a_scalar_read_after_a_reduction():
    def kernel(x, mended):
        rows, peak, scratch = load(x, 128), ub(f32, 512, 8), ub(f32, 544, 8)
        for i in range(2):
            asc.reduce_max(peak, rows[64 * i :], scratch, 64)
            asc.pipe_barrier(PIPE.PIPE_V)
            if mended:
                order(E.V_S)
            asc.muls(rows[64 * i :], rows[64 * i :], 1 / peak.get_value(0), 64)
        store(x, rows, 128)

    bad, run, good = both(kernel, floats(4, 8).repeat(64))
    assert (bad, good, kinds(run)) == ([1] * 128, [1] * 128, set())


def test_f12_one_pipes_barrier_between_two_pipes():
    def kernel(x, z, mended):
        tile = ub(f16, 0, 16)
        asc.data_copy(tile, gm(x), 16)
        if mended:
            order(E.MTE2_MTE3)
        else:
            asc.pipe_barrier(PIPE.PIPE_MTE2)
        asc.data_copy(gm(z), tile, 16)

    _, run, good = both(kernel, full(16, 3, np.float16), full(16, 0, np.float16))
    assert says(run, "race", "MTE2_MTE3")
    assert good == [3] * 16


def test_f13_first_wait_has_no_set():
    def kernel(x, z, mended):
        tiles, total = ub(f32, 0, 128), load(z, 64, 512)
        for flag in range(2 if mended else 1):
            asc.set_flag(E.V_MTE2, flag)
        for i in range(4):
            asc.wait_flag(E.V_MTE2, i % 2)
            asc.data_copy(tiles[i % 2 * 64 :], gm(x + i * 64), 64)
            order(E.MTE2_V, i % 2)
            asc.add(total, total, tiles[i % 2 * 64 :], 64)
            asc.set_flag(E.V_MTE2, i % 2)
        for flag in range(2):
            asc.wait_flag(E.V_MTE2, flag)
        store(z, total, 64)

    _, run, good = both(kernel, full(256, 1), full(64, 0))
    assert says(run, "deadlock", "V_MTE2 1", "before the loop")
    assert good == [4] * 64


def test_f14_one_cross_core_flag_set_too_often():
    def kernel(_, mended):
        for i in range(32):
            flag = i // 15 if mended else 0
            if asc.ascend_is_aic():
                asc.cross_core_set_flag(flag, 2, PIPE.PIPE_FIX)
            else:
                asc.cross_core_wait_flag(flag)

    assert says(both(kernel, full(8, 0))[1], "race", "16th")


def test_f15_too_many_live_buffers_at_one_position():
    def kernel(x, mended):
        pipe, count, size = asc.TPipe(), 1 if mended else 9, 72 if mended else 8
        queues = [queue(pipe, P.VECIN, 1, size * 4) for _ in range(count)]
        for n, each in enumerate(queues):
            tile = each.alloc_tensor(f32)
            asc.data_copy(tile, gm(x + n * size), size)
            each.enque(tile)
        for each in queues:
            each.free_tensor(each.deque(f32))

    assert says(both(kernel, full(72, 1))[1], "capacity", "all 8 are taken", "MTE2_V")


def test_f16_enqueued_twice_and_freed_twice():
    def kernel(x, mended):
        pipe = asc.TPipe()
        inputs, outputs = queue(pipe, P.VECIN, 1, 256), queue(pipe, P.VECOUT, 1, 256)
        for i in range(2):
            tile = inputs.alloc_tensor(f32)
            asc.data_copy(tile, gm(x + 64 * i), 64)
            inputs.enque(tile)
            tile, result = inputs.deque(f32), outputs.alloc_tensor(f32)
            asc.adds(result, tile, 1, 64)
            for _ in range(1 if mended else 2):
                outputs.enque(result)
                inputs.free_tensor(tile)
            result = outputs.deque(f32)
            asc.data_copy(gm(x + 64 * i), result, 64)
            outputs.free_tensor(result)

    _, run, good = both(kernel, full(128, 1))
    second_enque, second_free = run.findings
    assert (kinds(run), good) == ({"queue"}, [2] * 128)
    assert "still in the queue" in second_enque.message
    assert "already freed" in second_free.message


def test_f22_scalar_stores_share_a_cache_line():
    def kernel(z, spacing):
        gm(z).set_value(asc.get_block_idx() * spacing, 12345)

    z = full(256, -777, np.int32)
    assert not launch(kernel, z, 16, cores=16).findings
    assert z[::16].tolist() == [12345] * 16
    for spacing in (1, 8):
        assert says(launch(kernel, z, spacing, cores=16, strict=False), "core-overlap", "64 B")


def test_f23_atomic_add_left_on():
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


def test_f24_mask_left_in_counter_mode():
    def kernel(x, z, mended):
        indices, result = load(x, 64), load(z, 72, 512)
        asc.set_mask_count()
        asc.set_vector_mask(8, i32, asc.MaskMode.COUNTER)
        asc.duplicate(indices, 3, 0, 1, 1, 8, False)
        if mended:
            asc.set_mask_norm()
        asc.set_vector_mask(-1, -1, f32, asc.MaskMode.NORMAL)
        asc.cast(result, indices, ROUND.CAST_RINT, 0, 1, asc.UnaryRepeatParams(), False)
        store(z, result, 72)

    _, run, good = both(kernel, full(64, 1, np.int32), full(72, 0))
    assert says(run, "out-of-bounds", "counter mode", "set_mask_norm")
    assert good == [3] * 8 + [1] * 56 + [0] * 8


def test_f26_one_core_one_element_at_a_time():
    def by_element(x, z):
        for i in range(4096):
            gm(z).set_value(i, gm(x).get_value(i))

    def by_tile(x, z):
        for i in range(2):
            start = asc.get_block_idx() * 512 + i * 256
            store(z + start, load(x + start, 256), 256)

    x, (slow_z, fast_z) = np.arange(4096, dtype=np.int32), np.zeros((2, 4096), np.int32)
    slow, fast = launch(by_element, x, slow_z), launch(by_tile, x, fast_z, cores=8)
    assert slow_z.tolist() == fast_z.tolist() == x.tolist()
    assert slow.cycles > 20 * fast.cycles
    assert views.diagnose(slow).pipe == "S"


def test_f27_single_buffering_stalls_the_loader():
    def kernel(x, y, z, buffers):
        pipe = asc.TPipe()
        *inputs, outputs = (queue(pipe, at, buffers, 2048) for at in (P.VECIN, P.VECIN, P.VECOUT))
        for i in range(8):
            for each, array in zip(inputs, (x, y), strict=True):
                tile = each.alloc_tensor(f16)
                asc.data_copy(tile, gm(array + 1024 * i), 1024)
                each.enque(tile)
            tiles, result = [each.deque(f16) for each in inputs], outputs.alloc_tensor(f16)
            asc.add(result, *tiles, 1024)
            outputs.enque(result)
            for each, tile in zip(inputs, tiles, strict=True):
                each.free_tensor(tile)
            result = outputs.deque(f16)
            asc.data_copy(gm(z + 1024 * i), result, 1024)
            outputs.free_tensor(result)

    def loads_while_adding(buffers):
        x, y, z = (full(8192, value, np.float16) for value in (1, 2, 0))
        run = launch(kernel, x, y, z, buffers)
        assert (z == 3).all()
        busy = timeline.busy(run.launches[0].cores[0])
        return any(a.start < b.end and b.start < a.end for a in busy["V"] for b in busy["MTE2"])

    assert not loads_while_adding(1)
    assert loads_while_adding(2)


def test_f28_strided_write_hits_one_bank_group():
    def kernel(x, mended):
        spread, stride = ub(f16, 65536, 4096), 17 if mended else 16
        asc.adds(spread, load(x, 128), 1, 128, 1, asc.UnaryRepeatParams(stride, 1, 8, 8))
        order(E.V_MTE3)
        asc.data_copy(gm(x), spread, asc.DataCopyParams(8, 1, stride - 1, 0))

    bad, run, good = both(kernel, np.arange(128, dtype=np.float16))
    assert says(run, "bank-conflict", "8.0 times", "17")
    assert bad == good == [*range(1, 129)]
