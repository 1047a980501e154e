"""The exercises of lesson 14: Ascend C."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Exercise, Ulps, rules


def gate_cases(rng: np.random.Generator) -> Iterator[Case]:
    # A third tile shows a buffer that was never freed.
    for n, dtype in ((2048, np.float16), (8192, np.float16), (6144, np.float32)):
        x, y = rng.uniform(-8, 8, (2, n)).astype(dtype)
        yield Case(f"n = {n:,}, {x.dtype}", (x, y), np.maximum(x, 0).astype(np.float64) * y)


def increment_cases(rng: np.random.Generator) -> Iterator[Case]:
    # 96 ends just where a core starts, and with 100 and 1 some cores start past the end.
    for n in (4096, 100, 96, 1, 1001, 32768):
        x = rng.uniform(-50, 50, n).astype(np.float32)
        yield Case(f"n = {n:,}", (x,), expected=x.astype(np.float64) + 1)


def exp_cases(rng: np.random.Generator) -> Iterator[Case]:
    for tiles in (1, 3, 32):
        x = rng.uniform(-8, 8, tiles * 8192).astype(np.float32)
        yield Case(f"n = {x.size:,}", (x,), np.exp(x.astype(np.float64)), timed=tiles == 32)


GATE = Exercise(
    id="14.1",
    title="A gate, for two dtypes",
    answer="gate",
    cases=gate_cases,
    judge=Ulps(0.5),
    rules=[rules.avoids("set_value")],
    forbid=["leftover-state"],
    hints=(
        "Start from `Compute` in the lesson's `KernelAdd`. Only the arithmetic differs.",
        "Declare each tile as `LocalTensor<T>`, and take it with `DeQue<T>()` or "
        "`AllocTensor<T>()`. A destination may also be a source.",
        "The arithmetic is `Relu(zTile, xTile, TILE);` and `Mul(zTile, zTile, yTile, TILE);`. "
        "Then `EnQue` the result, and call `FreeTensor` for both inputs.",
    ),
)

INCREMENT = Exercise(
    id="14.2",
    title="Two mistakes that Python would not allow",
    answer="increment",
    cases=increment_cases,
    judge=Ulps(0.5),
    hints=(
        "Core 0 is right. Where do the other cores load from? Then take n = 100: what does the "
        "last core do?",
        "Adding to a pointer counts in that pointer's type. And a `uint32_t` is never below 0.",
        "Move `+ start` outside the cast's parentheses, and test `n <= start`.",
    ),
)

EXPONENTIAL = Exercise(
    id="14.3",
    title="Double buffering without queues",
    answer="exponential",
    cases=exp_cases,
    judge=Ulps(2),
    rules=[rules.max_cores(1)],
    forbid=["leftover-state"],
    budget=Budget("cycles", tiers=(1.4, 1.05)),
    hints=(
        "Lesson 02 builds a queue from flags. Each buffer needs one flag that says it is filled, "
        "and one that says it is free.",
        "`MTE2_V` and `V_MTE3` go forward. `V_MTE2` frees an x buffer, and `MTE3_V` a z buffer. "
        "Use `slot` as the id.",
        "Wait for `V_MTE2` before the load, for `MTE2_V` and `MTE3_V` before `Exp`, and for "
        "`V_MTE3` before the store. Set `V_MTE2` and `MTE3_V` for both slots before the loop, and "
        "wait for them after it.",
    ),
)
