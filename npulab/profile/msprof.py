"""A run's profile as the CSV files that msprof writes."""

from __future__ import annotations

import csv
import math
import os
from collections import Counter
from pathlib import Path

from npulab.machine.trace import CoreKind, Launch
from npulab.profile.metrics import MSPROF_PREFIXES, PIPE_NAMES, share
from npulab.profile.selection import launches_of
from npulab.profile.usage import CoreUsage, core_usage
from npulab.runtime import Run

Row = dict[str, object]

_PIPES: dict[CoreKind, list[str]] = {
    "cube": ["M", "MTE1", "MTE2", "FIX", "S"],
    "vector": ["V", "MTE2", "MTE3", "S"],
}
_L2_COUNT_BYTES = 128  # msprof counts L2 accesses in these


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
            head |= {"block_id": block, "sub_block_id": f"{core.kind}{part}"}
            head[f"{prefix}_time(us)"] = core.cycles / launch.device.clock_mhz
            head[f"{prefix}_total_cycles"] = round(core.cycles)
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
        for pipe in _PIPES[core_kind]:
            # This one file calls the cube "mac".
            word = "mac" if pipe == "M" else PIPE_NAMES[pipe].column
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
    for pipe in _PIPES[core.kind]:
        word, ratio = PIPE_NAMES[pipe].column, share(core.busy[pipe], core.cycles)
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
                floats = {key: f"{v:.6f}" for key, v in row.items() if isinstance(v, float)}
                writer.writerow(row | floats)
    return paths
