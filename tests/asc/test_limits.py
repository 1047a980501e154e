"""Limits hold: loops are stopped, finished cores let go, and timing_only is right or refuses."""

import gc
import time
import tracemalloc

import numpy as np
import pytest
from checks.kit import JOINED, f32, gm, launch, line_of, ub

import npulab
from npulab import asc
from npulab.machine import banks
from npulab.runtime import watchdog


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_S", 0.01)
    monkeypatch.setattr(watchdog, "SPIN_S", 0.1)


def idles(z):
    gm(z).set_value(0, 5)
    while True:
        pass


def counts(z):
    i = asc.get_block_num()
    while i > 0:
        i = i + 0


def idles_after_a_barrier(z):
    asc.sync_all()
    while asc.get_block_idx() == 1:
        pass


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("kernel", [idles, counts, idles_after_a_barrier])
def test_a_loop_that_issues_nothing_is_stopped_on_its_line(impatient, kernel, strict):
    z = np.zeros(8, np.float32)
    with pytest.raises(npulab.KernelError, match="no instruction") as error:
        launch(kernel, z, cores=2, options=JOINED, strict=strict)
    assert error.value.kind == "record-limit" and not z.any()
    assert error.value.line - line_of(kernel, "while") in (0, 1)


def test_a_pause_as_in_a_debugger_is_no_endless_loop(impatient):
    assert launch(lambda z: time.sleep(0.4), np.zeros(8, np.float32)).findings == []


def test_a_finished_core_keeps_only_its_trace():
    def kernel(z):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(queue, 1, 64)
        tile = queue.alloc_tensor(f32)
        asc.duplicate(tile, 1, 16)
        asc.adds(tile, tile, 1, 16)
        queue.free_tensor(tile)

    gc.collect()
    tracemalloc.start()
    launch(kernel, np.zeros(8, np.float32), cores=200)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 200 * 20_000  # UB and its taint are 393,216 B a core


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


def test_an_array_of_no_dimensions_is_a_count_or_is_named():
    def annotated(z, n: int):
        gm(z).set_value(0, n // 2)

    def bare(z, n):
        gm(z).set_value(0, n // 2)

    z = np.zeros(8, np.float32)
    launch(annotated, z, np.array(64))
    assert z[0] == 32
    with pytest.raises(TypeError, match=r"n was passed as an array.*int\(n\)"):
        launch(bare, z, np.array(64))


@pytest.mark.parametrize("integer", [np.int32, np.int64])
def test_banks_above_128_kib_conflict_whatever_the_hosts_integer(integer):
    def blocks(first):
        return np.arange(first, first + 8, dtype=integer)[None]

    high = 128 * 1024 // 32
    assert banks.access_cycles([blocks(high)], blocks(high + 4), 0.75).tolist() == [1.75]
