"""The exercises of lesson 07: a stable L2Norm."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from npulab.course import Budget, Case, Close, Exercise, Ulps
from npulab.language import _
from npulab.machine.device import Device
from npulab.runtime import Run


def l2norm_case(name: str, values: NDArray[np.float64], ulps: float = 8) -> Case:
    x = values.astype(np.float16)
    wide = x.astype(np.float64)
    expected = wide / np.sqrt(np.sum(wide**2, axis=1, keepdims=True) + 1e-8)
    return Case(name, (x,), expected, judge=Ulps(ulps))


def l2norm_cases(rng: np.random.Generator) -> Iterator[Case]:
    def signed(low: float, high: float, rows: int, cols: int) -> NDArray[np.float64]:
        return rng.uniform(low, high, (rows, cols)) * rng.choice([-1, 1], (rows, cols))

    # Each loose case holds one trap, so that its name tells the learner which was sprung.
    yield l2norm_case("rows of 128 plain values", signed(0.5, 1, 2, 128))
    yield l2norm_case("rows of 4,096 values from 4 to 8", signed(4, 8, 2, 4096))
    yield l2norm_case("values up to 60,000", signed(256, 60_000, 2, 256))
    yield l2norm_case("a row of zeros", np.zeros((1, 128)))
    yield l2norm_case("values below 0.0001, where epsilon counts", signed(1e-5, 1e-4, 2, 128))
    for cols in (100, 1, 4095):
        yield l2norm_case(f"ragged rows of {cols:,}", signed(0.5, 1, 5, cols))
    yield l2norm_case("4,096 times −65,504", np.full((1, 4096), -65504.0))
    yield l2norm_case("the smallest values of fp16", signed(6e-8, 2e-7, 2, 65))
    yield l2norm_case("one large value in each row", signed(0, 1, 9, 9) - 60_000 * np.eye(9))
    levels = rng.permutation([0, *np.logspace(-6, 4, 12)])[:, None]
    yield l2norm_case("13 rows of very different sizes", levels * signed(0, 6, 13, 129))
    yield l2norm_case("the full accuracy, on 32 rows of 1,000", signed(0, 3, 32, 1000), 0.6)


def dot_cases(rng: np.random.Generator) -> Iterator[Case]:
    inputs = {
        "small whole numbers": rng.integers(1, 9, (2, 2048)),
        "values near 0.0001": rng.uniform(0.5e-4, 1.5e-4, (2, 4096)),
        "values up to 1,000": rng.uniform(0, 1000, (2, 16_384)),
        "one tile of products near −4e9": rng.uniform(60_000, 65_504, (2, 1024)) * [[1], [-1]],
        "65,536 values of all sizes": np.exp2(rng.uniform(-24, 15, (2, 65_536)))
        * rng.choice([-1, 1], 65_536),
    }
    for name, pair in inputs.items():
        x, y = pair.astype(np.float16)
        yield Case(name, (x, y), np.sum(x.astype(np.float64) * y), dtype=np.float32)


def shares_cases(rng: np.random.Generator) -> Iterator[Case]:
    # With 320 rows, one core has a second tile.
    for rows, least, most in ((64, 1, 100), (128, 1, 100), (320, 1e-14, 1e15), (1024, 1, 100)):
        levels = rng.permutation(np.geomspace(least, most, rows))[:, None]
        x = (rng.uniform(0.1, 1, (rows, 64)) * levels).astype(np.float32)
        expected = x / x.sum(axis=1, keepdims=True, dtype=np.float64)
        device = Device(vector_cores=4)
        yield Case(f"{rows:,} rows", (x,), expected, device=device, timed=rows == 1024)


def shares_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the Compute step."""
    calls = Counter(record.op for record in run.launches[0].records())
    if max(calls.values()) >= 1024:  # once for each row
        return _("Keep the sums in UB, and give each instruction all rows, one for each repeat.")
    if calls["whole_reduce_sum"]:
        return _("Get the sums from `block_reduce_sum`: its repeats take far fewer cycles.")
    return _("Use fewer instructions: with a block stride of 0, `div` reads a sum from one block.")


L2NORM = Exercise(
    id="07.1",
    title="L2Norm of each row",
    answer="l2norm",
    cases=l2norm_cases,
    depends="ik->ij",
    hints=(
        "Go through the lesson's `naive_l2norm` line by line. Which of the failures can each "
        "line cause?",
        "Cast the row into `a` first, and stay in fp32 until one last cast into `z`. Reduce over "
        "exactly `cols` values. A bare `rsqrt` is not good enough for 0.6 ULP.",
        "Square `a` into `b`, `reduce_sum` into `c`, add 1e-8 and take `asc.sqrt`. Multiply `a` "
        "by `1.0 / c.get_value(0)`, and cast with `CAST_RINT`.",
    ),
)

DOT = Exercise(
    id="07.2",
    title="A dot product with two faults",
    answer="dot",
    cases=dot_cases,
    judge=Close(rtol=1e-5),
    hints=(
        "What does `totals` hold before the first tile? And in which type is each product made?",
        "An accumulator must start at zero. The square of 0.0001 is 0 in fp16, and a cast "
        "afterwards cannot bring it back.",
        "Put `asc.duplicate(totals, 0.0, 1024)` before the loop. Cast the tile of x into "
        "`products` and the tile of y into `scratch`, and multiply those.",
    ),
)

SHARES = Exercise(
    id="07.3",
    title="Many short rows",
    answer="shares",
    cases=shares_cases,
    depends="ik->ij",
    judge=Close(rtol=1e-5),
    budget=Budget("cycles", tiers=(1.7, 1.05), step=shares_step),
    hints=(
        "A row is exactly one repeat. Which reduction gives one result for each repeat?",
        "`brcb` turns the 64 sums into 64 blocks, 8 for each of its repeats. Then one `div` "
        "can read a row's block eight times over.",
        "Divide with mask 64, `ROWS` repeats and "
        "`asc.BinaryRepeatParams(src1_blk_stride=0, src1_rep_stride=1)`. For "
        "the second budget, get the sums from `block_reduce_sum`, twice.",
    ),
)
