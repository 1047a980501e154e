"""Short kernels on queues, whose times are those of a launch that follows others of its kind.

Like the originals, each reads its tiling from GM, and all but the last core get an equal share.
"""

from functools import partial

import numpy as np

from benchmarks.fidelity.vector_cases import open_gm
from npulab import asc
from npulab.asc import TPosition

TILE, BLOCKS, ROW, DIVISOR_ROW, SOFTMAX_ROW = 8192, 20, 384, 256, 32
UNIT = 256 * ROW  # the elements of the smallest case


@asc.jit
def share_of(tiling):
    """This core's first tile or row, and how many it has."""
    plan, block = open_gm(tiling), asc.get_block_idx()
    last = block == plan.get_value(0) - 1
    return block * plan.get_value(1), plan.get_value(2 if last else 1)


@asc.jit
def queue(pipe, position, size_bytes):
    made = asc.TQue(position, 1)
    pipe.init_buffer(made, 2, size_bytes)
    return made


@asc.jit
def load(into, address, count):
    tile = into.alloc_tensor(address.dtype)
    whole = asc.DataCopyExtParams(1, count * address.dtype.sizeof(), 0, 0)
    asc.data_copy_pad(tile, open_gm(address), whole, asc.DataCopyPadExtParams(address.dtype))
    into.enque(tile)


@asc.jit
def store(tile, address, count):
    whole = asc.DataCopyExtParams(1, count * address.dtype.sizeof(), 0, 0)
    asc.data_copy_pad(open_gm(address), tile, whole)


@asc.jit
def tile_kernel(x, y, v, w, z, tiling, compute: asc.ConstExpr, counts: asc.ConstExpr):
    """`counts` has the elements that a turn takes from each input, and then gives to z."""
    pipe, (first, tiles), size = asc.TPipe(), share_of(tiling), z.dtype.sizeof()
    ins = [queue(pipe, TPosition.VECIN, count * size) for count in counts[:-1]]
    out, room = queue(pipe, TPosition.VECOUT, counts[-1] * size), asc.TBuf(TPosition.VECCALC)
    pipe.init_buffer(room, (6 if size == 1 else 2) * TILE)
    for i in range(tiles):
        for into, address, count in zip(ins, (x, y, v, w), counts, strict=False):
            load(into, address + (first + i) * count, count)
        sources, result = [each.deque(z.dtype) for each in ins], out.alloc_tensor(z.dtype)
        compute(room.get(asc.half), result, *sources)
        out.enque(result)
        for into, source in zip(ins, sources, strict=True):
            into.free_tensor(source)
        store(out.deque(z.dtype), z + (first + i) * counts[-1], counts[-1])
        out.free_tensor(result)


@asc.jit
def relu(room, z, x):
    asc.relu(z, x, TILE)


@asc.jit
def sum_of_four(room, z, x, y, v, w):
    asc.add(room, x, y, TILE)
    asc.add(room, room, v, TILE)
    asc.add(z, room, w, TILE)


@asc.jit
def multiply(room, z, x, y):
    asc.mul(z, x, y, TILE)


@asc.jit
def logical(room, z, x, y=None):
    """Not x, or with y, x or y. Bytes go through half."""
    first, second, result = room, room[TILE:], room[2 * TILE :]
    asc.cast(first, x, asc.RoundMode.CAST_NONE, TILE)
    if y is None:
        asc.duplicate(second, 1.0, TILE)
        asc.sub(result, second, first, TILE)
    else:
        asc.cast(second, y, asc.RoundMode.CAST_NONE, TILE)
        asc.max(result, first, second, TILE)
    asc.cast(z, result, asc.RoundMode.CAST_NONE, TILE)


@asc.jit
def sum_row(room, z, x):
    asc.reduce_sum(z, x, room, ROW)


@asc.jit
def expand(room, z, x):
    asc.duplicate(z, x.get_value(0), ROW)


@asc.jit
def divide_rows(room, z, x, divisors):
    for row in range(TILE // DIVISOR_ROW):
        at = row * DIVISOR_ROW
        count = min(DIVISOR_ROW, TILE - at)
        asc.duplicate(z[at:], divisors.get_value(row), count)
        asc.div(z[at:], x[at:], z[at:], count)


@asc.jit
def softmax_kernel(x, z, tiling):
    pipe, (first, rows), n = asc.TPipe(), share_of(tiling), SOFTMAX_ROW
    into, out = queue(pipe, TPosition.VECIN, 2 * n), queue(pipe, TPosition.VECOUT, 2 * n)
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
        store(result, z + (first + i) * n, n)  # the original has no flag here
        out.free_tensor(result)


def twice(kernel, parts, blocks, *arrays):
    """Spread the parts over at most so many blocks. The second launch is the one that counts."""
    each = -(-parts // blocks)
    blocks = -(-parts // each)
    tiling = np.array([blocks, each, parts - each * (blocks - 1)], np.int32)
    for _ in range(2):
        kernel(blocks, *arrays, tiling)


def tiles(compute, counts, part, units, dtype=np.float16):
    arrays = [np.zeros(units * UNIT, dtype) for _ in "xyvwz"]

    def launch(blocks, *given):
        tile_kernel[blocks](*given, compute, counts)

    twice(launch, units * UNIT // max(counts), BLOCKS, *arrays)


HOSTS = {
    "relu": partial(tiles, relu, (TILE,) * 2),
    "sum4": partial(tiles, sum_of_four, (TILE,) * 5),
    "mul": partial(tiles, multiply, (TILE,) * 3),
    "not": partial(tiles, logical, (TILE,) * 2, dtype=np.uint8),
    "or": partial(tiles, logical, (TILE,) * 3, dtype=np.uint8),
    "rowsum": partial(tiles, sum_row, (ROW, 1)),
    "expand": partial(tiles, expand, (1, ROW)),
}
divide_case = partial(tiles, divide_rows, (TILE, TILE // DIVISOR_ROW, TILE))


def softmax_case(part, rows):
    x, z = (np.zeros((rows, SOFTMAX_ROW), np.float16) for _ in "xz")
    blocks = max(BLOCKS, -(-rows // 255))
    twice(lambda blocks, *given: softmax_kernel[blocks](*given), rows, blocks, x, z)
