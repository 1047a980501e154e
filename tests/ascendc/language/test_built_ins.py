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


STATIC = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void nibbles(__gm__ half* x, __gm__ int4b_t* z, int when, int count) {
    if (when == 0) InitSocState();
    GlobalTensor<half> xGm;
    GlobalTensor<int4b_t> zGm;
    xGm.SetGlobalBuffer(x), zGm.SetGlobalBuffer(z);
    LocalMemAllocator<> ub;
    LocalTensor<int4b_t> packed = ub.Alloc<int4b_t>(256);
    LocalTensor<half> values = ub.Alloc<half>(256);
    ascendc_assert(packed.GetSize() == 256 && ub.GetCurAddr() == 640);
    DataCopy(values, xGm, 256);
    if (when == 1) InitSocState();
    TQueSync<PIPE_MTE2, PIPE_V> loaded;
    loaded.SetFlag(0), loaded.WaitFlag(0);
    Cast(packed, values, RoundMode::CAST_FLOOR, count);
    Cast(packed[128], values[128], RoundMode::CAST_FLOOR, 128, 1, {1, 1, 2, 8});
    Cast(values, packed, RoundMode::CAST_NONE, 256);
    PipeBarrier<PIPE_ALL>();
    DataCopy(xGm, values, 256), DataCopy(zGm, packed, 64), DataCopy(zGm[64], packed[64], 192);
    asc_dump_ubuf((__ubuf__ half*)values[16].GetPhyAddr(), 7, 2), asc_dump_gm(x + 1, 8, 1);
    PipeBarrier<PIPE_ALL>();
    ReduceSum(values, values, values, 32);
    printf("%.0f\\n", GetAccVal<half>());
    AscendCUtils::SetMask<half>(2);
    BlockReduceSum<half, false>(values, values[16], 1, MASK_PLACEHOLDER, 1, 1, 8);
    printf("%.0f\\n", values.GetValue(0)), ResetMask();
}
"""
HALVES = np.arange(256, dtype=np.float16) % 41 / 2 - 10


@pytest.fixture(scope="module")
def nibbles():
    return ascendc.compile(STATIC).nibbles[1]


def test_int4_has_two_values_in_a_byte(nibbles, capsys):
    x, z = HALVES.copy(), np.zeros(128, np.uint8)
    assert not nibbles(x, z, 0, 128).findings
    whole = np.floor(HALVES).clip(-8, 7).astype(int)
    assert x.tolist() == whole.tolist()
    assert z.tolist() == (whole[::2] & 15 | (whole[1::2] & 15) << 4).tolist()
    local, in_gm, total, pair = capsys.readouterr().out.splitlines()
    assert local.endswith("[-2.0, -2.0]") and in_gm.endswith("element 1, float16: [-8.0]")
    assert (int(total), int(pair)) == (whole[:32].sum(), -4)
    with pytest.raises(npulab.KernelError, match="even count"):
        nibbles(x, z, 0, 127)


@pytest.mark.parametrize("when", [1, 2])
def test_a_kernel_without_a_pipe_begins_with_init_soc_state(nibbles, when):
    (finding,) = nibbles(HALVES.copy(), np.zeros(128, np.uint8), when, 128).findings
    assert (finding.kind, finding.severity, finding.line) == ("portability", "warning", 9)
    assert "InitSocState()" in finding.message
