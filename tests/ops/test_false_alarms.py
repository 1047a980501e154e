"""Correct kernels that look like faulty ones. A false alarm on any of them is a bug."""

import numpy as np
import pytest
from ops.kit import (
    JOINED,
    PIPE,
    ROUND,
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
    store,
    ub,
)

from npulab import asc

IDIOMS = {}


def idiom(expected, size=256, cores=1, warnings=()):
    """The kernel gets x = 0, 1, 2, ... and a zeroed z, which must start with `expected(x)`."""

    def register(kernel):
        IDIOMS[kernel.__name__] = (kernel, expected, size, cores, set(warnings))

    return register


@idiom(lambda x: (2 * x) ** 2)
def all_operands_in_place(x, z):
    t = load(x, 256)
    asc.add(t, t, t, 256)
    asc.mul(t, t, t, 64, 4, asc.BinaryRepeatParams())
    store(z, t, 256)


@idiom(lambda x: x.reshape(-1, 8).sum(0))
def halving_adds(x, z):
    t = load(x, 256)
    for half in (128, 64, 32, 16, 8):
        asc.add(t, t, t[half:], half)
    store(z, t, 8)


@idiom(lambda x: x.reshape(-1, 64).sum(0))
def accumulating_into_the_first_row(x, z):
    t = load(x, 256)
    asc.add(t, t[64:], t, 64, 3, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
    store(z, t, 64)


@idiom(lambda x: x.reshape(4, 2, 32).sum(1).ravel())
def folding_every_row_in_place(x, z):
    t = load(x, 256)
    asc.add(t, t, t[32:], 32, 4, asc.BinaryRepeatParams())
    drain()
    asc.data_copy(gm(z), t, asc.DataCopyParams(4, 4, 4, 0))


@idiom(lambda x: x[64:])
def shifting_down_by_a_repeat(x, z):
    t = load(x, 256)
    asc.adds(t, t[64:], 0, 192)
    store(z, t, 192)


@idiom(lambda x: x)
def narrowing_in_place_then_widening_from_the_upper_half(x, z):
    t = load(x, 256)
    halves = t.reinterpret_cast(f16)
    asc.cast(halves, t, ROUND.CAST_RINT, 256)
    asc.data_copy(halves[256:], halves, 256)
    asc.cast(t, halves[256:], ROUND.CAST_NONE, 256)
    store(z, t, 256)


@idiom(lambda x: [x.sum()])
def reducing_in_place_twice(x, z):
    t = load(x, 256)
    asc.block_reduce_sum(t, t, 4, 64, 1, 1, 8)
    asc.whole_reduce_sum(t, t, 32, 1, 1, 1, 8)
    store(z, t, 1)


@idiom(lambda x: [255, 255, x.sum()])
def one_tensor_as_result_and_scratch(x, z):
    t, work = load(x, 256), ub(f32, 2048, 64)
    asc.reduce_max(work, t, work, 256, True)
    gm(z).set_value(0, work.get_value(0))
    gm(z).set_value(1, work.reinterpret_cast(asc.uint32).get_value(1))
    asc.reduce_sum(t, t, t, 64, 4, 8)
    gm(z).set_value(2, t.get_value(0))


@idiom(lambda x: x[:5] ** 2 + 1)
def padding_lanes_that_are_dropped(x, z):
    t, halves = load(x, 5), ub(f16, 1024, 64)
    asc.mul(t, t, t, 64)
    asc.cast(halves, t, ROUND.CAST_RINT, 64)
    asc.adds(halves, halves, 1, 64)
    asc.cast(t, halves, ROUND.CAST_NONE, 64)
    store(z, t, 5)


@idiom(lambda x: np.where((x > 3) & ~(x > 9), x, -1)[:13])
def combining_the_bits_of_two_padded_compares(x, z):
    t, first, second = load(x, 13, room=64), ub(asc.uint8, 512, 32), ub(asc.uint8, 544, 32)
    asc.compare_scalar(first, t, 3.0, asc.CMPMODE.GT, 64)
    asc.compare_scalar(second, t, 9.0, asc.CMPMODE.GT, 64)
    words = [bits.reinterpret_cast(asc.uint16) for bits in (first, second)]
    asc.bitwise_not(words[1], words[1], 4)
    asc.bitwise_and(words[0], *words, 4)
    asc.select(t, first, t, -1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 13)
    store(z, t, 13)


@idiom(lambda x: np.where((x > 3) & (x < 9), x, -1)[:3])
def combining_bits_when_real_and_padding_lanes_share_a_word(x, z):
    t, first, second = load(x, 3, room=64), ub(asc.uint8, 512, 32), ub(asc.uint8, 544, 32)
    asc.compare_scalar(first, t, 3.0, asc.CMPMODE.GT, 64)
    asc.compare_scalar(second, t, 9.0, asc.CMPMODE.LT, 64)
    words = [bits.reinterpret_cast(asc.uint16) for bits in (first, second)]
    asc.bitwise_and(words[0], *words, 4)
    asc.select(t, first, t, -1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 3)
    store(z, t, 3)


@idiom(lambda x: [x[:5].sum()])
def selecting_padding_away_before_a_sum(x, z):
    t, bits = load(x, 5), ub(asc.uint64, 1024, 4)
    bits.set_value(0, 0b11111)
    asc.select(t, bits, t, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
    asc.reduce_sum(t, t, t, 64)
    store(z, t, 1)


@idiom(lambda x: (x.reshape(4, 64) - x.reshape(4, 64).max(1, keepdims=True)).ravel()[:192])
def broadcasting_fewer_than_eight_rows(x, z):
    t, peaks, spread = load(x, 192), ub(f32, 1024, 8), ub(f32, 2048, 64)
    asc.whole_reduce_max(peaks, t, 64, 3, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
    asc.brcb(spread, peaks, 1, asc.BrcbRepeatParams())
    asc.sub(t, t, spread, 64, 3, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1))
    store(z, t, 192)


@idiom(lambda x: x + 1, size=100)
def a_last_tile_that_overlaps_the_one_before(x, z):
    for n, start in enumerate((0, 36)):
        t = ub(f32, n * 256, 64)
        asc.data_copy(t, gm(x + start), 64)
        order(E.MTE2_V)
        asc.adds(t, t, 1, 64)
        order(E.V_MTE3)
        asc.data_copy(gm(z + start), t, 64)


@idiom(lambda x: x, size=100, cores=2, warnings=["core-overlap"])
def a_last_core_that_overlaps_the_one_before(x, z):
    start = asc.get_block_idx() * 36
    store(z + start, load(x + start, 64), 64)


@idiom(lambda x: 2 * x, size=99, warnings=["tail-overrun"])
def a_tail_rounded_up_to_its_block(x, z):
    t = ub(f32, 0, 104)
    asc.data_copy(t, gm(x), 104)
    order(E.MTE2_V)
    asc.add(t, t, t, 104)
    order(E.V_MTE3)
    asc.data_copy(gm(z), t, 104)


@idiom(lambda x: x, cores=4)
def cores_with_interleaved_columns(x, z):
    t, start = ub(f32, 0, 64), asc.get_block_idx() * 8
    asc.data_copy(t, gm(x + start), asc.DataCopyParams(8, 1, 3, 0))
    order(E.MTE2_MTE3)
    asc.data_copy(gm(z + start), t, asc.DataCopyParams(8, 1, 0, 3))


@idiom(lambda x: x[:12], cores=4)
def cores_that_share_a_block_by_exact_copies(x, z):
    start = asc.get_block_idx() * 3
    store(z + start, load(x + start, 3), 3)


@idiom(lambda x: [x.sum()] * 4, cores=4)
def partial_sums_through_a_workspace(x, z):
    me, workspace = asc.get_block_idx(), z + 128
    t = load(x + me * 64, 64)
    asc.reduce_sum(t, t, t, 64)
    store(workspace + me, t, 1)
    asc.sync_all()
    t = load(workspace, 4)
    asc.reduce_sum(t, t, t, 4)
    store(z + me, t, 1)


@idiom(lambda x: x.reshape(4, 64).sum(0), cores=4)
def clearing_then_adding_atomically(x, z):
    if asc.get_block_idx() == 3:
        zeros = ub(f32, 1024, 64)
        asc.duplicate(zeros, 0, 64)
        store(z, zeros, 64)
    asc.sync_all()
    asc.set_atomic_add(f32)
    store(z, load(x + asc.get_block_idx() * 64, 64), 64)
    asc.set_atomic_none()


@idiom(lambda x: x[:0], cores=2)
def many_sets_of_one_flag_each_answered(x, z):
    for _ in range(40):
        asc.cross_core_set_flag(0, 0, PIPE.PIPE_MTE3)
        asc.cross_core_wait_flag(0, 0, PIPE.PIPE_MTE2)
        asc.sync_all()


def through_a_bound_queue(x, z, work):
    pipe, bound = asc.TPipe(), asc.TQueBind(P.VECIN, P.VECOUT, 1)
    pipe.init_buffer(bound, 2, 128)
    for start in range(0, 256, 32):
        t = bound.alloc_tensor(f32)
        asc.data_copy(t, gm(x + start), 32)
        t = work(bound, t)
        asc.data_copy(gm(z + start), t, 32)
        bound.free_tensor(t)


@idiom(lambda x: x)
def a_bound_queue_from_load_to_store(x, z):
    def work(bound, t):
        bound.enque(t)
        return bound.deque(f32)

    through_a_bound_queue(x, z, work)


@idiom(lambda x: x + 1)
def a_bound_queue_with_work_in_place(x, z):
    def work(bound, t):
        bound.enque(t, P.GM, P.VECIN)
        t = bound.deque(f32, P.GM, P.VECIN)
        asc.adds(t, t, 1, 32)
        bound.enque(t, P.VECOUT, P.GM)
        return bound.deque(f32, P.VECOUT, P.GM)

    through_a_bound_queue(x, z, work)


@idiom(lambda x: x[:8] + 1)
def laying_out_memory_anew(x, z):
    pipe, scratch = asc.TPipe(), asc.TBuf(P.VECCALC)
    pipe.init_buffer(scratch, 192 * 1024)
    asc.duplicate(scratch.get(f32), 1, 8)
    pipe.reset()
    pipe.init_buffer(scratch, 1024)
    pipe.destroy()
    asc.TPipe().init_buffer(scratch, 1024)
    t = scratch.get(f32)
    asc.data_copy(t, gm(x), 8)
    order(E.MTE2_V)
    asc.adds(t, t, 1, 8)
    t[8:].reinterpret_cast(asc.uint8).set_value(0, 255)
    bits = t[8:].reinterpret_cast(asc.uint8)
    asc.select(t, bits, t, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 8)
    store(z, t, 8)


@idiom(lambda x: x[8:16])
def a_reset_forgets_a_tile_that_was_loaded_ahead(x, z):
    pipe, tiles = asc.TPipe(), asc.TQue(P.VECIN, 1)
    for start in (0, 8):
        drain()
        pipe.reset()
        pipe.init_buffer(tiles, 1, 32)
        tile = tiles.alloc_tensor(f32)
        asc.data_copy(tile, gm(x + start), 8)
        tiles.enque(tile)
    tile = tiles.deque(f32)
    store(z, tile, 8)
    tiles.free_tensor(tile)


@idiom(lambda x: x[:64] + x[64:128])
def automatic_tensors_from_one_line(x, z):
    def tile():
        return asc.LocalTensorAuto(f32, 64)

    for _ in range(1000):  # a loop declares them only once
        a, b = tile(), tile()
    asc.data_copy(a, gm(x), 64)
    asc.data_copy(b, gm(x + 64), 64)
    asc.add(a, a, b, 64)
    asc.data_copy(gm(z), a, 64)


@idiom(lambda x: [0, 1, 9, 3])
def scalar_accesses_between_copies(x, z):
    t = ub(f32, 0, 8)
    asc.data_copy(t, gm(x), 8)
    t.set_value(2, t.get_value(3) * 3)
    asc.data_copy(gm(z), t, 8)
    t.set_value(2, gm(z).get_value(2))


@idiom(lambda x: x[:0], cores=8)
def an_address_out_of_range_that_is_never_used(x, z):
    far = gm(x + 10**6)[-(10**7) :]
    asc.data_copy(ub(f32, 0, 8)[800:], far, 0)
    asc.adds(ub(f32, 0, 8), ub(f32, 0, 8), 1, 0)


@pytest.mark.parametrize("name", IDIOMS)
def test_a_correct_idiom_runs_clean(name):
    kernel, expected, size, cores, warnings = IDIOMS[name]
    x, z = np.arange(size, dtype=np.float32), np.zeros(size, np.float32)
    run = launch(kernel, x, z, cores=cores, options=JOINED)
    assert not errors(run)
    assert kinds(run) == warnings
    assert z[: len(expected(x))].tolist() == list(expected(x))
    assert launch(kernel, x, z, cores=cores, options=JOINED, timing_only=True).cycles == run.cycles


@pytest.mark.parametrize("name", ["exp", "ln", "abs", "sqrt"])
def test_inf_and_nan_that_were_there_before_are_no_overflow(name):
    image = np.array([np.inf, np.nan, -np.inf, 1] * 4, np.float16)
    assert not in_ub(image, lambda t: getattr(asc, name)(t, t, 16))[1].findings
