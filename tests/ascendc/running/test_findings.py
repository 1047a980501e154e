"""Each kind of finding from C++: its line, its words, and a clean twin."""

import re
from pathlib import Path

import numpy as np
import pytest

import npulab
from npulab import ascendc

FILE = Path(__file__).with_name("faults.asc")
MARKED = {
    mark[1]: number
    for number, line in enumerate(FILE.read_text("utf-8").split("\n"), 1)
    if (mark := re.search(r"// <- (\w+)", line))
}


@pytest.fixture(scope="module")
def faults():
    return ascendc.compile(FILE)


def findings_of(kernel, bad):
    x, z = np.ones(1000, np.float16), np.zeros(1000, np.float16)
    try:
        with npulab.simulate(max_records=5000) as run:
            kernel[2](x, z, bad)
    except npulab.KernelError as error:
        assert not z.any()
        return [error.finding]
    return run.findings


@pytest.mark.parametrize("name", MARKED)
def test_a_fault_is_found_on_its_line_and_its_twin_is_clean(faults, name):
    (finding,) = findings_of(faults.kernels[name], True)
    assert (finding.kind, finding.line) == (name.replace("_", "-"), MARKED[name])
    assert finding.message.startswith(f"faults.asc:{MARKED[name]} in {name},")
    assert findings_of(faults.kernels[name], False) == []


def test_findings_use_the_programs_own_words(faults):
    assert "inQueueX[1] needs" in findings_of(faults.capacity, True)[0].message
    assert "use DataCopyPad." in findings_of(faults.misaligned, True)[0].message
    assert "SetAtomicNone()" in findings_of(faults.leftover_state, True)[0].message


def test_no_finding_has_a_name_of_pythons(faults):
    for name in MARKED:
        message = findings_of(faults.kernels[name], True)[0].message
        assert set(re.findall(r"\b[a-z]+_[a-z_]+", message)) <= {*MARKED, "max_records", "uint16_t"}


def test_a_finding_in_a_helper_names_the_call_that_led_there():
    module = ascendc.compile("""#include "kernel_operator.h"
        template <class T> struct Loader {
            __aicore__ inline void CopyIn(__gm__ T* x, int count) {
                AscendC::GlobalTensor<T> from;
                from.SetGlobalBuffer(x);
                DataCopy(AscendC::LocalTensor<T>(count * 32), from, count);
            }
        };
        __global__ __aicore__ void kernel(__gm__ float* x) {
            Loader<float>().CopyIn(x, 8);
            Loader<float>().CopyIn(x, 9);
        }""")
    with pytest.raises(npulab.KernelError) as caught:
        module.kernel[1](np.zeros(64, np.float32))
    site = caught.value.finding.site
    assert (site.line, site.function) == (6, "Loader::CopyIn")
    assert [(each.line, each.function) for each in site.callers] == [(11, "kernel")]
    assert "CopyIn(x, 9);" in caught.value.message


def test_the_rules_of_hidden_state_hold_in_cpp_too():
    module = ascendc.compile("""#include "kernel_operator.h"
        using namespace AscendC;
        __global__ __mix__(0, 1) void publish(__gm__ int32_t* x, bool bad) {
            GlobalTensor<int32_t> board;
            board.SetGlobalBuffer(x);
            for (int turn = 0; turn < 2; turn++) {
                if (GetBlockIdx() == 0 && bad) board.SetValue(0, turn);
                if (GetBlockIdx() == 0 && !bad) WriteGmByPassDCache<int32_t>(x, turn);
                SyncAll();
                if (GetBlockIdx() == 1) ReadGmByPassDCache<int32_t>(x);
                SyncAll();
            }
        }
        __global__ __aicore__ void barrier() {
            KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
            SyncAll();
        }""")
    assert not module.publish[2](np.zeros(16, np.int32), False).findings
    with pytest.raises(npulab.KernelError, match="Call DataCacheCleanAndInvalid"):
        module.publish[2](np.zeros(16, np.int32), True)
    with pytest.raises(npulab.KernelError, match="portability"):
        module.barrier[2]()
