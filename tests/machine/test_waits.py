"""What has to wait: a cold core, a reduction's reader, a store under load, and L0C's hand-over."""

from dataclasses import replace

import numpy as np
import pytest
from machine.by_hand import Core, timed, times
from ops.kit import f32, gm, launch

import npulab
from npulab import Device, asc
from npulab.asc import HardEvent, TPosition
from npulab.machine.trace import FIX, TRANSFER, WORK, M, V


def test_only_a_cores_first_block_starts_cold():
    blocks = [Core(0), Core(1)]
    work = [block.work(V, 10) for block in blocks]
    timed(*blocks, vector_cores=1, vector_cold_start_us=0.5)
    assert times(*work) == [(500, 510), (510, 520)]


def test_only_a_kernels_first_launch_in_a_block_starts_cold():
    @asc.jit
    def fill(n: int):
        tile = asc.LocalTensorAuto(f32, 64)
        asc.duplicate(tile, 1, 64)
        if n:
            asc.duplicate(tile, 2, 64)

    @asc.jit
    def other():
        asc.duplicate(asc.LocalTensorAuto(f32, 64), 1, 64)

    with npulab.simulate() as run:
        fill[1](0), fill[1](0), other[1](), fill[1](1), fill[1](0)
    assert [each.warm for each in run.launches] == [False, True, False, False, True]
    saved_us = run.launches[0].time_us - run.launches[1].time_us
    assert saved_us == pytest.approx(run.device.vector_cold_start_us, abs=0.001)
    assert not fill[1](0).launches[0].warm


def test_a_pipe_its_buffers_and_each_call_of_a_queue_cost_the_scalar_unit():
    def kernel(x):
        pipe, queue = asc.TPipe(), asc.TQue(TPosition.VECIN, 1)
        pipe.init_buffer(queue, 2, 256)
        queue.enque(queue.alloc_tensor(f32))
        queue.free_tensor(queue.deque(f32))

    run = launch(kernel, np.zeros(8, np.float32))
    chip = run.device
    setup_cycles = chip.entry_cycles + chip.tpipe_cycles + 2 * chip.init_buffer_cycles
    busy_cycles = run.pipe_time_us["S"] * chip.clock_mhz
    assert busy_cycles == pytest.approx(setup_cycles + 4 * chip.queue_call_cycles)


@pytest.mark.parametrize(("source", "waits"), [(64, True), (0, False)])
def test_only_the_reader_of_a_reduction_waits_for_it(source, waits):
    def kernel(x):
        tile = asc.LocalTensorAuto(f32, 2048)
        asc.duplicate(tile, 1, 2048)
        asc.whole_reduce_sum(tile[64:], tile, 64, 1, 1, 1, 8)
        asc.adds(tile[128:], tile[source:], 1, 8)
        asc.duplicate(tile[1024:], 0, 1024)
        asc.duplicate(tile[1024:], 0, 1024)

    devices = Device(), replace(Device(), reduce_latency_cycles=0)
    slow, quick = (launch(kernel, np.ones(8, np.float32), device=d).cycles for d in devices)
    assert slow - quick == Device().reduce_latency_cycles * waits


def test_a_store_to_new_lines_sits_out_its_share_of_the_backlog():
    loader, new, old = Core(0), Core(1), Core(2)
    loader.load(0, 100 * 512)  # keeps HBM busy for 1,000 cycles, and L2 for 100
    stores = new.store(1 << 20, 512), old.store(512, 512)
    timed(loader, new, old, hbm_tb_per_s=0.0512, store_wait_share=0.5)
    assert [store.end for store in stores] == pytest.approx([500, 102])


def two_blocks(k, unit_flag):
    """The mmads and fixpipes of two 128 × 256 blocks that take turns in L0C."""

    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
    def kernel(z):
        a, b = asc.LocalTensor(asc.half, TPosition.A2), asc.LocalTensor(asc.half, TPosition.B2)
        c = asc.LocalTensor(f32, TPosition.CO1)
        for block in range(2):
            asc.mmad(c, a, b, asc.MmadParams(128, 256, k, unit_flag))
            order(HardEvent.M_FIX)
            params = asc.FixpipeParamsV220(256, 128, 128, 256, unit_flag=unit_flag)
            asc.fixpipe(gm(z + block * 128 * 256), c, params)
            order(HardEvent.FIX_M)

    def order(event):
        if not unit_flag:
            asc.set_flag(event, 0)
            asc.wait_flag(event, 0)

    with npulab.simulate(timing_only=True) as run:
        kernel[1](np.zeros(2 * 128 * 256, np.float32))
    records = run.launches[0].records()
    return run.cycles, [r for r in records if r.kind in (WORK, TRANSFER) and r.pipe in (M, FIX)]


@pytest.mark.parametrize("k", [16, 64, 128])
def test_a_unit_flag_hides_the_mmads_behind_the_fixpipes(k):
    (apart, _), (overlapped, records) = two_blocks(k, 0), two_blocks(k, 3)
    mmad_cycles = 8 * k  # there are three hand-overs, but the fixpipes still go one at a time
    assert 2 * mmad_cycles < apart - overlapped < 3.02 * mmad_cycles
    assert [each.end for each in records] == sorted(each.end for each in records)
