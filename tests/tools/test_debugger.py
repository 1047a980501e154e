"""The debugger: from a wrong element to its line in both languages, and stepping with values."""

import numpy as np
import pytest

import npulab
from npulab import asc, ascendc
from npulab.course.report import CheckFailed
from npulab.course.testing import load_answer
from npulab.tools.debugging import debugger

ALL, UB = asc.PipeID.PIPE_ALL, asc.TPosition.VECCALC
X = np.random.default_rng(0).uniform(1, 2, (4, 100)).astype(np.float32)
WANTED = X / np.sqrt((X.astype(np.float64) ** 2).mean(axis=1, keepdims=True))
RMS_NORM = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void rms_norm(__gm__ float* x, __gm__ float* z, int n) {
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x + GetBlockIdx() * n);
    zGm.SetGlobalBuffer(z + GetBlockIdx() * n);
    LocalTensor<float> row(TPosition::VECCALC, 0, 128);
    LocalTensor<float> work(TPosition::VECCALC, 1024, 256);
    DataCopyExtParams whole{1, uint32_t(n * 4), 0, 0, 0};
    DataCopyPad(row, xGm, whole, {true, 0, 4, 0});
    PipeBarrier<PIPE_ALL>();
    Mul(work, row, row, n);
    ReduceSum(work[128], work, work[136], GetBlockIdx() == 2 ? 64 : n);
    Muls(work[128], work[128], 1.0f / n, 1);
    Sqrt(work[128], work[128], 1);
    Muls(row, row, 1 / work.GetValue(128), n);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(zGm, row, whole);
}"""


@asc.jit
def rms_norm(x: asc.GlobalAddress, z: asc.GlobalAddress, n: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * n)
    z_gm.set_global_buffer(z + asc.get_block_idx() * n)
    row = asc.LocalTensor(x.dtype, UB, 0, 128)
    work = asc.LocalTensor(x.dtype, UB, 1024, 256)
    whole = asc.DataCopyExtParams(1, n * 4)
    asc.data_copy_pad(row, x_gm, whole, asc.DataCopyPadExtParams(x.dtype, True, 0, 4, 0))
    asc.pipe_barrier(ALL)
    asc.mul(work, row, row, n)
    asc.reduce_sum(work[128:], work, work[136:], 64 if asc.get_block_idx() == 2 else n)
    asc.muls(work[128:], work[128:], 1.0 / n.cast(asc.float32), 1)
    asc.sqrt(work[128:], work[128:], 1)
    asc.muls(row, row, 1.0 / work.get_value(128), n)
    asc.pipe_barrier(ALL)
    asc.data_copy_pad(z_gm, row, whole)


@pytest.fixture(scope="module", params=["Python", "C++"])
def found(request):
    kernel = rms_norm if request.param == "Python" else ascendc.compile(RMS_NORM).rms_norm
    z = np.zeros_like(X)
    found = npulab.debug(kernel[4], X, z, 100, expected=WANTED)
    assert not z.any()
    return found


def test_a_wrong_element_leads_to_the_planted_line(found):
    assert found.wrong.all(axis=1).tolist() == [False, False, True, False]
    assert "100 of 400 elements are wrong" in found.where().plain()
    history = found.origin(2, 7).plain().replace("\xa0", " ")
    planted = history.lower().replace("_", "").partition("reducesum(")[2].partition("muls(")[0]
    assert "work[0:64], 64 values" in planted and f"{(X[2, :64] ** 2).sum():.7g}"[:5] in planted
    assert f"z[207] = {found.result[2, 7]!s}" in history and "x[200:264]" in history
    assert "100 values" in found.origin(1, 7).plain()


def test_a_step_marks_padding_and_what_was_never_written(found):
    load = found.step(0, core=1).plain()
    assert f"float32: {X[1, 0]!s} {X[1, 1]!s}" in load
    assert "before: ? (never written)" in load and load.count("0 (padding)") == 4
    assert f"after: {X[1, 50] ** 2!s}" in found.step(1, core=1, element=50).plain()


def test_the_stepper_goes_both_ways_and_runs_again_when_it_must(found, monkeypatch):
    monkeypatch.setattr(debugger, "KEPT_BYTES", 1)
    stepper = found.stepper(core=3)
    back, forth = stepper.panel.children[:2]
    for button, words in [(forth, "1 of 7: mul"), (back, "0 of 7"), (back, "7 of 7: datacopy")]:
        button.click()
        assert f"step {words}" in stepper.output.value.lower().replace(
            "_", ""
        )  # in either language


def test_masked_lanes_are_marked_and_a_history_crosses_launches():
    @asc.jit
    def every_other(x: asc.GlobalAddress, z: asc.GlobalAddress):
        x_gm, z_gm, t = asc.GlobalTensor(), asc.GlobalTensor(), asc.LocalTensor(x.dtype, UB, 0, 8)
        x_gm.set_global_buffer(x)
        z_gm.set_global_buffer(z)
        asc.data_copy(t, x_gm, 8)
        asc.pipe_barrier(ALL)
        asc.adds(t, t, 10.0, [0b101, 0], 1, asc.UnaryRepeatParams())
        asc.reset_mask()
        asc.pipe_barrier(ALL)
        asc.data_copy(z_gm, t, 8)

    def twice(x):
        y, z = np.empty_like(x), np.empty(16, x.dtype)
        every_other[1](x, y)
        every_other[1](y, z)
        return z

    found = npulab.debug(twice, np.arange(8, dtype=np.float32), expected=np.zeros(16))
    assert "after: 10 1 (masked) 12" in found.step(1).plain()
    assert found.origin(2).plain().count("asc.adds") == 2
    assert "asc.adds" not in found.origin(1).plain()
    assert "No core stores it" in found.origin(9).plain()
    assert "no core stores 8" in found.where().plain()


def test_a_failed_check_offers_the_debugger_which_takes_its_case():
    answer = load_answer("01.1", ("asc.mul(z_tile, z_tile,", "asc.add(z_tile, z_tile,"))
    with pytest.raises(CheckFailed, match=r'npulab.debug\("01.1", squared_error\)'):
        npulab.check("01.1", answer)
    assert "asc.add(z_tile, z_tile, z_tile, tile)" in npulab.debug("01.1", answer).plain()


@asc.jit
def copy_but_first(x: asc.GlobalAddress, z: asc.GlobalAddress):
    """Core 0 is idle, and core n copies element n."""
    x_gm, z_gm, n = asc.GlobalTensor(), asc.GlobalTensor(), asc.get_block_idx()
    x_gm.set_global_buffer(x + n)
    z_gm.set_global_buffer(z + n)
    t, one = asc.LocalTensor(x.dtype, UB, 0, 16), asc.DataCopyExtParams(1, x.dtype.sizeof())
    if n > 0:
        asc.data_copy_pad(t, x_gm, one, asc.DataCopyPadExtParams(x.dtype))
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(z_gm, t, one)


@pytest.mark.parametrize(
    ("value", "wanted", "words"),
    [
        (np.float32(14301.6), 14302.3151, "is 14301.6, and should be 14302.315"),
        (np.float32(1_000_001), 1e6, "is 1000001, and should be 1000000"),
        (np.float32(1), 1 + 1e-10, "is 1, and should be 1.0000000001"),
        (np.float16(65504), np.inf, "is 65504, and should be inf"),
        (np.int32(2**30 + 1), 2**30, "is 1073741825, and should be 1073741824"),
    ],
)
def test_a_value_has_the_digits_that_tell_it_apart(value, wanted, words):
    x = np.full(2, value)
    found = npulab.debug(copy_but_first[2], x, np.zeros_like(x), expected=[0, wanted])
    assert words in found.origin(1).plain()
    assert f": {words.split()[1][:-1]}" in found.step().plain()


def test_a_core_goes_by_its_own_number_and_where_asks_for_the_expected_result():
    x = np.array([10, 11, 12], np.float32)
    found = npulab.debug(copy_but_first[3], x, np.zeros_like(x))
    assert "float32: 11" in found.step(core=1).plain() == found.step().plain()
    assert "float32: 12" in found.step(core=2).plain()
    with pytest.raises(ValueError, match="no core 0 with steps"):
        found.step(core=0)
    with pytest.raises(ValueError, match="expected="):
        found.where()


def test_the_debugger_names_a_helper_s_buffers_as_the_learner_does():
    shown = npulab.debug("16.2", load_answer("16.2", starter=True)).plain()
    assert all(name in shown for name in ("wide[", "other[", "work[", "load_wide(wide, x_queue"))
    assert "room" not in shown and "helpers.py" not in shown


def test_the_starter_of_15_2_gets_a_lead_that_blames_no_host_code(capsys):
    starter = load_answer("15.2", starter=True)
    npulab.try_out("15.2", starter)
    report = capsys.readouterr().out
    assert "no core stores" in report and "host code" not in report.lower()
    assert "no core stores 8" in npulab.debug("15.2", starter).plain()


def test_where_the_host_must_refuse_an_input_the_debugger_says_so():
    answer = load_answer("15.1", ("return ge::GRAPH_FAILED", "{}"))
    with pytest.raises(CheckFailed, match=r"npulab.debug"):
        npulab.check("15.1", answer)
    assert "must raise `OperatorError`" in npulab.debug("15.1", answer).plain()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda z: z[:16], "has shape"),
        (lambda z: (z, z), "there are 2 outputs, but 1 expected"),
        (lambda z: z.nothing, "AttributeError"),
    ],
)
def test_a_fault_that_lies_in_no_element_still_gets_a_lead(spoil, words):
    right = load_answer("01.1")
    shown = npulab.debug("01.1", lambda *args: spoil(right(*args))).plain()
    assert words in shown and "elements are wrong" not in shown
