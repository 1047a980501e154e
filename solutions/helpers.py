"""The helpers that the lessons teach, for later lessons and exercises to import.

Every folder of notebooks has this same file. Keep your own code in your notebook: that is what
you hand in. (For the course's authors, the source is solutions/helpers.py.)
"""

from npulab import asc

# Lesson 01: arrays in GM, and whole tiles through a queue.

Address = asc.GlobalAddress


@asc.jit
def in_gm(address: Address, count: int = 0):
    """The array at this address, as a tensor to copy from or to."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address, count)
    return tensor


@asc.jit
def copy_in(queue: asc.TQue, source: asc.GlobalTensor, tile: int):
    """Loads `tile` elements into a free buffer, and passes it on."""
    values = queue.alloc_tensor(source.dtype)
    asc.data_copy(values, source, tile)
    queue.enque(values)


@asc.jit
def copy_out(queue: asc.TQue, target: asc.GlobalTensor, tile: int):
    """Stores `tile` elements from the next full buffer, and gives it back."""
    values = queue.deque(target.dtype)
    asc.data_copy(target, values, tile)
    queue.free_tensor(values)


@asc.jit
def new_floats(pipe: asc.TPipe, count: int):
    """Room in UB for `count` fp32 values."""
    room = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(room, count * 4)
    return room.get(asc.float32)


# Lesson 03: tiles of any length. `bursts` is a DataCopyExtParams.


@asc.jit
def at_most(value: int, limit: int):
    """The smaller of two integers, as pyasc has no `min` for them."""
    if value > limit:
        value = limit
    return value


@asc.jit
def copy_in_pad(queue: asc.TQue, source: asc.GlobalTensor, bursts):
    """As `copy_in`, but reads exactly the bytes of the bursts."""
    values = queue.alloc_tensor(source.dtype)
    asc.data_copy_pad(values, source, bursts, asc.DataCopyPadExtParams(source.dtype))
    queue.enque(values)


@asc.jit
def copy_out_pad(queue: asc.TQue, target: asc.GlobalTensor, bursts):
    """As `copy_out`, but writes exactly the bytes of the bursts."""
    values = queue.deque(target.dtype)
    asc.data_copy_pad(target, values, bursts)
    queue.free_tensor(values)


# Lesson 06b: reductions, and 8 or 16 rows of 512 fp32 values at once. `work` is scratch space.

COLS = 512
PER_REPEAT, PER_ROW = 1024, 1152  # places in work


@asc.jit
def in_ub(x: Address, z: Address, n: int, out: int, count: int, compute: asc.ConstExpr):
    """A kernel for experiments: loads `n` values, calls `compute`, and stores `out` results."""
    size = x.dtype.sizeof()
    room = n * size
    if count > n:  # it reaches into padding
        room = count * size
    pipe = asc.TPipe()
    x_queue, z_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    work = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(x_queue, 1, room)
    pipe.init_buffer(z_queue, 1, room)
    pipe.init_buffer(work, 2 * room)

    copy_in_pad(x_queue, in_gm(x), asc.DataCopyExtParams(block_count=1, block_len=n * size))
    x_tile, z_tile = x_queue.deque(x.dtype), z_queue.alloc_tensor(x.dtype)
    compute(z_tile, x_tile, work.get(x.dtype), count)
    z_queue.enque(z_tile)
    x_queue.free_tensor(x_tile)
    copy_out_pad(z_queue, in_gm(z), asc.DataCopyExtParams(block_count=1, block_len=out * size))


@asc.jit
def row_sum(work, x, rows: int):
    """Leaves each row's sum at work[PER_ROW:]."""
    asc.block_reduce_sum(work, x, rows * 8, 64, 1, 1, 8)
    asc.block_reduce_sum(work[PER_REPEAT:], work, rows, 64, 1, 1, 8)
    asc.block_reduce_sum(work[PER_ROW:], work[PER_REPEAT:], rows // 8, 64, 1, 1, 8)


@asc.jit
def row_max(work, x, rows: int):
    """As `row_sum`, for each row's largest value."""
    asc.block_reduce_max(work, x, rows * 8, 64, 1, 1, 8)
    asc.block_reduce_max(work[PER_REPEAT:], work, rows, 64, 1, 1, 8)
    asc.block_reduce_max(work[PER_ROW:], work[PER_REPEAT:], rows // 8, 64, 1, 1, 8)


@asc.jit
def spread(work, rows: int):
    """From a value for each row, at work[PER_ROW:], to a block for each repeat, at work[0:]."""
    asc.brcb(work[PER_REPEAT:], work[PER_ROW:], rows // 8, asc.BrcbRepeatParams())
    asc.brcb(work, work[PER_REPEAT:], rows, asc.BrcbRepeatParams())


@asc.jit
def subtract_per_row(z, x, work, rows: int):
    """Subtracts from each row its value at work[PER_ROW:]."""
    spread(work, rows)
    asc.sub(z, x, work, 64, rows * 8, asc.BinaryRepeatParams(src1_blk_stride=0, src1_rep_stride=1))


@asc.jit
def divide_per_row(z, x, work, rows: int):
    """Divides each row by its value at work[PER_ROW:]."""
    spread(work, rows)
    asc.div(z, x, work, 64, rows * 8, asc.BinaryRepeatParams(src1_blk_stride=0, src1_rep_stride=1))


# Lesson 08: the cube's four stages, for fp16 operands. A piece of the product is m × n × k.

Tensor, Queue, At = asc.LocalTensor, asc.TQue, asc.TPosition


@asc.jit
def padded(size: int):
    """The size, rounded up to whole fractals."""
    return (size + 15) // 16 * 16


@asc.jit
def to_l1(tile: Tensor, source: Address, rows: int, columns: int, pitch: int):
    """Loads part of a matrix, whose rows lie `pitch` apart in GM, and turns ND into Nz."""
    shape = asc.Nd2NzParams(
        nd_num=1,
        n_value=rows,
        d_value=columns,
        src_nd_matrix_stride=0,
        src_d_value=pitch,
        dst_nz_c0_stride=padded(rows),
        dst_nz_n_stride=1,
        dst_nz_matrix_stride=0,
    )
    asc.data_copy(tile, in_gm(source), shape)


@asc.jit
def to_l0(target: Tensor, tile: Tensor, rows: int, columns: int):
    """Moves a whole tile out of L1. It arrives as Zz in L0A, and as Zn in L0B."""
    high, wide = padded(rows), padded(columns)
    whole = asc.LoadData3DParamsV2(l1_w=high, channel_size=wide, m_extension=high, k_extension=wide)
    asc.load_data(target, tile, whole)


@asc.jit
def load_pair(
    a1: Queue, b1: Queue, a: Address, b: Address, m: int, n: int, k: int, a_pitch: int, b_pitch: int
):
    """CopyIn: a tile of A and a tile of B, from GM to L1."""
    a_tile, b_tile = a1.alloc_tensor(a.dtype), b1.alloc_tensor(b.dtype)
    to_l1(a_tile, a, m, k, a_pitch)
    to_l1(b_tile, b, k, n, b_pitch)
    a1.enque(a_tile)
    b1.enque(b_tile)


@asc.jit
def split(a1: Queue, b1: Queue, a2: Queue, b2: Queue, m: int, n: int, k: int):
    """Split: the same two tiles, from L1 to L0A and L0B."""
    a_tile, b_tile = a1.deque(asc.float16), b1.deque(asc.float16)
    left, right = a2.alloc_tensor(asc.float16), b2.alloc_tensor(asc.float16)
    to_l0(left, a_tile, m, k)
    to_l0(right, b_tile, k, n)
    a2.enque(left)
    b2.enque(right)
    a1.free_tensor(a_tile)
    b1.free_tensor(b_tile)


@asc.jit
def cube(total: Tensor, a2: Queue, b2: Queue, m: int, n: int, k: int, first: bool):
    """Cube: their product overwrites `total` if it is the first, and else adds to it."""
    left, right = a2.deque(asc.float16), b2.deque(asc.float16)
    if m == 1:  # mmad would read a single row as a plain vector, and not as Zz
        m = m + 1
    step = asc.MmadParams(m=m, n=n, k=k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=first)
    asc.mmad(total, left, right, step)
    if m // 16 * (n // 16) < 10:  # so small that the next mmad could overtake it
        asc.pipe_barrier(asc.PipeID.PIPE_M)
    a2.free_tensor(left)
    b2.free_tensor(right)


@asc.jit
def store_block(co1: Queue, total: Tensor, c: Address, m: int, n: int, pitch: int):
    """CopyOut: a finished block, from L0C to a matrix whose rows lie `pitch` apart."""
    c_gm = asc.GlobalTensor()  # not in_gm: pyasc compiles a helper for one dtype only
    c_gm.set_global_buffer(c)
    co1.enque(total)
    done = co1.deque(asc.float32)
    block = asc.FixpipeParamsV220(n_size=n, m_size=m, src_stride=padded(m), dst_stride=pitch)
    asc.fixpipe(c_gm, done, block)
    co1.free_tensor(done)


# Lesson 09.2: tiles in L1 that hold several base blocks along K, and a C in fp16.

BASE_K = 64


@asc.jit
def multiply(
    total: Tensor, a2: Queue, b2: Queue, a: Tensor, b: Tensor, m: int, n: int, k: int, first: bool
):
    """Split and Cube, for an m × k tile of A and a k × n tile of B that lie in L1."""
    for at in range(0, k, BASE_K):
        left, right = a2.alloc_tensor(asc.float16), b2.alloc_tensor(asc.float16)
        some_columns = asc.LoadData3DParamsV2(
            l1_w=m, channel_size=k, m_extension=m, k_extension=BASE_K, k_start_pt=at
        )
        some_rows = asc.LoadData3DParamsV2(
            l1_w=k, channel_size=n, m_extension=BASE_K, k_extension=n, m_start_pt=at
        )
        asc.load_data(left, a, some_columns)
        asc.load_data(right, b, some_rows)
        a2.enque(left)
        b2.enque(right)
        cube(total, a2, b2, m, n, BASE_K, first and at == 0)


@asc.jit
def store_half(co1: Queue, total: Tensor, c: Address, m: int, n: int, pitch: int):
    """As `store_block`, for whole fractals, but rounds to fp16 on the way."""
    c_gm = asc.GlobalTensor()
    c_gm.set_global_buffer(c)
    co1.enque(total)
    done = co1.deque(asc.float32)
    block = asc.FixpipeParamsV220(
        n_size=n, m_size=m, src_stride=m, dst_stride=pitch, quant_pre=asc.QuantModes.F322F16
    )
    asc.fixpipe(c_gm, done, block)
    co1.free_tensor(done)


# Lesson 10 and the puzzles: scratch space.


# Lesson 11: blocks of 128 × 128, on their way between cube and vector cores.

SIDE, HALF, AREA = 128, 64, 128 * 128
Tiling = asc.adv.TCubeTiling


@asc.jit
def fp16_at(address: Address):
    """`in_gm` for fp16. Within one kernel, pyasc compiles a helper for one dtype only."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def fp32_at(address: Address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def tiling(m, n, k, share_n=None, bias=False):
    """A core's share of C is 128 rows, and `share_n` columns or all of them."""
    return Tiling(
        used_core_num=m // SIDE * (n // (share_n or n)), m=m, n=n, k_a=k, k_b=k,
        single_core_m=SIDE, single_core_n=share_n or n, single_core_k=k,
        base_m=SIDE, base_n=SIDE, base_k=SIDE, is_bias=int(bias),
        iterate_order=1,  # take the blocks of C from left to right
        step_m=1, step_n=1, step_k_a=2, step_k_b=2,
        depth_a1=4, depth_b1=4, db_l0a=2, db_l0b=2, db_l0c=2,
    )  # fmt: skip


@asc.jit
def new_matmul(pipe: asc.TPipe, workspace: Address, t: Tiling):
    """A Matmul from fp16 to fp32, with all three matrices in GM."""
    fp16 = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    fp32 = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32)
    mm = asc.adv.Matmul(fp16, fp16, fp32)
    asc.adv.register_matmul(pipe, workspace, mm, t)
    return mm


@asc.jit
def new_queues(pipe: asc.TPipe, in_bytes: int, out_bytes: int):
    """A queue in and a queue out, each with two buffers."""
    x_queue, y_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(x_queue, 2, in_bytes)
    pipe.init_buffer(y_queue, 2, out_bytes)
    return x_queue, y_queue


@asc.jit
def load(queue: asc.TQue, x: Address, count: int):
    """Takes fp32 values from GM through the queue. The caller frees the tile."""
    tile = queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, fp32_at(x), count)
    queue.enque(tile)
    return queue.deque(asc.float32)


@asc.jit
def store(queue: asc.TQue, tile, y: Address, count: int):
    """Takes a finished fp32 tile through the queue to GM, and frees it."""
    queue.enque(tile)
    tile = queue.deque(asc.float32)
    asc.data_copy(fp32_at(y), tile, count)
    queue.free_tensor(tile)


@asc.jit
def epilogue(queue: asc.TQue, x, y: Address, rows: int, pitch: int):
    """LeakyReLU on `rows` rows of a block, stored in fp16 at their place in y."""
    asc.leaky_relu(x, x, 0.125, rows * SIDE)
    tile = queue.alloc_tensor(asc.float16)
    asc.cast(tile, x, asc.RoundMode.CAST_RINT, rows * SIDE)
    queue.enque(tile)
    tile = queue.deque(asc.float16)
    gap = (pitch - SIDE) // 16
    place = asc.DataCopyParams(block_count=rows, block_len=SIDE // 16, dst_stride=gap)
    asc.data_copy(fp16_at(y), tile, place)
    queue.free_tensor(tile)


# Lesson 16: rows of 16-bit values that are computed in fp32.


@asc.jit
def new_queue(pipe: asc.TPipe, position: asc.ConstExpr, size_bytes: int):
    queue = asc.TQue(position, 1)
    pipe.init_buffer(queue, 2, size_bytes)
    return queue


@asc.jit
def load_wide(wide: asc.LocalTensor, queue: asc.TQue, source: asc.GlobalTensor, count: int):
    """Loads 16-bit values, and widens them to fp32."""
    copy_in(queue, source, count)
    narrow = queue.deque(source.dtype)
    asc.cast(wide, narrow, asc.RoundMode.CAST_NONE, count)
    queue.free_tensor(narrow)


@asc.jit
def store_narrow(target: asc.GlobalTensor, queue: asc.TQue, wide: asc.LocalTensor, count: int):
    """Rounds to the target's type, and stores."""
    narrow = queue.alloc_tensor(target.dtype)
    asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, count)
    queue.enque(narrow)
    copy_out(queue, target, count)
