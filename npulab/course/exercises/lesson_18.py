"""The project: four stages, which check one function against the student's own variant."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from npulab import asc
from npulab.course import Budget, Case, Close, Exercise, rules
from npulab.course.exercises.variants import claimed
from npulab.language import _
from npulab.profile.diagnosis import diagnose
from npulab.runtime import Run

COSTS = Path(__file__).with_name("project_costs.json")  # python -m scripts.project writes it
TOLERANCES = {"float16": 2e-3, "bfloat16": 8e-3, "float32": 1e-4}
LONG = (300, 1001)


def case(rng: np.random.Generator, shape: tuple[int, ...], large: bool, **more: Any) -> Case:
    variant = claimed()
    x, y = rng.uniform(-2, 2, shape), rng.uniform(-4, 4, shape)
    if large:  # of every size in between too
        x *= 10 ** rng.uniform(0, 3, shape)
    x, y = (each.astype(getattr(asc, variant.dtype).numpy) for each in (x, y))
    name = " × ".join(f"{size:,}" for size in shape) + " values" + " up to 2,000" * large
    judge = Close(TOLERANCES[variant.dtype], TOLERANCES[variant.dtype])
    return Case(name, (x, y), variant.oracle(x, y), device=variant.chip, judge=judge, **more)


def shape_cases(rng: np.random.Generator) -> Iterator[Case]:
    for shape in ((16,), (1,), (3, 7), (1000,), (2, 3, 683), (8, 4096), (65537,), LONG):
        yield case(rng, shape, large=False)


def stable_cases(rng: np.random.Generator) -> Iterator[Case]:
    for shape in ((32,), (5, 1999)):
        yield case(rng, shape, large=True)


def overlap_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield case(rng, (77,), large=True)
    yield case(rng, LONG, large=True, rules=[rules.overlaps("MTE2", "V", 0.6)], timed=True)


def fused_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield case(rng, (77,), large=True)
    once = 3 * np.prod(LONG) * getattr(asc, claimed().dtype).sizeof()
    yield case(rng, LONG, large=True, rules=[rules.max_gm_bytes(int(1.02 * once))], timed=True)


def fused_step(run: Run) -> str | None:
    """Near the budget V is the bottleneck, and the formula is not all that keeps it busy."""
    if diagnose(run, max_cores=8).bottleneck != "vector":
        return None
    return _("Use larger tiles, even out the cores' shares, or save vector instructions.")


def solution_cycles() -> int:
    variant = claimed()
    return json.loads(COSTS.read_bytes())[variant.function][variant.dtype][variant.chip]


stage = partial(Exercise, answer="my_operator", rules=[rules.max_cores(8)])
SAFE = ["tail-overrun", "leftover-state"]

ANY_SHAPE = stage(
    id="18.1",
    title="Right for any shape",
    cases=shape_cases,
    forbid=SAFE,
    hints=(
        "Each result depends on one element of each input, so the kernel needs only `x.size`. Get "
        "`z = x` right first, and add the formula afterwards.",
        "Number the tiles, and give core `c` the tiles `c`, `c + cores` and so on. Only the last "
        "tile is short. Copy with `data_copy_pad`, as in lesson 03.",
        "Widen 16-bit tiles to fp32 with `asc.cast` and `CAST_NONE`, compute there, and round "
        "back once with `CAST_RINT`. Most instructions do not take bfloat16 at all.",
    ),
)

STABLE = stage(
    id="18.2",
    title="Stable",
    cases=stable_cases,
    forbid=[*SAFE, "overflow"],
    hints=(
        "Even in fp32, `exp` overflows above 88.7. Which of your exponents can get that large?",
        "Rewrite `f` in terms of `t = exp(-|u|)`, which lies between 0 and 1, as lesson 06 does. "
        "Try `u > 0` and `u < 0` apart, and then join the two.",
        "`log(1 + exp(u))` is `max(u, 0) + log(1 + t)`, and `exp(u) + exp(-u)` is "
        "`exp(|u|) * (1 + t * t)`. Where a quotient levels off, you may also cap its exponent "
        "with `asc.mins`.",
    ),
)

OVERLAPPED = stage(
    id="18.3",
    title="Overlapped",
    cases=overlap_cases,
    forbid=[*SAFE, "overflow"],
    hints=(
        'Look at the timeline that `npulab.try_out("18.3")` returns. What does MTE2 wait for?',
        "A barrier stops all pipes. With queues, a load needs only a free buffer.",
        "Pass `x`, `y` and `z` through queues of two buffers, and keep each core's share at "
        "several tiles.",
    ),
)

FUSED = stage(
    id="18.4",
    title="Fused, and within the budget",
    cases=fused_cases,
    forbid=[*SAFE, "overflow"],
    rules=[rules.max_cores(8), rules.max_launches(1)],
    budget=Budget("cycles", tiers=(1.4, 1.1), step=fused_step, solution_cost=solution_cycles),
    hints=(
        "Keep `u` and `f` in UB, so that `x` and `y` are read once and `z` is written once.",
        "Read the verdict. Use all 8 cores, and tiles that are large enough to hide the start of "
        "each instruction.",
        "Tiles of 4,096 elements fit. Give the cores even shares, as the slowest one ends the "
        "launch. Then count V's instructions: `exp`, `ln` and `div` cost twice as much as others.",
    ),
)
