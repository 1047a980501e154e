"""The tiling search: rank the tilings that fit by an estimate, and give the best a trial run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod

from npulab.library.matmul.estimate import Choice, Problem, Shape, as_tiling, estimate, parts, trial
from npulab.library.matmul.tiling import Plan, Side, grain_of
from npulab.ops.cube.fractals import SIDE
from npulab.ops.cube.instructions import k_per_cycle
from npulab.ops.memory.buffers import round_up

_BASES = (16, 32, 64, 128, 256, 512, 1024)
_SHORTLIST = 16  # splits and base blocks whose buffering is tried in full
_FINALISTS = 8
_TRIAL_STEPS = 4000  # the mmads that all trial runs may have, so that a search stays quick


def usage(problem: Problem, plan: Plan) -> dict[str, int]:
    """The bytes that a plan takes of each memory."""
    bias = plan.bias_bytes * problem.bias
    used = plan.usage()
    block_bytes = plan.a.base * plan.b.base * problem.dtypes["c"].size_bytes
    return used | {"L1": used["L1"] + bias, "BT": bias, "UB": block_bytes * problem.c_in_ub}


def _fits(problem: Problem, plan: Plan) -> bool:
    return all(used <= problem.budgets[memory] for memory, used in usage(problem, plan).items())


def search(problem: Problem) -> list[Choice]:
    """The best tiling for each split and base block on the shortlist, best first."""
    plans: dict[tuple[int, ...], Plan | None] = {}
    first: list[Choice] = []
    best = (True, True, True, float("inf"))
    for grid, share in sorted(_splits(problem), key=lambda split: _floor(problem, split[1])):
        if (False, False, False, _floor(problem, share)) > best:
            break
        for m, n in product(*(_bases(problem, axis, share[axis]) for axis in (0, 1))):
            if (m, n, share[2]) not in plans:
                plans[m, n, share[2]] = next(_plans(problem, (m, n), share), None)
            if plan := plans[m, n, share[2]]:
                first.append(estimate(problem, grid, share, plan, problem.orders[0]))
                best = min(best, _rank(problem, first[-1]))
    first.sort(key=lambda choice: _rank(problem, choice))
    choices = [_refine(problem, choice) for choice in first[:_SHORTLIST]]
    return _run_off(problem, sorted(choices, key=lambda choice: _rank(problem, choice)))


def _floor(problem: Problem, share: Shape) -> float:
    """Cycles that a share takes at the least, for its mmads or for its inputs."""
    (m, n, k), dtype = share, problem.dtypes["a"]
    load = (m + n) * k * dtype.size_bytes / problem.device.l1_load_bytes_per_cycle
    return max(m * n * k / SIDE**2 / k_per_cycle(problem.device, dtype), load)


def _refine(problem: Problem, choice: Choice) -> Choice:
    """The best buffering and order for one split and base block."""
    base = choice.plan.a.base, choice.plan.b.base
    one_line = choice.share[0] <= base[0] or choice.share[1] <= base[1]
    others = (
        estimate(problem, choice.grid, choice.share, plan, order)
        for order in problem.orders[: 1 if one_line else 2]
        for plan in _plans(problem, base, choice.share, order)
    )
    return min(others, key=lambda each: each.cycles)


def _run_off(problem: Problem, choices: list[Choice]) -> list[Choice]:
    """Simulate the leaders, which the estimate cannot tell apart, unless they are too large."""
    finalists: list[Choice] = []
    steps = 0
    for choice in choices:
        plan = choice.plan
        blocks = map(parts, choice.share, (plan.a.base, plan.b.base, plan.base_k))
        twins = [each for each in finalists if each.share == choice.share]
        if len(twins) < 3 and _rank(problem, choice)[:3] == _rank(problem, choices[0])[:3]:
            steps += choice.cores * (prod(blocks) + 8)  # starting a core costs as much as 8
            if steps > _TRIAL_STEPS or len(finalists) == _FINALISTS:
                break
            finalists.append(choice)
    if len(finalists) < 2 or problem.c_in_ub:  # there the vector cores' unknown work decides
        return choices
    timed = [
        each._replace(cycles=trial(problem, as_tiling(problem, each)).cycles, simulated=True)
        for each in finalists
    ]
    return sorted(timed, key=lambda each: each.cycles) + [c for c in choices if c not in finalists]


def _rank(problem: Problem, choice: Choice) -> tuple[bool, bool, bool, float]:
    """What scripts count on comes before speed."""
    fixed, bases = max(problem.base[:2]) > 0, (choice.plan.a.base, choice.plan.b.base)
    ragged = any(problem.shape[i] % choice.share[i] or choice.share[i] % bases[i] for i in (0, 1))
    odd = choice.cores % 2 > problem.cores % 2  # a mixed launch has used_core_num // 2 blocks
    return (
        ragged and (fixed or problem.c_in_ub),
        fixed and choice.cores < problem.cores,
        odd,
        choice.cycles,
    )


def _splits(problem: Problem) -> Iterator[tuple[Shape, Shape]]:
    """Each grid of cores, with the size of a core's share."""
    cuts = []
    for axis, (size, share, base) in enumerate(
        zip(problem.shape, problem.share, problem.base, strict=True)
    ):
        grains = [base] if base > 0 else [grain_of(problem.dtypes["a"]), 128]
        counts = range(1, 1 + (problem.cores if axis < 2 or problem.split_k else 1))
        sizes = {min(round_up(parts(size, n), max(g, SIDE)), size) for n in counts for g in grains}
        cuts.append([min(share, size)] if share > 0 else sorted(sizes))
    square = problem.shape[0] == problem.shape[1]
    for m, n, k in product(*cuts):
        x, y, z = map(parts, problem.shape, (m, n, k))
        # Of two mirrored splits, kernels often handle only the one that cuts M more.
        mirrored = square and m > n and n in cuts[0] and m in cuts[1]
        if x * y * z <= problem.cores and not mirrored:
            yield (x, y, z), (m, n, k)


def _bases(problem: Problem, axis: int, size: int) -> list[int]:
    """Powers of two, and the blocks that cut a share evenly into as many parts."""
    if problem.base[axis] > 0:
        return [problem.base[axis]]
    grain = grain_of(problem.dtypes["a"])
    even = {round_up(parts(size, parts(size, most)), grain) for most in _BASES}
    return sorted(even | {each for each in _BASES if grain <= each < size})


def _plans(problem: Problem, base: tuple[int, int], share: Shape, order: int = 0) -> Iterator[Plan]:
    """The ways to buffer a base block, a sound one first."""
    dtype, device = problem.dtypes["a"], problem.device
    c0 = grain_of(dtype)
    rooms = device.l0a_bytes // base[0], device.l0b_bytes // base[1]
    deepest = max(min(rooms) // (2 * dtype.size_bytes) // c0 * c0, c0)
    depths = {
        min(k, round_up(share[2], c0)) for k in (deepest, 512, 256, 128, 64, 32, c0) if k <= deepest
    }
    found = set()  # only the two deepest blocks that fit are tried
    for base_k in [problem.base[2]] if problem.base[2] > 0 else sorted(depths, reverse=True):
        steps, sides = parts(share[2], base_k), []
        for axis in (0, 1):
            l0_buffers = 2 if 2 * base_k <= rooms[axis] // dtype.size_bytes else 1
            ways = [(1, min(n, steps), 2) for n in (2, 1, 4, 8)] + [(1, steps, 1), (1, steps, 2)]
            if axis == order and steps <= 8 and not base[axis] % c0:
                # The whole operand. On this axis, that leaves the order of the blocks as it is.
                ways.append((parts(share[axis], base[axis]), steps, 1))
            sides.append(
                [Side(base[axis], *way, l0_buffers) for way in dict.fromkeys([*ways, (1, 1, 1)])]
            )
        l0c_buffers = 2 if 8 * base[0] * base[1] <= problem.budgets["L0C"] else 1
        # A long transfer of one operand would hold up the other's short ones.
        pairs = (
            (a, b)
            for a, b in product(*sides)
            if a.step_k <= 4 * b.step_k <= 16 * a.step_k or steps in (a.step_k, b.step_k)
        )
        for plan in (Plan(dtype, a, b, base_k, l0c_buffers) for a, b in pairs):
            if _fits(problem, plan):
                found.add(base_k)
                yield plan
        if len(found) == 2:
            return
