"""The files for other tools: msprof's CSV tables and the Chrome trace."""

import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest
from views.kernels import run_chain, run_stream

from npulab import asc, views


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
