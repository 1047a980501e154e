"""More faults of each kind. Each must be found on the line that is marked with its kind."""

import inspect
import re

import numpy as np
import pytest
from ops.kit import (
    JOINED,
    PIPE,
    ROUND,
    E,
    P,
    drain,
    f16,
    f32,
    gm,
    i32,
    launch,
    line_of,
    load,
    order,
    refused,
    ub,
)

from npulab import asc
from npulab.runtime.findings import WARNING_KINDS

FAULTS = {}
UNARY = asc.UnaryRepeatParams


def fault(*words, cores=1):
    """The kernel gets 256 float32 in GM, the same in UB, and a never-written tensor of 64."""

    def register(body):
        FAULTS[body.__name__] = (body, words, cores)

    return register


def queue(position=P.VECIN, buffers=1):
    tiles = asc.TQue(position, 1)
    asc.TPipe().init_buffer(tiles, buffers, 256)
    return tiles


@fault("32 B before its start")
def reading_before_an_array(x, t, fresh):
    asc.data_copy(t, x[-8:], 16)  # out-of-bounds


@fault("past its end")
def a_gap_that_leaves_the_array(x, t, fresh):
    params = asc.DataCopyExtParams(4, 32, 0, 2**32 - 32)
    asc.data_copy_pad(x, t, params)  # out-of-bounds


@fault("64 float32 elements fit")
def padding_that_outgrows_the_buffer(x, t, fresh):
    padding = asc.DataCopyPadExtParams(f32, True, 0, 1)
    asc.data_copy_pad(fresh, x, asc.DataCopyExtParams(1, 256), padding)  # out-of-bounds


@fault()
def a_repeat_stride_that_leaves_the_buffer(x, t, fresh):
    asc.abs(t, t, 8, 3, UNARY(1, 1, 16, 16))  # out-of-bounds


@fault()
def brcb_writes_eight_blocks_a_repeat(x, t, fresh):
    asc.brcb(fresh, t, 2, asc.BrcbRepeatParams())  # out-of-bounds


@fault("scratch")
def a_reductions_scratch_is_too_small(x, t, fresh):
    asc.reduce_sum(t, t, fresh[56:], 8, 9, 1)  # out-of-bounds


@fault()
def a_negative_index_does_not_wrap(x, t, fresh):
    fresh.get_value(-1)  # out-of-bounds


@fault("4,294,967,295", "uint32")
def an_unsigned_length_goes_below_zero(x, t, fresh):
    left = asc.number(7, asc.uint32) - 8
    asc.adds(t, t, 1, left)  # out-of-bounds


@fault("multiples of 8 float32")
def a_vector_operand_off_its_block(x, t, fresh):
    asc.add(t, t, t[4:], 4)  # misaligned


@fault()
def a_padded_copy_still_needs_an_aligned_ub_address(x, t, fresh):
    asc.data_copy_pad(x, t[3:], asc.DataCopyExtParams(1, 12))  # misaligned


@fault("counts bytes")
def a_padded_copy_given_elements(x, t, fresh):
    asc.data_copy_pad(x, t, asc.DataCopyExtParams(1, 13))  # misaligned


@fault("Round the count up to 128")
def a_compare_of_part_of_a_repeat(x, t, fresh):
    asc.compare(fresh.reinterpret_cast(asc.uint8), t, t, asc.CMPMODE.LT, 100)  # misaligned


@fault("64")
def too_many_buffers(x, t, fresh):
    asc.TPipe().init_buffer(asc.TQue(), 65, 32)  # capacity


@fault("64 lanes")
def a_half_mask_on_floats(x, t, fresh):
    asc.abs(t, t, 128, 1, UNARY())  # parameter


@fault("src_rep_stride = 256")
def a_repeat_stride_above_255(x, t, fresh):
    asc.abs(fresh, t, 8, 2, UNARY(1, 1, 1, 256))  # parameter


@fault("block_count = 4,096")
def too_many_bursts(x, t, fresh):
    asc.data_copy(t, x, asc.DataCopyParams(4096, 1))  # parameter


@fault("negative")
def a_core_with_less_than_no_work(x, t, fresh):
    asc.data_copy(t, x, asc.get_block_idx() - 8)  # parameter


@fault("int32", "float16, float32")
def dividing_integers(x, t, fresh):
    asc.div(*[t.reinterpret_cast(i32)] * 3, 8)  # parameter


@fault("Copy it into UB")
def computing_in_gm(x, t, fresh):
    asc.add(t, t, x, 8)  # parameter


@fault("Go through UB")
def copying_from_gm_to_gm(x, t, fresh):
    asc.data_copy(x[8:], x, 8)  # parameter


@fault("float16", "float32")
def an_atomic_mode_of_another_type(x, t, fresh):
    asc.set_atomic_add(f16)
    asc.data_copy(x, t, 8)  # parameter


@fault("cast(asc.float32)")
def a_float_divided_by_a_run_time_integer(x, t, fresh):
    asc.muls(t, t, 1.0 / asc.get_block_num(), 8)  # parameter


@fault("0.5", "int32")
def a_fraction_for_an_integer_tensor(x, t, fresh):
    asc.muls(*[t.reinterpret_cast(i32)] * 2, 0.5, 8)  # parameter


@fault("earlier repeat")
def shifting_up_in_place(x, t, fresh):
    asc.adds(t[64:], t, 0, 192)  # overlap


@fault("src1")
def accumulating_through_src0(x, t, fresh):
    asc.add(t, t, t[64:], 64, 3, asc.BinaryRepeatParams(1, 1, 1, 0, 0, 8))  # overlap


@fault()
def widening_one_repeat_in_place(x, t, fresh):
    asc.cast(t, t.reinterpret_cast(f16), ROUND.CAST_NONE, 64)  # overlap


@fault()
def brcb_in_place(x, t, fresh):
    asc.brcb(t, t, 1, asc.BrcbRepeatParams())  # overlap


@fault("reduce_sum read")
def a_sum_over_unwritten_lanes(x, t, fresh):
    asc.duplicate(fresh, 1, 60)
    asc.reduce_sum(t, fresh, t, 64)
    t.get_value(0)  # uninitialized


@fault("muls read")
def clearing_by_multiplying_with_zero(x, t, fresh):
    asc.muls(t, fresh, 0, 8)
    asc.data_copy(t[8:], t, 8)
    drain()
    asc.data_copy(x, t[8:], 8)  # uninitialized


@fault()
def choosing_by_unwritten_bits(x, t, fresh):
    bits = fresh.reinterpret_cast(asc.uint8)
    asc.select(t, bits, t, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 8)
    t.get_value(0)  # uninitialized


@fault()
def storing_a_whole_block_for_one_result(x, t, fresh):
    asc.reduce_sum(fresh, t, t, 8)
    drain()
    asc.data_copy(x, fresh, 8)  # uninitialized


@fault("after free_tensor")
def use_after_free(x, t, fresh):
    tiles = queue()
    tile = tiles.alloc_tensor(f32)
    tiles.free_tensor(tile)
    asc.duplicate(tile[8:], 0, 8)  # queue


@fault("not its own")
def freeing_into_the_wrong_queue(x, t, fresh):
    queue().free_tensor(t)  # queue


@fault("depth is 1")
def prefetching_past_the_depth(x, t, fresh):
    tiles = queue(buffers=2)
    for _ in range(2):
        tiles.enque(tiles.alloc_tensor(f32))  # queue


@fault("empty")
def deque_before_enque(x, t, fresh):
    queue().deque(f32)  # queue


@fault("MTE2_V")
def working_before_the_deque(x, t, fresh):
    tiles = queue()
    tile = tiles.alloc_tensor(f32)
    asc.data_copy(tile, x, 64)
    tiles.enque(tile)
    asc.abs(fresh, tile, 64)  # race


@fault("V_MTE2")
def clearing_a_tile_and_then_loading_into_it(x, t, fresh):
    asc.duplicate(fresh, 0, 64)
    asc.data_copy(fresh, x, 8)  # race


@fault("asc.pipe_barrier(asc.PipeID.PIPE_MTE2)")
def two_loads_into_one_place(x, t, fresh):
    for start in range(2):
        asc.data_copy(fresh, x[start:], 8)  # race


@fault("asc.pipe_barrier(asc.PipeID.PIPE_MTE3)", "GM array")
def whole_block_stores_of_short_rows(x, t, fresh):
    for row in range(2):
        asc.data_copy(x[row * 5 :], t[row * 8 :], 8)  # race


@fault("MTE3_MTE2", "GM array")
def reading_back_a_workspace(x, t, fresh):
    asc.data_copy(x, t, 8)
    asc.data_copy(fresh, x, 8)  # race


@fault()
def a_flag_set_before_the_work_that_it_guards(x, t, fresh):
    asc.set_flag(E.V_MTE3)
    asc.abs(t, t, 8)
    asc.wait_flag(E.V_MTE3)
    asc.data_copy(x, t, 8)  # race


@fault()
def a_flag_in_the_wrong_direction(x, t, fresh):
    asc.abs(t, t, 8)
    order(E.MTE3_V)
    asc.data_copy(x, t, 8)  # race


@fault("set again")
def a_flag_set_twice(x, t, fresh):
    for _ in range(2):
        asc.set_flag(E.V_MTE2)  # race


@fault("vector core 0", "vector core 1", cores=2)
def rounded_up_stores_reach_the_next_core(x, t, fresh):
    asc.sync_all()
    asc.data_copy(x[asc.get_block_idx() * 5 :], t, 8)  # core-overlap


@fault("sync_all", cores=2)
def reading_a_neighbours_result_without_a_barrier(x, t, fresh):
    asc.sync_all()
    if asc.get_block_idx() == 1:
        asc.data_copy(x, t, 8)
    else:
        asc.data_copy(t, x, 8)  # core-overlap


@fault(cores=2)
def clearing_while_another_core_adds(x, t, fresh):
    asc.sync_all()
    if asc.get_block_idx() == 1:
        asc.set_atomic_add(f32)
    asc.data_copy(x, t, 8)  # core-overlap
    asc.set_atomic_none()


@fault(cores=2)
def a_cross_core_flag_on_the_wrong_pipe(x, t, fresh):
    asc.sync_all()
    if asc.get_block_idx() == 0:
        asc.data_copy(x, t, 8)
    asc.cross_core_set_flag(0, 0, PIPE.PIPE_V)
    asc.cross_core_wait_flag(0)
    asc.data_copy(fresh, x, 8 * asc.get_block_idx())  # core-overlap


@fault("free_tensor")
def a_tile_that_is_never_freed(x, t, fresh):
    tiles = queue(buffers=2)
    for _ in range(3):
        tiles.alloc_tensor(f32)  # deadlock


@fault("vector core 2", cores=3)
def an_idle_core_skips_the_barrier(x, t, fresh):
    if asc.get_block_idx() < 2:
        asc.sync_all()  # deadlock


@fault("49", "48", cores=49)
def a_barrier_for_more_blocks_than_cores(x, t, fresh):
    asc.sync_all()  # deadlock


@fault("any core", cores=2)
def a_cross_core_wait_that_nothing_sets(x, t, fresh):
    asc.cross_core_wait_flag(3)  # deadlock


@fault("V_MTE2 0")
def a_flag_left_up(x, t, fresh):
    asc.set_flag(E.V_MTE2)  # leftover-state


@fault("set_mask_norm")
def counter_mode_left_on(x, t, fresh):
    asc.set_mask_count()  # leftover-state


@fault("free_tensor")
def a_tensor_left_allocated(x, t, fresh):
    queue().alloc_tensor(f32)  # leftover-state


@fault("waits for it 0 time", cores=2)
def a_cross_core_flag_left_up(x, t, fresh):
    asc.cross_core_set_flag(0, 0, PIPE.PIPE_V)  # leftover-state


@fault("index 89")
def only_the_first_overflow_is_reported(x, t, fresh):
    asc.exp(t, t, 256)  # overflow
    asc.mul(t, t, t, 256)


@fault("nan")
def zero_divided_by_zero(x, t, fresh):
    asc.div(t, t, t, 8)  # overflow


def as_kernel(body):
    def kernel(data):
        body(gm(data), load(data, 256, 4096, 256), ub(f32, 8192, 64))

    return kernel


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_its_line(name):
    body, words, cores = FAULTS[name]
    (kind,) = re.findall(r"  # ([a-z-]+)$", inspect.getsource(body), re.MULTILINE)
    data = np.arange(256, dtype=np.float32)
    if kind not in WARNING_KINDS:
        error = refused(kind, as_kernel(body), data, cores=cores, options=JOINED)
        assert data.tolist() == [*range(256)]
        assert error.line == line_of(body, f"# {kind}")
    finding = launch(as_kernel(body), data, cores=cores, options=JOINED, strict=False).findings[0]
    assert (finding.kind, finding.line) == (kind, line_of(body, f"# {kind}"))
    assert [word for word in (*words, "core") if word not in finding.message] == []
