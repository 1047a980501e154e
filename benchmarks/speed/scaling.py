"""How time and memory grow with the size of a run. Each size gets a new process. Needs Linux.

python benchmarks/speed/scaling.py
"""

from __future__ import annotations

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from on_npulab import add_kernel

TILE = 128
RECORDS_A_TILE = 16
SIZES = [(1, 625), (1, 6_250), (1, 62_500), (4, 1_560), (40, 1_560)]  # cores, tiles a core


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(cores: int, tiles: int) -> tuple[float, float, float]:
    """Seconds of CPU, and the process's peak megabytes before the launch and after it."""
    x = np.ones(cores * tiles * TILE, np.float16)
    arguments = (x, x.copy(), x.copy(), tiles * TILE, TILE)
    add_kernel[1](*arguments[:3], TILE, TILE)
    before_mb, start = peak_mb(), time.process_time()
    add_kernel[cores](*arguments)
    return time.process_time() - start, before_mb, peak_mb()


def main() -> None:
    print(
        f"{'cores':>6}{'records':>12}{'CPU s':>9}{'added MB':>10}{'process MB':>12}{'B a tile':>10}"
    )
    for cores, tiles in SIZES:
        with ProcessPoolExecutor(1) as pool:
            seconds, before_mb, after_mb = pool.submit(measure, cores, tiles).result()
        memory = f"{after_mb - before_mb:>10.1f}{after_mb:>12.0f}"
        memory += f"{(after_mb - before_mb) * 1e6 / (cores * tiles):>10,.0f}"
        print(f"{cores:>6}{cores * tiles * RECORDS_A_TILE:>12,}{seconds:>9.2f}{memory}")


if __name__ == "__main__":
    main()
