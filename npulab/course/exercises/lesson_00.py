"""The exercise of lesson 00: A tour of the AI Core."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Case, Close, Exercise


def fahrenheit_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (8, 1000, 16384):
        x = rng.uniform(-60, 120, n).astype(np.float32)
        x[0], x[-1] = -273, 10_000
        yield Case(f"n = {n:,}", (x,), expected=1.8 * x.astype(np.float64) + 32)


FAHRENHEIT = Exercise(
    id="00.1",
    title="Celsius to Fahrenheit",
    answer="fahrenheit",
    cases=fahrenheit_cases,
    judge=Close(rtol=1e-6, atol=1e-4),
    hints=(
        "The values are on their way into UB. They have to be changed there, and copied to `z_gm`.",
        "Multiply first, then add, with `values` as both destination and source. Wherever the data "
        "passes from one pipe to another, the second has to wait.",
        "In order: `asc.pipe_barrier(asc.PipeID.PIPE_ALL)`, `asc.muls(values, values, 1.8, n)`, "
        "`asc.adds` with 32.0, another barrier, and `asc.data_copy(z_gm, values, n)`.",
    ),
)
