"""Kernels that break no rule and are slow, which only the timeline can show."""

import numpy as np
from ops.kit import P, f16, full, gm, launch, load, queue, store

from npulab import asc, views
from npulab.machine import timeline


def test_one_element_at_a_time_is_scalar_bound():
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


def test_single_buffering_stalls_the_loader():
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
