"""The names beside the instructions that shipped kernels use: operators, and the compiler's own."""

import numpy as np
import pytest

import npulab
from npulab import ascendc

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
static_assert(Std::min(3, 5L) == 3 && Std::max(3, 5) == 5 && Std::is_one_of_v<float16_t, int, half>);
__aicore__ __forceinline__ void Order(pipe_t from, pipe_t to) {
    set_flag(from, to, EVENT_ID0), wait_flag(from, to, EVENT_ID0);
}
__global__ __vector__ void operators(__gm__ float32_t* x, int how) {
    TPipe pipe;
    TBuf<> room;
    pipe.InitBuffer(room, 1024);
    GlobalTensor<float> g;
    g.SetGlobalBuffer(x);
    LocalTensor<float> a = room.AllocTensor<float>(), b = a[64], c = a[128];
    LocalTensor<uint8_t> bits = a[192].ReinterpretCast<uint8_t>();
    a.SetSize(64), c.SetSize(64);
    DataCopy(a, g, 128);
    if (how) Order(PIPE_MTE2, how == 1 ? PIPE_V : PIPE_ALL);
    c = a * b, c = c - a, c = c / b, c = c + b, bits = a >= b;
    Select(c, bits, c, a, SELMODE::VSEL_CMPMASK_SPR, 64);
    pipe_barrier(PIPE_ALL);
    DataCopy(g, c, 64);
    room.FreeTensor(a);
}
__global__ __mix__(1, 2) void numbers(__gm__ int64_t* z) {
    if ASCEND_IS_AIC return;
    z += 8 * GetBlockIdx();
    z[0] = get_block_idx(), z[1] = get_block_num(), z[2] = get_subblockid();
    z[3] = get_subblockdim(), z[4] = clz(GetBlockIdx());
}
"""


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


def test_an_operator_covers_the_whole_tensor(module):
    x = np.random.default_rng(0).uniform(1, 2, 128).astype(np.float32)
    a, b = x.reshape(2, 64).copy()
    assert not module.operators[1](x, 1).findings
    assert x[:64].tolist() == np.where(a >= b, (a * b - a) / b + b, a).tolist()


@pytest.mark.parametrize(("how", "kind"), [(0, "race"), (2, "parameter")])
def test_the_compilers_flags_are_those_of_the_library(module, how, kind):
    with pytest.raises(npulab.KernelError) as caught:
        module.operators[1](np.ones(128, np.float32), how)
    assert caught.value.kind == kind


def test_the_compiler_numbers_blocks_and_not_vector_cores(module):
    z = np.zeros((4, 8), np.int64)
    module.numbers[2](z)
    assert z[:, :5].T.tolist() == [[0, 0, 1, 1], [2] * 4, [0, 1, 0, 1], [2] * 4, [64, 63, 62, 62]]
