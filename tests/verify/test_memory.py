"""Large arrays do not wake Python's collector, so a finished check must free them without it."""

import gc
import tracemalloc

import numpy as np
import pytest

from npulab import asc, ascendc
from npulab.machine.device import get_device
from npulab.verify.cases import Case, Output
from npulab.verify.mirrors import HidingSession
from npulab.verify.trial import run_case

SOURCE = """#include "kernel_operator.h"
__global__ __vector__ void first(__gm__ float* x, __gm__ float* z) { AscendC::TPipe p; *z = *x; }
"""


@asc.jit
def first(x, z):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    z_gm.set_value(0, x_gm.get_value(0))


@pytest.mark.parametrize("language", ["Python", "C++"])
def test_a_trial_keeps_no_copy_of_its_arrays(language):
    kernel = first if language == "Python" else ascendc.compile(SOURCE).first
    x = np.ones(1 << 21, np.float32)
    case = Case("", (x, Output(1, np.float32)), x[:1])
    gc.disable()
    tracemalloc.start()
    try:
        trial = run_case(kernel[1], case, HidingSession(get_device("910B1")))
        kept_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert trial.wrong is None and kept_bytes < x.nbytes / 2
