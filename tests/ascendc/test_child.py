"""Whatever compiled code does, the arrays, the notebook and the machine stay as they were."""

import os
import signal
import threading

import numpy as np
import psutil
import pytest

import npulab
from npulab import asc, ascendc
from npulab.verify.mirrors import HidingSession

SOURCE = """#include "kernel_operator.h"
#include <unistd.h>
using namespace AscendC;
__aicore__ int Deeper(int n) { return Deeper(n + 1) + 1; }
__global__ __vector__ void trouble(__gm__ float* z, int how) {
    GlobalTensor<float> out;
    out.SetGlobalBuffer(z);
    out.SetValue(0, 1);
    z[1] = 2;
    if (how == 0) *(volatile int*)8 = 1;
    if (how == 1) abort();
    if (how == 2) while (true) {}
    if (how == 3) Deeper(0);
    if (how == 4) ascendc_assert(how < 4, "how is %d\\n", how);
    if (how == 5) exit(3);
    if (how == 6) sleep(1000);
}
struct Plan { uint32_t count; float scale; };
__global__ __vector__ void scale(GM_ADDR x, GM_ADDR z, GM_ADDR tiling) {
    auto* plan = (__gm__ Plan*)tiling;
    for (uint32_t i = 0; i < plan->count; i++) ((float*)z)[i] = ((float*)x)[i] * plan->scale;
}
__global__ __vector__ void count_only(GM_ADDR x, GM_ADDR tiling) {
    printf("%u %.1f\\n", ((Plan*)tiling)->count, half(2.5));
}
__global__ __aicore__ void pass_round(__gm__ int32_t* z) {
    GlobalTensor<int32_t> out;
    out.SetGlobalBuffer(z);
    LocalTensor<int32_t> t(TPosition::VECCALC, 0, 16);
    int before = z[0];
    Duplicate(t, int32_t(GetBlockIdx() + 10), 16);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out[GetBlockIdx() * 16], t, 16);
    SyncAll();
    printf("%d ", z[(GetBlockIdx() + 1) % GetBlockNum() * 16]);
}
"""


class Plan(asc.Struct):
    count = asc.Field(asc.uint32)
    scale = asc.Field(asc.float32)


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


def programs():
    return [child for child in psutil.Process().children() if child.name() == "program"]


@pytest.mark.parametrize(
    ("how", "line", "words"),
    [
        (0, 10, "segmentation fault"),
        (1, 11, "aborts"),
        (2, 12, "seems endless"),
        (3, 4, "endless recursion"),
        (4, 14, "an assertion fails: how < 4"),
        (5, None, "has ended with status 3"),
    ],
)
def test_a_crash_is_an_error_on_its_line_in_any_mode(module, how, line, words):
    z = np.zeros(8, np.float32)
    with pytest.raises(npulab.KernelError, match=words) as caught, npulab.simulate(strict=False):
        module.trouble[2](z, how)
    assert caught.value.kind == "crash"
    assert line in (None, caught.value.line)
    assert not z.any() and not programs()
    module.trouble[1](z, -1)
    assert z[:2].tolist() == [1, 2]


def test_ctrl_c_leaves_nothing_behind(module):
    z = np.zeros(8, np.float32)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        module.trouble[1](z, 6)
    assert not z.any() and not programs()


def test_plain_pointers_read_and_write_gm_over_many_pages(module):
    x = np.arange(1, 400_001, dtype=np.float32)
    z = np.zeros_like(x)
    module.scale[1](x, z, Plan(count=x.size, scale=0.5))
    assert np.array_equal(z, x / 2)


def test_a_plain_pointer_far_past_an_array_names_it(module):
    x, z = np.ones(8, np.float32), np.zeros(100_000, np.float32)
    with pytest.raises(npulab.KernelError, match="plain pointer reaches byte 65,536 of x"):
        module.scale[1](x, z, Plan(count=z.size, scale=1))


def test_a_plain_pointer_sees_what_other_cores_stored_before_a_barrier(module, capsys):
    module.pass_round[4](np.zeros(64, np.int32))
    assert sorted(capsys.readouterr().out.split()) == ["10", "11", "12", "13"]


def test_in_a_check_a_pointer_reads_tiling_data_but_no_input(module, capsys):
    session = HidingSession(npulab.DEVICES["910B1"])
    with session:
        x, plan = session.place(np.ones(64, np.float32)), Plan(count=64, scale=1)
        module.count_only[1](x, plan)
        with pytest.raises(npulab.KernelError, match="plain pointer reach the values of x"):
            module.scale[1](x, np.zeros(64, np.float32), plan)
    assert capsys.readouterr().out == "64 2.5\n"


def test_wrong_arguments_are_named(module):
    z = np.zeros(8, np.float32)
    for arguments, words in [
        ((z,), r"trouble\(z, how\) takes 2 arguments, not 1"),
        ((z.astype(np.float16), 9), "z points to float, but is float16"),
        ((z, 0.5), "how is int32_t, but gets a float"),
        ((z, 2**31), "cannot hold 2,147,483,648"),
        (([1.0], 9), "z is a list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            module.trouble[1](*arguments)
    assert not programs()
