"""Every rebuilt case, beside the figures in published.csv (all in µs)."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import npulab
from benchmarks.fidelity.copy_cases import same_matrix, stream
from benchmarks.fidelity.matmul_cases import grid, swizzled
from benchmarks.fidelity.queue_cases import HOSTS, divide_case, softmax_case
from benchmarks.fidelity.vector_cases import add, banks, reduce, to_nz
from npulab.machine import timeline
from npulab.machine.trace import PIPES, Launch

# A case is judged on the first of these that was published. "core" is the slowest core's time.
MEASURES = ("task", "core", "MTE2", "V")
# No constant was ever taken from these.
UNFITTED = ("mmbasic", "mdl", "unitflag", "red-", "red256-mixed")
UNFITTED += ("mul", "not", "or", "rowsum", "expand")

with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
    PUBLISHED = {row["case"]: row for row in csv.DictReader(file)}
FROM_VENDOR = [name for name, row in PUBLISHED.items() if row["family"] != "queues"]
SET_ASIDE = FROM_VENDOR[2::3]  # the fit never sees them


@dataclass(frozen=True)
class Case:
    """`host(part, *args, **options)` launches 1/part of the case. Its times are scaled up."""

    name: str = field(compare=False)  # cases that differ only in name are timed once
    host: Callable[..., None]
    args: tuple[object, ...]
    options: dict[str, object]
    device: str = "910B1"
    part: int = 1  # above 1 only where the whole would take over 5 million records
    fit_part: int = 1  # the fit times each case a dozen times

    @property
    def family(self) -> str:
        return PUBLISHED[self.name]["family"]

    @property
    def chip_us(self) -> dict[str, float]:
        row = PUBLISHED[self.name]
        return {key: float(row[key]) for key in ("task", "core", *PIPES) if row[key]}

    @property
    def measure(self) -> str:
        return next(measure for measure in MEASURES if measure in self.chip_us)

    def trace(self, part: int) -> Launch:
        with npulab.simulate(self.device, strict=False, timing_only=True, max_records=10**7) as run:
            self.host(part, *self.args, **self.options)
        return run.launches[-1]


def model_us(launch: Launch, part: int) -> dict[str, float]:
    """The model's figures, under the column names of published.csv."""
    device = launch.device
    # msprof counts the cold start as the core's time.
    cold_us = 0 if launch.warm else device.cold_start_us(launch.cores[0].kind)
    fixed_us = device.launch_us + cold_us
    slowest_us = max(core.end - core.start for core in launch.cores) / device.clock_mhz
    return {
        "task": fixed_us + (launch.time_us - fixed_us) * part,
        "core": cold_us + slowest_us * part,
        **{pipe: time * part for pipe, time in timeline.pipe_time_us([launch]).items()},
    }


def case(name: str, host: Callable[..., None], *args: object, **options: object) -> Case:
    own = {key: options.pop(key) for key in ("device", "part", "fit_part") if key in options}
    return Case(name, host, args, options, **own)


ONE = [(0, 0x8000, 0x10000)]
TWO = [*ONE, (0x18000, 0x20000, 0x28000)]
APART = [(0, 0x7F00, 0x20000), (0x10000, 0x17F00, 0x27F00)]
CUBE, BASE = (8192, 8192, 8192), (128, 256, 64)
GUIDE, WIDE, TALL = (4096, 5120, 4096), (128, 30720, 1024), (1024, 576, 6144)
LONG, THIN, FLAT = (20, 6144, 16384), (1, 768, 5120), (160, 6144, 2048)

# Where a source names no chip, its clock or its number of cores decides.
bank = partial(case, device="910B2")
twenty = partial(case, device="910B3")
small = partial(case, device="910B4")
tuning = partial(case, base=BASE, b="transposed")
guide = partial(twenty, base=BASE, dtypes=("f2", "f4"))
fp32 = partial(case, b="transposed", dtypes=("f4", "f4"))

CASES = {
    each.name: each
    for each in (
        case("add-c0", add, 1, 4096, ONE, scalar=True, part=1024, fit_part=8192),
        case("add-c1", add, 1, 4096, ONE, fit_part=64),
        case("add-c2", add, 48, 4096, ONE),
        case("add-c3", add, 48, 16384, ONE),
        case("add-c4", add, 48, 16384, TWO),
        case("add-c5", add, 48, 16384, TWO, bypass_l2=True),
        case("add-c6", add, 48, 16256, APART, bypass_l2=True),
        bank("bank-s1", banks, 0x10100, 0x20000),
        bank("bank-s2", banks, 0x4000, 0x10000),
        bank("bank-s3", banks, 0x10000, 0x14100),
        bank("bank-s4", banks, 0x10100, 0x4000),
        bank("bank-s5", banks, 0x10100, 0x4020),
        bank("bank-s6", banks, 0x10100, 0x10100),
        bank("bank-s7", banks, 0x10100, 0x10100, (0, 1)),
        bank("bank-s8", banks, 0x10100, 0x10100, (0, 8)),
        case("nd2nz-144", to_nz, 144),
        case("nd2nz-145", to_nz, 145),
        case("copy-ub1", stream, "UB", (1, 64), fit_part=16),
        case("copy-ub2", stream, "UB", (64, 64), fit_part=2),
        case("copy-ub3", stream, "UB", (64, 1024)),
        case("copy-ub4", stream, "UB", (64, 1024), width=12287),
        case("copy-ub5", stream, "UB", (64, 1024), passes=4),
        case("copy-ub6", stream, "UB", (64, 1024), passes=4, slices=4),
        case("copy-ub7", same_matrix, "UB", rotate=False, fit_part=2),
        case("copy-ub8", same_matrix, "UB", rotate=True, fit_part=2),
        case("copy-l1-1", stream, "L1", (64, 64), fit_part=2),
        case("copy-l1-2", stream, "L1", (64, 256)),
        case("copy-l1-3", stream, "L1", (64, 256), width=12287),
        case("copy-l1-4", stream, "L1", (64, 1024), passes=4),
        case("copy-l1-5", stream, "L1", (64, 1024), passes=4, slices=4),
        case("copy-l1-6", same_matrix, "L1", rotate=False),
        case("copy-l1-7", same_matrix, "L1", rotate=True),
        tuning("mm-c0", grid, CUBE, CUBE, base=(64, 64, 64), depths=(1, 1), part=16),
        tuning("mm-c1", grid, CUBE, CUBE, depths=(1, 1), part=2),
        tuning("mm-c2", grid, CUBE, (4096, 683), depths=(1, 1), part=2),
        tuning("mm-c3", grid, CUBE, (2048, 1536), depths=(1, 1), part=2),
        tuning("mm-c4", grid, CUBE, (2048, 1536), steps=(2, 2)),
        tuning("mm-c5", grid, CUBE, (2048, 1536), steps=(8, 4)),
        # The model has no constant tiling and no unit flag, so these four are one kernel.
        *(
            tuning(name, grid, CUBE, (1024, 1536), rounds=2, steps=(8, 4))
            for name in ("mm-c6", "mm-c7", "mm-c8", "mmbasic-s2")
        ),
        tuning("mmbasic-s1", grid, CUBE, (2048, 1536), steps=(8, 4)),
        guide("mm20-4core", grid, GUIDE, (4096, 1280), base=(64, 64, 256)),
        guide("mm20-20core", grid, GUIDE, (1024, 1024), base=(64, 64, 256)),
        guide("mm20-base", grid, GUIDE, (1024, 1024)),
        guide("mm20-mdl", grid, GUIDE, (1024, 1024), steps=(8, 4)),
        case("mdl-off", grid, WIDE, (128, 1280), base=BASE, depths=(8, 8)),
        case("mdl-on", grid, WIDE, (128, 1280), base=BASE, steps=(4, 4)),
        *(
            guide(name, grid, (128, 30720, 64), (128, 1536), steps=(4, 4))
            for name in ("unitflag-off", "unitflag-on")
        ),
        twenty("catlass-1a", swizzled, TALL, 20, BASE, b="transposed"),
        twenty("catlass-1b", swizzled, TALL, 20, (256, 128, 64), b="transposed"),
        twenty("catlass-2a", swizzled, LONG, 20, BASE, b="nz"),
        twenty("catlass-2b", swizzled, LONG, 20, (32, 320, 32), b="nz"),
        twenty("catlass-2c", swizzled, LONG, 20, BASE),
        twenty("catlass-2d", swizzled, LONG, 20, (32, 320, 32)),
        fp32("catlass-3a", swizzled, THIN, 24, (128, 128, 64)),
        fp32("catlass-3b", swizzled, THIN, 24, (16, 32, 256)),
        twenty("catlass-4a", swizzled, FLAT, 20, BASE, b="nz"),
        twenty("catlass-4b", swizzled, FLAT, 20, BASE, b="nz", width=4),
        case("red-whole", reduce, 30000, "www"),
        case("red-binary", reduce, 30000, "a" * 9 + "w"),
        case("red256-2whole", reduce, 256, "ww", 100),
        case("red256-3block", reduce, 256, "bbb", 100),
        case("red256-mixed", reduce, 256, "bw", 100),
        *(small(f"{name}-{units}", HOSTS[name], units) for name in HOSTS for units in (1, 8, 64)),
        *(small(f"divide-{units}", divide_case, units) for units in (8, 32)),
        *(small(f"softmax-{rows}", softmax_case, rows) for rows in (256, 4096, 8192)),
    )
}
