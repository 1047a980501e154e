"""The exercises of lesson 15: an operator project."""

from collections.abc import Iterator

import numpy as np

from npulab.ascendc import OperatorError
from npulab.course import Budget, Case, Exercise, Ulps
from npulab.language import _
from npulab.runtime import Run


def halves_cases(rng: np.random.Generator) -> Iterator[Case]:
    for shape in ((4, 64), (48,), (2, 3, 16), (2, 1, 5, 32), (9, 8192)):
        x = rng.uniform(-65504, 65504, shape).astype(np.float16)
        first, second = np.split(x.astype(np.float64), 2, axis=-1)
        yield Case(f"shape {shape}", (x,), first * second, dtype=np.float32)
    for shape in ((16, 24), (32, 17), (1, 8208), (8,), (1, 16, 16, 40), (1, 1, 16384)):
        yield Case(f"shape {shape}", (np.ones(shape, np.float16),), expected=OperatorError)


def absolute_cases(rng: np.random.Generator) -> Iterator[Case]:
    # The second shows only the first mistake, and the fourth only the second. The last three
    # leave one element for their last block.
    sizes = (16384, "f2"), (1000, "f2"), (5, "f2"), (4096, "f4"), (1, "f4"), (300_001, "f4")
    for n, dtype in (*sizes, (1_999_985, "f2")):
        x = rng.uniform(-65504, 65504, n).astype(dtype)
        x[1::999] = np.finfo(dtype).min
        x = x.reshape(8, -1) if n % 8 == 0 else x
        yield Case(f"n = {n:,}, {x.dtype}", (x,), expected=np.abs(x.astype(np.float64)))


def root_cases(rng: np.random.Generator) -> Iterator[Case]:
    # A plan changes its mind at a round number, and its shares are longest just below that.
    for n in (1, 9, 1003, 50_000, 99_999, 100_001, 999_999, 3_000_000):
        x = rng.random(n, np.float32) * 100
        x[1:4] = (0, 1e-30, 3e38)[: n - 1]
        timed = n in (50_000, 3_000_000)
        yield Case(f"n = {n:,}", (x,), np.sqrt(x.astype(np.float64)), timed=timed)


def product_cases(rng: np.random.Generator) -> Iterator[Case]:
    same = [(shape, shape) for shape in ((4, 100), (1,), (1, 9), (100_000,))]
    single = [((4, 100), (1,)), ((3, 11_111), (1, 1)), ((1, 1), (1,))]
    refused = [((4, 100), (100,)), ((4, 100), (100, 4)), ((4, 100), (1, 100)), ((1,), (8,))]
    for shapes in (*same, *single, *refused):
        x, y = (rng.uniform(-1e19, 1e19, shape).astype(np.float32) for shape in shapes)
        expected = OperatorError if shapes in refused else x.astype(np.float64) * y
        yield Case(f"x {x.shape}, y {y.shape}", (x, y), expected)


def root_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the plan."""
    launch = run.launches[0]
    cores, short = len(launch.cores), launch.arrays[0].size_bytes < 1_000_000
    tile_bytes = max((buffer.size_bytes for buffer in launch.cores[0].buffers), default=0)
    if short and cores > 24:
        return _("Start fewer cores for a short tensor: they start one after another.")
    if tile_bytes < (4096 if short else 32768):
        return _("Use larger tiles: each copy takes time to start.")
    if cores < (4 if short else 16):
        return _("Use more cores: each brings its own copy pipes.")
    return ""


HALVES = Exercise(
    id="15.1",
    title="Infer a narrower output",
    answer="multiply_halves",
    cases=halves_cases,
    hints=(
        "Start from the lesson's `InferShape`, which copies x's shape to the output.",
        "The last axis is number `x->GetDimNum() - 1`. Test its size, and return "
        "`ge::GRAPH_FAILED` if the kernel cannot take it.",
        "With `gert::Shape* z = context->GetOutputShape(0);`, write `*z = *x;` and then "
        "`z->SetDim(last, x->GetDim(last) / 2);`.",
    ),
)

ABSOLUTE = Exercise(
    id="15.2",
    title="A tiling function that passed its one test",
    answer="absolute",
    cases=absolute_cases,
    hints=(
        "The one test had a round length, and one dtype. Look at the plan for 1,000 elements.",
        "Do the shares add up to `total`? And how many bytes do four fp32 tiles take?",
        "Round `blocks` up, as the lesson does. Divide by `size`, and not by `sizeof(half)`.",
    ),
)

ROOT = Exercise(
    id="15.3",
    title="One plan for small and large tensors",
    answer="square_root",
    cases=root_cases,
    judge=Ulps(0.5),
    budget=Budget("cycles", tiers=(1.5, 1.08), step=root_step),
    hints=(
        "Forty cores stand idle, and each copy moves only 2 KiB.",
        "`chip.GetCoreNumAiv()` is the number of vector cores. The kernel has four buffers of one "
        "tile each, in 192 KiB.",
        "Take `std::clamp(blocks / 256, 1u, chip.GetCoreNumAiv())` cores, and a tile of some "
        "thousands of elements that is a multiple of 8.",
    ),
)

PRODUCT = Exercise(
    id="15.4",
    title="A tiling key for a broadcast",
    answer="multiply",
    cases=product_cases,
    judge=Ulps(0.5),
    hints=(
        "The lesson's tiling function ends with `SetTilingKey`, and its kernel has a branch for "
        "each key.",
        "`y.GetShapeSize()` counts the elements, and `x != y` compares two shapes. Return "
        "`ge::GRAPH_FAILED` if `y` fits neither kernel.",
        "With `bool single = y.GetShapeSize() == 1;`, refuse `!single && x != y`, and call "
        "`context->SetTilingKey(single ? 2 : 1);`. In the kernel, call `Multiply<false>` under "
        "`if (TILING_KEY_IS(1))`, and `Multiply<true>` under `else if (TILING_KEY_IS(2))`.",
    ),
)
