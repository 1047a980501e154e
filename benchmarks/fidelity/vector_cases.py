"""The published Add, bank and layout cases. Each host function runs 1/`part` of its case."""

import numpy as np

from npulab import asc
from npulab.asc import HardEvent, TPosition

SIDE = 8192


@asc.jit
def open_gm(address, bypass_l2=False):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if bypass_l2:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


@asc.jit
def order(event, slot):
    asc.set_flag(event, slot)
    asc.wait_flag(event, slot)


@asc.jit
def for_each_buffer(flag_call, buffers):
    """Buffers are free at the start, and their flags have to be taken down at the end."""
    for slot in asc.static_range(buffers):
        flag_call(HardEvent.V_MTE2, slot)
        flag_call(HardEvent.MTE3_V, slot)


def add(part, cores, tile, addresses, bypass_l2=False, scalar=False):
    """`addresses` has the UB addresses of x, y and z for each buffer."""
    buffers = len(addresses)

    @asc.jit
    def add_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, rows: int):
        block = asc.get_block_idx()
        start, stop = rows * block // cores * SIDE, rows * (block + 1) // cores * SIDE
        x_gm, y_gm, z_gm = open_gm(x, bypass_l2), open_gm(y, bypass_l2), open_gm(z)
        slots = [
            [asc.LocalTensor(asc.half, TPosition.VECCALC, address, tile) for address in three]
            for three in addresses
        ]
        for_each_buffer(asc.set_flag, buffers)
        slot = 0
        for at in range(start, stop, tile):
            count = min(tile, stop - at)
            a, b, c = slots[slot]
            asc.wait_flag(HardEvent.V_MTE2, slot)
            asc.data_copy(a, x_gm[at:], count)
            asc.data_copy(b, y_gm[at:], count)
            order(HardEvent.MTE2_V, slot)
            asc.wait_flag(HardEvent.MTE3_V, slot)
            if scalar:
                for i in range(count):
                    total = a.get_value(i).cast(asc.float32) + b.get_value(i).cast(asc.float32)
                    c.set_value(i, total.cast(asc.half))
            else:
                asc.add(c, a, b, count)
            asc.set_flag(HardEvent.V_MTE2, slot)
            order(HardEvent.V_MTE3, slot)
            asc.data_copy(z_gm[at:], c, count)
            asc.set_flag(HardEvent.MTE3_V, slot)
            slot = (slot + 1) % buffers
        for_each_buffer(asc.wait_flag, buffers)

    x, y, z = (np.zeros((SIDE // part, SIDE), np.float16) for _ in "xyz")
    add_kernel[cores](x, y, z, len(x))


@asc.jit
def bank_kernel(adds: int, src1: int, dst: int, block_stride: int, repeat_stride: int):
    a, b, c = (asc.LocalTensor(asc.float32, TPosition.VECCALC, at, 4096) for at in (0, src1, dst))
    strides = asc.BinaryRepeatParams(1, block_stride, 1, 8, repeat_stride, 8)
    for _ in range(adds):
        asc.add(c, a, b, 64, 64, strides)


def banks(part, src1, dst, src0_strides=(1, 8)):
    bank_kernel[1](1000 // part, src1, dst, *src0_strides)


@asc.jit
def to_nz_kernel(x: asc.GlobalAddress, z: asc.GlobalAddress, rows: int, column_blocks: int):
    """Turn 144 × 128 tiles into columns 32 B wide, which lie `column_blocks` apart in UB."""
    x_gm, z_gm, block = open_gm(x), open_gm(z), asc.get_block_idx()
    tiles, band, left = rows.ceildiv(144), block // 8, block % 8 * 1024
    flat = [asc.LocalTensor(asc.half, TPosition.VECCALC, i * 36864, 18432) for i in (0, 1)]
    size = column_blocks * 128
    turned = [
        asc.LocalTensor(asc.half, TPosition.VECCALC, 73728 + i * 2 * size, size) for i in (0, 1)
    ]
    for_each_buffer(asc.set_flag, 2)
    slot = 0
    for top in range(tiles * band // 6 * 144, tiles * (band + 1) // 6 * 144, 144):
        height = min(144, rows - top)
        inward = asc.DataCopyParams(height, 8, SIDE // 16 - 8, 0)
        outward = asc.DataCopyParams(8, height, column_blocks - height, rows - height)
        for column in range(left, left + 1024, 128):
            asc.wait_flag(HardEvent.V_MTE2, slot)
            asc.data_copy(flat[slot], x_gm[top * SIDE + column :], inward)
            order(HardEvent.MTE2_V, slot)
            asc.wait_flag(HardEvent.MTE3_V, slot)
            strides = asc.CopyRepeatParams(column_blocks, 1, 1, 8)
            asc.copy(turned[slot], flat[slot], 128, height, strides)
            asc.set_flag(HardEvent.V_MTE2, slot)
            order(HardEvent.V_MTE3, slot)
            asc.data_copy(z_gm[column * rows + top * 16 :], turned[slot], outward)
            asc.set_flag(HardEvent.MTE3_V, slot)
            slot = 1 - slot
    for_each_buffer(asc.wait_flag, 2)


def to_nz(part, column_blocks):
    x, z = (np.zeros((SIDE // part, SIDE), np.float16) for _ in "xz")
    to_nz_kernel[48](x, z, len(x), column_blocks)


@asc.jit
def reduce_kernel(count: asc.ConstExpr[int], steps: asc.ConstExpr[str], turns: int):
    """Sum `count` floats. Each letter is a step: halve by Add, sum blocks, or sum whole repeats."""
    z = asc.LocalTensor(asc.float32, TPosition.VECCALC, 0x20000, 16384)
    x = asc.LocalTensor(asc.float32, TPosition.VECCALC, 0, -(-count // 64) * 64)
    for _ in range(turns):
        source, left = x, count
        for step in steps:
            half, repeats, mask = -(-left // 16) * 8, -(-left // 64), min(left, 64)
            if step == "a":
                asc.add(z, source, source[half:], left - half)
            elif step == "b":
                asc.block_reduce_sum(z, source, repeats, mask, 1, 1, 8)
            else:
                for first in asc.static_range(0, repeats, 248):  # one instruction has at most 255
                    some = min(248, repeats - first)
                    asc.whole_reduce_sum(z[first:], source[first * 64 :], mask, some, 1, 1, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_V)
            source, left = z, {"a": half, "b": -(-left // 8), "w": repeats}[step]


def reduce(part, count, steps, turns=1):
    reduce_kernel[1](count, steps, turns)
