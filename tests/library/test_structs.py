"""Tiling data, on the host and in a kernel."""

import numpy as np
import pytest
from ops.kit import f32, i32, launch

from npulab import asc


class Split(asc.Struct):
    tile = asc.Field(dtype=asc.uint16, default=64)


class Tiling(asc.Struct):
    length = asc.Field(dtype=i32)
    scale = asc.Field(dtype=f32, default=0.1)
    split = asc.StructField(Split)


def test_each_core_gets_its_own_run_time_copy_of_a_struct():
    seen, tiling = [], Tiling(length=-7)

    def kernel(t):
        seen.append((t.length / 2, t.scale, t.split.tile * 1024))
        t.length, t.split.tile = 0, 1

    launch(kernel, tiling, cores=2)
    assert seen == [(-3, float(np.float32(0.1)), 0)] * 2
    assert tiling == Tiling(length=-7, split=Split(tile=64))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "needs a value for its field 'length'"),
        ({"length": 2**31}, "Tiling.length is int32"),
        ({"length": 1.5}, "Tiling.length is int32"),
        ({"length": 1, "lenght": 1}, "no field 'lenght'"),
        ({"length": 1, "split": 3}, "Tiling.split is a Split"),
    ],
)
def test_a_struct_refuses_what_it_cannot_hold(values, cause):
    with pytest.raises((TypeError, ValueError, AttributeError), match=cause):
        Tiling(**values)
