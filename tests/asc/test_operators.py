"""Whole kernels on the gathers, pools, compound instructions, waits and the quantising Fixpipe."""

import numpy as np
import pytest

from npulab import asc
from npulab.runtime import KernelError

ROWS, WIDTH = 32, 128  # of one tile


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def loaded(address, count):
    tensor = asc.LocalTensorAuto(address.dtype, count)
    asc.data_copy(tensor, gm(address), count)
    return tensor


@asc.jit
def rope(x, cos, sin, z, swap, interleaved: asc.ConstExpr[bool]):
    """z = x * cos + partner(x) * sin, where sin carries the signs."""
    n, half = ROWS * WIDTH, WIDTH // 2
    t, c, s = loaded(x, n), loaded(cos, n), loaded(sin, n)
    u = asc.LocalTensorAuto(x.dtype, n)
    if interleaved:
        asc.gather(u, t, loaded(swap, n), 0, n)
        asc.mul(u, u, s, n)
    else:
        rows = asc.BinaryRepeatParams(1, 1, 1, *[WIDTH // 8] * 3)
        asc.mul(u, t[half:], s, half, ROWS, rows)
        asc.mul(u[half:], t, s[half:], half, ROWS, rows)
    asc.mul_add_dst(u, t, c, n)
    asc.data_copy(gm(z), u, n)


def test_interleaved_rope_is_within_twice_the_time_of_the_split_form():
    x, cos, sin = np.random.default_rng(0).normal(size=(3, ROWS * WIDTH)).astype(np.float32)
    index, z, cycles = np.arange(x.size, dtype=np.uint32), np.zeros_like(x), {}
    for interleaved, partner in ((False, index ^ WIDTH // 2), (True, index ^ 1)):
        cycles[interleaved] = rope[1](x, cos, sin, z, partner * 4, interleaved).cycles
        expected = x.astype(np.float64) * cos + x[partner].astype(np.float64) * sin
        np.testing.assert_allclose(z, expected, atol=1e-6)
    assert cycles[False] < cycles[True] < 2 * cycles[False]


@pytest.mark.parametrize(
    ("call", "dtype", "reference"),
    [
        (asc.fused_mul_add, np.float16, lambda a, b: a * 3 + b),
        (asc.fused_mul_add_relu, np.float16, lambda a, b: np.maximum(a * 3 + b, 0)),
        (asc.mul_add_dst, np.float32, lambda a, b: a * b + 3),
        (asc.add_relu_cast, np.int8, lambda a, b: (a + b).clip(0, 127)),
        (asc.sub_relu_cast, np.int8, lambda a, b: (a - b).clip(0, 127)),
        (asc.mul_cast, np.int8, lambda a, b: (a * b).clip(-128, 127)),
        (
            lambda z, a, b, n: asc.pair_reduce_sum(z, a, 1, n, 1, 1, 8),
            np.float16,
            lambda a, b: np.append(a[::2] + a[1::2], [3] * 64),
        ),
    ],
)
def test_compound_and_pair_instructions(call, dtype, reference):
    @asc.jit
    def kernel(a, b, z):
        result = loaded(z, 128)
        call(result, loaded(a, 128), loaded(b, 128), 128)
        asc.data_copy(gm(z), result, 128)

    (a, b), z = np.random.default_rng(0).integers(-99, 99, (2, 128)), np.full(128, 3, dtype)
    kernel[1](a.astype(np.float16), b.astype(np.float16), z)
    assert (z == reference(a, b)).all()


@asc.jit
def two_stages(size: int):
    pipe, first, second = asc.TPipe(), asc.TBufPool(), asc.TBufPool()
    pipe.init_buf_pool(first, 128 * 1024)
    pipe.init_buf_pool(second, 128 * 1024, first)
    queue = asc.TQue(asc.TPosition.VECOUT, 1)
    for pool in (first, second):
        pool.init_buffer(queue, 2, size)
        queue.free_tensor(queue.alloc_tensor(asc.half))
        pool.reset()


def test_pools_share_their_bytes_and_hold_no_more():
    buffers = two_stages[1](64 * 1024).launches[0].cores[0].buffers
    assert [each.start for each in buffers] == [0, 64 * 1024] * 2
    with pytest.raises(KernelError, match="only 131,072 B are left"):
        two_stages[1](65 * 1024)


@asc.jit
def in_turn(z, workspace, notifies: bool):
    ub = asc.LocalTensorAuto(asc.int32, 64)
    asc.init_determine_compute_workspace(gm(workspace), ub)
    for _ in range(2):
        asc.wait_pre_block(gm(workspace), ub)
        t = loaded(z, 8)
        asc.muls(t, t, 10, 8)
        asc.adds(t, t, asc.get_block_idx() + 1, 8)
        asc.data_copy(gm(z), t, 8)
        if notifies:
            asc.notify_next_block(gm(workspace), ub)


def test_blocks_take_turns():
    z, workspace = np.zeros(8, np.int32), np.zeros(64, np.int32)
    assert not in_turn[3](z, workspace, True).findings
    assert (z == 123123).all()
    with pytest.raises(KernelError, match="no notify_next_block matches"):
        in_turn[3](z, workspace, False)


@pytest.mark.parametrize("by_column", [False, True])
def test_fixpipe_quantises_to_int8(by_column):
    @asc.jit(insert_sync=True)
    def kernel(words, z, word: asc.ConstExpr[int]):
        at = asc.TPosition
        a, b = (asc.LocalTensor(asc.half, position, 0, 512) for position in (at.A2, at.B2))
        c, scales = asc.LocalTensor(asc.float32, at.CO1, 0, 512), None
        for ones in (a, b):
            asc.init_const_value(ones, asc.InitConstValueParams(1, 2, 0, 1))
        asc.mmad(c, a, b, asc.MmadParams(16, 32, 16))
        if by_column:
            scales = asc.LocalTensor(asc.uint64, at.C1, 0, 32)
            asc.data_copy(scales, gm(words), 32)
        mode = asc.QuantModes.VQF322B8_PRE if by_column else asc.QuantModes.QF322B8_PRE
        asc.fixpipe(gm(z), c, asc.FixpipeParamsV220(32, 16, 16, 32, mode, word), scales=scales)

    scale, z = np.arange(-15, 17, dtype=np.float32) * 0.75, np.zeros((16, 32), np.int8)
    words = scale.view(np.uint32).astype(np.uint64) | np.uint64((-3 & 0x1FF) << 37 | 1 << 46)
    kernel[1](words, z, int(words[20]))
    assert (z == (16 * (scale if by_column else scale[20]) - 3).clip(-128, 127)).all()
