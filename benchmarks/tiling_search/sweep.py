"""How close does the tiling search come to the best tiling of an exhaustive simulated sweep?

    python benchmarks/tiling_search/sweep.py [CASE ...]

The sweep knows nothing of the search's estimate. It lists every tiling in the space below that
fits, and simulates each one unless a lower bound on its time already exceeds the best so far.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

import npulab
from npulab import asc
from npulab.asc import host
from npulab.library.matmul.estimate import parts, trial
from npulab.library.matmul.tiling import Plan
from npulab.ops.cube.instructions import MMAD_TYPES, k_per_cycle

DEVICE = npulab.Device()
BASES = (16, 32, 64, 128, 256, 512)
STEPS = (1, 2, 4, 8)
TOLERANCE = 1.10


class Case(NamedTuple):
    m: int
    n: int
    k: int
    dtype: asc.DataType = asc.float16
    transposed_b: bool = False
    cores: int = 24


CASES = {
    "square": Case(1024, 1024, 1024),
    "small": Case(192, 192, 192),
    "ragged": Case(1000, 777, 555),
    "tall": Case(8192, 128, 256),
    "wide": Case(128, 8192, 64),
    "deep": Case(256, 256, 4096),
    "one-row": Case(1, 4096, 1024, transposed_b=True),
    "few-cores": Case(768, 512, 1024, transposed_b=True, cores=4),
    "float32": Case(512, 768, 384, asc.float32),
    "int8": Case(640, 1536, 1024, asc.int8, transposed_b=True),
}


def searcher(case: Case) -> host.MultiCoreMatmulTiling:
    search, place = host.MultiCoreMatmulTiling(DEVICE), (host.TPosition.GM, host.CubeFormat.ND)
    search.set_a_type(*place, host.DataType(case.dtype), False)
    search.set_b_type(*place, host.DataType(case.dtype), case.transposed_b)
    search.set_c_type(*place, host.DataType(MMAD_TYPES[case.dtype]))
    search.set_dim(case.cores)
    search.set_shape(case.m, case.n, case.k)
    return search


def searched(case: Case) -> asc.adv.TCubeTiling:
    tiling = asc.adv.TCubeTiling()
    searcher(case).get_tiling(tiling)
    return tiling


def simulate(case: Case, tiling: asc.adv.TCubeTiling) -> npulab.Run:
    return trial(searcher(case).problem, tiling)


def useful(sizes: tuple[int, ...], whole: int) -> list[int]:
    """The sizes up to the first that covers `whole`: any larger one does the same."""
    return [size for i, size in enumerate(sizes) if not i or sizes[i - 1] < whole]


def space(case: Case) -> Iterator[dict[str, int]]:
    """Every even split into shares of whole fractals, base block, transfer size and order.

    Each memory has two buffers wherever two fit. Base blocks must fit L0A and L0B twice.
    """
    size = case.dtype.size_bytes
    bases = tuple(base for base in BASES if base * size >= 32)
    shares = [
        sorted({min(parts(whole, 16 * n) * 16, whole) for n in range(1, case.cores + 1)})
        for whole in case[:2]
    ]
    for m, n in product(*shares):
        cores = parts(case.m, m) * parts(case.n, n)
        if cores > case.cores:
            continue
        for base_m, base_n, base_k in product(*(useful(bases, each) for each in (m, n, case.k))):
            steps = useful(STEPS, parts(case.k, base_k))
            orders = (0, 1) if base_m < m and base_n < n else (0,)
            for step, order in product(steps, orders):
                yield dict(
                    used_core_num=cores, m=case.m, n=case.n, k_a=case.k, k_b=case.k,
                    single_core_m=m, single_core_n=n, single_core_k=case.k,
                    base_m=base_m, base_n=base_n, base_k=base_k, iterate_order=order,
                    step_k_a=step, step_k_b=step, depth_a1=2 * step, depth_b1=2 * step,
                    db_l0a=2, db_l0b=2, db_l0c=2 if base_m * base_n * 8 <= DEVICE.l0c_bytes else 1,
                )  # fmt: skip


def fits(case: Case, tiling: asc.adv.TCubeTiling) -> bool:
    used = Plan.of(tiling, case.dtype).usage()
    return all(size <= DEVICE.bytes_of(memory) for memory, size in used.items())


def lower_bound(case: Case, t: dict[str, int]) -> float:
    """Cycles that no run can beat: the last core with a whole share has to do this much."""
    d, size, k = DEVICE, case.dtype.size_bytes, case.k
    m, n = t["single_core_m"], t["single_core_n"]
    down, across = parts(m, t["base_m"]), parts(n, t["base_n"])
    core = (case.n // n - 1) * parts(case.m, m) + case.m // m - 1
    start = (d.launch_us + d.start_spread_us * core / d.cube_cores) * d.clock_mhz
    loads, first, transfers = 0.0, 0.0, 0
    for side, outer, base, uses, axis in (
        ("a", m, "base_m", across, 0),
        ("b", n, "base_n", down, 1),
    ):
        tile_k, tile_outer = min(t[f"step_k_{side}"] * t["base_k"], k), min(t[base], outer)
        tiles, strips = parts(k, tile_k), parts(outer, t[base])
        stays = tiles * strips <= 2 or (tiles <= 2 and axis != t["iterate_order"])
        k_down = side == "b" and not case.transposed_b
        rows, first_rows = (k * strips, tile_k) if k_down else (outer * tiles, tile_outer)
        if (strips == 1 and n == case.n) if k_down else tiles == 1:  # whole rows are one burst
            rows = first_rows = 0
        rate, times = d.l1_load_bytes_per_cycle, 1 if stays else uses
        loads += times * max(outer * k * size / rate, rows * d.burst_cycles)
        first += max(tile_outer * tile_k * size / rate, first_rows * d.burst_cycles)
        transfers += times * tiles * strips
    cube = parts(m, 16) * parts(n, 16) * k / k_per_cycle(d, case.dtype)
    split = size * k * (m * across / d.l0a_bytes_per_cycle + n * down / d.l0b_bytes_per_cycle)
    scalar = down * across * parts(k, t["base_k"]) * d.matmul_step_cycles
    scalar += transfers * d.matmul_load_cycles
    stores = m * n * 4 / d.fixpipe_bytes_per_cycle
    last_store = ((m - 1) % t["base_m"] + 1) * ((n - 1) % t["base_n"] + 1) / 32
    arrived = first + d.l2_latency_cycles
    working = max(loads + d.l2_latency_cycles, arrived + max(cube, split), scalar) + last_store
    first_block = (
        cube / parts(m, 16) / parts(n, 16) * min(m, t["base_m"]) * min(n, t["base_n"]) / 256
    )
    storing = arrived + (first_block + stores if t["db_l0c"] == 2 else cube + stores)
    inputs = (case.m + case.n) * k * size / d.hbm_bytes_per_cycle + d.hbm_latency_cycles
    finished = max(start + max(working, storing), d.launch_us * d.clock_mhz + inputs)
    return finished + d.store_latency_cycles


def sweep(case: Case) -> tuple[int, list[tuple[int, asc.adv.TCubeTiling]]]:
    """How many tilings the space has, and the cycles of those that could have been the best."""
    bounded = sorted(((lower_bound(case, t), t) for t in space(case)), key=lambda each: each[0])
    best, results = np.inf, []
    for bound, fields in bounded:
        if bound >= best:
            break
        tiling = asc.adv.TCubeTiling(**fields)
        if fits(case, tiling):
            cycles = simulate(case, tiling).cycles
            if cycles < bound:
                raise AssertionError(f"{tiling} took {cycles} cycles, below its bound of {bound}")
            best = min(best, cycles)
            results.append((cycles, tiling))
    return len(bounded), results


def main(names: list[str]) -> int:
    if unknown := set(names) - set(CASES):
        sys.exit(f"there is no case {unknown.pop()!r}; there are {', '.join(CASES)}")
    print("| Case | M × N × K | Tilings | Simulated | Sweep, µs | Search, µs | Ratio | CPU, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    worst = 0.0
    for name in names or CASES:
        case, began = CASES[name], time.process_time()
        tiling = searched(case)
        search_s = time.process_time() - began
        count, results = sweep(case)
        best, found = min(cycles for cycles, _ in results), simulate(case, tiling).cycles
        worst = max(worst, found / best)
        print(
            f"| {name} | {case.m} × {case.n} × {case.k} | {count:,} | {len(results):,} "
            f"| {best / DEVICE.clock_mhz:.2f} | {found / DEVICE.clock_mhz:.2f} "
            f"| {found / best:.3f} | {search_s:.2f} |",
            flush=True,
        )
    if names:
        return int(worst > TOLERANCE)
    large = Case(4096, 4096, 4096)
    run = simulate(large, searched(large))
    share = run.pipe_time_us["M"] / run.time_us
    print(f"\n4096³ takes {run.time_us:.1f} µs, and the cube is busy for {share:.1%} of it")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
