"""Whatever compiled code does, the arrays, the notebook and the machine stay as they were."""

import _thread
import threading

import numpy as np
import psutil
import pytest
from ascendc.marked import cases, reason

import npulab
from npulab import ascendc
from npulab.ascendc.running import child

SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
struct Holder {
    int some[2], next;
    __aicore__ int Next() { return next; }
};
__aicore__ int Deeper(int n) { return Deeper(n + 1) + 1; }
__aicore__ void Fill(int* at, int count) { for (int i = 0; i < count; i++) at[i] = i; }
__aicore__ int* Dangling() { int own = 1, *at = &own; return at; }
__aicore__ int Unreturned(int n) { if (n < 0) return n; }
__global__ __vector__ void trouble(__gm__ float* z, int how, int zero) {
    GlobalTensor<float> out;
    out.SetGlobalBuffer(z);
    out.SetValue(0, 1);
    z[1] = 2;
    int local[4];
    Holder holder;
    Fill(local, 4);
    switch (how) {
    case 0: *(volatile int*)8 = 1;  // <- segmentation fault
    case 1: while (true) {}  // <- seems endless
    case 2: Deeper(0);  // <- endless recursion
    case 3: ascendc_assert(how < 3, "how is %d\\n", how);  // <- an assertion fails: how < 3
    case 4: z[0] = 1 / zero;  // <- divides an integer by zero
    case 5: local[how] = 1;  // <- outside its bounds
    case 6: holder.some[2 + zero] = 1;  // <- outside its bounds
    case 7: Fill(local, 5);  // <- outside a local array
    case 8: Fill(&holder.next - 3, 1);  // <- outside a local array
    case 9: *Dangling() = 2;  // <- whose function has returned
    case 10: ((TQue<TPosition::VECIN, 1>*)nullptr)->AllocTensor<float>();  // <- null
    case 11: Abs(*(LocalTensor<float>*)nullptr, LocalTensor<float>(0), 8);  // <- null
    case 12: ((Holder*)nullptr)->Next();  // <- null
    case 13: Unreturned(1);  // <- has to return a value
    case 14: *(float*)uint64_t(z) = 1;  // <- not __gm__
    case 15: while (true) printf("%1000d", 1);  // <- prints without end
    case 16: while (true) DumpTensor(out, 0, 8);  // <- prints without end
    }
    if (how == 99) again: goto again;
}
__global__ __vector__ void huge() { volatile char some[1 << 30]; some[0] = 1; }
"""


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


@pytest.fixture
def trouble(module):
    return module.trouble


def programs():
    return [each for each in psutil.Process().children() if each.name() == "program.exe"]


@pytest.mark.parametrize(("how", "line", "words"), cases(SOURCE))
def test_a_crash_is_an_error_on_its_line_in_any_mode(trouble, monkeypatch, how, line, words):
    monkeypatch.setattr(child, "ENDLESS_TICKS", 5)
    monkeypatch.setattr(child, "OUTPUT_BYTES", 10_000)
    z = np.zeros(8, np.float32)
    with pytest.raises(npulab.KernelError) as caught, npulab.simulate(strict=False):
        trouble[2](z, how, 0)
    assert words in reason(caught.value)
    site = caught.value.finding.site
    assert caught.value.kind == ("record-limit" if "prints" in words else "crash")
    assert line in [each.line for each in (site, *site.callers)] or "recursion" in words
    assert not z.any() and not programs()


def test_a_stack_that_overflows_at_once_is_put_down_to_its_kernel(module):
    with pytest.raises(npulab.KernelError, match=r"in huge, .* a very large local array"):
        module.huge[1]()


def test_the_kernel_runs_after_all_that(trouble):
    z = np.zeros(8, np.float32)
    assert not trouble[1](z, -1, 0).findings and z[:2].tolist() == [1, 2]


def test_ctrl_c_names_the_line_and_leaves_nothing_behind(trouble):
    z = np.zeros(8, np.float32)

    def interrupt():
        while not z[1]:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        trouble[1](z, 1, 0)
    assert "while (true) {}" in caught.value.__notes__[0]
    assert not z.any() and not programs()
