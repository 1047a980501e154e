"""The four workloads, and how any simulator is timed on them. Needs NumPy alone."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Job = Callable[[], Any]  # runs a workload once and returns its result
BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64


class Workload(NamedTuple):
    operation: str
    arguments: tuple[Any, ...]
    expected: Array
    tolerance: float


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def workloads() -> dict[str, Workload]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> Array:
        return rng.standard_normal(shape).astype(np.float16)

    def add(n: int, tile: int) -> Workload:
        x, y = normal(n), normal(n)
        return Workload("add", (x, y, tile), x.astype(np.float64) + y, 1e-3)

    a, b, rows = normal(512, 512), normal(512, 512), normal(256, 1024)
    return {
        "add_small": add(16_384, 128),
        "add_large": add(2**20, 2048),
        "matmul": Workload("matmul", (a, b), a.astype(np.float64) @ b.astype(np.float64), 1e-2),
        "softmax": Workload("softmax", (rows,), softmax(rows.astype(np.float64)), 1e-5),
    }


def serve(builders: dict[str, Callable[..., Job]]) -> None:
    """For each workload named on standard input, run it once and print the seconds it took."""
    work = workloads()
    jobs: dict[str, Job] = {}
    for name in map(str.strip, sys.stdin):
        operation, arguments, expected, tolerance = work[name]
        if name not in jobs:
            jobs[name] = builders[operation](*arguments)
            result = np.asarray(jobs[name](), np.float64)  # also warms up
            np.testing.assert_allclose(result, expected, rtol=1e-2, atol=tolerance)
        start, cpu_start = time.perf_counter(), time.process_time()
        jobs[name]()
        seconds = {"wall": time.perf_counter() - start, "cpu": time.process_time() - cpu_start}
        print(json.dumps(seconds), flush=True)
