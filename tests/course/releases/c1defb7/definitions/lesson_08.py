"""The exercises of lesson 08: MatMul on the cube."""

from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.products import integer_matrix, product_case


def linear_cases(rng: np.random.Generator) -> Iterator[Case]:
    # One fractal hides a wrong order of fractals, and a square W hides swapped sizes.
    for m, n, k in ((16, 16, 16), (32, 48, 80), (50, 128, 32)):
        a, w = integer_matrix(rng, m, k), integer_matrix(rng, n, k)
        expected = a.astype(np.float64) @ w.astype(np.float64).T
        yield Case(f"M = {m}, N = {n}, K = {k}", (a, w), expected, dtype=np.float32)


def pairs_cases(rng: np.random.Generator) -> Iterator[Case]:
    for pairs, m, n, k in ((1, 32, 32, 128), (3, 32, 48, 128), (2, 20, 50, 150)):
        a, b = integer_matrix(rng, pairs, m, k), integer_matrix(rng, pairs, k, n)
        expected = a.astype(np.float64) @ b.astype(np.float64)
        yield Case(f"a batch of {pairs}, {m} × {n} × {k}", (a, b), expected, dtype=np.float32)


def serve_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield product_case(rng, 3, 72, 200)
    yield product_case(rng, 40, 512, 256, timed=True)


LINEAR = Exercise(
    id="08.1",
    title="Weights stored the other way round",
    answer="linear",
    cases=linear_cases,
    forbid=["leftover-state"],
    hints=(
        "In the lesson's picture of the layouts, take Nz and flip it about its diagonal. Which "
        "layout do you get?",
        "The Nz of W is already the Zn of its transpose. Bring W into L1 as A is brought, with its "
        "own sizes, and then move all its fractals in order.",
        "`to_l1(w_tile, w, n, k, k)`, then `enque` and `deque`. A fractal has 256 elements, so "
        "`load_data` moves `n * k // 256` of them, from number 0, with stride 1. Free the tile.",
    ),
)

PAIRS = Exercise(
    id="08.2",
    title="The first product is right",
    answer="multiply_pairs",
    cases=pairs_cases,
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
    rules=[rules.uses("mmad")],
    budget=Budget("cycles", tiers=(3.5, 1.08)),
    hints=(
        "How often is `w` loaded? How many of a fractal's 16 rows hold anything?",
        "The rows of all users together are a matrix, and the kernel takes any `m` up to `base_m`.",
        "Launch once with all of `x` and `y`, and `base_m=48`. For the second tier, choose "
        "`base_n` and `base_k` so that a block of `w` fills the 64 KiB of L0B.",
    ),
)
