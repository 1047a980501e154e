"""A sample of the library, the sorts and the pools from C++, whose argument orders differ."""

import numpy as np
import pytest

from npulab import ascendc, library

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
static_assert(sizeof(LayerNormTiling) == 104 && sizeof(TopkTiling) == 112);
__global__ __vector__ void k(__gm__ float* x, __gm__ float* z, TopkTiling plan) {
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x), zGm.SetGlobalBuffer(z);
    TPipe pipe;
    TBufPool<TPosition::VECCALC> pool;
    TBuf<> in, out, spare;
    pipe.InitBufPool(pool, 8192);
    pool.InitBuffer(in, 512), pool.InitBuffer(out, 3072), pool.InitBuffer(spare, 4096);
    auto t = in.Get<float>(), u = out.Get<float>();
    auto tmp = spare.Get<uint8_t>();
    SliceInfo to[] = {{0, 63, 0, 8, 64}, {0, 1, 0, 1, 2}};
    SliceInfo from[] = {{3, 66, 0, 8, 70}, {0, 2, 1, 1, 3}};
    DataCopy(t, xGm, to, from, 2);
    PipeBarrier<PIPE_ALL>();
    Duplicate(u, 0.f, 768);
    Sin<float, false>(u, t, tmp, 128);
    SwiGLU(u[128], t, t, 1.f, 128);
    uint32_t shape[] = {2, 64};
    t.SetShapeInfo(ShapeInfo(2, shape));
    SoftMax<float, false>(u[256], t, tmp, SoftMaxTiling{});
    ReduceMax<float, Pattern::Reduce::AR, false>(u[384], t, tmp, shape, true);
    auto index = u[640].ReinterpretCast<int32_t>();
    TopK<float>(u[512], index, t, {}, {}, 8, plan, {2, 64, 64}, false);
    uint64_t kept;
    GatherMask(u[640], t, 2, false, 0, {1, 2, 8, 0}, kept);
    Duplicate(u[704], float(int(kept)), 8);
    PipeBarrier<PIPE_ALL>();
    DataCopy(zGm, u, 768);
}
"""


def close(expected):
    return pytest.approx(expected.ravel(), abs=1e-6)


def test_values_from_cpp():
    x, z = np.random.default_rng(0).normal(size=(3, 70)).astype("f"), np.zeros((6, 128), "f")
    plan = library.TopkTiling()
    library.topk_tiling_func(64, 2, 8, 4, plan, is_largest=False)
    assert not ascendc.compile(SOURCE).k[1](x, z, plan).findings
    x = x[::2, 3:67].astype(np.float64)
    assert z[0] == close(np.sin(x))
    assert z[1] == close(x * x / (1 + np.exp(-x)))
    assert z[2] == close(np.exp(x) / np.exp(x).sum(1, keepdims=True))
    assert z[3, :2] == close(x.max(1))
    assert z[4, :16] == close(np.sort(x)[:, :8])
    assert z[5, :65] == close(np.append(x[:, 1::2], 64))


HOST = """#include <cstdio>
#include "tiling/tiling_api.h"
using namespace AscendC;
int main() {
    auto& chip = *platform_ascendc::PlatformAscendCManager::GetInstance();
    uint32_t most, least;
    GetPowerMaxMinTmpSize(ge::Shape({1}), ge::Shape({512}), true, 4, false, most, least);
    std::printf("%u %u ", most, least);
    GetBroadCastMaxMinTmpSize(chip, ge::Shape({19, 1}), ge::Shape({19, 7}), 4, false, most, least);
    std::printf("%u %u ", most, least);
    TopkTiling top;
    TopKTilingFunc(chip, 32, 5, 3, 2, false, TopKMode::TOPK_NSMALL, true, top);
    std::printf("%u %u", top.tmpLocalSize, top.vreducehalfValMask0);
}
"""


def test_the_hosts_helpers_from_cpp(capsys):
    ascendc.compile(HOST).main()
    assert capsys.readouterr().out.split() == ["14336", "1792", "1376", "512", "992", "273"]
