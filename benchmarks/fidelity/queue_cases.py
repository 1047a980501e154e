"""Short kernels on queues, whose times are those of a launch that follows others of its kind.

Like the originals, each reads its tiling from GM, and all but the last core get an equal share.
"""

from functools import partial

import numpy as np

from benchmarks.fidelity.vector_cases import open_gm
from npulab import asc
from npulab.asc import TPosition

TILE, BLOCKS, DIVISOR_ROW, SOFTMAX_ROW = 8192, 20, 256, 32
UNIT = 12 * TILE  # the elements of the smallest case


@asc.jit
def share_of(tiling):
    """This core's first tile or row, and how many it has."""
    plan, block = open_gm(tiling), asc.get_block_idx()
    last = block == plan.get_value(0) - 1
    return block * plan.get_value(1), plan.get_value(2 if last else 1)


@asc.jit
def queue(pipe, position, count):
    made = asc.TQue(position, 1)
    pipe.init_buffer(made, 2, count * 2)
    return made


@asc.jit
def load(into, address, count):
    tile = into.alloc_tensor(asc.half)
    asc.data_copy(tile, open_gm(address), count)
    into.enque(tile)


@asc.jit
def store(out, address, count):
    tile = out.deque(asc.half)
    asc.data_copy(open_gm(address), tile, count)
    out.free_tensor(tile)


@asc.jit
def tile_kernel(x, y, v, w, z, tiling, compute: asc.ConstExpr, counts: asc.ConstExpr):
    """`counts` has the elements that a tile takes from each input."""
    pipe, (first, tiles) = asc.TPipe(), share_of(tiling)
    ins = [queue(pipe, TPosition.VECIN, count) for count in counts]
    out = queue(pipe, TPosition.VECOUT, TILE)
    for i in range(tiles):
        for into, address, count in zip(ins, (x, y, v, w), counts, strict=False):
            load(into, address + (first + i) * count, count)
        sources, result = [each.deque(asc.half) for each in ins], out.alloc_tensor(asc.half)
        compute(result, *sources)
        out.enque(result)
        for into, source in zip(ins, sources, strict=True):
            into.free_tensor(source)
        store(out, z + (first + i) * TILE, TILE)


@asc.jit
def relu(z, x):
    asc.relu(z, x, TILE)


@asc.jit
def sum_of_four(z, x, y, v, w):
    partial_sum = asc.LocalTensor(asc.half, TPosition.VECCALC, 10 * 2 * TILE, TILE)
    asc.add(partial_sum, x, y, TILE)
    asc.add(partial_sum, partial_sum, v, TILE)
    asc.add(z, partial_sum, w, TILE)


@asc.jit
def divide_rows(z, x, divisors):
    for row in range(TILE // DIVISOR_ROW):
        at = row * DIVISOR_ROW
        count = min(DIVISOR_ROW, TILE - at)
        asc.duplicate(z[at:], divisors.get_value(row), count)
        asc.div(z[at:], x[at:], z[at:], count)


@asc.jit
def softmax_kernel(x, z, tiling):
    pipe, (first, rows), n = asc.TPipe(), share_of(tiling), SOFTMAX_ROW
    into, out = queue(pipe, TPosition.VECIN, n), queue(pipe, TPosition.VECOUT, n)
    rooms = [asc.TBuf(TPosition.VECCALC) for _ in "1234"]
    for room in rooms:
        pipe.init_buffer(room, n * 4)
    wide, powers, one, scratch = (room.get(asc.float32) for room in rooms)
    for i in range(rows):
        load(into, x + (first + i) * n, n)
        row = into.deque(asc.half)
        asc.cast(wide, row, asc.RoundMode.CAST_NONE, n)
        into.free_tensor(row)
        asc.reduce_max(one, wide, scratch, n)
        asc.adds(powers, wide, -one.get_value(0), n)
        asc.exp(powers, powers, n)
        asc.reduce_sum(one, powers, scratch, n)
        asc.muls(powers, powers, 1.0 / one.get_value(0), n)
        result = out.alloc_tensor(asc.half)
        asc.cast(result, powers, asc.RoundMode.CAST_RINT, n)
        asc.data_copy(open_gm(z + (first + i) * n), result, n)  # the original has no flag here
        out.free_tensor(result)


def twice(kernel, parts, blocks, *arrays):
    """Spread the parts over at most so many blocks. The second launch is the one that counts."""
    each = -(-parts // blocks)
    blocks = -(-parts // each)
    tiling = np.array([blocks, each, parts - each * (blocks - 1)], np.int32)
    for _ in range(2):
        kernel(blocks, *arrays, tiling)


def tiles(compute, counts, part, units):
    arrays = [np.zeros(units * UNIT, np.float16) for _ in "xyvwz"]

    def launch(blocks, *given):
        tile_kernel[blocks](*given, compute, counts)

    twice(launch, units * UNIT // TILE, BLOCKS, *arrays)


relu_case = partial(tiles, relu, (TILE,))
sum_case = partial(tiles, sum_of_four, (TILE,) * 4)
divide_case = partial(tiles, divide_rows, (TILE, TILE // DIVISOR_ROW))


def softmax_case(part, rows):
    x, z = (np.zeros((rows, SOFTMAX_ROW), np.float16) for _ in "xz")
    blocks = max(BLOCKS, -(-rows // 255))
    twice(lambda blocks, *given: softmax_kernel[blocks](*given), rows, blocks, x, z)
