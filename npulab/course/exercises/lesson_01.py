"""The exercises of lesson 01: Vector Add."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Exercise, Ulps, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.runtime import Run


def squared_error_cases(rng: np.random.Generator) -> Iterator[Case]:
    # One tile a core hides a missing free_tensor; the longer cases do not.
    for n in (2048, 6144, 16384):
        # Sixteenths, so that the difference is exact and only the square is rounded.
        x, y = (rng.integers(-1024, 1025, (2, n)) / 16).astype(np.float16)
        x[-2:], y[-2:] = (-64, 64), 64
        yield Case(f"n = {n:,}", (x, y), expected=(x.astype(np.float64) - y) ** 2)


def leaky_relu_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # The longest does not fit UB in one piece.
    fp16, fp32 = np.float16, np.float32
    own = (2048, fp16), (5120, fp16), (1024, fp32), (3072, fp32), (65536, fp32)
    for n, dtype in sizes or own:
        x = rng.uniform(-50, 50, n).astype(dtype)
        x[-2:] = np.finfo(dtype).min, np.finfo(dtype).max
        expected = np.maximum(x, x.astype(np.float64) / 8)
        yield Case(f"n = {n:,}, {x.dtype}", (x,), expected=expected)


def relu6_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Every length of the task, as a plan may change its mind at any of them.
    for n in (2**power for power in range(12, 21)):
        x = rng.uniform(-2, 8, n).astype(np.float32)
        x[-2:] = -3e38, 3e38
        expected = x.astype(np.float64).clip(0, 6)
        yield Case(f"n = {n:,}", (x,), expected, timed=n in (262144, 1048576))


def relu6_step(run: Run) -> str:
    """The kernel is given, so the only steps are `cores` and `tile`."""
    cores = run.launches[0].cores
    tiles = [r.reads[0].size_bytes // 4 for r in cores[0].records if r.op == "maxs"]
    if len(cores) < 32 and sum(tiles) > 16384:
        return _("Launch more cores: each brings its own copy pipes.")
    if len(tiles) > 1 and tiles[0] < 8192:
        return _("Use larger tiles, as far as a core's share and UB allow.")
    return ""


SQUARED_ERROR = Exercise(
    id="01.1",
    title="Squared error",
    answer="squared_error",
    cases=squared_error_cases,
    judge=Ulps(0.5),
    rules=[rules.avoids("set_value")],
    forbid=["leftover-state"],
    hints=(
        "CopyIn has enqueued two tiles, and CopyOut will dequeue one. Compute stands between them.",
        "`deque` a tile from each input queue, and `alloc_tensor` one from `z_queue`. Subtract, "
        "then multiply the difference by itself. Each of the three tiles then has to be passed on.",
        "The arithmetic is `asc.sub(z_tile, x_tile, y_tile, tile)` and "
        "`asc.mul(z_tile, z_tile, z_tile, tile)`. End with `enque` for z, and `free_tensor` for x "
        "and y.",
    ),
)

LEAKY_RELU = Exercise(
    id="01.2",
    title="Two mistakes in LeakyReLU",
    answer="leaky_relu",
    cases=leaky_relu_cases,
    judge=Ulps(0.5),
    hints=(
        "Read the finding. How many bytes does the copy move, and how many does the buffer have?",
        "`init_buffer` counts bytes, and fp16 and fp32 differ in size. Once that is fixed, look "
        "at the first wrong index: which tile is it in, and where did its value come from?",
        "The size is `tile * x.dtype.sizeof()`. Then compare where tile `i` is loaded from with "
        "where it is stored.",
    ),
)

RELU6 = Exercise(
    id="01.3",
    title="ReLU6 within a budget",
    answer="relu6",
    cases=relu6_cases,
    budget=Budget("cycles", tiers=(1.5, 1.08), step=relu6_step),
    hints=(
        "One core works, and 47 stand idle. Which numbers of cores divide every `n`?",
        "With many cores, a short input leaves each a share below 4,096 elements, and a long one "
        "a share that overflows UB. So the tile has to depend on `n`.",
        "Take 32 cores. Let the tile be the smaller of `n // cores` and a large power of two, of "
        "which two fp32 buffers fit in 192 KiB.",
    ),
)
