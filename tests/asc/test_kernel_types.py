"""Which cores a kernel gets when it does not say."""

import numpy as np
from ops.kit import f32, launch, store, ub

from npulab import asc

A1, B1 = 0.25, np.float32(2)


def core_kinds(run):
    return [core.kind for core in run.launches[0].cores]


def test_a_constant_named_like_a_position_is_only_a_constant():
    def polynomial(z):
        tile = ub(f32, 0)
        asc.duplicate(tile, A1 + B1, 8)
        store(z, tile, 8)

    def on_the_cube():
        asc.LocalTensor(f32, asc.TPosition.A1, 0, int(32 * A1))

    z = np.zeros(8, np.float32)
    assert core_kinds(launch(polynomial, z)) == ["vector"] and (z == 2.25).all()
    assert core_kinds(launch(on_the_cube)) == ["cube"]


def test_a_guard_round_vector_work_makes_a_launch_mixed_only_with_cube_work():
    def guarded():
        if asc.ascend_is_aiv():
            asc.duplicate(ub(f32, 0), 1, 8)

    def with_cube_work():
        guarded()
        if not asc.ascend_is_aiv():
            asc.LocalTensor(f32, asc.TPosition.A1, 0, 8)

    assert core_kinds(launch(guarded, cores=48)) == ["vector"] * 48
    assert sorted(core_kinds(launch(with_cube_work))) == ["cube", "vector", "vector"]
