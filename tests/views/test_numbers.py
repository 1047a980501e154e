"""Tiles, metrics and exports, against figures worked out from the kernel."""

import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest
from machine.by_hand import pipeline, timed
from views.kernels import run_chain, run_stream

from npulab import asc, views
from npulab.profile.dataflow import dataflow
from npulab.profile.moments import Walk
from npulab.profile.tiles import TileMap


def test_a_tile_keeps_its_number_from_load_to_store():
    core = run_stream(n=3 * 4096, steps=2).launches[0].cores[0]
    tiles = [views.tile_of(r) for r in core.records if r.op in ("data_copy", "adds")]
    assert tiles == [0] * 4 + [1] * 4 + [2] * 4


def test_a_tile_passes_through_the_scalar_unit():
    run = run_stream(n=48, tile=16, how="elements")
    assert [views.find_store(run, "z", 32 * tile).tile for tile in range(3)] == [0, 1, 2]


def test_a_partial_write_leaves_the_rest_of_a_buffer_alone():
    memory = TileMap()
    memory.write(0, 100, 5)
    memory.write(20, 40, 1)
    ranges = [(0, 20), (20, 40), (39, 41), (100, 200)]
    assert [memory.newest(*each) for each in ranges] == [5, 1, 5, -1]


def test_find_store_names_the_core_and_the_tile():
    run = run_stream(cores=4, n=1024, tile=256)
    store = views.find_store(run, "z", 2 * (2 * 1024 + 3 * 256 + 255))
    assert (store.core.block, store.tile, store.record.op) == (2, 3, "data_copy")
    assert views.find_store(run, "x", 0) is None
    assert views.find_store(run, "z", 2 * 4 * 1024) is None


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
    assert (last.running, list(last.begun.values())) == ([], [3, 3])


def test_csv_files_carry_msprof_names(tmp_path):
    run = run_stream(cores=4)
    tables = {}
    for path in views.write_csv(run, tmp_path / "new"):
        with path.open(encoding="utf-8", newline="") as file:
            tables[path.stem] = list(csv.DictReader(file))
    (task,) = tables["op_summary"]
    assert float(task["Task Duration(us)"]) == pytest.approx(run.time_us, abs=1e-6)
    assert float(task["aiv_vec_time(us)"]) == pytest.approx(run.pipe_time_us["V"], abs=1e-6)
    assert [row["block_id"] for row in tables["PipeUtilization"]] == ["0", "1", "2", "3"]
    assert float(tables["Memory"][0]["GM_to_UB_datas(KB)"]) == 64
    assert int(tables["L2Cache"][0]["aiv_r0_read_cache_miss_allocate"]) == 65536 // 128
    assert float(tables["ResourceConflictRatio"][0]["aiv_vec_total_cflt_ratio"]) == 0


@pytest.mark.parametrize(
    ("kind", "vectors"),
    [
        (asc.KernelType.MIX_AIC_1_1, [(0, "vector0"), (1, "vector0")]),
        (
            asc.KernelType.MIX_AIC_1_2,
            [(0, "vector0"), (0, "vector1"), (1, "vector0"), (1, "vector1")],
        ),
    ],
)
def test_csv_rows_put_each_core_of_a_mixed_launch_in_its_block(kind, vectors):
    run = asc.jit(kernel_type=kind)(lambda: asc.get_block_idx())[2]()
    rows = views.msprof_tables(run)["PipeUtilization"]
    places = [(row["block_id"], row["sub_block_id"]) for row in rows]
    assert places == [(0, "cube0"), (1, "cube0"), *vectors]


def test_csv_bandwidths_count_a_gb_as_msprof_does():
    tables = views.msprof_tables(run_chain(2))
    memory, pipes = tables["Memory"][0], tables["PipeUtilization"][0]
    gib, seconds = memory["GM_to_UB_datas(KB)"] / 2**20, pipes["aiv_mte2_time(us)"] / 1e6
    assert pipes["aiv_mte2_active_bw(GB/s)"] == pytest.approx(gib / seconds, rel=1e-3)


def test_the_chrome_trace_has_orderly_lanes_and_paired_arrows(tmp_path):
    run = run_chain(2)
    path = views.write_chrome_trace(run, tmp_path / "trace.json")
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    lanes, arrows = defaultdict(list), defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            lanes[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
        elif event["ph"] in "sf":
            arrows[event["id"]].append(event["ph"])
    for lane in lanes.values():
        assert all(first[1] <= second[0] + 1e-9 for first, second in pairwise(sorted(lane)))
    assert sum(event["name"] == "data_copy" for event in events) == 2 * 4 * 2 * 2
    assert max(end for _, end in lanes[0, 0]) == pytest.approx(run.time_us)
    assert arrows and all(ends == ["s", "f"] for ends in arrows.values())


def test_a_bad_run_does_not_cost_the_old_trace(tmp_path):
    (path := tmp_path / "trace.json").write_text("old", encoding="utf-8")
    with pytest.raises(TypeError, match="give a Run"):
        views.write_chrome_trace(None, path)
    assert path.read_text(encoding="utf-8") == "old"


def test_the_profile_for_a_terminal_has_plain_bars():
    text = views.profile_text(run_stream())
    assert "###" in text
    assert {letter for letter in text if not letter.isascii()} <= {"µ", "…"}
