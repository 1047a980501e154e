"""Small kernels for the pictures to draw and the profiler to judge."""

import numpy as np

import npulab
from npulab import asc

GM = asc.GlobalAddress


@asc.jit
def stream(
    x: GM, z: GM, n: int, tile: int, buffers: int, steps: int, extra: int, how: asc.ConstExpr[str]
):
    """z = x + steps, in tiles. The last core also takes `extra` elements."""
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * n)
    z_gm.set_global_buffer(z + asc.get_block_idx() * n)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, buffers, tile * 2)
    pipe.init_buffer(out_queue, buffers, tile * 2)
    length = n
    if asc.get_block_idx() == asc.get_block_num() - 1:
        length = n + extra
    for i in range(length // tile):
        x_local = in_queue.alloc_tensor(asc.half)
        asc.data_copy(x_local, x_gm[i * tile :], tile)
        in_queue.enque(x_local)
        x_local = in_queue.deque(asc.half)
        z_local = out_queue.alloc_tensor(asc.half)
        if how == "elements":
            for j in range(tile):
                z_local.set_value(j, x_local.get_value(j))
        elif how == "strided":  # the eight blocks of each repeat lie in one bank group
            for j in range(0, tile, 2048):
                strides = asc.UnaryRepeatParams(16, 16, 1, 1)
                asc.adds(z_local[j:], x_local[j:], 1, 128, 16, strides)
        else:
            asc.adds(z_local, x_local, 1, tile)
        for _ in range(steps - 1):
            asc.adds(z_local, z_local, 1, tile)
        out_queue.enque(z_local)
        in_queue.free_tensor(x_local)
        z_local = out_queue.deque(asc.half)
        asc.data_copy(z_gm[i * tile :], z_local, tile)
        out_queue.free_tensor(z_local)
        if how == "barrier":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def run_stream(cores=1, n=32768, tile=4096, buffers=2, steps=1, extra=0, how="plain"):
    x = np.zeros(cores * n + extra, np.float16)
    return stream[cores](x, np.empty_like(x), n, tile, buffers, steps, extra, how)


def run_chain(launches, n=8192, steps=1):
    """Each launch reads what the one before wrote."""
    arrays = [np.zeros(4 * n, np.float16) for _ in range(launches + 1)]
    with npulab.simulate() as run:
        for place in range(launches):
            stream[4](arrays[place], arrays[place + 1], n, 4096, 2, steps, 0, "plain")
    return run


@asc.jit
def multiply(a: GM, b: GM, c: GM, steps: int, side: int, reload: asc.ConstExpr[bool]):
    """Each core sums `steps` products of two squares, which GM holds in fractal order."""
    size = side * side
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c + asc.get_block_idx() * size)
    pipe = asc.TPipe()
    a1, b1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    a2, b2 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    co1 = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(a1, 2, size * 2)
    pipe.init_buffer(b1, 2, size * 2)
    pipe.init_buffer(a2, 2, size * 2)
    pipe.init_buffer(b2, 2, size * 2)
    pipe.init_buffer(co1, 1, size * 4)
    total = co1.alloc_tensor(asc.float32)
    held = {}
    for step in range(steps):
        for source, l1, l0 in ((a_gm, a1, a2), (b_gm, b1, b2)):
            if l1 not in held:
                whole = l1.alloc_tensor(asc.half)
                asc.data_copy(whole, source, size)
                l1.enque(whole)
                held[l1] = l1.deque(asc.half)
            part = l0.alloc_tensor(asc.half)
            asc.load_data(part, held[l1], asc.LoadData2DParams(0, size // 256, 1))
            l0.enque(part)
            if reload or step == steps - 1:
                l1.free_tensor(held.pop(l1))
        left, right = a2.deque(asc.half), b2.deque(asc.half)
        asc.mmad(total, left, right, asc.MmadParams(side, side, side, cmatrix_init_val=step == 0))
        a2.free_tensor(left)
        b2.free_tensor(right)
    co1.enque(total)
    total = co1.deque(asc.float32)
    asc.fixpipe(c_gm, total, asc.FixpipeParamsV220(side, side, side, side))
    co1.free_tensor(total)


def run_multiply(cores=1, steps=32, reload=False, side=128):
    square = np.zeros(side * side, np.float16)
    result = np.empty(cores * side * side, np.float32)
    return multiply[cores](square, square.copy(), result, steps, side, reload)


@asc.jit
def in_turn(a: GM, b: GM, c: GM, x: GM, z: GM):
    """The vector cores start only when their cube core has ended."""
    if asc.ascend_is_aic():
        multiply(a, b, c, 8, 128, True)
        asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_FIX)
    if asc.ascend_is_aiv():
        asc.cross_core_wait_flag(0)
        stream(x, z, 32768, 4096, 2, 10, 0, "plain")


def run_in_turn():
    a, b, x, z = (np.zeros(65536, np.float16) for _ in range(4))
    return in_turn[1](a, b, np.empty(128 * 128, np.float32), x, z)
