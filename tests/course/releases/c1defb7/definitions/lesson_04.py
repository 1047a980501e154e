"""The exercises of lesson 04: host tiling."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.exercise import Rule
from npulab.machine.run import Run
from npulab.machine.trace import MTE2, TRANSFER

BLOCK = 16  # fp16 elements
WIDEN_BLOCK_BYTES = BLOCK * 2 * (2 + 4)  # what one more block in a tile takes of UB


def dealt_evenly(n: int, cores: int) -> Rule:
    """As many cores as can have a block, and none with two blocks more than another."""

    def rule(run: Run) -> str | None:
        launched, wanted = run.launches[0].cores, min(cores, -(-n // BLOCK))
        if len(launched) != wanted:
            return f"Its block_dim is {len(launched)}, and should be {wanted}."
        loaded_bytes = (
            sum(r.reads[0].size_bytes for r in core.records if (r.kind, r.pipe) == (TRANSFER, MTE2))
            for core in launched
        )
        blocks = [-(-size_bytes // (2 * BLOCK)) for size_bytes in loaded_bytes]
        if max(blocks) - min(blocks) > 1 or not min(blocks):
            return f"One core takes {max(blocks):,} blocks, and another {min(blocks):,}."
        return None

    return rule


def fills_ub(ub_bytes: int) -> Rule:
    def rule(run: Run) -> str | None:
        used_bytes = sum(buffer.size_bytes for buffer in run.launches[0].cores[0].buffers)
        taken = f"Its buffers take {used_bytes:,} of the {ub_bytes:,} B that it is given"
        if used_bytes > ub_bytes:
            return f"{taken}: the tile is too large."
        if used_bytes + WIDEN_BLOCK_BYTES <= ub_bytes:
            return f"{taken}: a larger tile would fit."
        return f"{taken}: the tile is not whole blocks." if used_bytes % WIDEN_BLOCK_BYTES else None

    return rule


def widen_cases(rng: Generator) -> Iterator[Case]:
    plans = [
        ((256,), 8, 196_608),
        ((40,), 8, 196_608),
        ((1999,), 8, 1000),
        ((3, 5, 67), 48, 196_608),
        ((100, 1001), 3, 188_416),
    ]
    for shape, cores, ub_bytes in plans:
        x = rng.uniform(-8, 8, shape).astype(np.float16)
        yield Case(
            f"shape {shape}, cores = {cores}, ub_bytes = {ub_bytes:,}",
            (x, cores, ub_bytes),
            expected=x.astype(np.float64),
            dtype=np.float32,
            rules=[dealt_evenly(x.size, cores), fills_ub(ub_bytes)],
        )


def row_cases(rng: Generator) -> Iterator[Case]:
    shapes = [
        (8, 64, np.float32),
        (8, 20, np.float32),
        (50, 1, np.float32),
        (12, 48, np.float16),
        (255, 100, np.float16),
    ]
    for rows, width, dtype in shapes:
        # Each row lies below the one before, so a stride that falls short always shows.
        x = (rng.uniform(0, 1, (rows, width)) - 2 * np.arange(rows)[:, None]).astype(dtype)
        yield Case(f"x of {rows} × {width} {x.dtype}", (x,), x.max(axis=1).astype(np.float64))


def column_cases(rng: Generator) -> Iterator[Case]:
    for rows, width in ((1, 3), (20, 64), (100, 40), (289, 5), (4001, 64)):
        x = rng.uniform(1, 2, (rows, width)).astype(np.float32)
        x[0, 0] = x[-1, -1] = 0.5  # a plan that drops the first or the last row cannot pass
        expected = x.min(axis=0).astype(np.float64)
        yield Case(f"x of {rows:,} × {width}", (x,), expected, timed=rows in (20, 100, 4001))


WIDEN = Exercise(
    id="04.1",
    title="Plan a widening",
    answer="widen",
    cases=widen_cases,
    rules=[rules.max_launches(1)],
    forbid=["tail-overrun", "core-overlap"],
    hints=(
        "Count in blocks of `x`, which hold 16 elements. How many bytes of UB does one element of "
        "a tile take, over all four buffers?",
        "Round the number of blocks up, and the tile down. `divmod(blocks, block_dim)` gives a "
        "small core's blocks and the number of big cores. `z` is not like `x` in every way.",
        "`z = np.empty(x.shape, np.float32)`, `block_dim = min(cores, blocks)`, "
        "`small_share = blocks // block_dim * 16` and `tile = ub_bytes // 12 // 16 * 16`.",
    ),
)

ROW_MAX = Exercise(
    id="04.2",
    title="The wrong row's maximum",
    answer="row_max",
    cases=row_cases,
    hints=(
        "How many blocks does a row of 20 fp32 values take in UB? What does the host say?",
        "Each row is padded to whole blocks, so the division must round up. And a block holds 8 "
        "elements of one dtype only.",
        "Divide the row's bytes, `width * x.itemsize`, by 32 with `math.ceil`.",
    ),
)

COLUMN_MIN = Exercise(
    id="04.3",
    title="The minimum of tall columns",
    answer="column_min",
    cases=column_cases,
    forbid=["tail-overrun", "core-overlap"],
    budget=Budget("cycles", tiers=(2.0, 1.12)),
    hints=(
        "On several cores the kernel leaves several rows. Where could they go, and what could "
        "reduce them to one?",
        "Launch twice: many cores into a workspace of `block_dim` rows, then one core from there "
        "into `z`. A short matrix is faster with one launch.",
        "Above a few hundred rows, take `share = math.ceil(rows / 24)`, "
        "`block_dim = math.ceil(rows / share)` and `np.empty((block_dim, width), x.dtype)`.",
    ),
)
