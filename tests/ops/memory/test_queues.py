"""TPipe, its queues and its pools."""

import numpy as np
import pytest
from ops.kit import (
    E,
    P,
    both,
    errors,
    f16,
    f32,
    full,
    gm,
    kinds,
    launch,
    order,
    queue,
    refused,
    says,
    store,
)

from npulab import asc
from npulab.runtime import KernelError


def test_a_freed_buffer_holds_nothing():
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


def test_depth_zero_has_no_alloc_by_dtype():
    def kernel(x, mended):
        tiles = asc.TQueBind(P.VECIN, P.VECOUT, int(mended))
        asc.TPipe().init_buffer(tiles, 1, 32)
        tiles.free_tensor(tiles.alloc_tensor(f32))

    run = both(kernel, full(8, 0))[1]
    assert says(run, "portability", "depth 0") and errors(run)


def test_a_store_straight_from_an_input_queue_races():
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


def test_a_tile_is_enqueued_and_freed_only_once():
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


def test_a_buffer_is_sized_in_bytes():
    def kernel(x, mended):
        pipe, size_bytes = asc.TPipe(), 2048 if mended else 1024
        inputs, outputs = (queue(pipe, at, 1, size_bytes) for at in (P.VECIN, P.VECOUT))
        tile, result = inputs.alloc_tensor(f16), outputs.alloc_tensor(f16)
        asc.data_copy(tile, gm(x), 1024)
        order(E.MTE2_V)
        asc.leaky_relu(result, tile, 0.5, 1024)
        store(x, result, 1024)
        inputs.free_tensor(tile)
        outputs.free_tensor(result)

    _, run, good = both(kernel, full(1024, -2, np.float16))
    assert says(run, "out-of-bounds", "512 float16 elements fit", "1,024 were asked for")
    assert good == [-1] * 1024


def test_tiles_that_exceed_ub_are_listed():
    def kernel(_, mended):
        queue(asc.TPipe(), P.VECIN, 2, 4 * (24576 if mended else 48000))

    assert says(both(kernel, full(8, 0))[1], "capacity", "192,000 B", "196,608 B", "384,000 B")


def test_a_destroyed_pipe_can_be_put_in_use_again():
    def kernel(rival):
        pipe, scratch = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
        for _ in range(2):
            pipe.destroy()
            if rival:
                asc.TPipe()
            pipe.init()
            pipe.init_buffer(scratch, 128 * 1024)
            assert asc.get_tpipe_ptr() is pipe

    assert not launch(kernel, False).findings
    assert "second TPipe" in refused("parameter", kernel, True).message


@asc.jit
def two_stages(size: int):
    pipe, first, second = asc.TPipe(), asc.TBufPool(), asc.TBufPool()
    pipe.init_buf_pool(first, 128 * 1024)
    pipe.init_buf_pool(second, 128 * 1024, first)
    queue = asc.TQue(asc.TPosition.VECOUT, 1)
    for pool in (first, second):
        pool.init_buffer(queue, 2, size)
        queue.free_tensor(queue.alloc_tensor(asc.half))
        pool.reset()


def test_pools_share_their_bytes_and_hold_no_more():
    buffers = two_stages[1](64 * 1024).launches[0].cores[0].buffers
    assert [each.start for each in buffers] == [0, 64 * 1024] * 2
    with pytest.raises(KernelError, match="only 131,072 B are left"):
        two_stages[1](65 * 1024)
