"""A run as files for other tools: CSV in msprof's layout, and a Chrome trace."""

from __future__ import annotations

import csv
import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from npulab.machine import timeline
from npulab.machine.trace import PIPES, WAIT, CoreKind, CoreTrace, Launch, Record
from npulab.profile.metrics import MSPROF_PREFIXES, launches_of, share
from npulab.profile.tiles import tiles_of
from npulab.profile.usage import CoreUsage, blocks_by_core, core_usage
from npulab.runtime import Run

Row = dict[str, object]
Event = dict[str, Any]

_PIPE_COLUMNS: dict[CoreKind, dict[str, str]] = {
    "cube": {"M": "cube", "MTE1": "mte1", "MTE2": "mte2", "FIX": "fixpipe", "S": "scalar"},
    "vector": {"V": "vec", "MTE2": "mte2", "MTE3": "mte3", "S": "scalar"},
}
_L2_COUNT_BYTES = 128  # msprof counts L2 accesses in these
# The names and the order of the lanes in msprof's own trace.
_LANES = {
    "S": "SCALAR",
    "MTE1": "MTE1",
    "M": "CUBE",
    "FIX": "FIXP",
    "MTE2": "MTE2",
    "V": "VECTOR",
    "MTE3": "MTE3",
}


def msprof_tables(run: Run) -> dict[str, list[Row]]:
    """The rows of each CSV file, by its name. Counters that the model lacks are left out."""
    tables: dict[str, list[Row]] = {"op_summary": [], "OpBasicInfo": []}
    start_us = 0.0
    for task, launch in enumerate(launches_of(run)):
        summary, basics = _task_rows(launch, task, start_us)
        tables["op_summary"].append(summary)
        tables["OpBasicInfo"].append(basics)
        start_us += launch.time_us
        counts = Counter(core.kind for core in launch.cores)
        for core in core_usage(launch):
            block, part = divmod(core.number, counts[core.kind] // min(counts.values()))
            prefix = MSPROF_PREFIXES[core.kind]
            head: Row = {"Task ID": task} if len(run.launches) > 1 else {}
            head |= {
                "block_id": block,
                "sub_block_id": f"{core.kind}{part}",
                f"{prefix}_time(us)": core.cycles / launch.device.clock_mhz,
                f"{prefix}_total_cycles": round(core.cycles),
            }
            for name, row in _core_rows(core, launch.device.clock_mhz).items():
                tables.setdefault(name, []).append(head | row)
    return tables


def _task_rows(launch: Launch, task: int, start_us: float) -> tuple[Row, Row]:
    cubes = sum(core.kind == "cube" for core in launch.cores)
    vectors = len(launch.cores) - cubes
    kind = "mix" if cubes and vectors else "cube" if cubes else "vector"
    blocks = {"Block Dim": cubes or vectors, "Mix Block Dim": vectors if cubes else 0}
    duration, clock_mhz = {"Task Duration(us)": launch.time_us}, launch.device.clock_mhz
    summary: Row = {"Task ID": task, "Op Name": launch.name, "Task Start Time(us)": start_us}
    summary |= {**duration, **blocks}
    for core_kind, prefix in MSPROF_PREFIXES.items():
        cores = [core for core in core_usage(launch) if core.kind == core_kind]
        cycles = math.fsum(core.cycles for core in cores)
        name = "aicore" if core_kind == "cube" else prefix
        summary[f"{name}_time(us)"] = share(cycles / clock_mhz, len(cores))
        summary[f"{prefix}_total_cycles"] = round(cycles)
        for pipe, word in _PIPE_COLUMNS[core_kind].items():
            word = "mac" if pipe == "M" else word  # this one file calls the cube so
            busy = math.fsum(core.busy[pipe] for core in cores)
            summary[f"{prefix}_{word}_time(us)"] = share(busy / clock_mhz, len(cores))
            summary[f"{prefix}_{word}_ratio"] = share(busy, cycles)
    basics: Row = {"Op Name": launch.name, "Op Type": kind, **duration, **blocks}
    return summary, basics | {"Current Freq": round(clock_mhz), "Rated Freq": round(clock_mhz)}


def _core_rows(core: CoreUsage, clock_mhz: float) -> dict[str, Row]:
    prefix = MSPROF_PREFIXES[core.kind]

    def gb_per_s(size_bytes: int, cycles: float) -> float:
        return share(size_bytes, cycles) * clock_mhz * 1e6 / 2**30  # msprof's GB is 2³⁰ B

    pipes: Row = {}
    memory: Row = {
        f"{prefix}_main_mem_{way}_bw(GB/s)": gb_per_s(core.gm_bytes[way], core.cycles)
        for way in ("read", "write")
    }
    for pipe, word in _PIPE_COLUMNS[core.kind].items():
        ratio = share(core.busy[pipe], core.cycles)
        pipes[f"{prefix}_{word}_time(us)"] = core.busy[pipe] / clock_mhz
        pipes[f"{prefix}_{word}_ratio"] = ratio
        if pipe == "FIX" or (core.kind == "vector" and word.startswith("mte")):
            active = gb_per_s(core.pipe_bytes[pipe], core.busy[pipe])
            pipes[f"{prefix}_{word}_active_bw(GB/s)"] = active
        if word.startswith("mte"):
            memory[f"{prefix}_{word}_instructions"] = core.instructions[pipe]
            memory[f"{prefix}_{word}_ratio"] = ratio
    cache: Row = {}
    for way, column in (("write", "write"), ("read", "r0_read")):
        hits, moved = core.l2_hit_bytes[way], core.gm_bytes[way]
        memory[f"{way}_main_memory_datas(KB)"] = moved / 1024
        cache[f"{prefix}_{column}_cache_hit"] = hits // _L2_COUNT_BYTES
        cache[f"{prefix}_{column}_cache_miss_allocate"] = (moved - hits) // _L2_COUNT_BYTES
        cache[f"{prefix}_{way}_hit_rate(%)"] = 100 * share(hits, moved)
    total_rate = share(core.l2_hit_bytes.total(), core.gm_bytes.total())
    cache[f"{prefix}_total_hit_rate(%)"] = 100 * total_rate
    for path in ("GM_to_L1", "L0C_to_L1", "L0C_to_GM", "GM_to_UB", "UB_to_GM"):
        memory[f"{path}_datas(KB)"] = core.path_bytes[path] / 1024
        if core.kind == "vector" and "UB" in path:
            memory[f"aiv_{path.lower()}_bw(GB/s)"] = gb_per_s(core.path_bytes[path], core.cycles)
    rows = {"PipeUtilization": pipes, "Memory": memory, "L2Cache": cache}
    if core.kind == "vector":
        conflicts = share(core.conflict_cycles, core.cycles)
        rows["ResourceConflictRatio"] = {"aiv_vec_total_cflt_ratio": conflicts}
    return rows


def write_csv(run: Run, folder: str | os.PathLike[str]) -> list[Path]:
    """Write the profile to CSV files in `folder`, under msprof's file and column names."""
    tables = {name: rows for name, rows in msprof_tables(run).items() if rows}
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder) / f"{name}.csv" for name in tables]
    for path, rows in zip(paths, tables.values(), strict=True):
        columns = list({column: None for row in rows for column in row})
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, columns, restval="NA")
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: f"{v:.6f}" if isinstance(v, float) else v for k, v in row.items()}
                )
    return paths


def trace_events(run: Run) -> Iterator[Event]:
    """The run as Chrome trace events: a process for each core and a thread for each pipe."""
    pids: dict[tuple[CoreKind, int], int] = {}
    arrows = count()
    start_us = 0.0
    for launch in launches_of(run):
        yield {
            "ph": "X",
            "name": launch.name,
            "pid": 0,
            "tid": 0,
            "ts": start_us,
            "dur": launch.time_us,
        }
        cores = blocks_by_core(launch)
        pid_of = {
            b: pids.setdefault(key, len(pids) + 1) for key, blocks in cores.items() for b in blocks
        }
        for block in pid_of:
            yield from _block_events(block, pid_of, start_us, launch.device.clock_mhz, arrows)
        start_us += launch.time_us
    yield {"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "launches"}}
    for (kind, number), pid in pids.items():
        yield {
            "ph": "M",
            "name": "process_name",
            "pid": pid,
            "args": {"name": f"{kind} core {number}"},
        }
        yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}
        for tid, lane in enumerate(_LANES.values()):
            thread = {"ph": "M", "pid": pid, "tid": tid}
            yield {**thread, "name": "thread_name", "args": {"name": lane}}
            yield {**thread, "name": "thread_sort_index", "args": {"sort_index": tid}}


def _block_events(
    block: CoreTrace,
    pid_of: dict[CoreTrace, int],
    start_us: float,
    clock_mhz: float,
    arrows: Iterator[int],
) -> Iterator[Event]:
    tiles, tids = tiles_of(block), {pipe: tid for tid, pipe in enumerate(_LANES)}

    def at(core: CoreTrace, pipe: str, cycle: float) -> Event:
        # Viewers count whole nanoseconds, and drop slices that overlap after rounding.
        return {
            "pid": pid_of[core],
            "tid": tids[pipe],
            "ts": round(start_us + cycle / clock_mhz, 3),
        }

    def piece(name: str, pipe: str, start: float, end: float, record: Record) -> Event:
        place, site = at(block, pipe, start), record.site
        args = {"code": f"{Path(site.file).name}:{site.line}", "detail": site.text.strip()}
        tile = {} if tiles[record.index] is None else {"tile": tiles[record.index]}
        duration = round(at(block, pipe, end)["ts"] - place["ts"], 3)
        return {"ph": "X", "name": name, **place, "dur": duration, "args": args | tile}

    for pipe, intervals in timeline.busy(block).items():
        for start, end, record in intervals:
            yield piece(
                f"issue {record.op}" if pipe == "S" else record.op, pipe, start, end, record
            )
    for stall in timeline.stalls(block):
        if stall.record is None or stall.reason == "issue":
            continue
        wait = piece(f"wait: {stall.record.op}", stall.pipe, stall.start, stall.end, stall.record)
        yield {**wait, "cname": "grey", "args": wait["args"] | {"why": stall.text}}
        if stall.record.kind == WAIT and stall.cause:
            source = PIPES[stall.cause.pipe]
            flow = {
                "name": "flow",
                "id": next(arrows),
                "cat": f"{_LANES[source]}To{_LANES[stall.pipe]}",
            }
            # An arrow's ends attach to the slices around them, so each is put just inside one.
            inside = clock_mhz / 1000
            yield {"ph": "s", **flow, **at(stall.cause.core, source, stall.cause.end - inside)}
            yield {"ph": "f", "bp": "e", **flow, **at(block, stall.pipe, stall.end - inside)}


def write_chrome_trace(run: Run, path: str | os.PathLike[str]) -> Path:
    """Write the timeline of every core as JSON that Perfetto and chrome://tracing open."""
    launches_of(run)  # refuse what is no Run before an old file is overwritten
    with Path(path).open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit": "ns", "profilingType": "op", "traceEvents": [\n')
        for place, event in enumerate(trace_events(run)):
            file.write((",\n" if place else "") + json.dumps(event))
        file.write("\n]}\n")
    return Path(path)
