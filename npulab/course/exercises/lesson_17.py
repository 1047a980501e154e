"""The exercises of lesson 17: test, debug, tune."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from npulab.course import Budget, Case, Close, Exercise
from npulab.language import _
from npulab.runtime import Run


def missed_situation(cores: int, tile: int, per_block: int, lengths: Any) -> str | None:
    most = 4 * cores * tile
    listed = isinstance(lengths, list | tuple | set | np.ndarray) and 1 <= len(lengths) <= 6
    if not listed or not all(isinstance(n, Integral) and 1 <= int(n) <= most for n in lengths):
        return _("it must return one to six whole numbers, from 1 to {most:,}.").format(most=most)
    reached: set[int] = set()
    for n in lengths:
        share = -(-n // cores)
        parts = np.clip(n - share * np.arange(cores), 0, share)
        situations = (
            (parts == 0).any(),
            parts[parts > 0][-1] < share,
            ((parts > tile) & (parts % tile % per_block != 0)).any(),
            share % tile == 0,
            share > 2 * tile,
        )
        reached |= {number for number, holds in enumerate(situations, 1) if holds}
    if missed := sorted({1, 2, 3, 4, 5} - reached):
        words = _("none of the lengths {lengths} reaches situation {number}.")
        return words.format(lengths=[int(n) for n in lengths], number=missed[0])
    return None


def length_cases(rng: np.random.Generator) -> Iterator[Case]:
    own = (4, 256, 16), (2, 16, 8), (48, 4096, 16), (48, 16, 8), (3, 64, 32), (2, 8192, 32)
    for sizes in (*own, (int(rng.integers(3, 41)), 96, 8)):
        name = "{} cores, tiles of {:,}, blocks of {}".format(*sizes)
        yield Case(name, sizes, expected=partial(missed_situation, *sizes))


def standardise_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Only a large mean shows a variance whose terms cancel.
    for rows, cols, mean, deviation in (
        (3, 200, 1, 1),
        (2, 8, 0, 1),
        (4, 256, 1000, 1),
        (2, 4096, 1000, 1),
        (3, 56, -1000, 1),  # short enough to show that mistake alone
        (1, 4088, -1000, 100),
        (100, 72, 0, 100),
    ):
        x = rng.normal(mean, deviation, (rows, cols)).astype(np.float32)
        wide = x.astype(np.float64)
        expected = (wide - wide.mean(axis=1, keepdims=True)) / wide.std(axis=1, keepdims=True)
        yield Case(f"{rows} × {cols:,}, mean {mean:,}", (x,), expected)


def adam_cases(rng: np.random.Generator) -> Iterator[Case]:
    # No usual number of cores divides the second, and a core's share of the last does not fit UB.
    # A plan changes its mind at a round number, and 97 and 585 times 1,024 lie just below two.
    for n in (1024 * multiple for multiple in (1, 7, 97, 384, 585, 599)):
        w, m, root = rng.uniform(-1, 1, (3, n)).astype(np.float32)
        root[::7], root[1::7] = 0, root[1::7] * 1e-7  # where the 1e-8 counts
        m, v = m * root, root * root
        expected = w - 0.01 * m.astype(np.float64) / (np.sqrt(v.astype(np.float64)) + 1e-8)
        yield Case(f"n = {n:,}", (w, m, v), expected, timed=n == 393216)


def adam_advice(run: Run) -> str:
    """The kernel is given, so the only steps are those of its three settings."""
    cores = run.launches[0].cores
    tile_bytes = max((buffer.size_bytes for buffer in cores[0].buffers), default=0)
    if tile_bytes < 16384 and len(cores) <= 96:
        return _("Use larger tiles: each copy takes time to start.")
    return "" if 32 <= len(cores) <= 64 else _("Launch as many cores as the chip has, which is 48.")


LENGTHS = Exercise(
    id="17.1",
    title="Lengths that bite",
    answer="biting_lengths",
    cases=length_cases,
    host_only=True,
    hints=(
        "Choose the share that you want a core to have, and multiply it by `cores`.",
        "A share of `tile + 1` has a ragged tail. Taking one element off the total shortens the "
        "last core. One length can reach several situations.",
        "Three are enough: a very short one, `cores * (tile + 1) - 1`, and one with three whole "
        "tiles on each core.",
    ),
)

STANDARDISE = Exercise(
    id="17.2",
    title="A wrong value with no finding",
    answer="standardise",
    cases=standardise_cases,
    judge=Close(rtol=1e-3, atol=2e-3),
    depends="ik->ij",
    hints=(
        "In the table, how many values does each sum take?",
        "The mean needs the whole row. Then look at what the second sum adds up: can a square be "
        "negative?",
        "Sum `cols` values, and multiply `out` by `out`.",
    ),
)

ADAM = Exercise(
    id="17.3",
    title="Tune an Adam step",
    answer="adam_step",
    cases=adam_cases,
    judge=Close(rtol=1e-6, atol=1e-7),
    budget=Budget("cycles", tiers=(1.3, 1.04), step=adam_advice),
    hints=(
        "Make three fp32 arrays of that length, and call `npulab.tune` as the lesson does.",
        "Offer it a few tiles from 1,024 up, 16 to 48 cores, and one or two buffers.",
        'Try `{"tile": [1024, 2048, 4096], "cores": [16, 24, 32, 48], "buffers": [1, 2]}` with '
        "`expected=None`, and copy its `.best`.",
    ),
)
