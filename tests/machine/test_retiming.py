"""A trace can be timed again with any constant that its instructions have not priced in."""

from dataclasses import replace

import numpy as np
import pytest
from ops.kit import f32, gm, launch

from npulab import Device, asc
from npulab.machine.device import PRICED_AT_ISSUE
from npulab.machine.l2 import L2
from npulab.machine.scheduler import schedule

TIMES = [name for name in vars(Device()) if "cycle" in name or name.endswith(("_us", "_per_s"))]


def kernel(x):
    tile = asc.LocalTensorAuto(f32, 512)
    asc.data_copy(tile, gm(x), 512)
    asc.exp(tile, tile, 512)
    asc.whole_reduce_sum(tile, tile, 64, 8, 1, 1, 8)
    asc.data_copy(gm(x), tile, 512)


def fresh_and_again(name):
    device = replace(Device(), **{name: 2 * getattr(Device(), name)})
    fresh = launch(kernel, np.ones(512, np.float32), device=device)
    (trace,) = launch(kernel, np.ones(512, np.float32)).launches
    trace.device = device
    schedule(trace, L2(device))
    return fresh.cycles, trace.cycles


@pytest.mark.parametrize("name", [name for name in TIMES if name not in PRICED_AT_ISSUE])
def test_timing_again_equals_a_fresh_run(name):
    fresh, again = fresh_and_again(name)
    assert fresh == again


@pytest.mark.parametrize(
    ("name", "change"), [("slow_lanes_per_cycle", -8), ("reduce_cycles_per_repeat", 56)]
)
def test_the_device_sets_the_pace_of_an_instruction(name, change):
    fresh, again = fresh_and_again(name)
    assert fresh - again == change
