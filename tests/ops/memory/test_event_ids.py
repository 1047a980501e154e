"""The eight ids of an event, which queues and hand-set flags share."""

import pytest
from ops.kit import E, P, both, f32, full, gm, launch, queue, says

from npulab import asc


@pytest.mark.parametrize("hand_first", [False, True])
def test_a_hand_set_flag_meets_a_queues(hand_first):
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


def test_ids_come_from_one_pool():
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


def test_freed_buffers_hold_ids_until_free_all_event():
    def kernel(x, mended):
        pipe = asc.TPipe()
        for tiles in [queue(pipe, P.VECIN, 2, 32) for _ in range(5)]:
            for _ in range(2):
                tiles.free_tensor(tiles.alloc_tensor(f32))
            if mended:
                tiles.free_all_event()

    assert says(both(kernel, full(8, 0))[1], "capacity", "V_MTE2", "free_all_event")


def test_a_position_has_eight_live_buffers():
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
