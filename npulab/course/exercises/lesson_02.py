"""The exercises of lesson 02: Double buffering."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from npulab.course import Budget, Case, Close, Exercise, Ulps, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.runtime import Run


def root_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Only the longer case uses a slot twice.
    for n, more_rules in ((16384, []), (98304, [rules.overlaps("MTE2", "V", 0.3)])):
        x = rng.uniform(0, 1000, n).astype(np.float16)
        x[-3:] = 0, 2**-24, 65504
        yield Case(f"n = {n:,}", (x,), expected=np.sqrt(x.astype(np.float64)), rules=more_rules)


def increment_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # With two buffers, the race between a store and a later load takes three tiles. The
    # longest does not fit UB in one piece.
    for n in sizes or (2048, 4096, 10240, 51200):
        x = rng.uniform(-100, 100, n).astype(np.float32)
        x[-2:] = -3e38, 3e38
        yield Case(f"n = {n:,}", (x,), expected=x.astype(np.float64) + 1)


def log_add_exp_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # A tile that grows with the share overflows UB in the longest, or fails to divide 11.
    for n in sizes or (65536 * multiple for multiple in (1, 6, 11, 16)):
        reach = 8 if n == 393216 else 80
        x, y = rng.uniform(-reach, reach, (2, n)).astype(np.float32)
        expected = np.logaddexp(x.astype(np.float64), y)
        yield Case(f"n = {n:,}", (x, y), expected=expected, timed=n == 393216)


def log_add_exp_step(run: Run) -> str | None:
    """With two buffers MTE2 looks full, but the formula fixes the bytes."""
    cores = run.launches[0].cores
    queues = Counter(buffer.owner for buffer in cores[0].buffers if buffer.slot is not None)
    if len(cores) < 4 or not queues:
        return None
    if min(queues.values()) == 1:
        return _("Give every queue two buffers, and halve the tiles if UB has no room for them.")
    if max(buffer.size_bytes for buffer in cores[0].buffers) < 4 * 4096:
        return _("Use larger tiles: take the largest power of two that UB has room for.")
    return _("Give each queue a third buffer, and halve the tiles if UB has no room for it.")


ROOT = Exercise(
    id="02.1",
    title="Two slots, in place",
    answer="root",
    cases=root_cases,
    judge=Ulps(1),
    forbid=["leftover-state"],
    hints=(
        "Follow one slot round. Which pipe touches it first, second and last? Each change of pipe "
        "needs a flag, and so does the change from the last back to the first.",
        "The three events are `MTE2_V`, `V_MTE3` and `MTE3_MTE2`, each with `slot` as its id. Set "
        "each after the instruction of its first pipe, and wait for it before that of its second.",
        "Wait for `MTE3_MTE2`; load; set and wait for `MTE2_V`; take the root; set and wait for "
        "`V_MTE3`; store; set `MTE3_MTE2`.",
    ),
)

INCREMENT = Exercise(
    id="02.2",
    title="Right here, wrong on the chip",
    answer="increment",
    cases=increment_cases,
    judge=Ulps(0.5),
    rules=[rules.avoids("pipe_barrier")],
    forbid=["leftover-state"],
    hints=(
        "Read the finding. Which pipes touch the tile, and which two does a `VECIN` queue order?",
        "Nothing tells MTE3 when the tile is ready, and nothing tells anyone when MTE3 has read "
        "it. Which position gives a queue those two flags?",
        "Add a `VECOUT` queue with its buffers. Allocate a tile from it, write the sums there, "
        "`enque` it, and store it with `copy_out`.",
    ),
)

LOG_ADD_EXP = Exercise(
    id="02.3",
    title="Log-add-exp within a budget",
    answer="log_add_exp",
    cases=log_add_exp_cases,
    judge=Close(rtol=1e-5, atol=1e-5),
    rules=[rules.max_cores(4)],
    budget=Budget("cycles", tiers=(1.35, 1.04), step=log_add_exp_step),
    hints=(
        "Look at the timeline. Does a load ever run while the vector unit works?",
        "The 2 in `TQue` is the depth. The number of buffers is the second argument of "
        "`init_buffer`, and more buffers need more UB.",
        "Give every queue two buffers. Six fp32 buffers then have to fit in 192 KiB: take the "
        "largest tile that does, and for the second tier try half of that with a third buffer.",
    ),
)
