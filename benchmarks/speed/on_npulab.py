"""The workloads as ordinary queue-based kernels, with every check and the schedule included."""

from __future__ import annotations

import numpy as np
from workloads import BLOCK_K, BLOCK_M, BLOCK_N, Array, Job, serve

from npulab import asc

CORES = 8
Address = asc.GlobalAddress


@asc.jit
def add_kernel(x: Address, y: Address, z: Address, length: int, tile: int) -> None:
    offset = asc.get_block_idx() * length
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + offset, length)
    y_gm.set_global_buffer(y + offset, length)
    z_gm.set_global_buffer(z + offset, length)
    pipe = asc.TPipe()
    in_x, in_y = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    out_z = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_x, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(in_y, 2, tile * y.dtype.sizeof())
    pipe.init_buffer(out_z, 2, tile * z.dtype.sizeof())
    for start in range(0, length, tile):
        x_tile, y_tile = in_x.alloc_tensor(x.dtype), in_y.alloc_tensor(y.dtype)
        asc.data_copy(x_tile, x_gm[start:], tile)
        asc.data_copy(y_tile, y_gm[start:], tile)
        in_x.enque(x_tile)
        in_y.enque(y_tile)
        x_tile, y_tile = in_x.deque(x.dtype), in_y.deque(y.dtype)
        z_tile = out_z.alloc_tensor(z.dtype)
        asc.add(z_tile, x_tile, y_tile, tile)
        out_z.enque(z_tile)
        in_x.free_tensor(x_tile)
        in_y.free_tensor(y_tile)
        z_tile = out_z.deque(z.dtype)
        asc.data_copy(z_gm[start:], z_tile, tile)
        out_z.free_tensor(z_tile)


@asc.jit
def softmax_kernel(x: Address, y: Address, rows: int, width: int) -> None:
    offset = asc.get_block_idx() * rows * width
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + offset)
    y_gm.set_global_buffer(y + offset)
    pipe = asc.TPipe()
    in_x, out_y = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    scratch = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_x, 2, width * 2)
    pipe.init_buffer(out_y, 2, width * 2)
    pipe.init_buffer(scratch, width * 8)
    wide = scratch.get(asc.float32)
    result = wide[width:]
    for start in range(0, rows * width, width):
        row = in_x.alloc_tensor(x.dtype)
        asc.data_copy(row, x_gm[start:], width)
        in_x.enque(row)
        row = in_x.deque(x.dtype)
        asc.cast(wide, row, asc.RoundMode.CAST_NONE, width)
        in_x.free_tensor(row)
        asc.reduce_max(result, wide, result[8:], width)
        asc.adds(wide, wide, result.get_value(0) * -1.0, width)
        asc.exp(wide, wide, width)
        asc.reduce_sum(result, wide, result[8:], width)
        asc.muls(wide, wide, 1.0 / result.get_value(0), width)
        row = out_y.alloc_tensor(y.dtype)
        asc.cast(row, wide, asc.RoundMode.CAST_RINT, width)
        out_y.enque(row)
        row = out_y.deque(y.dtype)
        asc.data_copy(y_gm[start:], row, width)
        out_y.free_tensor(row)


@asc.jit(matmul_cube_only=True)
def matmul_kernel(
    a: Address, b: Address, c: Address, tiling: asc.adv.TCubeTiling, workspace: Address
) -> None:
    row = asc.get_block_idx() * tiling.single_core_m
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a + row * tiling.k_a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c + row * tiling.n)
    in_gm = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    matmul = asc.adv.Matmul(a=in_gm, b=in_gm, c=in_gm)
    asc.adv.register_matmul(asc.TPipe(), workspace, matmul, tiling)
    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(b_gm)
    matmul.iterate_all(c_gm)
    matmul.end()


def add(x: Array, y: Array, tile: int) -> Job:
    z = np.empty_like(x)
    return lambda: add_kernel[CORES](x, y, z, x.size // CORES, tile) and z


def softmax(x: Array) -> Job:
    y = np.empty_like(x)
    return lambda: softmax_kernel[CORES](x, y, len(x) // CORES, x.shape[1]) and y


def matmul(a: Array, b: Array) -> Job:
    """One base block for each transfer, as the peers move it."""
    (m, k), n = a.shape, b.shape[1]
    c, workspace, cores = np.empty((m, n), np.float16), np.zeros(32, np.uint8), m // BLOCK_M
    tiling = asc.adv.TCubeTiling(used_core_num=cores, m=m, n=n, k_a=k, k_b=k)
    tiling.single_core_m, tiling.single_core_n, tiling.single_core_k = BLOCK_M, n, k
    tiling.base_m, tiling.base_n, tiling.base_k = BLOCK_M, BLOCK_N, BLOCK_K
    tiling.depth_a1 = tiling.depth_b1 = tiling.db_l0a = tiling.db_l0b = 2
    tiling.step_m = tiling.step_n = tiling.step_k_a = tiling.step_k_b = tiling.db_l0c = 1
    return lambda: matmul_kernel[cores](a, b, c, tiling, workspace) and c


if __name__ == "__main__":
    serve({"add": add, "matmul": matmul, "softmax": softmax})
