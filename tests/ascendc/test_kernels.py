"""A module's kernels: which there are, their cores, and what a launch from Python takes."""

import numpy as np
import pytest

from npulab import asc, ascendc

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
struct Plan { uint32_t count; float scale; uint32_t offset; };
struct Large { int64_t words[5]; Plan plan; };
__global__ __vector__ void by_value(__gm__ float* z, Plan plan, Large large, half h, bool yes) {
    z[plan.offset] = plan.scale + large.plan.scale + float(large.words[4]) + float(h) + (yes ? 1 : 0);
}
__global__ __vector__ void by_pointer(__gm__ float* z, __gm__ Plan* plan) { *z = plan->scale; }
__global__ __vector__ void by_cast(GM_ADDR z, GM_ADDR tiling) {
    auto* plan = (__gm__ Plan*)tiling;
    ((__gm__ float*)z)[plan->offset] = plan->scale + float(int(plan->count));
}
__global__ __vector__ void by_macro(GM_ADDR z, GM_ADDR tiling) {
    GET_TILING_DATA_WITH_STRUCT(Plan, plan, tiling);
    *(__gm__ float*)z = plan.scale;
}
__global__ __vector__ void by_words(GM_ADDR z, GM_ADDR tiling) {
    Plan plan;
    for (int i = 0; i < 3; i++) ((int*)&plan)[i] = ((__gm__ int*)tiling)[i];
    *(__gm__ float*)z = plan.scale;
}
#define EMPTY(name, cores, ...) extern "C" __global__ cores void name() { __VA_ARGS__; }
#if RATIO == 1
EMPTY(mixed, __mix__(1, 1))
#else
EMPTY(mixed, __mix__(1, RATIO))
#endif
#if 0
EMPTY(absent, __vector__)
#endif
EMPTY(read, __cube__)
EMPTY(plain, __aicore__)
EMPTY(stated, __aicore__, KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1))
__aicore__ inline void Multiply(LocalTensor<half> t) { if (GetBlockIdx() < 0) Mmad(t, t, t, {}); }
EMPTY(multiplies, __aicore__, Multiply({}))
EMPTY(fuses, __aicore__, LocalTensor<half> t; Multiply(t); if (GetBlockIdx() < 0) Relu(t, t, 1))
namespace one { __global__ __vector__ void twice() {} }
namespace two { __global__ __vector__ void twice() {} }
namespace mine { namespace {
template <class T, int N> __global__ __vector__ void filled(__gm__ T* z) { *z = N; }
} }
"""
FIELDS = {"count": asc.uint32, "scale": asc.float32, "offset": asc.uint32}


def struct(fields=FIELDS):
    kind = type(
        "Plan", (asc.Struct,), {name: asc.Field(dtype, 0) for name, dtype in fields.items()}
    )
    return kind(scale=2)


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE, {"RATIO": 2})


def test_kernels_and_their_cores_follow_the_preprocessor_and_the_calls(module):
    kinds = {"mixed": "cvv", "read": "c", "plain": "v", "stated": "cv", "multiplies": "c"}
    for name, wanted in (kinds | {"fuses": "cvv"}).items():
        cores = module.kernels[name][1]().launches[0].cores
        assert "".join(core.kind[0] for core in cores) == wanted, name
    assert "absent" not in module.kernels


def test_a_template_asks_for_its_arguments(module):
    with pytest.raises(TypeError, match=r"filled\.of"):
        module.filled[1]
    module.filled.of(np.int16, 7)[1](z := np.zeros(1, np.int16))
    assert z == 7


def test_structs_and_numbers_arrive_in_order_or_by_name(module):
    plan = np.dtype([("n", "i4"), ("scale", ">f4"), ("offset", "u4")])
    large = np.zeros((), np.dtype([("words", "i8", 5), ("plan", plan)], align=True))
    large["words"][4], large["plan"]["scale"], z = 10, 20, np.zeros(1, np.float32)
    module.by_value[1](z, struct(), yes=True, h=0.5, large=large)
    assert z == 33.5


@pytest.mark.parametrize("name", ["by_pointer", "by_cast", "by_macro", "by_words"])
def test_a_struct_with_other_fields_is_refused(module, name):
    launch, z = module.kernels[name][1], np.zeros(1, np.float32)
    assert not launch(z, struct()).findings and z == 2
    for names in ("scale count offset", "offset scale count", "count scale"):
        with pytest.raises(TypeError, match=r"(plan|tiling) has .*, where"):
            launch(z, struct({each: FIELDS[each] for each in names.split()}))


def test_wrong_arguments_are_named(module):
    z, large = np.zeros(8, np.float32), bytes(56)
    for name, arguments, words in [
        ("by_pointer", (z,), r"by_pointer\(z, plan\) takes 2 arguments, not 1"),
        ("by_pointer", (z.astype(np.float16), None), "z points to float, but is float16"),
        ("by_pointer", ([1.0], None), "z is a list"),
        ("twice", (), "several kernels are called twice"),
        ("by_cast", (np.zeros(8), None), "z is float64"),
        ("by_value", (z, 3, large, 0, 0), "plan is a struct"),
        ("by_value", (z, bytes(8), large, 0, 0), "of 12 B, but gets 8 B"),
        ("by_value", (z, struct(), large, "1", 0), "h is half, but gets a str"),
    ]:
        with pytest.raises(TypeError, match=words):
            module.kernels[name][1](*arguments)
    with pytest.raises(TypeError, match="gets no plan"):
        module.by_pointer[1](z, tiling=None)
    with pytest.raises(ValueError, match="h is half, and cannot hold"):
        module.by_value[1](z, struct(), large, 1e6, 0)
    with pytest.raises(TypeError, match="needs a number of cores"):
        module.by_pointer(z, plan=None)
