"""What the vendor's compiler refuses is refused on its line, and its near neighbours are not."""

import re

import pytest
from ascendc.marked import marks

from npulab import ascendc

WRONG_FORMS = """#include "kernel_operator.h"
using namespace AscendC;
__aicore__ void Forms(GM_ADDR x, LocalTensor<half> h, LocalTensor<float> f, int32_t n, TPipe& pipe) {
    GlobalTensor<half> g;
    TQue<TPosition::VECIN, 1> queue;
    Muls(h, h, 2.0f, 16);  // <- no matching function
    Add(h, h, f, 16);  // <- no matching function
    Add(h, h, g, 16);  // <- no matching function
    Add(h, h, h, 64, 1);  // <- no matching function
    Abs(h, h, 64, 1, BinaryRepeatParams());  // <- no matching function
    DataCopy(f, g, 16);  // <- no matching function
    DataCopy(g, g, 16);  // <- no matching function
    DataCopyPad(h, g, DataCopyExtParams());  // <- no matching function
    DataCopyPad(h, g, DataCopyExtParams(), DataCopyPadParams());  // <- no matching function
    Cast(f, h, 16);  // <- no matching function
    Sigmoid(h, h, f, 16);  // <- no matching function
    PipeBarrier(PIPE_V);  // <- no matching function
    SetFlag<HardEvent::V_S>();  // <- no matching function
    DataCopyParams two{1, 2};  // <- no matching constructor
    DataCopyParams narrowed{1, n, 0, 0};  // <- cannot be narrowed
    UnaryRepeatParams wide{1, 1, 300, 8};  // <- cannot be narrowed
    queue.Enque(h);  // <- no member named 'Enque'
    pipe.InitBuffer(queue, 256);  // <- no matching member
    g.SetGlobalBuffer(x);  // <- __gm__
    g.SetGlobalBuffer((half*)x);  // <- __gm__
    float* plain = (__ubuf__ float*)f.GetPhyAddr();  // <- __ubuf__
    Muls(h, h, half(2), n), Add(f, f, f, 64, 1, {}), DataCopy(h, g, {1, uint16_t(n), 0, 0});
}
"""
NOT_ON_A_CORE = """#include <stdlib.h>
#include "kernel_operator.h"
int counter;
constexpr int TABLE[] = {1, 2};
__BLOCK_LOCAL__ int own;
inline int OnHost(int n) { return n; }
constexpr int Anywhere(int n) { return n; }
template <class T> T Unconstant(T n) { if constexpr (sizeof n) return n; }
__aicore__ inline void F(const float&) {}
constexpr auto Widened = [](half a) { return float(a) * 2; };
template <class T> struct Wrapped {
    T a;
    friend __aicore__ float Doubled(Wrapped w) { return float(w.a) * 2; }
};
struct Unmarked { Unmarked() {} };
struct Implicit { int n = 1; AscendC::TBuf<> buffer; };
struct Defaulted { Defaulted() = default; int n = 1; };
template <class T> __aicore__ inline T Twice(T a) { return a + a; }  // <- half
template <class T> __aicore__ T Converted(uint32_t u) { return T(u); }  // <- unsigned
__aicore__ inline int OnCore() { return 1; }
__global__ __vector__ void other() {}
__global__ void unmarked() {}  // <- needs __aicore__
__global__ __vector__ void plain(float* x) {}  // <- x has to point to GM
__global__ __vector__ void k(GM_ADDR x, half h, bfloat16_t b, float f, uint32_t u, int n) {
    AscendC::LocalTensor<half> t;
    h *= h;  // <- half
    h = -h;  // <- half
    n = h > half(0);  // <- half
    f = 1.0f / h;  // <- half
    f += h;  // <- half
    b = b + b;  // <- bfloat16_t
    Twice(h), Twice(f);
    f = f * 0.5;  // <- double
    f = double(n);  // <- double
    f = static_cast<float>(u);  // <- unsigned
    f = 2 * (float)(u + 1) * f;  // <- unsigned
    f = float(u * u + 1);  // <- unsigned
    f = (float)t.GetSize();  // <- unsigned
    u = uint32_t(f * 2);  // <- unsigned
    f = float(n > 0);  // <- unsigned
    h = half(uint8_t(n));  // <- unsigned
    f = 1.0f / t.GetValue(0);  // <- half
    f = (t(1)) * f;  // <- half
    using Real = float;
    f = 2 * Real(u);  // <- unsigned
    Converted<float>(u);
    f = decltype(f)(u);  // <- unsigned
    f = static_cast<
        float>(
        u);  // <- unsigned
    printf("均值 (%f", float(u));  // <- unsigned
    Unconstant(n);  // <- Unconstant, which is a function of the host
    asm volatile("nop");  // <- assembly
    f = __builtin_expf(f);  // <- this built-in
    __builtin_memset(x, 0, 8);  // <- no memset
    __atomic_fetch_add(x, 1, 0);  // <- no atomics
    *(float*)x = 1;  // <- another memory
    OnHost(n);  // <- OnHost, which is a function of the host. Mark it __aicore__
    Unmarked unmarked;  // <- Unmarked::Unmarked
    [&] { OnHost(1); }();  // <- OnHost
    rand();  // <- cannot call rand
    delete new int;  // <- no heap
    other();  // <- other is a kernel
    counter = 1;  // <- the variable counter
    int some[n];  // <- has to be a constant
    f = 0.5, h = 1.0, f = h, h = f, f = 1.0f / float(h), h = half(static_cast<float>(h) * 2);
    f = int32_t(u), f = 256u, own = TABLE[n] + Anywhere(n), [&] { return OnCore(); }();
    f = 1.0f / u, f = u, u = f, f = float(u * 0.5f), f = float(int32_t(u * f)), f = n ? 1.0 : 0.0;
    f = (f) * u, f = (u + u) * f, f = sqrt(u), f = float(t.GetValue(0)) * f, f = (float)t(0) + f;
    float direct(u), real = Real(h) * f, called = AscendC::ToFloat(u), twice = Twice<float>(u);
    F(u), F(
        u), f = Widened(h), f = [](half a) { return float(a) * 2; }(h);
    n = int32_t(u
                * f);
    asm volatile("");
    printf("it's at line:3:4"), f = float{h} * 2, f = Doubled(Wrapped<half>{h});
    if constexpr (g_coreType == AscendC::AIV) n = 2;
    Implicit implicit;
    Defaulted defaulted;
}
int host() { return OnCore(); }  // <- the host cannot call OnCore
double fine(half h, unsigned u) { return h * h + u; }
"""


@pytest.mark.parametrize("source", [WRONG_FORMS, NOT_ON_A_CORE], ids=["forms", "language"])
def test_each_wrong_line_is_refused_and_no_other(source):
    with pytest.raises(ascendc.CompileError) as caught:
        ascendc.compile(source, name="text")
    said = re.findall(r"(?m)^text:(\d+): error: (.*)", caught.value.output)
    wanted = marks(source)
    assert {int(line) for line, _ in said} == wanted.keys()
    for line, words in wanted.items():
        assert any(words in text for at, text in said if int(at) == line), (line, said)
    assert caught.value.line == min(wanted)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "Muls(t, t, 2.0f, 8);",
            r"(?s)'half' vs. 'float'.*\n +Muls\(LocalTensor<T> dst, .*count\)",
        ),
        ("LayerNormGradTiling tiling;", "LayerNormGradTiling is Ascend C, but npulab does not"),
        ("AscendC::AippSwapParams channels;", "AippSwapParams is Ascend C, but npulab does not"),
        ("AscendC::DataCopyParams p{1, t.GetSize(), 0, 0};", r"write uint16_t\(value\)"),
        ("TPipe pipe;", "AscendC::TPipe"),
        ("AscendC::DataCpy(t, t, 16);", "did you mean '?DataCopy"),
        ('t.SetValue(0, "text");', "half"),  # fails inside one of our templates
        ('#include "mine.h"', "there is no header mine.h"),
    ],
)
def test_an_error_is_the_learners_line_and_one_reason(line, words):
    source = f"""#include "kernel_operator.h"
        __aicore__ void Work(AscendC::LocalTensor<half> t) {{
            {line}
        }}"""
    with pytest.raises(ascendc.CompileError, match=words) as caught:
        ascendc.compile(source, name="<cell 3>")
    assert str(caught.value).startswith("cell 3, line 3: ") and str(caught.value).endswith(line)


def test_one_error_names_all_that_is_missing():
    source = """#include "first.h"
        #include "../second.h"
        __aicore__ void Work() { Third(), Third(); }
        __aicore__ Fourth More();"""
    with pytest.raises(ascendc.CompileError) as caught:
        ascendc.compile(source)
    lines = [line for line in str(caught.value).split("\n") if " | " not in line]
    wanted = ["first.h", "../second.h", "Third", "Fourth"]
    assert all(name in line for name, line in zip(wanted, lines, strict=True))


@pytest.mark.parametrize(
    "line", ['#include "simt_api/asc_simt.h"', "using namespace AscendC::MicroAPI;"]
)
def test_code_for_the_950_gets_one_line(line):
    with pytest.raises(ascendc.CompileError, match=r"\A.*:1: this is code for the Ascend 950.*\Z"):
        ascendc.compile(f"{line}\nRegisters each;")
