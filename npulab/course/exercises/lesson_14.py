"""The exercises of lesson 14: Ascend C."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from npulab import views
from npulab.course import Budget, Case, Exercise, Ulps, rules
from npulab.language import _
from npulab.profile.metrics import measure
from npulab.runtime import Run, current_session


def gate_cases(rng: np.random.Generator) -> Iterator[Case]:
    # A third tile shows a buffer that was never freed. The last two all but overflow.
    own = (2048, "f2", 8), (8192, "f2", 8), (6144, "f4", 8), (2048, "f4", 1e19), (32768, "f2", 255)
    for n, dtype, largest in own:
        x, y = rng.uniform(-largest, largest, (2, n)).astype(dtype)
        yield Case(f"n = {n:,}, {x.dtype}", (x, y), np.maximum(x, 0).astype(np.float64) * y)


def increment_cases(rng: np.random.Generator) -> Iterator[Case]:
    # 96 ends just where a core starts, and with 100 and 1 some cores start past the end.
    for n in (4096, 100, 96, 1, 57, 1001, 32767, 32768):
        x = rng.uniform(-50, 50, n).astype(np.float32)
        x[1:-1:999], x[2:-1:999] = -3e38, 3e38
        yield Case(f"n = {n:,}", (x,), expected=x.astype(np.float64) + 1)


def exp_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Flags that are set or taken down outside the loop have to suit short, odd and even counts.
    for tiles in (1, 2, 3, 4, 32, 63):
        x = rng.uniform(-80, 80, tiles * 8192).astype(np.float32)
        yield Case(f"n = {x.size:,}", (x,), np.exp(x.astype(np.float64)), timed=tiles == 32)


def program_fault(expected: NDArray[np.float64], z: NDArray[np.float32]) -> str | None:
    """A program's values come back through a file, so the check's run says who made them."""
    run = current_session().run
    if not run.launches or measure(run).gm_write_bytes < 4 * expected.size:
        return _("The cores have to store all of z: launch a block for each share.")
    if (wrong := np.flatnonzero(z.reshape(expected.shape) != expected)).size:
        template = _("`z[{at}]` should be {value:.6g}. Does each copy move all its array's bytes?")
        return template.format(at=wrong[0], value=expected[wrong[0]])
    return str(run.findings[0]) if run.findings else None


def normalise_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (2048, 256, 768, 8192):
        x = rng.integers(-32768, 32768, n, np.int16)
        yield Case(f"n = {n:,}", (x,), partial(program_fault, x / 32768))


def exp_step(run: Run) -> str | None:
    """The task fixes the bytes, so the advice to move fewer gives way."""
    if len(run.launches) > 1:
        return _("Fuse the launches into one.")
    if views.diagnose(run, max_cores=1).lesson != "10_vector_fusion":
        return None
    tiles = sum(record.op == "exp" for record in run.launches[0].records())
    return _("Go back to tiles of 8,192: each copy takes time to start.") if tiles > 32 else ""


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
    budget=Budget("cycles", tiers=(1.4, 1.05), step=exp_step),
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

NORMALISE = Exercise(
    id="14.4",
    title="A host program",
    answer="normalise",
    cases=normalise_cases,
    host_only=True,
    hints=(
        "Follow the five steps of lesson 14b: allocate, copy in, launch, wait and copy back.",
        "Sizes are in bytes, and the two arrays differ: `n * sizeof(int16_t)` and "
        "`n * sizeof(float)`. The kernel takes the device's pointers, not `x` and `z`.",
        "Call `aclrtMalloc((void**)&xDevice, ...)` and the same for `zDevice`, and copy `x` in. "
        "Launch `normalise_kernel<<<n / SHARE, 0, stream>>>(xDevice, zDevice);`, call "
        "`aclrtSynchronizeStream(stream);`, and copy `zDevice` to `z`.",
    ),
)
