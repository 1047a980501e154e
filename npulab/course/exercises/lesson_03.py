"""The exercises of lesson 03: alignment and tails."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.runtime import Run


def add_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    shapes = [
        (64, 1, np.float16),
        (65, 1, np.float16),
        (1, 8, np.float16),
        (100, 8, np.float32),
        (65, 48, np.float16),
        (1999, 8, np.float16),
        (8192, 1, np.float16),  # the last tile is whole
        (10_000, 1, np.float32),
        (12_289, 3, np.float32),  # one element more than whole tiles for all
        (48_123, 47, np.float32),
        (100_003, 8, np.float16),  # several tiles and a tail on every core
    ]
    for n, cores, dtype in sizes or shapes:
        x, y = rng.uniform(-8, 8, (2, n)).astype(dtype)
        x[0] = y[0] = rng.choice([-30_000, 30_000])
        long = n > 100 * cores
        yield Case(
            f"n = {n:,} {x.dtype}, cores = {cores}",
            (x, y, cores),
            expected=x.astype(np.float64) + y,
            # Each element is moved once, and a long vector is spread over all cores.
            rules=[rules.max_gm_bytes(3 * x.nbytes), rules.min_cores(cores if long else 1)],
        )


def column_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    shapes = [(4, 64, 0, 16), (4, 24, 0, 9), (7, 50, 3, 33), (40, 21, 20, 1), (64, 300, 17, 256)]
    corners = [(1, 1, 0, 1), (64, 17, 0, 17), (3, 5000, 4759, 241)]
    for rows, columns, first, width in sizes or shapes + corners:
        x = rng.uniform(-65504, 65504, (rows, columns)).astype(np.float16)
        yield Case(
            f"x of {rows} × {columns:,}, first = {first}, width = {width}",
            (x, first, width),
            expected=-x[:, first : first + width].astype(np.float64),
        )


def bias_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    shapes = [(1, 5), (3, 16), (37, 100), (131, 128), (257, 1), (700, 20)]
    # Most heights of a tile leave 256 rows no tail. The others need the most padding, and are
    # too wide for a buffer to hold as many rows as one `add` can take.
    for rows, width in sizes or [*shapes, (256, 17), (1000, 113), (255, 65), (255, 81)]:
        x = rng.uniform(-8, 8, (rows, width)).astype(np.float16)
        bias = rng.uniform(-8, 8, width).astype(np.float16)
        x[-1, 0], x[0, -1] = -30_000, 30_000
        expected = x.astype(np.float64) + bias
        yield Case(f"x of {rows:,} × {width}", (x, bias), expected, timed=rows == 700)


def bias_step(run: Run) -> str | None:
    """The rows are as short as they are, so the only steps are to take more of them at once."""
    working = (r for r in run.launches[0].records() if r.reads and r.writes)
    calls = Counter(record.pipe for record in working).values()
    if max(calls) > 2 * min(calls) + 1:
        return _("Let one load, one `add` and one store each take all the rows of a tile.")
    if max(calls) > 8:
        return _("Use larger tiles: give each row a burst of the copies and a repeat of the `add`.")
    return None


ADD_TAILS = Exercise(
    id="03.1",
    title="Add vectors of any length",
    answer="add_tails",
    cases=add_cases,
    forbid=["tail-overrun", "core-overlap"],
    hints=(
        "Work out 65 elements on 48 cores on paper. How large must a share be, so that no element "
        "is left over? Where do the last cores then start?",
        "Round the share up with `n.ceildiv(...)`, and cut `stop` back to `n`. Cut each tile back "
        "to `stop` in the same way. A burst's length is in bytes.",
        "`start = asc.get_block_idx() * share` and `stop = start + share`, at most `n`. Then "
        "`count = stop - at`, at most `tile`, and "
        "`bursts = asc.DataCopyExtParams(block_count=1, block_len=count * size)`.",
    ),
)

NEGATE_COLUMNS = Exercise(
    id="03.2",
    title="Rows that go missing",
    answer="negate_columns",
    cases=column_cases,
    depends="ik->ij",
    forbid=["tail-overrun"],
    hints=(
        "The copies are right. At which element of `x_tile` does row 1 start, if rows are 9 wide?",
        "In UB every burst starts on a new 32 B block, so the tile holds more than "
        "`rows * width` elements.",
        "The pitch is `width.ceildiv(16) * 16` elements. Give `muls` a count of `rows * pitch`.",
    ),
)

ADD_BIAS = Exercise(
    id="03.3",
    title="A bias for short rows",
    answer="add_bias",
    cases=bias_cases,
    depends="ij,j->ij",
    forbid=["tail-overrun", "core-overlap"],
    rules=[rules.max_cores(1)],
    budget=Budget("cycles", tiers=(2.5, 1.1), step=bias_step),
    hints=(
        "Every copy and every instruction has a fixed cost, and a row is tiny. How many rows of "
        "128 elements fit a buffer?",
        "Copy a burst for each row. Then let each repeat of one `add` take one row, with the "
        "width as its mask. The last tile has fewer rows.",
        "With `pitch = width.ceildiv(16)` blocks, call `asc.add(z_tile, x_tile, bias_tile, width, "
        "height, asc.BinaryRepeatParams(dst_rep_stride=pitch, src0_rep_stride=pitch, "
        "src1_rep_stride=0))`, for up to 128 rows.",
    ),
)
