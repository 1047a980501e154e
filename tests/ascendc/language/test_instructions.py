"""C++ reaches the same instructions as Python, so it gets the same bytes and the same costs."""

import ml_dtypes
import numpy as np
import pytest

from npulab import asc, ascendc

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
template <typename T, int COUNT = 256> __aicore__ void Forms(__gm__ T* x, __gm__ T* z) {
    GlobalTensor<T> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    LocalTensor<T> t(TPosition::VECCALC, 0, COUNT), u(TPosition::VECCALC, 4096, COUNT);
    DataCopy(t, xGm, {2, COUNT * sizeof(T) / 64, 0, 0});
    PipeBarrier<PIPE_ALL>();
    Muls(u, t, T(3), COUNT);
    uint64_t odd[2] = {0xAAAAAAAAAAAAAAAA, 0};
    Add(u, u, t, odd, 2, {1, 1, 1, 8, 8, 8});
    SetVectorMask<T>(5);
    Adds<T, false>(u, u, T(0.1), MASK_PLACEHOLDER, 1, UnaryRepeatParams());
    ResetMask();
    ReduceRepeat<ReduceType::SUM>(u[64], t, 32, 2, 1, 1, 8);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(zGm, u, {1, (COUNT - 1) * sizeof(T), 0, 0, 0});
}
__global__ __vector__ void float16(__gm__ half* x, __gm__ half* z) { Forms(x, z); }
__global__ __vector__ void float32(__gm__ float* x, __gm__ float* z) { Forms(x, z); }
int main() {
    FILE *from = fopen("x", "rb"), *to = fopen("z", "wb");
    for (double x; fread(&x, 8, 1, from);) {
        struct { half h; bfloat16_t b; float back; } all = {half(x), bfloat16_t(float(x)), half(x)};
        fwrite(&all, 8, 1, to);
    }
}
"""


@asc.jit
def forms(x: asc.GlobalAddress, z: asc.GlobalAddress, count: asc.ConstExpr[int]):
    x_gm, z_gm, size = asc.GlobalTensor(), asc.GlobalTensor(), x.dtype.sizeof()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    t, u = (asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, at, count) for at in (0, 4096))
    asc.data_copy(t, x_gm, asc.DataCopyParams(2, count * size // 64, 0, 0))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(u, t, 3, count)
    asc.add(u, u, t, [0xAAAAAAAAAAAAAAAA, 0], 2, asc.BinaryRepeatParams())
    asc.set_vector_mask(5)
    asc.adds(u, u, 0.1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
    asc.reset_mask()
    asc.whole_reduce_sum(u[64:], t, 32, 2, 1, 1, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(z_gm, u, asc.DataCopyExtParams(1, (count - 1) * size))


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_both_languages_give_the_same_bytes_and_costs(module, dtype):
    x = np.random.default_rng(0).standard_normal(256).astype(dtype)
    ours, theirs = np.zeros_like(x), np.zeros_like(x)
    runs = module.kernels[dtype.__name__][1](x, ours), forms[1](x, theirs, 256)
    assert ours[:-1].all() and ours.tobytes() == theirs.tobytes()
    first, second = ([(r.op, r.pipe, r.cycles) for r in run.launches[0].records()] for run in runs)
    assert first == second


def test_half_and_bfloat16_round_as_numpy_does(module, tmp_path, monkeypatch):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every = np.sort(every[~np.isnan(every)].astype(np.float64))
    ties = (every[1:-2] + every[2:-1]) / 2
    x = np.concatenate([every, ties, np.nextafter(ties, 0), [65519.9, 65520, 1e-30, 1e300]])
    monkeypatch.chdir(tmp_path)
    x.tofile("x")
    module.main()
    z = np.fromfile("z", [("h", np.float16), ("b", ml_dtypes.bfloat16), ("back", np.float32)])
    h, b, back = (z[name] for name in z.dtype.names)
    with np.errstate(over="ignore"):
        assert h.tobytes() == x.astype(np.float16).tobytes()
        assert b.tobytes() == x.astype(np.float32).astype(b.dtype).tobytes()
    assert back.tobytes() == h.astype(np.float32).tobytes()
