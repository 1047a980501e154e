"""The exercises of lesson 12: Profiling."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from npulab import views
from npulab.course import Budget, Case, Close, Exercise, Ulps, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.machine.trace import BARRIER, S
from npulab.runtime import Run

PIPES = ("vec", "scalar", "mte2", "mte3")


def profile_cases(rng: np.random.Generator) -> Iterator[Case]:
    for cores, busiest, idle, unit_us in (
        (1, "mte2", (), 1),
        (1, "scalar", (), 1),
        (8, "vec", (), 1),
        (48, "mte3", (), 100),
        (5, "scalar", (), 0.01),
        (4, "mte2", ("vec",), 1),
    ):
        busy_us = rng.uniform(5, 20, (cores, len(PIPES)))
        # The pipe that sets the floor does so on one core only, and that is not the slowest core.
        # Neither of the two is the first or the last in the list.
        slowest, at_floor = rng.permutation(range(1, cores - 1))[:2] if cores > 1 else (0, 0)
        busy_us[:, PIPES.index(busiest)] /= 2
        busy_us[at_floor, PIPES.index(busiest)] = floor_us = rng.uniform(21, 25)
        times_us = rng.uniform(26, 50, cores)
        times_us[slowest] = rng.uniform(55, 60)
        busy_us[:, np.isin(PIPES, idle)] = 0
        rows = [
            {"aiv_time(us)": float(time_us)}
            | {f"aiv_{pipe}_time(us)": float(us) for pipe, us in zip(PIPES, row, strict=True)}
            for time_us, row in zip(times_us * unit_us, busy_us * unit_us, strict=True)
        ]
        expected = (busiest, float(times_us[slowest] / floor_us))
        yield Case(f"a profile of {cores} core(s)", (rows,), expected=expected)


def shift_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    for rows in sizes or (8, 2, 1, 3, 4, 64):
        centres = rng.uniform(-9970, 9970, (rows, 1)) if rows > 8 else 0
        x = (centres + rng.uniform(-9, 9, (rows, 4096))).astype(np.float32)
        x[::3, -1] += 20  # the largest value lies at either end, or anywhere
        x[1::3, 0] += 20
        expected = x.astype(np.float64) - x.max(axis=1, keepdims=True)
        ahead = [rules.overlaps("MTE2", "V", 0.5)] if rows == 8 else []
        yield Case(f"{rows} row(s)", (x,), expected=expected, rules=ahead, timed=rows == 8)


def clip_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # A tile that grows with n may not divide the odd multiples, or not fit with the longest.
    # The limits lie round zero, above it and below it, and the scale has either sign.
    middles = (1.5, -5, 5), (-1.5, 2, 7), (1.5, -5, 5), (50, -90, -3)
    lengths = sizes or [32768 * multiple for multiple in (1, 3, 8, 11, 5)]
    for n, middle in zip(lengths, cycle(middles)):
        x = rng.uniform(-8, 8, n).astype(np.float32)
        limits = (middle + rng.uniform(-0.5, 0.5, 3)).astype(np.float32)
        expected = np.clip(x.astype(np.float64) * limits[0], limits[1], limits[2])
        yield Case(f"n = {n:,}", (x, limits), expected=expected, timed=n == 262144)


def clip_step(run: Run) -> str | None:
    """Once only the loads are left, the task fixes their bytes and limits the cores."""
    if len(run.launches) > 1:
        return _("Fuse the launches into one.")
    cores = run.launches[0].cores
    held = any(record.kind == BARRIER and record.pipe == S for record in cores[0].records)
    rereads = sum(record.op == "get_value" for record in cores[0].records) > 3
    if held or rereads or views.diagnose(run).bottleneck in ("vector", "bank conflicts"):
        return None
    if len(cores) < 8:
        return _("Use all 8 cores.")
    if max((buffer.size_bytes for buffer in cores[0].buffers), default=0) < 16384:
        return _("Use larger tiles: each copy takes time to start.")
    if {buffer.size_bytes for buffer in cores[0].buffers if buffer.slot == 2} != {16384}:
        return _("Give each queue three buffers of 16 KiB.")
    return ""


BEST_CASE = Exercise(
    id="12.1",
    title="What could overlap buy?",
    answer="best_case",
    cases=profile_cases,
    judge=Close(rtol=1e-6, atol=0),
    host_only=True,
    hints=(
        "When does a kernel end, in terms of its cores? When would a core end, if no pipe ever "
        "waited for another?",
        "Neither a sum nor a mean is needed. The scalar unit is a pipe like the others.",
        "The time now is the largest `aiv_time(us)`. The floor is the largest busy time of any "
        "pipe on any core. Return that pipe, and the first divided by the second.",
    ),
)

SHIFT = Exercise(
    id="12.2",
    title="Two rows ahead",
    answer="shift_rows",
    cases=shift_cases,
    depends="ik->ij",
    judge=Ulps(0.5),
    forbid=["leftover-state"],
    hints=(
        "Fix the finding that you see, and run the check again: each fault hides the next.",
        "How many rows are in UB just after the loop's `copy_in`? Which is the last row that it "
        "loads? What happens before the loop when there is only one row?",
        "`x_queue` needs three buffers. Load row `row + 2` only if it exists, and row 1 only if "
        "`rows > 1`.",
    ),
)

CLIP = Exercise(
    id="12.3",
    title="One bottleneck behind another",
    answer="scale_and_clip",
    cases=clip_cases,
    judge=Ulps(0.5),
    rules=[rules.max_cores(8)],
    budget=Budget("cycles", tiers=(1.2, 1.05), step=clip_step),
    hints=(
        "Start with the verdict, and look at the S lane for a wait in every tile. Does the kernel "
        "need it?",
        "Then look at the V lane for many short instructions. Which values in the loop are the "
        "same on every turn?",
        "Read the three numbers before the loop, give each instruction the whole tile, and drop "
        "the barrier. Then use all 8 cores, and try larger tiles.",
    ),
)
