"""The exercises of lesson 09.1: MatMul tiling."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from npulab.course import Budget, Case, Exercise, Output, rules
from npulab.course.exercise import Sizes
from npulab.course.matmul_cases import integer_matrix, product_case
from npulab.language import _
from npulab.machine.device import KIB
from npulab.runtime import Run


def count_case(sizes: tuple[int, ...], name: str = "") -> Case:
    m, n, k, base_m, base_n, part_k = sizes
    loaded = stored = 0
    for row, column, at in product(range(0, m, base_m), range(0, n, base_n), range(0, k, part_k)):
        rows, columns = min(base_m, m - row), min(base_n, n - column)
        loaded += 2 * (rows + columns) * min(part_k, k - at)
        stored += 4 * rows * columns
    name = name or f"{m} × {n} × {k} in blocks of {base_m} × {base_n}, part_k = {part_k}"
    return Case(name, sizes, expected=(loaded, stored))


def count_cases(rng: np.random.Generator) -> Iterator[Case]:
    for sizes in (
        (256, 512, 128, 128, 256, 128),
        (129, 512, 128, 128, 256, 128),
        (100, 300, 1000, 64, 128, 384),
        (1, 1000, 70, 16, 256, 128),
        (1, 1, 1, 16, 16, 1),
        (40, 50, 70, 16, 32, 33),
        (4097, 8191, 5000, 256, 128, 1667),
    ):
        yield count_case(sizes)
    for number in range(1, 5):
        drawn = [*rng.integers(1, 1000, 3), *16 * rng.integers(4, 17, 3)]
        yield count_case(tuple(map(int, drawn)), f"random sizes {number}")


def parts_cases(rng: np.random.Generator) -> Iterator[Case]:
    own = (2, 16, 16, 32), (4, 40, 64, 64), (1, 1, 1, 16), (24, 17, 33, 16), (3, 128, 128, 128)
    for cores, m, n, deep in own:
        a, b = integer_matrix(rng, m, cores * deep), integer_matrix(rng, cores * deep, n)
        pieces = a.astype(np.float64).reshape(m, cores, deep).swapaxes(0, 1)
        parts = pieces @ b.astype(np.float64).reshape(cores, deep, n)
        outputs = (Output((m, n), np.float32, zeroed=True), Output(parts.shape, np.float32))
        yield Case(f"cores = {cores}", (a, b, *outputs), expected=(parts.sum(0), parts))


def any_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    timed = [(256, 256, 3072), (768, 1024, 512)]
    # The second has more blocks than the chip has cores, and a K too short to split.
    ragged = [(50, 70, 300), (513, 1025, 5), (129, 257, 1001)]
    # The first two have a shorter K than there are cores to split it over.
    corners = [(16, 16, 8), (1, 1, 1), (4096, 1, 17), (1, 4096, 17), (17, 1, 4096)]
    # The longest K whose 24th part rounds down to no fractal, and to no step of 128.
    corners += [(16, 16, 24 * 16 - 1), (16, 16, 24 * 128 - 1)]
    for m, n, k in sizes or ragged + corners + timed:
        yield product_case(rng, m, n, k, timed=(m, n, k) in timed)


def any_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the tiling."""
    cores = run.launches[0].cores
    jobs = [r.writes[0] for r in run.launches[0].records() if r.op == "fixpipe"]
    blocks = len({job.start for job in jobs})
    sizes = {buffer.space.kind: buffer.size_bytes // KIB for buffer in cores[0].buffers}
    if len(cores) < min(len(jobs), 24):
        return _("Launch all 24 cube cores.")
    if len(jobs) + blocks <= 24:
        return _("Split K into more parts, just far enough to give each of the 24 cores a job.")
    if not sizes.items() >= {("L0A", 32), ("L0B", 64), ("L0C", 128)}:
        return _(
            "Take blocks of 128 × 256, which load the least, and a `base_k` that fills L0B. If "
            "that leaves cores idle, split K to give each a job."
        )
    fewer = _("Split K into fewer parts: jobs beyond one for each core only add atomic stores.")
    return fewer if len(jobs) > max(blocks, 24) else ""


COUNT = Exercise(
    id="09_1.1",
    title="Count every byte",
    answer="count_bytes",
    cases=count_cases,
    host_only=True,
    hints=(
        "Think of whole matrices, not of blocks. How many times is each element of A loaded?",
        "A is loaded once for each column of blocks, and B once for each row of blocks. A ragged "
        "block counts as one. C is stored once for each part of K.",
        "`-(-n // base_n)` is the number of columns of blocks, and A has `2 * m * k` bytes. Treat "
        "B likewise. C has `4 * m * n` bytes, and there are `-(-k // part_k)` parts.",
    ),
)

PARTS = Exercise(
    id="09_1.2",
    title="A mode that stays on",
    answer="sum_and_parts",
    cases=parts_cases,
    forbid=["leftover-state"],
    hints=(
        "Both stores take the same values from L0C. Should they treat GM in the same way?",
        "`set_atomic_add` holds for every store that follows it, until it is turned off.",
        "Move `set_atomic_none` to between the two stores.",
    ),
)

ANY = Exercise(
    id="09_1.3",
    title="One host function, two shapes",
    answer="any_matmul",
    cases=any_cases,
    depends="ik,kj->ij",
    rules=[rules.uses("mmad")],
    budget=Budget("cycles", tiers=(1.45, 1.06), step=any_step),
    hints=(
        "Count the jobs in each of the two products. How many of the 24 cores get one?",
        "Use the largest block that fits L0C. Then split K, but only if there are fewer blocks "
        "than cores.",
        "With blocks of 128 × 256, take `max(1, 24 // blocks)` parts. `part_k` is K over that, "
        "rounded up.",
    ),
)
