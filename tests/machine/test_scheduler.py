"""The scheduler against timelines worked out by hand."""

import pytest
from machine.by_hand import GM, UB, Core, pipeline, timed, times

from npulab.machine.trace import MTE2, MTE3, M, S, Span, V


def test_one_buffer_overlaps_only_the_store_with_the_next_load():
    core, steps = pipeline(buffers=1)
    assert timed(core).cycles == 250
    assert [times(*step) for step in steps] == [
        [(0, 40), (40, 70), (70, 110)],
        [(70, 110), (110, 140), (140, 180)],
        [(140, 180), (180, 210), (210, 250)],
    ]


def test_two_buffers_keep_the_copies_going():
    core, steps = pipeline(buffers=2)
    assert timed(core).cycles == 190
    assert [times(*step) for step in steps] == [
        [(0, 40), (40, 70), (70, 110)],
        [(40, 80), (80, 110), (110, 150)],
        [(80, 120), (120, 150), (150, 190)],
    ]


def test_scalar_work_and_issue_delay_an_instruction():
    core = Core()
    first, second = core.work(V, 5, scalar_ops=3), core.work(V, 5, scalar_ops=10)
    timed(core, scalar_op_cycles=2, issue_cycles=4, vector_startup_cycles=1)
    assert times(first, second) == [(10, 16), (34, 40)]


def test_latency_hides_between_queued_copies_but_not_across_a_barrier():
    core = Core()
    first, second = core.load(0, 5120), core.load(5120, 5120)
    core.barrier(MTE2)
    third = core.load(10240, 5120)
    timed(core, hbm_latency_cycles=100)
    assert times(first, second, third) == [(0, 140), (140, 180), (180, 320)]


def test_a_flag_is_raised_only_after_the_latency_and_holds_nothing_up():
    core = Core()
    first, flag, second = core.work(M, 10), core.set(M), core.work(M, 10)
    wait = core.wait(V, flag)
    timed(core, cube_latency_cycles=50, cube_startup_cycles=2)
    assert times(first, second, wait) == [(0, 62), (62, 74), (0, 62)]
    assert (wait.cause, flag.cause) == (flag, first)


def test_a_barrier_on_the_scalar_unit_waits_for_every_pipe():
    core = Core()
    core.work(V, 30), core.load(0, 5120), core.barrier(S)
    after = core.work(V, 5)
    timed(core)
    assert times(after) == [(40, 45)]


def test_a_full_queue_holds_up_the_other_pipes():
    core = Core()
    for _ in range(4):
        core.work(V, 10)
    load = core.load(0, 512)
    timed(core, queue_depth=2)
    assert times(load) == [(20, 24)]


def test_a_scalar_access_holds_up_the_issue_of_everything_after_it():
    core = Core()
    get, put = core.work(S, 0, reads=(Span(UB, 0, 2),)), core.work(S, 0, writes=(Span(GM, 0, 2),))
    after = core.work(V, 5)
    timed(core, scalar_ub_cycles=6, scalar_gm_cycles=50)
    assert times(get, put, after) == [(0, 6), (6, 62), (62, 67)]


def test_only_the_first_scalar_access_to_a_line_of_gm_misses():
    core = Core()
    reads = [core.work(S, 0, reads=(Span(GM, at, at + 4),)) for at in (0, 60, 64, 4)]
    timed(core, scalar_ub_cycles=6, scalar_gm_cycles=50)
    assert [read.end - read.start for read in reads] == [56, 6, 56, 6]


@pytest.mark.parametrize(("vector_cycles", "end"), [(10, 21), (1000, 66)])
def test_a_working_vector_unit_keeps_the_scalar_unit_out_of_ub_for_a_while(vector_cycles, end):
    core = Core()
    core.work(V, vector_cycles)
    read = core.work(S, 0, reads=(Span(UB, 0, 2),))
    timed(core, scalar_ub_cycles=6, scalar_resume_cycles=5, ub_stall_cycles=60)
    assert times(read) == [(0, end)]


def test_a_waiting_vector_unit_leaves_ub_to_the_scalar_unit():
    core = Core()
    core.load(0, 5120), core.wait(V, core.set(MTE2)), core.work(V, 1000)
    read = core.work(S, 0, reads=(Span(UB, 0, 2),))
    timed(core, scalar_ub_cycles=6, ub_stall_cycles=60)
    assert times(read) == [(0, 6)]


def test_the_scalar_unit_takes_time_to_go_on_after_a_wait():
    core = Core()
    core.work(V, 10)
    wait, _, barrier = core.wait(S, core.set(V)), core.work(V, 10), core.barrier(S)
    idle = core.barrier(S)
    timed(core, scalar_resume_cycles=5)
    assert times(wait, barrier, idle) == [(0, 15), (15, 30), (30, 30)]


def test_a_core_waits_for_a_flag_of_a_later_core():
    first, second = Core(0), Core(1)
    second.store(0, 5120)
    first.wait(S, second.set(MTE3))
    after = first.work(V, 5)
    timed(first, second, cross_core_cycles=200)
    assert times(after) == [(240, 245)]


def test_cores_start_one_by_one_and_extra_blocks_follow_on_the_same_core():
    cores = [Core(block) for block in range(3)]
    for core in cores:
        core.work(V, 100)
    launch = timed(*cores, vector_cores=2, launch_us=1, start_spread_us=0.5)
    assert times(*cores) == [(1000, 1100), (1250, 1350), (1100, 1200)]
    assert launch.cycles == 1350


def test_blocks_that_share_a_core_cannot_wait_for_each_other():
    first, second = Core(0), Core(1)
    first.wait(S, second.set(V))
    with pytest.raises(RuntimeError, match="wait for each other"):
        timed(first, second, vector_cores=1)


def test_a_trace_can_be_timed_again_for_another_device():
    core, _ = pipeline(buffers=2)
    assert [timed(core, vector_startup_cycles=n).cycles for n in (0, 70, 0)] == [190, 380, 190]


def test_an_empty_kernel_costs_the_launch():
    assert timed(Core(), launch_us=0.5).cycles == 500
