"""Plain pointers and scalar work: checked and timed as GetValue, SetValue and Python's are."""

import numpy as np
import pytest
from ascendc.marked import cases

import npulab
from npulab import asc, ascendc, views
from npulab.verify.mirrors import HidingSession

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
struct Pair { int32_t first; float second; };
__global__ __mix__(0, 1) void faults(__gm__ float* x, __gm__ float* z, int how, int bad) {
    GlobalTensor<float> zGm;
    zGm.SetGlobalBuffer(z);
    TPipe pipe;
    TBuf<> first, second;
    pipe.InitBuffer(first, 32), pipe.InitBuffer(second, 32);
    LocalTensor<float> t = first.Get<float>(), u = second.Get<float>();
    __ubuf__ float* at = (__ubuf__ float*)t.GetPhyAddr();
    int own = GetBlockIdx() * 32;
    Duplicate(t, 1.0f, 8);
    PipeBarrier<PIPE_ALL>();
    switch (how) {
    case 0: z[bad ? 0 : own] += x[GetBlockIdx()]; break;  // <- core-overlap
    case 1: z[own] = x[bad ? 100 : 63]; break;  // <- out-of-bounds
    case 2: z[own] = *(x - bad); break;  // <- out-of-bounds
    case 3: zGm(own + 1000 * bad) = 0; break;  // <- out-of-bounds
    case 4: at[7 + bad] = 2; break;  // <- out-of-bounds
    case 5: u(-bad) = 2; break;  // <- out-of-bounds
    case 6: z[own] = (bad ? u : t)(0); break;  // <- uninitialized
    case 7: z[own] = ((__gm__ Pair*)x)[31 + 10 * bad].second; break;  // <- out-of-bounds
    case 8: (bad ? nullptr : z)[own] = 1; break;  // <- parameter
    case 9:
        Adds(t, t, 1.0f, 8);
        if (!bad) SetFlag<HardEvent::V_S>(0), WaitFlag<HardEvent::V_S>(0);
        z[own] = *at; break;  // <- race
    case 10:
        *at = 2;
        if (!bad) SetFlag<HardEvent::S_V>(0), WaitFlag<HardEvent::S_V>(0);
        Abs(u, t, 8); break;  // <- race
    case 11:
        Abs(u, t, 8);
        if (!bad) PipeBarrier<PIPE_V>();
        Sigmoid(t, t, 8), PipeBarrier<PIPE_V>();
        Abs(t, t, 8);
        if (!bad) PipeBarrier<PIPE_V>();
        Abs(u, t, 8); break;  // <- race
    case 12:
        DataCopy(zGm[own], t, 8);
        if (!bad) PipeBarrier<PIPE_ALL>();
        z[own + 16] = z[own]; break;  // <- race
    case 13:
        if (GetBlockIdx() == 0) z[1000 * bad] = 1;  // <- out-of-bounds
        SyncAll();
    }
}
__global__ __vector__ void copy(__gm__ half* x, __gm__ half* z, bool by_pointer) {
    GlobalTensor<half> xGm, zGm;
    xGm.SetGlobalBuffer(x), zGm.SetGlobalBuffer(z);
    LocalTensor<half> t(TPosition::VECCALC, 64, 16);
    __ubuf__ half* at = (__ubuf__ half*)t.GetPhyAddr();
    for (int i = 0; i < 16; i++) {
        if (by_pointer) at[i] = x[i], z[i] = t(i);
        else t.SetValue(i, xGm.GetValue(i)), zGm.SetValue(i, t.GetValue(i));
    }
    if (z[0] = half(0), at + 16 != (__ubuf__ half*)t[16].GetPhyAddr() || uint64_t(at) != 64) Trap();
}
__global__ __vector__ void fill(__gm__ float* z, int n) { while (n--) z[n] = 1; }
__global__ __vector__ void sums(__gm__ float* z, int n) {
    float value = 0;
    for (int i = 0; i < n; i++) {
        if (i % 3 == 0) value = value * 0.5f + float(GetBlockIdx() + DivCeil(i, 4));
    }
    z[0] = value;
}
__aicore__ inline __attribute__((always_inline)) int Inlined(int n) { return n; }
__global__ __vector__ void built_ins(__gm__ float* z, float x, int n) {
    z[0] = abs(x), z[1] = sqrt(-x), z[2] = Std::min(min(n, 7), 5), z[3] = max(x, 1.5f), z[4] = abs(n - 10);
    z[5] = (1L << 40) >> 38, z[6] = abs(int64_t(-n) << 33) >> 33;
    z[7] = int32_t(x * -1e20f) >> 28, z[8] = int8_t(half(x * 100)), z[9] = Inlined(n);
}
"""


@asc.jit
def sums(z, n):
    out, value = asc.GlobalTensor(), asc.number(0.0, asc.float32)
    out.set_global_buffer(z)
    for i in range(n):
        if i % 3 == 0:
            value = value * 0.5 + (asc.get_block_idx() + asc.ceildiv(i, 4)).cast(asc.float32)
    out.set_value(0, value)


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


@pytest.fixture(scope="module")
def unsynchronised():
    return ascendc.compile(SOURCE, auto_sync=False)


def findings(module, how, bad):
    with npulab.simulate(strict=False) as run:
        module.faults[2](np.arange(64, dtype="f"), np.zeros(64, "f"), how, bad)
    return {(each.kind, each.line) for each in run.findings}


@pytest.mark.parametrize(("how", "line", "kind"), cases(SOURCE))
def test_a_fault_is_found_on_its_line_and_brings_no_other(module, unsynchronised, how, line, kind):
    assert findings(unsynchronised, how, 1) == {(kind, line)}
    assert findings(unsynchronised, how, 0) == set()
    assert findings(module, how, 1) == (set() if kind == "race" else {(kind, line)})


def test_a_pointer_costs_what_get_value_and_set_value_do(module):
    x, z = np.arange(16, dtype=np.float16), np.zeros((2, 16), np.float16)
    runs = [module.copy[1](x, z[n], n) for n in (0, 1)]
    assert (z == x).all() and runs[0].cycles == runs[1].cycles


def test_views_and_advice_use_the_names_of_cpp(module):
    run = module.fill[1](np.zeros(500, np.float32), 500)
    assert "SetValue" in {record.label for record in run.launches[0].records()}
    assert "`GetValue` and `SetValue`" in views.profile_text(run)


def test_arithmetic_costs_what_it_does_in_python(module):
    z = np.zeros((2, 1), np.float32)
    cpp, python = module.sums[1](z[0], 3000), sums[1](z[1], 3000)
    assert z[0] == z[1] and cpp.cycles == pytest.approx(python.cycles, abs=2)


def test_the_built_ins(module):
    module.built_ins[1](z := np.zeros(10, np.float32), -6.25, 3)
    assert z.tolist() == [6.25, 2.5, 3, 1.5, 7, 4, 3, 7, -128, 3]


def test_in_a_check_a_pointer_reaches_the_inputs_at_their_cost(module):
    with (session := HidingSession(npulab.DEVICES["910B1"])) as run:
        module.copy[1](session.place(np.ones(16, np.float16)), np.zeros(16, np.float16), True)
    assert sum(record.op == "get_value" for record in run.launches[0].records()) == 32


def test_the_copies_under_data_copy_take_plain_pointers():
    module = ascendc.compile("""#include "kernel_operator.h"
        using namespace AscendC;
        __global__ __vector__ void move(__gm__ int* x, __gm__ int* z) {
            TPipe pipe;
            auto* at = (__ubuf__ int*)LocalTensor<int>(TPosition::VECCALC, 0, 16).GetPhyAddr() + 8;
            DataCopyPadGm2UBImpl(at, x, DataCopyExtParams{1, 32, 0, 0, 0}, DataCopyPadExtParams<int>());
            PipeBarrier<PIPE_ALL>();
            DataCopyUB2GMImpl(z, at, {1, 1, 0, 0});
        }""")
    x, z = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    module.move[1](x, z)
    assert np.array_equal(z, x)
