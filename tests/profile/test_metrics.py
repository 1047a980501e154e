"""A run's figures, against those worked out from the kernel."""

import pytest
from machine.by_hand import pipeline, timed
from views.kernels import run_chain, run_in_turn, run_stream

from npulab import views
from npulab.profile.critical_path import critical_times_us
from npulab.profile.dataflow import dataflow
from npulab.profile.moments import Walk


def test_shares_match_a_timeline_worked_out_by_hand():
    # Three tiles of load 40, compute 30, store 40 on two buffers: 3 * 40 + 30 + 40 cycles.
    metrics = views.measure(timed(pipeline(buffers=2)[0]))
    assert metrics.time_us == pytest.approx(0.190)
    assert metrics.shares == pytest.approx((90 / 190, 100 / 190, 0))
    assert metrics.ratio("MTE2") == pytest.approx(120 / 190)


def test_bytes_times_and_lines_add_up():
    run = run_stream(cores=4, n=16384, tile=4096)
    metrics = views.measure(run)
    assert metrics.paths["GM_to_UB"][:2] == metrics.paths["UB_to_GM"][:2] == (4 * 16384 * 2, 16)
    assert metrics.gm_bytes == 2 * metrics.hbm_bytes == 4 * 16384 * 4
    assert sum(metrics.shares) == pytest.approx(1)
    for use in metrics.pipes:
        assert use.time_us == pytest.approx(run.pipe_time_us[use.pipe])
        on_lines = sum(line.time_us for line in metrics.lines if line.pipe == use.pipe)
        assert on_lines == pytest.approx(use.time_us)


def test_blocks_that_share_a_core_add_to_its_time():
    metrics = views.measure(run := run_stream(cores=49, n=8192, steps=30))
    assert metrics.imbalance > 1.7
    assert views.diagnose(run).bottleneck == "imbalance"


def test_l2_serves_what_an_earlier_launch_wrote():
    run = run_chain(2)
    assert [views.measure(launch).l2_hit_rate for launch in run.launches] == [0, 1]
    assert views.measure(run).l2_hit_rate == 0.5


def test_the_graph_links_each_launch_to_the_next():
    nodes = dataflow(run_chain(3))
    assert [node.reads[0].producer for node in nodes] == [None, 0, 1]
    assert [node.writes[0].consumers for node in nodes] == [(1,), (2,), ()]
    assert {edge.size_bytes for node in nodes for edge in node.reads + node.writes} == {65536}


def test_a_walk_starts_with_one_load_and_ends_with_free_buffers():
    walk = Walk(run_stream(n=3 * 4096).launches[0].cores[0])
    first, last = walk.moment(0), walk.moment(-1)
    states = {buffer.name: (held.tile, held.state) for buffer, held in first.buffers.items()}
    assert states["in_queue[0]"] == (0, "being written")
    assert states["out_queue[0]"] == (None, "free")
    assert {held.state for held in last.buffers.values()} == {"free"}
    assert last.running == []
    assert [len(copies) for copies in walk.copies.values()] == [3, 3]


@pytest.mark.parametrize("make", [run_stream, run_in_turn, lambda: run_chain(3)])
def test_the_critical_path_shares_out_all_of_a_run_s_time(make):
    run = make()
    times_us = critical_times_us(run).values()
    assert min(times_us) >= 0
    assert sum(times_us) == pytest.approx(run.time_us)
