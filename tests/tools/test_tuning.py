"""The tuner, against a full search."""

from itertools import product

import numpy as np
import pytest
from tools.manual import NO_TAIL, documented

import npulab
from npulab import asc


@asc.jit
def adam_kernel(w, g, m, v, n: int, tile: int):
    """Whole tiles only, so a tile that does not divide n gives a wrong result."""
    on_chip = [
        asc.LocalTensor(w.dtype, asc.TPosition.VECCALC, i * tile * 4, tile) for i in range(4)
    ]
    in_gm = [asc.GlobalTensor() for _ in range(4)]
    for tensor, address in zip(in_gm, (w, g, m, v), strict=True):
        tensor.set_global_buffer(address)
    weight, gradient, mean, square = on_chip
    for at in range(asc.get_block_idx() * tile, n // tile * tile, asc.get_block_num() * tile):
        for local, tensor in zip(on_chip, in_gm, strict=True):
            asc.data_copy(local, tensor[at:], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(mean, mean, 0.9, tile)
        asc.axpy(mean, gradient, 0.1, tile)
        asc.mul(gradient, gradient, gradient, tile)
        asc.muls(square, square, 0.999, tile)
        asc.axpy(square, gradient, 0.001, tile)
        asc.sqrt(gradient, square, tile)
        asc.adds(gradient, gradient, 1e-8, tile)
        asc.div(gradient, mean, gradient, tile)
        asc.axpy(weight, gradient, -0.01, tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for i in (0, 2, 3):
            asc.data_copy(in_gm[i][at:], on_chip[i], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def adam(w, g, m, v, tile, cores):
    adam_kernel[cores](w, g, m, v, w.size, tile)
    return w, m, v


STATE = tuple(np.random.default_rng(0).uniform(0.1, 1, (4, 32768)).astype(np.float32))
CHOICES = {"tile": [1024, 2048, 3072, 4096, 8192, 16384], "cores": [1, 2, 4, 8, 16, 32]}


def adam_in_numpy(w, g, m, v):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    return w - 0.01 * m / (np.sqrt(v) + 1e-8), m, v


@pytest.fixture(scope="module")
def tuning():
    return npulab.tune(adam, STATE, CHOICES, expected=adam_in_numpy(*STATE))


def test_the_tuner_finds_the_best_adam_step_as_a_full_search_does(tuning):
    cycles = {}
    for tile, cores in product((1024, 2048, 4096, 8192), CHOICES["cores"]):
        with npulab.simulate() as run:
            adam(*(array.copy() for array in STATE), tile, cores)
        cycles[tile, cores] = run.cycles
    assert tuple(tuning.best.values()) == min(cycles, key=cycles.get)
    assert tuning.run.cycles == min(cycles.values())

    short = npulab.tune(adam, STATE, CHOICES, expected=adam_in_numpy(*STATE), max_runs=27)
    assert len(short.kept) + len(short.dropped) == 27
    assert short.best == tuning.best


def test_the_tuner_says_why_it_drops_a_setting(tuning):
    reasons = {(each.setting["tile"], each.kind) for each in tuning.dropped}
    assert reasons == {(3072, "wrong"), (16384, "capacity")}
    assert "6 dropped (wrong), such as tile = 3072, cores = 1: `result 1[30720]`" in str(tuning)
    assert len(tuning.table().plain().splitlines()) == 1 + 24
    assert "<img" in tuning.html() or "<svg" in tuning.html()


def test_a_result_left_in_memory_by_an_earlier_setting_is_not_taken_for_right():
    double, x = documented(NO_TAIL)["double"], np.ones(4096, np.float32)
    tuning = npulab.tune(double, (x,), {"tile": [1024, 3072]}, expected=2 * x)
    assert [each.setting for each in tuning.dropped] == [{"tile": 3072}]


@pytest.mark.parametrize(
    ("args", "choices", "cause"),
    [
        (STATE, {"tile": [16384], "cores": [1]}, "(?s)none of the 1 .*capacity"),
        (STATE, {"tyle": [1024]}, "unexpected keyword argument 'tyle'"),
        (STATE, {"tile": 1024}, "needs a list of values"),
        (STATE, {"tile": []}, "a value for each choice"),
        (STATE[0], CHOICES, "args must be a tuple"),
    ],
)
def test_the_tuner_names_a_bad_argument(args, choices, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        npulab.tune(adam, args, choices, expected=None)
