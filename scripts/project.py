"""Solve every variant of the project, and write the costs from which its tiers follow.

A variant's solution is the worked example, with its formula, constants and casts exchanged.
"""

from __future__ import annotations

import io
import json
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

import npulab
from npulab import asc
from npulab.course.exercises.lesson_18 import COSTS, LONG
from npulab.course.exercises.variants import CHIPS, DTYPES, FUNCTIONS, Variant
from npulab.course.testing import Edit, load_answer
from npulab.machine.l2 import L2
from npulab.machine.scheduler import schedule

# Instructions that turn u into f, with t as scratch. Each lacks only its count.
SIGMOID = "muls t u -1.0; mins t t 80.0; exp t t; adds t t 1.0; duplicate u 1.0; div u u t"
LOG_ONE_PLUS = "exp t t; adds t t 1.0; ln t t"
STEPS = {
    "softplus": f"abs t u; muls t t -1.0; {LOG_ONE_PLUS}; maxs u u 0.0; add u u t",
    "log sigmoid": f"abs t u; muls t t -1.0; {LOG_ONE_PLUS}; mins u u 0.0; sub u u t",
    "log cosh": f"abs u u; muls t u -2.0; {LOG_ONE_PLUS}; add u u t; adds u u -0.69314718",
    "sech": "abs u u; muls u u -1.0; exp u u; mul t u u; adds t t 1.0; div u u t; muls u u 2.0",
    "tanh": "muls u u 2.0; mins u u 80.0; exp u u; adds t u 1.0; adds u u -1.0; div u u t",
    "swish": "muls t u -1.0; mins t t 80.0; exp t t; adds t t 1.0; div u u t",
}
NO_CASTS = [
    ("asc.cast(u, x_tile, asc.RoundMode.CAST_NONE, count)", ""),
    ("  asc.muls(u, u, SCALE", "  asc.muls(u, x_tile, SCALE"),
    ("asc.cast(t, y_tile, asc.RoundMode.CAST_NONE, count)", ""),
    ("(u, u, t, count)", "(z_tile, u, y_tile, count)"),
    ("asc.cast(z_tile, u, asc.RoundMode.CAST_RINT, count)", ""),
]


def _source(steps: str) -> str:
    calls = (step.split() for step in steps.split("; "))
    return "\n".join(f"    asc.{name}({', '.join(operands)}, n)" for name, *operands in calls)


def edits(variant: Variant) -> list[Edit]:
    return [
        (_source(SIGMOID), _source(STEPS.get(variant.function, SIGMOID))),
        ("1.5, 0.25", f"{variant.scale}, {variant.shift}"),
        ("asc.mul(u, u, t, count)", f"asc.{variant.join}(u, u, t, count)"),
        *NO_CASTS * (variant.dtype == "float32"),
    ]


def solution(variant: Variant) -> Callable[..., Any]:
    return load_answer("18.1", *edits(variant))


def cycles(variant: Variant) -> dict[str, int]:
    """On each chip. Neither the constants nor the join change them."""
    x, y = (np.zeros(LONG, getattr(asc, variant.dtype).numpy) for _ in "xy")
    with npulab.simulate(timing_only=True) as run:
        solution(variant)(x, y)
    (launch,), found = run.launches, {}
    for chip in CHIPS:  # the instructions are the same on each
        launch.device = npulab.DEVICES[chip]
        schedule(launch, L2(launch.device))
        found[chip] = launch.cycles
    return found


def costs() -> dict[str, dict[str, dict[str, int]]]:
    example = Variant()
    return {
        name: {dtype: cycles(replace(example, function=name, dtype=dtype)) for dtype in DTYPES}
        for name in (example.function, *FUNCTIONS)
    }


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()):  # each solution shows the example's task
        table = costs()
    COSTS.write_text(json.dumps(table, indent=1) + "\n", "utf-8", newline="\n")
