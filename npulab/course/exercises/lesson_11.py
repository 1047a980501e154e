"""The exercises of lesson 11: fusing around the cube."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.course import Budget, Case, Close, Exercise, rules
from npulab.course.exercise import Sizes
from npulab.language import _
from npulab.machine.trace import WORK, M, V
from npulab.profile.formats import plural
from npulab.runtime import Run

SIDE = 128
Array = NDArray[Any]


def halves(rng: np.random.Generator, *shape: int) -> Array:
    return rng.uniform(-1, 1, shape).astype(np.float16)


def leaky_relu(x: Array) -> Array:
    return np.where(x > 0, x, x / 8)


def cores_overlap(run: Run) -> str | None:
    """In one launch, each of the two units starts before the other has finished."""
    for launch in run.launches:
        work = [record for record in launch.records() if record.kind == WORK]
        cube, vector = ([r.start for r in work if r.pipe == pipe] for pipe in (M, V))
        if cube and vector and min(vector) < max(cube) and min(cube) < max(vector):
            return None
    return _("The cube and the vector cores work one after the other, and should overlap.")


def prologue_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Only the longer cases use a slot twice, and the last has more blocks than a flag can count.
    for blocks, more_rules in ((1, []), (2, []), (5, [cores_overlap]), (16, [cores_overlap])):
        x, w = halves(rng, blocks * SIDE, SIDE).astype(np.float32), halves(rng, SIDE, SIDE)
        expected = leaky_relu(x.astype(np.float64)) @ w.astype(np.float64)
        yield Case(f"{len(x)} rows", (x, w), expected=expected, rules=more_rules)


def expert_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # 64 are too many for four ids in turn. With 1 and 19, a last batch of experts is not full.
    for experts in sizes or (8, 1, 19, 64):
        x, w = halves(rng, SIDE, SIDE), halves(rng, experts, SIDE, SIDE)
        expected = leaky_relu(x.astype(np.float64) @ w.astype(np.float64))
        overlap = [cores_overlap] if experts >= 8 else []
        yield Case(plural(experts, "expert"), (x, w), expected=expected, rules=overlap)


def head_cases(rng: np.random.Generator, sizes: Sizes = ()) -> Iterator[Case]:
    # The timed one has two blocks for each cube core, and the last has more.
    for heads, tokens in sizes or ((3, 256), (1, 1024), (29, 128), (12, 512), (7, 896)):
        a, w = halves(rng, heads, tokens, SIDE), halves(rng, heads, SIDE, SIDE)
        expected = (a.astype(np.float64) @ w.astype(np.float64)).transpose(1, 0, 2)
        name = f"{plural(heads, 'head')}, {tokens:,} tokens"
        yield Case(name, (a, w), expected=expected, dtype=np.float32, timed=heads == 12)


def project_step(run: Run) -> str | None:
    """Each block has operands of its own, so there is nothing to keep in L1."""
    if len(run.launches) > 1:
        return _("Fuse the launches into one.")
    cubes = sum(core.kind == "cube" for core in run.launches[0].cores)
    if 12 <= cubes <= 24:
        return None
    return _("Launch 16 to 24 cube cores, and share the blocks out among them.")


PROLOGUE = Exercise(
    id="11.1",
    title="The other way round",
    answer="activate_and_multiply",
    cases=prologue_cases,
    depends="ik,kj->ij",
    judge=Close(atol=1e-3),
    rules=[rules.max_launches(1)],
    forbid=["leftover-state"],
    hints=(
        "Count the vector side's sets and waits. The cube has to match each of them.",
        "The cube is the consumer now, so it declares both slots free at the start. Which of its "
        "pipes reads a slot?",
        "Set `FREE` `SLOTS` times. Then for each block: wait for `FILLED`, `set_tensor_a` to slot "
        "`i % SLOTS`, `iterate_all` into `c + i * AREA`, and set `FREE` on `PIPE_MTE2`.",
    ),
)

EXPERTS = Exercise(
    id="11.2",
    title="It hangs with more experts",
    answer="apply_experts",
    cases=expert_cases,
    depends="ik,ekj->eij",
    judge=Close(rtol=1e-3, atol=1e-4),
    forbid=["leftover-state"],
    hints=(
        "Read the finding. How far can the cube get ahead of the vector cores?",
        "One flag counts only so far, but there is more than one flag id.",
        "Use the id `i // 15` for expert `i`, in the set and in the wait.",
    ),
)

PROJECT = Exercise(
    id="11.3",
    title="A Transpose after the product",
    answer="project_heads",
    cases=head_cases,
    depends="hik,hkj->ihj",
    judge=Close(atol=1e-4),
    budget=Budget("cycles", tiers=(1.3, 1.05), step=project_step),
    hints=(
        "The second kernel computes nothing. Could the first store each row where it belongs?",
        "In `out`, where does a head's block start, and how far is it from one token's row to the "
        "next?",
        "Call `mm.set_org_shape(t.m, t.n, t.k_a, t.k_b, heads * SIDE)`, store at "
        "`(row * heads + head) * SIDE`, and pass `out` to the first kernel.",
    ),
)
