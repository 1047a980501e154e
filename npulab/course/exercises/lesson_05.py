"""The exercises of lesson 05: bank conflicts."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from npulab.course import Budget, Case, Close, Exercise, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.machine import banks
from npulab.machine.device import BLOCK_BYTES
from npulab.runtime import Run

Source = tuple[int, int]  # an address, and a block stride


def _read_case(name: str, *sources: Source) -> Case:
    blocks = [np.unique(at // BLOCK_BYTES + stride * np.arange(8)) for at, stride in sources]
    fullest = np.bincount(banks.group_of(np.concatenate(blocks))).max()

    def verify(cycles: int) -> str | None:
        return None if cycles == fullest else _("It should return {cycles}.").format(cycles=fullest)

    return Case(name, (list(sources),), expected=verify)


def read_cases(rng: Generator) -> Iterator[Case]:
    examples: list[list[Source]] = [
        [(0, 1)],
        [(0, 1), (0x4000, 1)],
        [(0, 1), (0x4100, 1)],
        [(0, 1), (0x10000, 1)],
        [(0, 1), (0x4020, 1)],
        [(0, 16)],
        [(0x40, 12)],
        [(0, 2), (0x4020, 2)],
        [(0, 0), (0x4100, 1)],
        [(0, 8), (0x10000, 4)],
        [(0, 1), (0x40E0, 0)],
        [(0, 4), (0x4000, 1), (0x8080, 16)],
        [(0x2FFE0, 0)],
        [(0x20, 255)],
        [(0, 0), (0x200, 0), (0x20000, 0)],
        [(0x1E0, 32), (0x101E0, 48), (0x201E0, 240)],
    ]
    for sources in examples:
        listed = ", ".join(f"({address:#x}, {stride})" for address, stride in sources)
        yield _read_case(f"sources = [{listed}]", *sources)
    for number in range(1, 7):
        first, second = (rng.integers(0, 512, 2) * BLOCK_BYTES).tolist()
        strides = rng.choice([0, 1, 2, 4, 8, 16, 17, 24], 2).tolist()
        yield _read_case(
            f"random pair {number}", (first, strides[0]), (0x10000 + second, strides[1])
        )


def regroup_cases(rng: Generator) -> Iterator[Case]:
    for tiles in (1, 3, 64):
        x = rng.uniform(-65504, 65504, (tiles, 64, 128)).astype(np.float16)
        expected = x.reshape(-1, 64, 8, 16).transpose(0, 2, 1, 3).astype(np.float64)
        yield Case(f"x of {tiles} × 64 × 128", (x,), expected)


def recur_cases(rng: Generator, sizes: Sizes = ()) -> Iterator[Case]:
    as_given = [rules.uses("mul", "add")]
    for n, steps in sizes or ((4096, 3), (3 * 4096, 0), (8 * 4096, 24), (64 * 4096, 1)):
        x, y = rng.uniform(0.5 if steps == 24 else 0, 1, (2, n)).astype(np.float32)
        z = y.astype(np.float64)
        for _step in range(steps):
            z = z * x + y
        yield Case(
            f"n = {n:,}, steps = {steps}",
            (x, y, steps),
            z,
            timed=steps == 24,
            rules=as_given if steps else (),
        )


def recur_step(run: Run) -> str:
    """Only the layout of UB may change."""
    for record in run.launches[0].records():
        if record.op in ("mul", "add") and record.detail.conflict_cycles:
            return _(
                "Pad or offset the buffers, so that any two tensors that one instruction reads "
                "start 256 B apart, modulo 512. Those of `{op}` do not."
            ).format(op=record.op)
    return _("Give every queue two buffers, and keep their offsets modulo 512.")


READ_CYCLES = Exercise(
    id="05.1",
    title="Price a read",
    answer="read_cycles",
    cases=read_cases,
    host_only=True,
    hints=(
        "List the blocks that each source reads. Which group does each belong to?",
        "Count the blocks of all sources in each of the 16 groups. The fullest group decides. A "
        "block that one source names twice counts once.",
        "A source's blocks are the set `{address // 32 + i * block_stride for i in range(8)}`. Add "
        "1 to `reads[block % 16]` for each, and return `max(reads)`.",
    ),
)

REGROUP = Exercise(
    id="05.2",
    title="Right, and quietly slow",
    answer="regroup",
    cases=regroup_cases,
    depends="tik->tsib",
    forbid=["bank-conflict"],
    hints=(
        "To which groups does one repeat write, if its blocks lie 64 blocks apart?",
        "Pad each strip in UB by one block. The buffer and the copy out both have to know.",
        "The block stride becomes 65, the buffer `8 * 65 * 32` bytes, and the UB gap of the copy "
        "out 1.",
    ),
)

RECUR = Exercise(
    id="05.3",
    title="Place three tensors",
    answer="recur",
    cases=recur_cases,
    judge=Close(rtol=1e-5),
    rules=[rules.max_cores(1)],
    budget=Budget("cycles", tiers=(1.2, 1.03), step=recur_step),
    hints=(
        "In which group does each of the six buffers start? Which pairs of tensors does one "
        "instruction read together?",
        "`z` is read with `x` and with `y`, so it has to start 256 B from both, modulo 512.",
        "Put a `TBuf` of 256 B between the buffers of `y_queue` and those of `z_queue`.",
    ),
)
