"""The exercises of lesson 13: attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.course import Budget, Case, Close, Exercise
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.runtime import Run

D = 128
Array = NDArray[Any]


def mixed_by_softmax(scores: Array, values: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    mixed: Array = weights @ values / weights.sum(axis=1, keepdims=True)
    return mixed


def join_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, name, spread in ((8, "close tops", 1), (64, "tops far apart", 200)):
        scores = rng.standard_normal((2, rows, 32)) + rng.uniform(-spread, spread, (2, rows, 1))
        values = rng.standard_normal((2, 32, D))
        tops = scores.max(axis=2).astype(np.float32)
        weights = np.exp(scores - tops[..., None])
        outs, totals = (each.astype(np.float32) for each in (weights @ values, weights.sum(axis=2)))
        expected = mixed_by_softmax(np.hstack(list(scores)), np.vstack(list(values)))
        yield Case(f"{rows} rows, {name}", (outs, tops, totals), expected=expected)


def log_sum_exp_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # The first hides both mistakes, the next two show one each, the fourth overflows exp, and
    # the last lies below a filler that is not low enough.
    own = (32, 1024, 0), (32, 517, -8), (80, 512, 0), (48, 1100, 300), (16, 9, -9990)
    for rows, n, centre in sizes or own:
        x = rng.normal(centre, 2, (rows, n)).astype(np.float32)
        expected = np.logaddexp.reduce(x.astype(np.float64), axis=1)
        yield Case(f"{rows} rows of {n:,}", (x,), expected=expected)


def attention_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # A gain of 50 takes the scores far past the point where exp overflows. The second and
    # third leave one key for the last step.
    own = (1, 5, 1), (65, 1, 1), (70, 1025, 50), (128, 8192, 2)
    for queries, keys, gain in sizes or own:
        q, k, v = (rng.standard_normal((n, D)).astype(np.float16) for n in (queries, keys, keys))
        q *= np.float16(gain)
        scores = q.astype(np.float64) @ k.astype(np.float64).T / np.sqrt(D)
        yield Case(
            f"{queries} × {keys:,}" + (", huge scores" if gain == 50 else ""),
            (q, k, v),
            expected=mixed_by_softmax(scores, v.astype(np.float64)),
            dtype=np.float32,
            timed=(queries, keys) == (128, 8192),
        )


def attend_step(run: Run) -> str | None:
    groups = sum(core.kind == "cube" for core in run.launches[0].cores)
    if groups > 8:
        return None
    template = _("Use more than {groups} of the 24 groups: share out the queries, or the keys.")
    return template.format(groups=groups)


JOIN = Exercise(
    id="13.1",
    title="Join two halves",
    answer="join_halves",
    cases=join_cases,
    depends="hij,hi,hi->ij",
    judge=Close(rtol=1e-4, atol=1e-4),
    hints=(
        "Each half's weights are exp(score - its own top). They can be added only once both refer "
        "to the same top.",
        "Take the larger top of each row. Each half then has its own shrink, "
        "exp(its top - the larger), which applies to its total and to its out.",
        "`max` into `work[SPARE:]`. For each half: `sub`, `exp`, `mul` on the total, and "
        "`scale_rows` on the out. Then add half b's total and out to half a's.",
    ),
)

LOG_SUM_EXP = Exercise(
    id="13.2",
    title="Right on the first test",
    answer="log_sum_exp",
    cases=log_sum_exp_cases,
    depends="ik->i",
    judge=Close(rtol=1e-5, atol=1e-4),
    hints=(
        "What does each failing case have that 32 rows of 1,024 on two cores do not?",
        "What does a padded lane add to the total? And what do `top` and `total` hold when a core "
        "starts its second tile of rows?",
        "Fill with -3e38, and move the two `duplicate` calls to the start of the loop over rows.",
    ),
)

ATTEND = Exercise(
    id="13.3",
    title="Chase the roofline",
    answer="attend",
    cases=attention_cases,
    depends="id,kd,kj->ij",
    judge=Close(rtol=2e-3, atol=2e-3),
    budget=Budget("cycles", tiers=(2.6, 1.15), step=attend_step),
    hints=(
        "One group of 24 has work. The work has two axes that you could split.",
        "Giving each group 32 queries, 16 for each vector core, reaches the first tier. The slots "
        "can keep their size. But every group then still walks through all the keys.",
        "For the second tier, give each group all the queries and a share of the keys. Store the "
        "`out`, `top` and `total` that `vector_side` returns, and join them in a second kernel, "
        "as in exercise 13.1.",
    ),
)
