"""Flags and barriers between the pipes of one core."""

import numpy as np
import pytest
from ops.kit import (
    PIPE,
    E,
    both,
    f16,
    f32,
    floats,
    full,
    gm,
    kinds,
    launch,
    load,
    order,
    says,
    store,
    ub,
)

import npulab
from npulab import asc

TILE, TILES = 256, 8


def add(x, y, z, dropped: asc.ConstExpr):
    def call(function, event, event_id, place):
        if (function.__name__, event.name, place) not in dropped:
            function(event, event_id)

    offset = asc.get_block_idx() * TILE * TILES
    a, b, c = (ub(f16, n * 4 * TILE, 2 * TILE) for n in range(3))
    for slot in range(2):
        call(asc.set_flag, E.V_MTE2, slot, "before")
        call(asc.set_flag, E.MTE3_V, slot, "before")
    for i in range(TILES):
        slot, start, at = i % 2, offset + i * TILE, i % 2 * TILE
        call(asc.wait_flag, E.V_MTE2, slot, "loop")
        asc.data_copy(a[at:], gm(x + start), TILE)
        asc.data_copy(b[at:], gm(y + start), TILE)
        call(asc.set_flag, E.MTE2_V, slot, "loop")
        call(asc.wait_flag, E.MTE2_V, slot, "loop")
        call(asc.wait_flag, E.MTE3_V, slot, "loop")
        asc.add(c[at:], a[at:], b[at:], TILE)
        call(asc.set_flag, E.V_MTE2, slot, "loop")
        call(asc.set_flag, E.V_MTE3, slot, "loop")
        call(asc.wait_flag, E.V_MTE3, slot, "loop")
        asc.data_copy(gm(z + start), c[at:], TILE)
        call(asc.set_flag, E.MTE3_V, slot, "loop")
    for slot in range(2):
        call(asc.wait_flag, E.V_MTE2, slot, "after")
        call(asc.wait_flag, E.MTE3_V, slot, "after")


def run(dropped):
    x, y, z = np.random.default_rng(0).standard_normal((3, 8, 2048)).astype(np.float16)
    return launch(add, x, y, z, dropped, cores=8), z.tobytes() == (x + y).tobytes()


def failure(dropped):
    with pytest.raises(npulab.KernelError) as caught:
        run(dropped)
    return caught.value.finding


def test_add_on_eight_cores_equals_numpy_bit_for_bit():
    result, exact = run([])
    assert exact
    assert not result.findings


EVENTS = ["MTE2_V", "V_MTE3", "V_MTE2", "MTE3_V"]


@pytest.mark.parametrize(
    ("event", "place"), [*((e, "loop") for e in EVENTS), *((e, "before") for e in EVENTS[2:])]
)
def test_a_missing_set_is_a_deadlock(event, place):
    finding = failure([("set_flag", event, place)])
    assert finding.kind == "deadlock"
    assert event in finding.message


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("calls", [["wait_flag"], ["wait_flag", "set_flag"]])
def test_a_missing_wait_is_a_race_with_both_lines(event, calls):
    finding = failure([(call, event, at) for call in calls for at in ("before", "loop", "after")])
    assert finding.kind == "race"
    assert event in finding.message
    for site in (finding.site, finding.other_site):
        assert f"{site.line} | {site.text}" in finding.message
    if "set again" not in finding.message:
        assert {finding.site.text[:7], finding.other_site.text[:7]} == {"asc.add", "asc.dat"}


def test_the_compiler_orders_a_scalar_read_after_a_reduction():
    def kernel(x, mended):
        rows, peak, scratch = load(x, 128), ub(f32, 512, 8), ub(f32, 544, 8)
        for i in range(2):
            asc.reduce_max(peak, rows[64 * i :], scratch, 64)
            asc.pipe_barrier(PIPE.PIPE_V)
            if mended:
                order(E.V_S)
            asc.muls(rows[64 * i :], rows[64 * i :], 1 / peak.get_value(0), 64)
        store(x, rows, 128)

    bad, run, good = both(kernel, floats(4, 8).repeat(64))
    assert (bad, good, kinds(run)) == ([1] * 128, [1] * 128, set())


def test_one_pipes_barrier_does_not_order_two_pipes():
    def kernel(x, z, mended):
        tile = ub(f16, 0, 16)
        asc.data_copy(tile, gm(x), 16)
        if mended:
            order(E.MTE2_MTE3)
        else:
            asc.pipe_barrier(PIPE.PIPE_MTE2)
        asc.data_copy(gm(z), tile, 16)

    _, run, good = both(kernel, full(16, 3, np.float16), full(16, 0, np.float16))
    assert says(run, "race", "MTE2_MTE3")
    assert good == [3] * 16


def test_a_loops_first_wait_needs_a_set():
    def kernel(x, z, mended):
        tiles, total = ub(f32, 0, 128), load(z, 64, 512)
        for flag in range(2 if mended else 1):
            asc.set_flag(E.V_MTE2, flag)
        for i in range(4):
            asc.wait_flag(E.V_MTE2, i % 2)
            asc.data_copy(tiles[i % 2 * 64 :], gm(x + i * 64), 64)
            order(E.MTE2_V, i % 2)
            asc.add(total, total, tiles[i % 2 * 64 :], 64)
            asc.set_flag(E.V_MTE2, i % 2)
        for flag in range(2):
            asc.wait_flag(E.V_MTE2, flag)
        store(z, total, 64)

    _, run, good = both(kernel, full(256, 1), full(64, 0))
    assert says(run, "deadlock", "V_MTE2 1", "before the loop")
    assert good == [4] * 64


@pytest.mark.parametrize("missing", ["PIPE_V", "V_S", "S_V"])
def test_without_auto_sync_the_kernel_orders_everything(missing):
    def kernel(x, mended):
        tile = load(x, 8)
        asc.adds(tile, tile, 1, 8)
        if mended or missing != "PIPE_V":
            asc.pipe_barrier(PIPE.PIPE_V)
        asc.adds(tile, tile, 1, 8)
        if mended or missing != "V_S":
            order(E.V_S)
        tile.set_value(1, tile.get_value(0) + 1)
        if mended or missing != "S_V":
            order(E.S_V)
        asc.adds(tile, tile, 1, 8)

    assert says(
        both(kernel, full(8, 0, np.int32), options={"auto_sync": False})[1], "race", missing
    )
    assert not launch(kernel, full(8, 0), False).findings
