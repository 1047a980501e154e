"""The exercises of lesson 04: host tiling."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.exercise import Rule, Sizes
from npulab.language import _
from npulab.machine.trace import MTE2, TRANSFER
from npulab.runtime import Run

BLOCK = 16  # fp16 elements
WIDEN_BLOCK_BYTES = BLOCK * 2 * (2 + 4)  # what one more block in a tile takes of UB


def dealt_evenly(n: int, cores: int) -> Rule:
    """As many cores as can have a block, and none with two blocks more than another."""

    def rule(run: Run) -> str | None:
        launched, wanted = run.launches[0].cores, min(cores, -(-n // BLOCK))
        if len(launched) != wanted:
            template = _("Its block_dim is {got}, and should be {wanted}.")
            return template.format(got=len(launched), wanted=wanted)
        loaded_bytes = (
            sum(r.reads[0].size_bytes for r in core.records if (r.kind, r.pipe) == (TRANSFER, MTE2))
            for core in launched
        )
        blocks = [-(-size_bytes // (2 * BLOCK)) for size_bytes in loaded_bytes]
        if max(blocks) - min(blocks) > 1 or not min(blocks):
            template = _("One core takes {most:,} blocks, and another {least:,}.")
            return template.format(most=max(blocks), least=min(blocks))
        return None

    return rule


def fills_ub(ub_bytes: int) -> Rule:
    def rule(run: Run) -> str | None:
        used_bytes = sum(buffer.size_bytes for buffer in run.launches[0].cores[0].buffers)
        if used_bytes > ub_bytes:
            template = _("Its buffers take {used:,} of {given:,} B: the tile is too large.")
        elif used_bytes + WIDEN_BLOCK_BYTES <= ub_bytes:
            template = _("Its buffers take {used:,} of {given:,} B: a larger tile would fit.")
        elif used_bytes % WIDEN_BLOCK_BYTES:
            template = _("Its buffers take {used:,} of {given:,} B: the tile is not whole blocks.")
        else:
            return None
        return template.format(used=used_bytes, given=ub_bytes)

    return rule


def widen_cases(rng: Generator) -> Iterator[Case]:
    plans = [
        ((256,), 8, 196_608),
        ((40,), 8, 196_608),
        ((1999,), 8, 1000),
        ((3, 5, 67), 48, 196_608),
        ((100, 1001), 3, 188_416),
        ((1,), 48, 192),
        ((17,), 1, 383),  # a byte short of the next tile
        ((48, 16), 48, 384),
        ((769,), 48, 196_607),
    ]
    for shape, cores, ub_bytes in plans:
        x = rng.uniform(-65504, 65504, shape).astype(np.float16)
        yield Case(
            f"shape {shape}, cores = {cores}, ub_bytes = {ub_bytes:,}",
            (x, cores, ub_bytes),
            expected=x.astype(np.float64),
            dtype=np.float32,
            rules=[dealt_evenly(x.size, cores), fills_ub(ub_bytes)],
        )


def row_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    shapes = [
        (8, 64, np.float32),
        (8, 20, np.float32),
        (50, 1, np.float32),
        (12, 48, np.float16),
        (9, 113, np.float16),  # 2 B more than whole blocks
        (255, 100, np.float16),
        (3, 1, np.float16),
        (1, 64, np.float32),
        (255, 128, np.float16),
    ]
    for rows, width, dtype in sizes or shapes:
        # Each row lies below the one before, so a stride that falls short always shows.
        x = (rng.uniform(0, 1, (rows, width)) - 2 * np.arange(rows)[:, None]).astype(dtype)
        yield Case(f"x of {rows} × {width} {x.dtype}", (x,), x.max(axis=1).astype(np.float64))


def column_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # With shares that are rounded up, (c - 1)² rows are the most that leave one of c cores idle.
    starving = [((cores - 1) ** 2, 5) for cores in (8, 16, 18, 24, 32, 48, 12, 20, 28, 36, 40)]
    own = [(1, 3), (20, 64), (100, 40), (512, 9), *starving, (4001, 64), (5000, 2)]
    for rows, width in sizes or own:
        x = rng.uniform(1, 2, (rows, width)).astype(np.float32)
        x[0, 0] = x[-1, -1] = 0.5  # a plan that drops the first or the last row cannot pass
        if width == 5:  # no filler of a workspace may win against these
            x[:, 1:3] *= np.array([-1.7e38, 1.7e38], np.float32)
        expected = x.min(axis=0).astype(np.float64)
        yield Case(f"x of {rows:,} × {width}", (x,), expected, timed=rows in (20, 100, 4001))


def column_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the plan."""
    cores = len(run.launches[0].cores)
    rows = sum(record.op == "min" for launch in run.launches for record in launch.records())
    if rows <= 400:
        several = _("Launch once, on one core: a second launch costs more than so few rows.")
        return several if len(run.launches) > 1 else ""
    if cores < 20:
        return _("Share the rows among more cores, and reduce their results in a second launch.")
    if len(run.launches) > 2:
        return _("Launch only twice: one core can reduce all that the first launch leaves.")
    return ""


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
    depends="ik->i",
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
    depends="kj->j",
    forbid=["tail-overrun", "core-overlap"],
    budget=Budget("cycles", tiers=(2.0, 1.12), step=column_step),
    hints=(
        "On several cores the kernel leaves several rows. Where could they go, and what could "
        "reduce them to one?",
        "Launch twice: many cores into a workspace of `block_dim` rows, then one core from there "
        "into `z`. A short matrix is faster with one launch.",
        "Above a few hundred rows, take `share = math.ceil(rows / 24)`, "
        "`block_dim = math.ceil(rows / share)` and `np.empty((block_dim, width), x.dtype)`.",
    ),
)
