"""Busy time, stalls and the critical path."""

import random
from itertools import pairwise

import pytest
from machine.by_hand import UB, Core, pipeline, timed

from npulab.machine import timeline
from npulab.machine.device import Device
from npulab.machine.trace import MTE2, MTE3, PIPES, M, S, Span, V


def test_pipe_time_counts_overlap_once_and_averages_over_the_cores_that_use_a_pipe():
    first, second = Core(0), Core(1)
    first.load(0, 5120), first.load(5120, 5120), first.work(V, 10), second.work(V, 30)
    launch = timed(first, second, hbm_latency_cycles=100, issue_cycles=1)
    expected = dict.fromkeys(PIPES, 0) | {"S": 0.004, "V": 0.04, "MTE2": 0.36}
    assert timeline.pipe_time_us([launch, launch]) == pytest.approx(expected)


def test_a_stall_names_the_wait_and_the_flag_behind_it():
    core, _ = pipeline(buffers=1)
    timed(core)
    stalls = [stall for stall in timeline.stalls(core) if stall.pipe == "MTE2"]
    assert [stall[1:4] for stall in stalls] == [
        (40, 70, "flag"),
        (110, 140, "flag"),
        (180, 250, "done"),
    ]
    assert stalls[0].text == "wait_flag on MTE2 (line 12) waits for set_flag on V (line 7)"


def test_the_critical_path_goes_through_loads_and_compute_to_the_last_store():
    core, steps = pipeline(buffers=1)
    # The store is made quicker than the load, so that no two paths tie.
    path = timeline.critical_path(timed(core, store_bytes_per_cycle=256))
    assert path == [*steps[0][:2], *steps[1][:2], *steps[2]]


def test_busy_time_and_stalls_cover_every_pipe_of_random_programs():
    rng, reasons = random.Random(0), set()
    for _ in range(20):
        cores = [Core(0), Core(1)]
        flags = [cores[0].set(V)]
        for _ in range(200):
            core, pipe = rng.choice(cores), rng.choice([S, V, M, MTE2, MTE3])
            span = Span(UB, 0, 32)
            match rng.randrange(12):
                case 0:
                    core.barrier(pipe)
                case 1 | 2:
                    wait = core.wait(pipe, rng.choice(flags[-3:]))
                    wait.step.op = rng.choice(["deque", "auto_sync"])
                case 3 | 4:
                    flags.append(core.set(pipe))
                case 5 | 6:
                    rng.choice([core.load, core.store])(512 * rng.randrange(99), 4096)
                case _:
                    core.work(rng.choice([S, V, M]), rng.randrange(99), writes=(span,))
        launch = timed(*cores, device=Device(), queue_depth=2)
        for core in cores:
            stalls = timeline.stalls(core)
            reasons |= {stall.reason for stall in stalls if stall.text}
            for pipe, work in timeline.busy(core).items():
                idle = [stall[1:3] for stall in stalls if stall.pipe == pipe]
                if spans := sorted([interval[:2] for interval in work] + idle):
                    assert (spans[0][0], spans[-1][1]) == (core.start, core.end)
                    assert all(a[1] == b[0] for a, b in pairwise(spans))
        assert len(timeline.critical_path(launch)) > 10
    assert reasons == set(timeline.REASONS)
