"""The exercises of lesson 10: fusing vector operators."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Close, Exercise, rules
from npulab.course.exercise import Sizes, gm_bytes
from npulab.language import _
from npulab.runtime import Run

TIMED_N = 48 * 8192


def add_rms_norm_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, sizes, note in (
        (8, [1], ""),
        (104, [10], ""),
        (16, [1e-3], " of small values"),
        (512, [1e3, 0, 1e-6, 1, 1e-2], " of all sizes, some zero"),
    ):
        scales = rng.uniform(0.5, 1.5, (rows, 1)) * np.resize(sizes, (rows, 1))
        x, y = (rng.standard_normal((2, rows, 512)) * scales).astype(np.float32)
        h = x.astype(np.float64) + y
        z = h / np.sqrt(np.mean(h**2, axis=1, keepdims=True) + 1e-5)
        once_each = rules.max_gm_bytes(4 * x.nbytes)
        yield Case(f"{rows} rows{note}", (x, y), (h, z), rules=[once_each])


def widen_relu_cases(rng: np.random.Generator) -> Iterator[Case]:
    # The last one's products overflow fp16.
    own = (2048, 4, 1.0, 8.0), (22_528, 4, -0.75, 0.5), (131_072, 65_504, 64.0, -100.0)
    for n, largest, gain, offset in own:
        x = rng.uniform(-largest, largest, n).astype(np.float16)
        expected = np.maximum(x.astype(np.float64) * gain + offset, 0)
        yield Case(f"n = {n:,}", (x, gain, offset), expected, dtype=np.float32)


def blend_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # The longest gives some of 48 cores a third tile of 8,192, so it uses a buffer again.
    for n in sizes or (8192, 3 * 8192, 13 * 8192, TIMED_N, 97 * 8192):
        h, c, u = rng.random((3, n), np.float32) * 2 - 1
        u = np.clip(u + 0.5, 0, 1)  # many gates are shut, or wide open
        expected = h + u * (c.astype(np.float64) - h)
        yield Case(f"n = {n:,}", (h, c, u), expected, timed=n == TIMED_N)


def blend_step(run: Run) -> str | None:
    if len(run.launches) > 1:
        return _("Fuse the launches into one.")
    if gm_bytes(run) > 4 * 4 * TIMED_N:
        return _("Load each input once, and keep the values in between in UB.")
    return None


ADD_RMS_NORM = Exercise(
    id="10.1",
    title="Add and RMSNorm in one kernel",
    answer="add_rms_norm",
    cases=add_rms_norm_cases,
    depends="ik,ik->ij",
    judge=Close(rtol=1e-5),
    rules=[rules.max_launches(1)],
    forbid=["leftover-state"],
    hints=(
        "The body is CopyIn, Compute and CopyOut as ever, with two tiles in and two tiles out.",
        "Add into the tile of h. The squares need a place too, and it cannot be that tile. "
        "`row_sum` leaves its results at `work[PER_ROW:]`, where `divide_per_row` looks for them.",
        "Square h into the tile of z and call `row_sum`. On `work[PER_ROW:]` do `muls`, `adds` "
        "and `sqrt`. Then `divide_per_row(z_tile, h_tile, work, TILE_ROWS)`, free both inputs, "
        "and enqueue and copy out both outputs.",
    ),
)

WIDEN_RELU = Exercise(
    id="10.2",
    title="A fusion that saves one buffer too many",
    answer="widen_relu",
    cases=widen_relu_cases,
    judge=Close(rtol=1e-6, atol=1e-6),
    hints=(
        "The first 64 results are right. What is special about 64?",
        "How many bytes does the cast's first repeat read, and how many does it write?",
        "The cast needs a destination apart from its source, and `z_tile` is free at that point.",
    ),
)

BLEND = Exercise(
    id="10.3",
    title="Three launches for one blend",
    answer="blend",
    cases=blend_cases,
    judge=Close(atol=1e-5),
    budget=Budget("cycles", tiers=(1.4, 1.08), step=blend_step),
    hints=(
        "Draw the graph. Which tensors does nobody need afterwards, and which is read twice?",
        "Copy `binary` and give it a third input queue. The tile of z can hold both of the "
        "values in between.",
        "Compute `sub`, `mul` and `add` into the tile of z. Eight buffers of 8,192 fp32 values "
        "do not fit 192 KiB, so halve the tile.",
    ),
)
