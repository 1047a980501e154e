"""timing_only gives the same cycles, or refuses."""

import numpy as np
import pytest
from ops.kit import f32, gm, increment, launch, ones, ub

import npulab
from npulab import asc


def test_timing_only_gives_the_same_cycles_and_leaves_the_arrays():
    z = ones(4096)
    quick = launch(increment.__wrapped__, ones(4096), z, 512, cores=8, timing_only=True)
    assert (z == 1).all()
    assert quick.cycles == increment[8](ones(4096), z, 512).cycles


def loaded(x):
    tile = ub(asc.int32, 0, 8)
    asc.data_copy(tile, gm(x), 8)
    return tile


def overwritten(x):
    ub(asc.int32, 0, 8).set_value(0, 1)
    return loaded(x)


def stored(x):
    gm(x).set_value(0, 7)
    return gm(x)


def set_by_hand(x):
    tile = ub(asc.int32, 0, 8)
    tile.set_value(0, 500)
    return tile


def looping_by(source):
    def kernel(x):
        for _ in range(1 + source(x).get_value(0) * 2):
            asc.duplicate(ub(f32, 256, 8), 0, 8)

    return kernel


@pytest.mark.parametrize("source", [loaded, overwritten, stored])
def test_timing_only_refuses_a_path_that_depends_on_skipped_data(source):
    with pytest.raises(RuntimeError, match="without timing_only"):
        launch(looping_by(source), np.full(8, 500, np.int32), timing_only=True)


@pytest.mark.parametrize("source", [gm, set_by_hand])
def test_timing_only_follows_values_that_it_has(source):
    x = np.full(8, 50, np.int32)
    full, quick = (launch(looping_by(source), x, timing_only=only) for only in (False, True))
    assert quick.cycles == full.cycles


def test_timing_only_knows_what_an_earlier_launch_skipped():
    x = np.full(8, 5, np.int32)
    with npulab.simulate(timing_only=True), pytest.raises(RuntimeError, match="timing_only"):
        asc.jit(stored)[1](x)
        asc.jit(looping_by(gm))[1](x[:4])


def test_a_skipped_value_costs_the_same_as_an_operand():
    def kernel(x):
        value = (asc.get_block_num() - loaded(x).get_value(0)).cast(f32)
        tile = ub(f32, 256, 8)
        tile.set_value(0, -value)
        asc.duplicate(tile, 2.0 / tile.get_value(0), 8)

    x = np.full(8, 50, np.int32)
    assert launch(kernel, x, timing_only=True).cycles == launch(kernel, x).cycles
