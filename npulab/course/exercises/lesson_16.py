"""The exercises of lesson 16: a language model's operators."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from npulab.course import Budget, Case, Close, Exercise, Ulps, rules
from npulab.language import _
from npulab.profile.formats import plural

WIDTH = 512


@dataclass(frozen=True)
class NearestInteger:
    """On its way through fp16, a value near a half may go to either side."""

    def wrong(self, got: Any, expected: Any) -> Any:
        return np.abs(got - expected) > 0.54

    def __str__(self) -> str:
        return _("the nearest integer")


def rope_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, largest in ((1, 4), (19, 4), (100, 1e6)):
        theta = rng.uniform(0, 6, (rows, WIDTH // 2)).repeat(2, axis=1)
        arrays = (
            rng.uniform(-largest, largest, theta.shape),
            np.cos(theta),
            np.sin(theta) * np.tile([-1, 1], 256),
        )
        args = tuple(each.astype(bfloat16) for each in arrays)
        x, cos, sin = (each.astype(np.float64) for each in args)
        yield Case(f"{rows} × {WIDTH}", args, x * cos + x[:, np.arange(WIDTH) ^ 1] * sin)


def quantise_cases(rng: np.random.Generator) -> Iterator[Case]:
    # The second has no negative value, so it shows the rounding alone. In the last, each row is
    # smaller than the one before, which shows a maximum that is carried over.
    for rows, low, high, last in (
        (2, -9, 4, 1),
        (1, 0, 5, 1),
        (19, -300, 300, 1),
        (9, -7, -1, 1),
        (100, -1_000_000, 1_000_000, 1.05e-12),
    ):
        x = rng.uniform(low, high, (rows, WIDTH))
        x[2::3] *= 0.9  # the largest magnitude of these rows lies at one end
        x[2::6, 0], x[5::6, -1] = low, low
        x = (x * np.geomspace(1, last, rows)[:, None]).astype(bfloat16)
        wide = x.astype(np.float64)
        scales = np.abs(wide).max(axis=1) / 127
        expected = wide / scales[:, None], scales
        name = f"{plural(rows, 'row')}, from {low:,} to {high:,}"
        yield Case(name, (x,), expected, dtype=(np.int8, np.float32))


def embed_cases(rng: np.random.Generator) -> Iterator[Case]:
    # The last has more tokens than the table has rows, and those rows are of every size.
    for tokens, words, sizes in (
        (3, 200, [1]),
        (1, 1000, [1]),
        (64, 200, [1]),
        (99, 5, [0, 1e-3, 1, 1e-6, 1e5]),
    ):
        table = rng.standard_normal((words, WIDTH)) * np.resize(sizes, (words, 1))
        table = table.astype(bfloat16)
        ids = np.resize(rng.permutation(words), tokens).astype(np.int32)
        ids[-1] = words - 1
        rows = table[ids].astype(np.float64)
        expected = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 1e-6)
        yield Case(plural(tokens, "token"), (table, ids), expected, timed=tokens == 64)


ROPE = Exercise(
    id="16.1",
    title="Interleaved RoPE",
    answer="interleaved_rope",
    cases=rope_cases,
    judge=Close(rtol=2**-8, atol=1e-6),
    rules=[rules.avoids("set_value")],
    hints=(
        "`swapped` takes elements 1, 0, 3, 2 and so on of `wide`, which is fp32.",
        "An index's neighbour is `index ^ 1`. The offsets count bytes, and their dtype is uint32.",
        "`swap = (np.arange(WIDTH, dtype=np.uint32) ^ 1) * 4`. Then come "
        "`asc.gather(swapped, wide, offsets, 0, WIDTH)`, two `mul` and an `add`.",
    ),
)

QUANTISE = Exercise(
    id="16.2",
    title="A quantiser that loses too much",
    answer="quantise",
    cases=quantise_cases,
    judge=(NearestInteger(), Ulps(2)),
    hints=(
        "Take a row whose values go from −9 to 4. What should its scale be?",
        "The scale needs the largest magnitude. Then look at how each cast rounds.",
        "Use `asc.abs` before the maximum, and `CAST_RINT` for the cast to int8.",
    ),
)

EMBED = Exercise(
    id="16.3",
    title="The model's first two steps in one",
    answer="embed_and_norm",
    cases=embed_cases,
    judge=Ulps(0.51),
    budget=Budget("gm_bytes", tiers=(1.4, 1.02)),
    hints=(
        "The array between the two kernels is written once and read once. Who needs it?",
        "`norm_kernel` is given `ids` already. It can load each row straight from the table.",
        "Load from `x + in_gm(ids).get_value(row) * WIDTH`, and launch only `norm_kernel`, with "
        "`table` as its x.",
    ),
)
