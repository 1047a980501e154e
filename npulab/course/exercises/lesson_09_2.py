"""The exercises of lesson 09.2: MatMul and the memory system."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from npulab.course import Budget, Case, Exercise, rules
from npulab.course.matmul_cases import product_case
from npulab.language import _
from npulab.machine.device import KIB, MIB, Device
from npulab.runtime import Run

SMALL_CHIP = Device(name="small chip", l1_bytes=256 * KIB, l2_bytes=2 * MIB, hbm_tb_per_s=0.8)


def tall_cases(rng: np.random.Generator) -> Iterator[Case]:
    for m, n, k in ((256, 64, 64), (704, 192, 256), (64, 16, 64), (192, 48, 192), (320, 256, 512)):
        limit = rules.max_gm_bytes(2 * (m * k + 4 * k * n + m * n))
        busy = rules.min_cores(min(m // 64, 4))
        yield product_case(rng, m, n, k, np.float16, rules=[limit, busy])


def first_difference(wanted: list[tuple[int, int]], order: Any) -> str | None:
    for block, (got, place) in enumerate(zip_longest(map(tuple, order), wanted)):
        if got != place:
            template = _("It puts block {block} at {got}, and its place is {place}.")
            return template.format(block=block, got=got, place=place)
    return None


def order_case(down: int, across: int, band: int, name: str = "") -> Case:
    wanted = [
        (row, column)
        for top in range(0, down, band)
        for column in range(across)
        for row in range(top, min(top + band, down))
    ]
    name = name or f"{down} × {across} blocks, bands of {band}"
    return Case(name, (down, across, band), expected=partial(first_difference, wanted))


def order_cases(rng: np.random.Generator) -> Iterator[Case]:
    # In the third, the last band starts at a block number that its height does not divide.
    plain = (4, 3, 2), (5, 3, 2), (5, 3, 3), (2, 5, 4), (3, 1, 1), (11, 4, 4)
    for sizes in (*plain, (1, 1, 1), (1, 3, 2), (7, 1, 4), (3, 4, 3), (23, 25, 8)):
        yield order_case(*sizes)
    for number in range(1, 5):
        down, across, band = rng.integers(2, (14, 8, 7)).tolist()
        yield order_case(down, across, band, f"random sizes {number}")


def small_chip_cases(rng: np.random.Generator) -> Iterator[Case]:
    yield product_case(rng, 512, 3072, 512, np.float16, device=SMALL_CHIP)


def small_chip_step(run: Run) -> str:
    """The kernel is given, so the only steps are its knobs."""
    cores = run.launches[0].cores
    stores = ([r.writes[0] for r in core.records if r.op == "fixpipe"] for core in cores)
    # The first wave of a full band reaches the lower half of C.
    if all(2 * own[0].start < own[0].space.size_bytes for own in stores if own):
        return _("Make the band as high as C, so that each byte of B comes from HBM once.")
    if sum(buffer.space.kind == "L1" for buffer in cores[0].buffers) < 4:
        return _("Take two buffers in L1, with the largest step that then fits.")
    return _(
        "Keep blocks of 128 × 256, and take two buffers in both L0 and L1, with the largest step "
        "that then fits."
    )


TALL = Exercise(
    id="09_2.1",
    title="Small weights, many rows",
    answer="tall_matmul",
    cases=tall_cases,
    depends="ik,kj->ij",
    forbid=["leftover-state"],
    hints=(
        "Which tile is the same for every block of C? Its queue calls belong outside the loop.",
        "Load, `enque` and `deque` B before the loop, and free it after. In the loop, a block of A "
        "is one tile of `ROWS` × `k`, so one call of `multiply` finishes a block of C.",
        "Loop over `range(asc.get_block_idx() * ROWS, m, asc.get_block_num() * ROWS)`. Bring "
        "the rows at `a + row * k` through `a1`, allocate `total`, call `multiply` with "
        "`first` true, free the tile, and `store_half` to `c + row * n`.",
    ),
)

ORDER = Exercise(
    id="09_2.2",
    title="The last band",
    answer="block_order",
    cases=order_cases,
    host_only=True,
    hints=(
        "Print `block_order(5, 3, 2)`. Which rows and columns does its last band have?",
        "The last band is `down - top` rows high. Use each band's own height in place of `band`.",
        "Count from the band's start: `inside = block - top * across`. The remainder of `inside` "
        "by the height gives the row within the band, and the quotient gives the column.",
    ),
)

SMALL = Exercise(
    id="09_2.3",
    title="Another chip",
    answer="small_chip_matmul",
    cases=small_chip_cases,
    depends="ik,kj->ij",
    rules=[rules.uses("mmad")],
    budget=Budget("cycles", tiers=(1.2, 1.04), step=small_chip_step),
    hints=(
        "Work out two things: the bytes of one step in L1, and the bytes of B beside those of L2.",
        "B does not fit L2, so the order of the blocks decides how often it comes from HBM. One "
        "step takes 48 KiB in each of L1's buffers.",
        "C is four blocks high: make that one band. Then take two buffers in L1 and L0, and the "
        "largest step that fits and divides K.",
    ),
)
