"""A slow answer to a budget exercise is told a step that the task allows, and that gains.

A plan holds what the task lets a learner change. Each test starts from one, and follows the advice
to the letter until there is none or the second tier is met.
"""

from functools import cache
from types import SimpleNamespace as Plan

import pytest
from lessons.kit import assert_fails, timed_cases

from npulab.course import catalog, get_exercise
from npulab.course.checker import try_case
from npulab.course.testing import load_answer

SPACER = "pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), {})\n    "
ADD_ROWS = "asc.add(z_tile, x_tile, bias_tile, width, height, strides)"
ADD_BY_ROW = (
    "for r in range(height): "
    "asc.add(z_tile[r * pitch * 16 :], x_tile[r * pitch * 16 :], bias_tile, width)"
)
IN_FP16 = [
    ("a.reinterpret_cast(asc.float32), b.reinterpret_cast(asc.float32)", "x, b"),
    ("asc.cast(wide, x, asc.RoundMode.CAST_NONE, n)", "pass"),
    ("asc.add(wide, wide,", "asc.add(z, wide,"),
    ("asc.cast(z, wide, asc.RoundMode.CAST_RINT, n)", "pass"),
]
DIVIDE = "asc.div(z, x, spread, 64, ROWS, strides)"
SHARES = {
    "a div for each row": [
        (
            DIVIDE,
            "for r in range(ROWS): "
            "asc.div(z[r * 64 :], x[r * 64 :], spread[r * 8 :], 64, 1, strides)",
        )
    ],
    "whole sums": [
        ("asc.block_reduce_sum(eighths, x, ROWS, 64,", "asc.whole_reduce_sum(sums, x, 64, ROWS,"),
        ("asc.block_reduce_sum(sums, eighths, ROWS // 8, 64, 1, 1, 8)", "pass"),
    ],
    "divisors written out": [
        (
            DIVIDE,
            "asc.adds(z, spread, 0.0, 64, ROWS, asc.UnaryRepeatParams(src_blk_stride=0, "
            "src_rep_stride=1)); asc.div(z, x, z, ROWS * 64)",
        )
    ],
    "solution": [],
}


def relu6(p):
    return load_answer("01.3", ("cores = 32", f"cores = {p.cores}"), ("8192", str(p.tile)))


def log_add_exp(p):
    counts = ((f"{q}_queue, 3", f"{q}_queue, {n}") for q, n in zip("xyz", p.buffers, strict=True))
    return load_answer("02.3", *counts, ("4096", str(p.tile)))


def add_bias(p):
    add = ADD_BY_ROW if p.by_row else ADD_ROWS
    return load_answer("03.3", ("tile_rows = 128", f"tile_rows = {p.rows}"), (ADD_ROWS, add))


def column_min(p):
    edits = ("rows > 256", str(p.cores > 1)), ("min(rows // 64, 24)", str(p.cores))
    return load_answer("04.3", *edits)


def recur(p):
    lines = {q: f"pipe.init_buffer({q}_queue" for q in "yz"}
    gaps = ((lines[q], SPACER.format(gap) + lines[q]) for q, gap in (("y", p.y), ("z", p.z)) if gap)
    return load_answer("05.3", *gaps, ("queue, 2", f"queue, {p.buffers}"), starter=True)


def softplus(p):
    return load_answer("06.3", *(IN_FP16 if p.form == "fp16" else []), starter=p.form != "clamp")


def shares(p):
    return load_answer("07.3", *SHARES.get(p.form, []), starter=p.form == "starter")


def serve(p):
    old = f"base_n={256 if p.batch else 128}, base_k=128"
    return load_answer("08.3", (old, f"base_n={p.n}, base_k={p.k}"), starter=not p.batch)


def any_matmul(p):
    return load_answer(
        "09_1.3",
        ("128, 256, 128", str(p.block)),
        ("max(1, 24 // blocks)", f"max(1, {p.jobs} // blocks)"),
        ("kernel[24]", f"kernel[{p.cores}]"),
    )


def small_chip(p):
    knobs = dict(l1_buffers=p.l1, l0_buffers=p.l0, step=p.step, band=p.band)
    return load_answer("09_2.3", ("**knobs", f"**{knobs}"))


def with_buffers(count):
    return lambda p: dict(buffers=(count,) * 3, tile=min(p.tile, 8192 if count == 2 else 4096))


# For each exercise: the answer of a plan, and what each piece of advice changes in it.
FOLLOW = {
    "01.3": (relu6, {
        "more cores": lambda p: dict(cores=min(8 * p.cores, 32)),
        "larger tiles": lambda p: dict(tile=min(8 * p.tile, 8192)),
    }),
    "02.3": (log_add_exp, {
        "two buffers": with_buffers(2),
        "a third buffer": with_buffers(3),
        "larger tiles": lambda p: dict(tile=8192 if sum(p.buffers) <= 6 else 4096),
    }),
    "03.3": (add_bias, {
        "larger tiles": lambda p: dict(rows=min(8 * p.rows, 128)),
        "all the rows of a tile": lambda p: dict(by_row=False),
    }),
    "04.3": (column_min, {
        "Launch once": lambda p: dict(cores=1),
        "more cores": lambda p: dict(cores=2 * p.cores),
    }),
    "05.3": (recur, {
        "256 B apart": lambda p: dict(y=0, z=256),
        "two buffers": lambda p: dict(buffers=2),
    }),
    "06.3": (softplus, {
        "Stay in fp16": lambda p: dict(form="fp16"),
        "a clamp": lambda p: dict(form="clamp"),
    }),
    "07.3": (shares, {
        "all rows": lambda p: dict(form="whole sums" if p.form == "starter" else "solution"),
        "from `block_reduce_sum`": lambda p: dict(form="solution"),
        "block stride of 0": lambda p: dict(form="solution"),
    }),
    "08.3": (serve, {
        "one launch": lambda p: dict(batch=True),
        "256 columns": lambda p: dict(n=256, k=128),
        "a larger block": lambda p: dict(k=2 * p.k),
    }),
    "09_1.3": (any_matmul, {
        "all 24 cube cores": lambda p: dict(cores=24),
        "more parts": lambda p: dict(jobs=24),
        "fewer parts": lambda p: dict(jobs=24),
        "128 × 256": lambda p: dict(block=(128, 256, 128), jobs=24),
    }),
    "09_2.3": (small_chip, {
        "band as high": lambda p: dict(band=4),
        "two buffers in L1": lambda p: dict(l1=2, step=2),
        "both L0 and L1": lambda p: dict(l0=2, l1=2, step=2),
    }),
}  # fmt: skip

STARTS = [
    ("01.3", Plan(cores=1, tile=4096)),
    ("01.3", Plan(cores=32, tile=1024)),
    ("02.3", Plan(buffers=(1, 1, 1), tile=16384)),
    ("02.3", Plan(buffers=(2, 2, 1), tile=2048)),
    ("03.3", Plan(rows=1, by_row=False)),
    ("03.3", Plan(rows=64, by_row=True)),
    ("04.3", Plan(cores=4)),
    ("04.3", Plan(cores=48)),
    ("05.3", Plan(y=0, z=0, buffers=2)),
    ("05.3", Plan(y=256, z=256, buffers=1)),
    ("06.3", Plan(form="fp32")),
    ("07.3", Plan(form="starter")),
    ("07.3", Plan(form="a div for each row")),
    ("07.3", Plan(form="divisors written out")),
    ("08.3", Plan(batch=False, n=128, k=128)),
    ("08.3", Plan(batch=True, n=64, k=512)),
    ("08.3", Plan(batch=True, n=256, k=64)),
    ("09_1.3", Plan(block=(128, 128, 128), jobs=1, cores=24)),
    ("09_1.3", Plan(block=(128, 256, 128), jobs=48, cores=24)),
    ("09_2.3", Plan(l1=1, l0=1, step=1, band=1)),
]


@cache  # advice leads from different starts to the same plans
def outcome(name, place, **settings):
    """A plan's cycles on one of the timed cases, and the step that it is told."""
    exercise, (answer_of, _) = get_exercise(name), FOLLOW[name]
    trial = try_case(exercise, timed_cases(name)[place], answer_of(Plan(**settings)))
    assert not (trial.wrong or trial.errors), settings
    return trial.run.cycles, exercise.budget.step(trial.run)


def follow(name, place, plan, enough_cycles):
    """The cycles at which the advice ends."""
    _, changes = FOLLOW[name]
    before = float("inf")
    while True:
        cycles, step = outcome(name, place, **vars(plan))
        assert cycles < before, plan
        before = cycles
        if step == "" or before <= enough_cycles:
            return before
        (change,) = (change for words, change in changes.items() if words in step)
        plan = Plan(**vars(plan) | change(plan))


@pytest.mark.parametrize(("name", "plan"), STARTS)
def test_each_step_gains_and_the_last_meets_the_second_tier(name, plan):
    exercise = get_exercise(name)
    timed = timed_cases(name)
    limit = catalog.get_baseline(exercise).solution_cost * exercise.budget.tiers[1]
    # One case among several can get advice however fast it is, as another may miss the budget.
    enough_cycles = limit if len(timed) == 1 else 0
    assert sum(follow(name, place, plan, enough_cycles) for place in range(len(timed))) <= limit


def test_four_cores_are_told_of_more_and_not_to_change_the_kernel():
    result = assert_fails("01.3", relu6(Plan(cores=4, tile=8192)), "fast", "Launch more cores")
    assert "against a budget" in str(result)
    assert "buffers" not in str(result)


def test_small_blocks_are_told_of_larger_ones_and_of_splitting_k():
    _, step = outcome("09_1.3", 0, block=(64, 64, 128), jobs=1, cores=24)
    assert "blocks of 128 × 256" in step and "split K" in step
