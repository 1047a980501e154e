"""Effects that the model has no rule for. They have to come out of pipes, flags and bandwidth."""

import numpy as np

import npulab
from npulab import asc


@asc.jit
def powers(x: asc.GlobalAddress, z: asc.GlobalAddress, n: int, tile: int, buffers: int, steps: int):
    x_gm, z_gm, pipe = asc.GlobalTensor(), asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x + asc.get_block_idx() * n, n)
    z_gm.set_global_buffer(z + asc.get_block_idx() * n, n)
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, buffers, tile * 2)
    pipe.init_buffer(outputs, buffers, tile * 2)
    for at in range(0, n, tile):
        a = inputs.alloc_tensor(asc.half)
        asc.data_copy(a, x_gm[at:], tile)
        inputs.enque(a)
        a, b = inputs.deque(asc.half), outputs.alloc_tensor(asc.half)
        for _ in range(steps):
            asc.exp(b, a, tile)
        outputs.enque(b)
        inputs.free_tensor(a)
        b = outputs.deque(asc.half)
        asc.data_copy(z_gm[at:], b, tile)
        outputs.free_tensor(b)


def run_of(n, tile, buffers, steps=2, cores=1):
    x, z = np.zeros(n, np.float16), np.zeros(n, np.float16)
    with npulab.simulate(timing_only=True) as run:
        powers[cores](x, z, n // cores, tile, buffers, steps)
    return run


def test_two_buffers_gain_when_compute_and_copy_are_balanced():
    one, two = (run_of(1 << 19, 8192, buffers) for buffers in (1, 2))
    assert 0.7 < one.pipe_time_us["V"] / one.pipe_time_us["MTE2"] < 1.3
    assert one.cycles > 1.3 * two.cycles


def test_the_largest_tile_that_fits_is_not_the_best_on_a_short_workload():
    cycles = {tile: run_of(49152, tile, 2).cycles for tile in (384, 1536, 6144, 24576)}
    assert min(cycles, key=cycles.get) == 6144


def test_more_cores_help_until_bandwidth_runs_out():
    time_us = {cores: run_of(3 << 22, 8192, 2, 1, cores).time_us for cores in (4, 8, 24, 48)}
    assert time_us[4] > 1.8 * time_us[8]
    assert time_us[24] < 1.1 * time_us[48]
