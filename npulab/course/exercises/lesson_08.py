"""The exercises of lesson 08: MatMul on the cube."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.exercise import Sizes
from npulab.course.matmul_cases import integer_matrix, product_case
from npulab.language import _
from npulab.runtime import Run

SERVED = (40, 512, 256)


def linear_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # One fractal hides a wrong order of fractals, and a square W hides swapped sizes.
    own = (16, 16, 16), (32, 48, 80), (50, 128, 32), (1, 16, 256), (17, 256, 16), (128, 256, 128)
    for m, n, k in sizes or own:
        a, w = integer_matrix(rng, m, k), integer_matrix(rng, n, k)
        expected = a.astype(np.float64) @ w.astype(np.float64).T
        yield Case(f"M = {m}, N = {n}, K = {k}", (a, w), expected, dtype=np.float32)


def pairs_cases(rng: np.random.Generator) -> Iterator[Case]:
    plain = (1, 32, 32, 128), (3, 32, 48, 128), (2, 20, 50, 150)
    for pairs, m, n, k in (*plain, (8, 1, 1, 1), (3, 128, 128, 64), (2, 17, 33, 1000)):
        a, b = integer_matrix(rng, pairs, m, k), integer_matrix(rng, pairs, k, n)
        expected = a.astype(np.float64) @ b.astype(np.float64)
        yield Case(f"a batch of {pairs}, {m} × {n} × {k:,}", (a, b), expected, dtype=np.float32)


def serve_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # Neither a whole row nor a whole column of the second and third `w` fits L0B.
    own = (3, 72, 200), (1, 16, 2100), (2, 2100, 16), (1, 1, 1)
    # With many users, a whole row of `y` overfills L0C, and a whole row of `x` L0A. The last two
    # are one past the largest block that fits L0B, in both directions.
    corners = (48, 700, 5), (17, 7, 1100), (5, 257, 129), (33, 129, 257)
    for m, n, k in sizes or (*own, *corners, SERVED):
        yield product_case(rng, m, n, k, timed=(m, n, k) == SERVED)


def serve_step(run: Run) -> str:
    """The kernel is given, so the only steps are those of the host."""
    if len(run.launches) > 1:
        return _("Serve all users in one launch, so that `w` is loaded once.")
    if sum(record.op == "fixpipe" for record in run.launches[0].records()) > 2:
        return _("Make the block of `w` 256 columns wide, and as deep as L0B then has room for.")
    return _("Take a larger block of `w`, as far as L0B has room for it.")


LINEAR = Exercise(
    id="08.1",
    title="Weights stored the other way round",
    answer="linear",
    cases=linear_cases,
    depends="ik,jk->ij",
    forbid=["leftover-state"],
    hints=(
        "In lesson 08's picture of the layouts, take Nz and flip it about its diagonal. Which "
        "layout do you get?",
        "The Nz of W is already the Zn of its transpose. Bring W into L1 as A is brought, with its "
        "own sizes, and then move all its fractals in order.",
        "`to_l1(w_tile, w, n, k, k)`, then `enque` and `deque`. A fractal has 256 elements, so "
        "`load_data` takes `repeat_times=n * k // 256` and `src_stride=1`. Free the tile.",
    ),
)

PAIRS = Exercise(
    id="08.2",
    title="The first product is right",
    answer="multiply_pairs",
    cases=pairs_cases,
    depends="pik,pkj->pij",
    rules=[rules.max_launches(1)],
    hints=(
        "The first wrong element is in the second C. What does L0C hold when that C is begun?",
        "`mmad` adds to L0C unless it is told to start from zero. For which steps is it told so?",
        "`step` is 0 only once in the whole batch. Clear at the start of each walk along K.",
    ),
)

SERVE = Exercise(
    id="08.3",
    title="Many users, one matrix",
    answer="serve",
    cases=serve_cases,
    depends="ik,kj->ij",
    rules=[rules.uses("mmad"), rules.max_cores(1)],
    budget=Budget("cycles", tiers=(3.5, 1.08), step=serve_step),
    hints=(
        "How often is `w` loaded? How many of a fractal's 16 rows hold anything?",
        "The rows of all users together are a matrix, and the kernel takes any `m` up to `base_m`.",
        "Launch once with all of `x` and `y`, and `base_m=48`. For the second tier, choose "
        "`base_n` and `base_k` so that a block of `w` fills the 64 KiB of L0B.",
    ),
)
