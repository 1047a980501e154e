"""Endless loops are stopped, and a finished core lets go of its memories."""

import gc
import time
import tracemalloc

import numpy as np
import pytest
from ops.kit import JOINED, drain, f32, gm, launch, line_of, ones, refused

import npulab
from npulab import asc
from npulab.runtime import watchdog


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("step", [drain, asc.sync_all])
def test_an_endless_loop_stops_at_the_record_limit(strict, step):
    def endless(z):
        gm(z).set_value(16 * asc.get_block_idx(), 5)
        while True:
            step()

    z = ones(32)
    error = refused(
        "record-limit", endless, z, cores=2, options=JOINED, max_records=100, strict=strict
    )
    assert "max_records=" in error.message
    assert (z == 1).all()


def test_the_record_limit_is_two_million_a_core_and_can_be_raised():
    def busy(_):
        for _ in range(150):
            drain()

    assert npulab.simulate().max_records == 2_000_000
    refused("record-limit", busy, ones(), max_records=100)
    assert launch(busy, ones(), cores=4, max_records=200).cycles > 0


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_S", 0.01)
    monkeypatch.setattr(watchdog, "SPIN_S", 0.04)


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
    assert launch(lambda z: time.sleep(0.2), np.zeros(8, np.float32)).findings == []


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
    launch(kernel, np.zeros(8, np.float32), cores=60)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 60 * 40_000  # UB and its taint are 393,216 B a core


def test_a_long_loop_keeps_little_for_each_record_and_each_knows_its_place():
    def kernel(x):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(queue, 2, 32)
        for _ in range(500):
            tile = queue.alloc_tensor(f32)
            asc.data_copy(tile, gm(x), 8)
            queue.enque(tile)
            queue.free_tensor(queue.deque(f32))

    launch(kernel, np.zeros(8, np.float32))
    tracemalloc.start()
    run = launch(kernel, np.zeros(8, np.float32))
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    records = run.launches[0].cores[0].records
    assert kept_bytes < 220 * len(records)
    assert [record.index for record in records] == list(range(len(records)))
