"""Flags, barriers and turns between cores."""

import numpy as np
import pytest
from ops.kit import (
    JOINED,
    PIPE,
    P,
    both,
    drain,
    f32,
    full,
    gm,
    i32,
    launch,
    load,
    loaded,
    refused,
    says,
    ub,
)

from npulab import asc
from npulab.runtime import KernelError


def test_a_slot_needs_a_flag_back():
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


def test_cores_join_only_in_a_mix_type():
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


def test_a_core_that_polls_gm_is_told_that_this_is_not_modelled():
    def body(flags):
        flag = gm(flags)
        flag.set_value(16 * asc.get_block_idx(), 1)
        while flag.get_value(16) == 0:
            asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, flag)

    assert "polling" in refused("deadlock", body, np.zeros(32, np.int32), cores=2).message


def test_a_cross_core_flag_counts_to_15():
    def kernel(_, mended):
        for i in range(32):
            flag = i // 15 if mended else 0
            if asc.ascend_is_aic():
                asc.cross_core_set_flag(flag, 2, PIPE.PIPE_FIX)
            else:
                asc.cross_core_wait_flag(flag)

    assert says(both(kernel, full(8, 0))[1], "race", "16th")


def test_the_software_barrier_needs_a_zeroed_workspace():
    def kernel(counts):
        for _ in range(2):
            asc.sync_all(gm(counts), ub(i32, 0))

    counts = np.zeros(5 * 8, np.int32)
    counts[4 * 8] = 1  # beyond the four cores' blocks
    assert not launch(kernel, counts, cores=4).findings
    counts[3 * 8] = 1
    assert "vector core 3" in refused("uninitialized", kernel, counts, cores=4).message


@asc.jit
def in_turn(z, workspace, notifies: bool):
    ub = asc.LocalTensorAuto(asc.int32, 64)
    asc.init_determine_compute_workspace(gm(workspace), ub)
    for _ in range(2):
        asc.wait_pre_block(gm(workspace), ub)
        t = loaded(z, 8)
        asc.muls(t, t, 10, 8)
        asc.adds(t, t, asc.get_block_idx() + 1, 8)
        asc.data_copy(gm(z), t, 8)
        if notifies:
            asc.notify_next_block(gm(workspace), ub)


def test_blocks_take_turns():
    z, workspace = np.zeros(8, np.int32), np.zeros(64, np.int32)
    assert not in_turn[3](z, workspace, True).findings
    assert (z == 123123).all()
    with pytest.raises(KernelError, match="no notify_next_block matches"):
        in_turn[3](z, workspace, False)
