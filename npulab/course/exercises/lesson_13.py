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
    for rows, name, low, high in (
        (8, "close tops", -1, 1),
        (64, "tops far apart", -200, 200),
        (24, "very low tops", -9990, -9988),
        (40, "very high tops", 9988, 9990),
        (56, "tops thousands apart", -9990, 9990),
    ):
        scores = rng.standard_normal((2, rows, 32)) + rng.uniform(low, high, (2, rows, 1))
        scores[1, -1] = scores[0, -1]  # a tie
        values = rng.standard_normal((2, 32, D))
        tops = scores.max(axis=2).astype(np.float32)
        weights = np.exp(scores - tops[..., None])
        outs, totals = (each.astype(np.float32) for each in (weights @ values, weights.sum(axis=2)))
        expected = mixed_by_softmax(np.hstack(list(scores)), np.vstack(list(values)))
        yield Case(f"{rows} rows, {name}", (outs, tops, totals), expected=expected)


def log_sum_exp_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # The first hides both mistakes, the next two show one each, the fourth overflows exp, and
    # the fifth lies below a filler that is not low enough. Then the values fall along a row, and
    # from row to row: however the rows are shared out, a top that is kept swamps the next ones.
    own = (32, 1024, 0), (32, 517, -8), (80, 512, 0), (48, 1100, 300), (16, 9, -10_000)
    along, down = np.linspace(1e4, -1e4, 4096), np.linspace(1e4, -1e4, 2048)[:, None]
    for rows, n, centre in sizes or (*own, (16, 1, 10_000), (16, 4096, along), (2048, 8, down)):
        x = rng.normal(centre, 2, (rows, n)).clip(-1e4, 1e4).astype(np.float32)
        expected = np.logaddexp.reduce(x.astype(np.float64), axis=1)
        yield Case(f"{rows:,} rows of {n:,}", (x,), expected=expected, timed=rows == 48)


def push_to_the_limits(q: Array, k: Array) -> None:
    """Query by query, the scores become all very low, all very high, rising and falling."""
    k[:, 0], k[:, 1] = 87, np.linspace(-87, 87, len(k))
    q[:, :2] = np.resize([(-128, 0), (128, 0), (0, 128), (0, -128)], (len(q), 2))


def attention_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # A gain of 50 takes the scores far past the point where exp overflows. The second and
    # third leave one key for the last step. Nothing divides the two that have no gain.
    own = (1, 5, 1), (65, 1, 1), (70, 1025, 50), (31, 521, None), (5, 4607, None), (128, 8192, 2)
    notes = {50: ", huge scores", None: ", scores from −1,000 to 1,000"}
    for queries, keys, gain in sizes or own:
        q, k, v = (rng.standard_normal((n, D)).astype(np.float16) for n in (queries, keys, keys))
        if gain:
            q *= np.float16(gain)
        else:
            push_to_the_limits(q, k)
        scores = q.astype(np.float64) @ k.astype(np.float64).T / np.sqrt(D)
        yield Case(
            f"{queries} × {keys:,}" + notes.get(gain, ""),
            (q, k, v),
            expected=mixed_by_softmax(scores, v.astype(np.float64)),
            dtype=np.float32,
            timed=(queries, keys) == (128, 8192),
        )


def attend_step(run: Run) -> str | None:
    """The task is to share the work out. With four groups, the queries have no more to give."""
    products = max(run.launches, key=lambda launch: launch.cycles)
    groups = sum(core.kind == "cube" for core in products.cores)
    if not groups:
        return None
    if groups < 4:
        template = _("Use more than {groups} of the 24 groups: share out the queries, or the keys.")
        return template.format(groups=groups)
    records = products.cores[0].records
    written = {span.space for record in products.records() for span in record.writes}
    inputs = (span for record in records for span in record.reads if span.space not in written)
    if sum(span.size_bytes for span in inputs) >= 2 * 8192 * D * 2:
        return _(
            "Each group reads all of K and V: give it a share of the keys, and join the results."
        )
    if groups < 16:
        return _("The keys make 16 steps of 512: give each step a group of its own.")
    joining = [launch for launch in run.launches if launch is not products]
    if any(len(launch.cores) < 8 for launch in joining):
        return _("Share the joining out among more vector cores, a few queries each.")
    return ""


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
