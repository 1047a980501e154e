"""What a launch promises the host: no damage, no state left behind, and its own lines."""

import gc
import io
import pdb
import signal
import threading
import traceback

import numpy as np
import pytest
from ops.kit import (
    JOINED,
    drain,
    f32,
    gm,
    increment,
    kinds,
    launch,
    line_of,
    load,
    ones,
    refused,
    store,
    ub,
)

import npulab
from npulab import asc


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(
    ("trouble", "raised"),
    [
        (lambda: asc.wait_flag(asc.HardEvent.V_S), npulab.KernelError),
        (lambda: [][0], IndexError),
        (interrupt, KeyboardInterrupt),
    ],
)
def test_a_failed_launch_leaves_nothing_behind(waits, trouble, raised):
    def kernel(z):
        increment(z, z, 4)
        asc.set_atomic_add(f32)
        asc.set_mask_count()
        if waits:
            asc.sync_all()
        if asc.get_block_idx() == 2:
            trouble()
        while waits:
            asc.sync_all()

    fresh, z, threads = increment[4](ones(), ones(), 4), ones(), threading.active_count()
    with npulab.simulate() as run:
        with pytest.raises(raised):
            asc.jit(**JOINED)(kernel)[4](z)
        assert (z == 1).all()
        assert (threading.active_count(), gc.isenabled()) == (threads, True)
        increment[4](ones(), z, 4)
    assert (z == 2).all()
    assert (run.cycles, run.findings, len(run.launches)) == (fresh.cycles, [], 1)


def test_no_thread_starts_unless_a_core_waits():
    seen = set()
    launch(lambda _: seen.add(threading.current_thread()), ones(), cores=48)
    assert seen == {threading.current_thread()}


@pytest.mark.parametrize("offset", [-16, -1, 9, 13, 16, 10**9])
@pytest.mark.parametrize("atomic", [False, True])
def test_no_mode_touches_the_host_outside_an_array(offset, atomic):
    def kernel(z):
        tile = ub(f32, 0, 64)
        asc.duplicate(tile, 7, 64)
        drain()
        if atomic:
            asc.set_atomic_add(f32)
        asc.data_copy(gm(z + offset), tile, asc.DataCopyParams(3, 1, 0, 1))
        gm(z).set_value(offset, 7)
        asc.data_copy(tile, gm(z + offset), 64)
        assert 3 not in [tile.get_value(n) for n in range(64)]

    host = np.full(128, 3, np.float32)
    host[32:45] = 0
    assert "out-of-bounds" in kinds(launch(kernel, host[32:45], strict=False))
    assert (np.delete(host, range(32, 45)) == 3).all()


def test_empty_arrays_launch_and_refuse_any_access():
    assert not increment[2](ones(0), ones(0), 0).findings
    refused("out-of-bounds", increment.__wrapped__, ones(0), ones(), 1)


def test_aliased_arguments_are_the_same_bytes():
    data = ones(24)
    increment[2](data, data, 12)
    assert (data == 2).all()

    def shifted(x, _, z):
        increment(x, z, 8)

    refused("core-overlap", shifted, data, data[2:2], data[8:], cores=2)
    assert (data == 2).all()


def last_frame(error):
    return traceback.extract_tb(error.__traceback__)[-1]


@pytest.mark.parametrize("cores", [1, 3])
def test_a_traceback_ends_on_the_learners_line(cores):
    def at_once(z):
        asc.sync_all()
        asc.data_copy(ub(f32, 0, 8), gm(z), 5)

    def after_the_kernel(z):
        tile = ub(f32, 0, 8)
        asc.duplicate(tile, 1, 8)
        drain()
        asc.data_copy(gm(z), tile, 8 if asc.get_block_idx() == 0 else 0)
        asc.data_copy(ub(f32, 32, 8), gm(z), 8)  # reads back

    for kernel, text in ((at_once, "data_copy"), (after_the_kernel, "reads back")):
        with pytest.raises(npulab.KernelError) as caught:
            launch(kernel, ones(), cores=cores, options=JOINED)
        assert last_frame(caught.value).lineno == caught.value.line == line_of(kernel, text)


def test_pdb_steps_through_a_kernel():
    script, shown = io.StringIO("next\nnext\np count * 2, tile\ncontinue\n"), io.StringIO()

    def kernel(x, count):
        pdb.Pdb(stdin=script, stdout=shown, nosigint=True, readrc=False).set_trace()
        tile = load(x, count)
        drain()
        store(x, tile, count)

    launch(kernel, ones(), 8)
    assert "(16, <LocalTensor of float32" in shown.getvalue()
