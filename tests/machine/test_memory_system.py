"""Shared bandwidth and L2."""

import random
from dataclasses import replace

import numpy as np
import pytest
from machine.by_hand import GM, ROUND, Core, timed, times

from npulab.machine.device import Device
from npulab.machine.l2 import L2
from npulab.machine.trace import MTE2, S, V, strided_span


def test_cores_share_hbm():
    cores = [Core(block) for block in range(4)]
    loads = [core.load(core.block * 5120, 5120) for core in cores]
    timed(*cores)
    assert [load.end for load in loads] == [40, 40, 60, 80]


def test_the_miss_goes_to_the_core_that_is_first_in_simulated_time():
    late, early = Core(0), Core(1)
    late.work(V, 500)
    late.wait(MTE2, late.set(V))
    hit, miss = late.load(0, 5120), early.load(0, 5120)
    timed(late, early, hbm_latency_cycles=100, l2_latency_cycles=10, miss_cycles=3)
    assert times(miss, hit) == [(0, 170), (500, 550)]
    assert [(r.detail.l2_hit_bytes, r.detail.hbm_bytes) for r in (miss, hit)] == [
        (0, 5120),
        (5120, 0),
    ]


def test_a_hit_cannot_arrive_before_the_miss_that_fetches_it():
    cores = Core(0), Core(1)
    loads = [core.load(0, 5120) for core in cores]
    timed(*cores, hbm_latency_cycles=100)
    assert [load.end for load in loads] == [140, 140]


def test_cores_at_the_same_address_get_less_bandwidth():
    def cycles(step):
        cores = [Core(block) for block in range(4)]
        for core in cores:
            core.load(core.block * step, 5120, bypass_l2=True)
        return timed(*cores, same_address_cost=2).cycles

    assert (cycles(5120), cycles(0)) == (80, 20 + 3 * 40)


@pytest.mark.parametrize(("lines", "hit_bytes"), [(8, 512), (9, 0)])
def test_l2_holds_its_capacity_and_no_more(lines, hit_bytes):
    core = Core()
    for line in range(lines):
        core.load(line * 512, 512)
    again = core.load(0, 512)
    timed(core, l2_bytes=8 * 512)
    assert again.detail.l2_hit_bytes == hit_bytes


def test_l2_is_carried_between_launches_and_a_copy_of_it_is_separate():
    l2, writer, reader = L2(ROUND), Core(), Core()
    writer.store(0, 1024)
    load = reader.load(0, 2048)
    timed(writer, l2=l2)
    hits = []
    for state in (l2.copy(), l2, l2):
        timed(reader, l2=state)
        hits.append(load.detail.l2_hit_bytes)
    assert hits == [1024, 1024, 2048]


def test_written_lines_reach_hbm_once_and_only_when_pushed_out():
    core = Core()
    records = [core.store(0, 2048), core.store(0, 2048)]
    core.barrier(S)
    records += [core.load(4096, 2048), core.load(8192, 2048)]
    timed(core, l2_bytes=4096)
    assert [record.detail.hbm_bytes for record in records] == [0, 0, 2048, 4096]


def test_a_load_that_bypasses_l2_leaves_it_as_it_was():
    core = Core()
    core.load(0, 1024)
    core.load(4096, 4096, bypass_l2=True)
    kept, skipped = core.load(0, 1024), core.load(4096, 1024)
    timed(core, l2_bytes=2048)
    assert (kept.detail.l2_hit_bytes, skipped.detail.l2_hit_bytes) == (1024, 0)


@pytest.mark.parametrize(
    ("start", "burst_bytes", "cycles"),
    [(0, 512, 8 * 4), (32, 512, 16 * 4), (0, 32, 8 * 3), (0, 1024, 16 * 4), (32, 1024, 24 * 4)],
)
def test_a_burst_pays_for_each_line_that_it_touches(start, burst_bytes, cycles):
    core = Core()
    core.load(0, span=strided_span(GM, start, 8, burst_bytes, 4096))
    assert timed(core, burst_cycles=3).cycles == cycles


def test_an_atomic_store_fetches_its_lines():
    core = Core()
    store = core.store(0, 5120, atomic=True)
    assert timed(core, atomic_cost=2).cycles == 80
    assert store.detail.hbm_bytes == 5120


@pytest.mark.parametrize("seed", range(10))
def test_random_copies_never_beat_a_bandwidth(seed):
    rng, device = random.Random(seed), replace(Device(), l2_bytes=1 << 21, l2_tb_per_s=2)
    cores = [Core(block) for block in range(48)]
    for core in cores:
        for _ in range(10):
            copy = rng.choice([core.load, core.store])
            start, size_bytes = 32 * rng.randrange(1 << 18), 32 * rng.randrange(1, 2048)
            copy(start, size_bytes, bypass_l2=rng.random() < 0.2)
    launch = timed(*cores, device=device, launch_us=0, start_spread_us=0)
    moved = hbm = 0
    for record in sorted(launch.records(), key=lambda record: record.end):
        size_bytes = record.reads[0].size_bytes
        moved, hbm = moved + size_bytes, hbm + record.detail.hbm_bytes
        assert moved <= record.end * device.l2_bytes_per_cycle
        assert hbm <= record.end * device.hbm_bytes_per_cycle
        assert size_bytes <= (record.end - record.start) * device.ub_load_bytes_per_cycle + 1e-6


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("clock_mhz", 0),
        ("vector_cores", 2.5),
        ("l2_bytes", -1),
        ("hbm_efficiency", 1.2),
        ("atomic_cost", 0.5),
        ("launch_us", float("nan")),
        ("hbm_tb_per_s", "fast"),
        ("saturate", 1),
        ("garbage_byte", 256),
    ],
)
def test_a_device_names_the_field_that_is_wrong(field, value):
    with pytest.raises(ValueError, match=f"Device.{field} must be"):
        Device(**{field: value})


@pytest.mark.parametrize("count", [4, 40])  # few lines and many take different paths
def test_a_partial_hit_gives_the_stamp_of_the_lines_that_were_there(count):
    l2 = L2(ROUND)
    l2.touch(100, np.arange(3), False)
    l2.touch(0, np.arange(2), True)
    assert l2.touch(0, np.arange(count), False) == (count - 2, 3)
    assert l2.touch(0, np.arange(count), False) == (0, 5)
