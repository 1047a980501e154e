"""Time and memory at the limits: very many blocks, and loops without an end. Needs Linux.

python benchmarks/speed/limits.py
"""

from __future__ import annotations

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import numpy as np
from scaling import peak_mb

import npulab
from npulab import asc

WIDTH = 16


@asc.jit
def add_one(x: asc.GlobalAddress) -> None:
    x_gm, pipe = asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x + asc.get_block_idx() * WIDTH)
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 1, WIDTH * 4)
    pipe.init_buffer(outputs, 1, WIDTH * 4)
    tile = inputs.alloc_tensor(x.dtype)
    asc.data_copy(tile, x_gm, WIDTH)
    inputs.enque(tile)
    tile, result = inputs.deque(x.dtype), outputs.alloc_tensor(x.dtype)
    asc.adds(result, tile, 1, WIDTH)
    outputs.enque(result)
    inputs.free_tensor(tile)
    result = outputs.deque(x.dtype)
    asc.data_copy(x_gm, result, WIDTH)
    outputs.free_tensor(result)


@asc.jit
def endless(issues: bool) -> None:
    while True:
        if issues:
            asc.pipe_barrier(asc.PipeID.PIPE_V)


def blocks(count: int) -> None:
    x = np.zeros(count * WIDTH, np.float32)
    add_one[count](x)
    assert (x == 1).all()


def softmax(rows: int) -> None:
    from npulab.course.testing import load_answer

    np.testing.assert_allclose(load_answer("06.2")(np.ones((rows, 8), np.float32)), 1 / 8)


def loop(issues: bool) -> None:
    with suppress(npulab.KernelError):
        endless[1](issues)


CASES = {
    "Add one to 16 floats a block, 4,800 blocks": (blocks, 4_800),
    "The same, 65,535 blocks": (blocks, 65_535),
    "The solution of 06.2 on 5,000 × 8": (softmax, 5_000),
    "An endless loop that issues nothing": (loop, False),
    "An endless loop of barriers": (loop, True),
}


def measure(name: str) -> tuple[float, float]:
    function, argument = CASES[name]
    start = time.process_time()
    function(argument)
    return time.process_time() - start, peak_mb()


def main() -> None:
    print("| Case | CPU, s | Whole process, MB |\n|---|--:|--:|")
    for name in CASES:
        with ProcessPoolExecutor(1) as pool:
            seconds, megabytes = pool.submit(measure, name).result()
        print(f"| {name} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
