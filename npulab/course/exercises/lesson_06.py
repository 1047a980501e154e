"""The exercises of lesson 06: a stable sigmoid."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from npulab.course import Budget, Case, Close, Exercise, Ulps
from npulab.language import _
from npulab.machine.device import Device
from npulab.runtime import Run

TILE = 7936  # the given kernel takes whole tiles


def every_finite_fp16(rng: np.random.Generator) -> NDArray[np.float16]:
    patterns = np.arange(2**16, dtype=np.uint16).view(np.float16)
    return rng.permutation(patterns[np.isfinite(patterns)])


def sigmoid_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Narrow stretches come first, so that a report's case says where the trouble lies.
    inputs = {
        "x from 12 to 60,000": rng.uniform(12, 60_000, TILE).astype(np.float16),
        "x from −17 to −12": rng.uniform(-17, -12, TILE).astype(np.float16),
        "all 63,488 finite fp16 inputs": every_finite_fp16(rng),
    }
    for name, x in inputs.items():
        yield Case(name, (x,), np.exp(-np.logaddexp(0, -x.astype(np.float64))))


def softmax_cases(rng: np.random.Generator) -> Iterator[Case]:
    inputs = {
        "rows of 8": rng.uniform(-3, 3, (2, 8)),
        "a row of five ones": np.ones((1, 5)),
        "rows of 100": rng.uniform(-3, 3, (4, 100)),
        "rows of 13 scores near −200": rng.uniform(-203, -197, (3, 13)),
        "rows of 67 scores near 200": rng.uniform(197, 203, (3, 67)),
        # Only the row's own maximum keeps exp finite, and it lies at another place in each row.
        "rows with one score 200 above the rest": rng.uniform(-3, 3, (9, 9)) + 200 * np.eye(9),
        "rows of one score": np.array([[-10_000], [0], [10_000]]),
        "rows of 4,089 scores near −10,000": rng.uniform(-10_000, -9_990, (2, 4089)),
        "48 rows, from −10,000 to 10,000": np.linspace(-9_995, 9_995, 48)[:, None]
        + rng.uniform(-5, 5, (48, 65)),
        "a row of 4,096": rng.uniform(-30, 30, (1, 4096)),
        "long rows that start or end 200 above the rest": 200 * np.eye(1001)[[0, -1]],
    }
    for name, scores in inputs.items():
        x = scores.astype(np.float32)
        powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
        yield Case(name, (x,), powers / powers.sum(axis=1, keepdims=True))


def softplus_cases(rng: np.random.Generator) -> Iterator[Case]:
    x = np.concatenate([every_finite_fp16(rng) for _ in range(4)])
    expected = np.logaddexp(0, x.astype(np.float64))
    yield Case("all finite fp16 inputs, four times", (x,), expected, device=Device(vector_cores=4))


def softplus_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the formula."""
    if any(record.op == "cast" for record in run.launches[0].records()):
        return _("Stay in fp16: that needs no casts, and a repeat holds twice as many values.")
    return _("Use fewer instructions: a clamp is the shortest way to keep the exp finite.")


SIGMOID = Exercise(
    id="06.1",
    title="A sigmoid within one ULP",
    answer="sigmoid",
    cases=sigmoid_cases,
    judge=Ulps(1),
    forbid=["overflow"],
    hints=(
        "Each rounding to fp16 can cost half an ULP or more. How few of them can you manage with?",
        "Cast to fp32, compute there, and cast back once. The exp of fp32 still overflows above "
        "88.7, and the inputs reach 65,504.",
        "In fp32: negate, clamp with `asc.mins(wide, wide, 80.0, n)`, take the exp, add 1, and "
        "divide a tensor of ones by that. Cast to `z` with `CAST_RINT`.",
    ),
)

SOFTMAX = Exercise(
    id="06.2",
    title="A softmax that does not add up to 1",
    answer="row_softmax",
    cases=softmax_cases,
    depends="ik->ij",
    judge=Close(rtol=1e-5),
    hints=(
        "Rows of 8 pass and rows of 5 fail. What is in the other three lanes?",
        "Follow a padding zero through the subtraction and the exp. Is it still zero in the sum? "
        "Can it be the maximum?",
        "Both reductions must stop at `cols`. A count need not fill whole blocks.",
    ),
)

SOFTPLUS = Exercise(
    id="06.3",
    title="A softplus that is only as exact as it must be",
    answer="softplus",
    cases=softplus_cases,
    judge=Close(rtol=2e-3, atol=1e-3),
    forbid=["overflow"],
    budget=Budget("cycles", tiers=(1.3, 1.05), step=softplus_step),
    hints=(
        "The vector pipe is the bottleneck. Which instructions buy accuracy that nobody asked for?",
        "The formula cannot overflow, so it runs in fp16 as it stands, with no casts.",
        "For the second budget, clamp x at 10 and take ln(1 + e^x) directly. Then one `asc.max` "
        "with x fixes the large inputs.",
    ),
)
