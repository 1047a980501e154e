"""Which tile an instruction works on, and which store wrote a byte."""

import numpy as np
from views.kernels import run_stream

from npulab import asc, views


def test_a_tile_keeps_its_number_from_load_to_store():
    core = run_stream(n=3 * 4096, steps=2).launches[0].cores[0]
    tiles = [views.tile_of(r) for r in core.records if r.op in ("data_copy", "adds")]
    assert tiles == [0] * 4 + [1] * 4 + [2] * 4


def test_a_tile_passes_through_the_scalar_unit():
    run = run_stream(n=48, tile=16, how="elements")
    assert [views.find_store(run, "z", 32 * tile).tile for tile in range(3)] == [0, 1, 2]


def test_a_partial_write_leaves_the_rest_of_a_buffer_alone():
    @asc.jit
    def patch(x: asc.GlobalAddress):
        x_gm, buffer = asc.GlobalTensor(), asc.TBuf(asc.TPosition.VECCALC)
        x_gm.set_global_buffer(x)
        asc.TPipe().init_buffer(buffer, 256)
        local = buffer.get(asc.half)
        asc.data_copy(local, x_gm, 48)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(local[16:], x_gm, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for first, count in ((0, 16), (16, 16), (32, 16), (0, 32)):
            asc.adds(local[64:], local[first:], 1, count)
            asc.pipe_barrier(asc.PipeID.PIPE_V)

    records = patch[1](np.zeros(48, np.float16)).launches[0].records()
    assert [views.tile_of(r) for r in records if r.op == "adds"] == [0, 1, 0, 1]


def test_find_store_names_the_core_and_the_tile():
    run = run_stream(cores=4, n=1024, tile=256)
    store = views.find_store(run, "z", 2 * (2 * 1024 + 3 * 256 + 255))
    assert (store.core.block, store.tile, store.record.op) == (2, 3, "data_copy")
    assert views.find_store(run, "x", 0) is None
    assert views.find_store(run, "z", 2 * 4 * 1024) is None
