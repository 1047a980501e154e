"""The tiling search: rank tilings by the work of one core, and give the leaders a trial run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from npulab.library.matmul.problem import Problem, Shape, parts
from npulab.library.matmul.tiling import Plan, Side, TCubeTiling, grain_of
from npulab.library.matmul.trial import trial
from npulab.machine.device import LINE_BYTES
from npulab.ops.cube.fractals import SIDE
from npulab.ops.cube.instructions import k_per_cycle
from npulab.ops.dtypes import DataType
from npulab.ops.memory.buffers import round_up

_BASES = (16, 32, 64, 128, 256, 512)
_LEAK = 0.25  # pipes never overlap fully, so a share of all their work counts in the ranking
_FINALISTS = 8
_TRIAL_STEPS = 4000  # the mmads that all trial runs may have, so that a search stays quick


class Choice(NamedTuple):
    """A tiling, and how long it keeps the pipes busy: at the least, or in a trial run."""

    grid: Shape  # cores along M, N and K
    share: Shape
    plan: Plan
    busy_us: dict[str, float]
    trial_us: float = 0

    @property
    def cores(self) -> int:
        return prod(self.grid)


def usage(problem: Problem, plan: Plan) -> dict[str, int]:
    """The bytes that a plan takes of each memory."""
    a1, b1, a2, b2, c = (count * size for count, size in plan.buffers().values())
    bias, c_type = plan.bias_bytes * problem.bias, problem.types["c"].dtype
    blocks = 1 if min(problem.base[:2]) > 0 else 2  # a block of our choosing leaves room for two
    in_ub = blocks * plan.a.base * plan.b.base * c_type.size_bytes * problem.c_in_ub
    return {"L1": a1 + b1 + bias, "L0A": a2, "L0B": b2, "L0C": c, "BT": bias, "UB": in_ub}


def search(p: Problem) -> list[Choice]:
    """The two best tilings for each split over the cores, best first."""
    choices = []
    for grid, share in _splits(p):
        plans = (_plan(p, base, share[2]) for base in product(*_bases(p, share)))
        fitting = [Choice(grid, share, plan, _busy_us(p, share, plan)) for plan in plans if plan]
        choices += sorted(fitting, key=partial(_rank, p))[:2]
    choices.sort(key=partial(_rank, p))
    finalists, steps = [], 0
    for choice in choices[:_FINALISTS]:
        steps += choice.cores * (_steps(choice.share, choice.plan) + 8)  # starting costs as much
        if steps <= _TRIAL_STEPS and _rank(p, choice)[0] == _rank(p, choices[0])[0]:
            finalists.append(choice)
    if len(finalists) < 2 or p.c_in_ub:  # there the vector cores' unknown work decides
        return choices
    for n, choice in enumerate(finalists):
        run = trial(p, as_tiling(p, choice))
        finalists[n] = choice._replace(busy_us=run.pipe_time_us, trial_us=run.time_us)
    return sorted(finalists, key=lambda each: each.trial_us) + choices[len(finalists) :]


def _rank(p: Problem, choice: Choice) -> tuple[tuple[bool, ...], float]:
    """What scripts count on comes before speed."""
    fixed, bases = max(p.base[:2]) > 0, (choice.plan.a.base, choice.plan.b.base)
    ragged = any(p.shape[i] % choice.share[i] or choice.share[i] % bases[i] for i in (0, 1))
    odd = choice.cores % 2 > p.cores % 2  # a mixed launch has used_core_num // 2 blocks
    broken = ragged and (fixed or p.c_in_ub), fixed and choice.cores < p.cores, odd
    busy = choice.busy_us  # with one buffer in L0C, the cube stands still during each store
    alone = busy["FIX"] * (choice.plan.l0c_buffers == 1)
    return broken, max(busy.values()) + alone + _LEAK * sum(busy.values())


def _steps(share: Shape, plan: Plan) -> int:
    return prod(map(parts, share, (plan.a.base, plan.b.base, plan.base_k)))


def _busy_us(p: Problem, share: Shape, plan: Plan) -> dict[str, float]:
    """What a share's mmads, loads and stores take, each at its pipe's full rate."""
    (m, n, k), device = share, p.device

    def cost(elements: int, dtype: DataType, row: int, pitch: int) -> float:
        """In bytes. A copy pays for a whole line of L2 for each short row."""
        return elements * max(dtype.size_bytes, LINE_BYTES / row * (row < pitch))

    loaded = 0.0
    for axis, (side, other) in enumerate(((plan.a, plan.b), (plan.b, plan.a))):
        along_k = side.step_k * plan.base_k, p.whole[2 + axis]
        row = (side.base, p.whole[axis]) if p.k_down(axis) else along_k
        loaded += cost(share[axis] * k * parts(share[1 - axis], other.base), plan.dtype, *row)
    stored = cost(m * n, p.types["c"].dtype, plan.b.base, p.whole[1])
    cycles = {
        "M": parts(m, SIDE) * parts(n, SIDE) * k / k_per_cycle(device, plan.dtype),
        "MTE2": loaded / device.l1_load_bytes_per_cycle,
        "FIX": stored / device.fixpipe_bytes_per_cycle,
        "S": _steps(share, plan) * (device.matmul_step_cycles + 8 * device.queue_call_cycles),
    }
    return {pipe: each / device.clock_mhz for pipe, each in cycles.items()}


def _splits(problem: Problem) -> Iterator[tuple[Shape, Shape]]:
    """Each grid of cores, with the size of a core's share. Of equals, the tallest comes first."""
    cuts = []
    for axis, size in enumerate(problem.shape):
        share, base = problem.share[axis], problem.base[axis]
        grains = [base] if base > 0 else [grain_of(problem.types["a"].dtype), 128]
        counts = range(1, 1 + (problem.cores if axis < 2 or problem.split_k else 1))
        sizes = {min(round_up(parts(size, n), max(g, SIDE)), size) for n in counts for g in grains}
        cuts.append([min(share, size)] if share > 0 else sorted(sizes, reverse=True))
    square = problem.shape[0] == problem.shape[1]
    for m, n, k in product(*cuts):
        x, y, z = map(parts, problem.shape, (m, n, k))
        # Of two mirrored splits, kernels often handle only the one that cuts M more.
        mirrored = square and m > n and n in cuts[0] and m in cuts[1]
        if x * y * z <= problem.cores and not mirrored:
            yield (x, y, z), (m, n, k)


def _bases(p: Problem, share: Shape) -> Iterator[list[int]]:
    """Along M and then N, powers of two and the blocks that cut a share evenly."""
    grain = grain_of(p.types["a"].dtype)
    for size, fixed in zip(share[:2], p.base, strict=False):
        even = {round_up(parts(size, parts(size, most)), grain) for most in _BASES}
        yield [fixed] if fixed > 0 else sorted(even | {n for n in _BASES if grain <= n < size})


def _plan(p: Problem, base: tuple[int, ...], k: int) -> Plan | None:
    """The deepest base block and the longest transfers that fit, with two buffers if they do."""
    dtype, grain = p.types["a"].dtype, grain_of(p.types["a"].dtype)
    l0c_buffers = 2 if 8 * prod(base) <= p.budgets["L0C"] else 1
    deepest = [min(most, round_up(k, grain)) for most in reversed(_BASES) if most >= grain]
    depths = [p.base[2]] if p.base[2] > 0 else deepest
    for buffers, base_k, most in product((2, 1), depths, (8, 2, 1)):
        # Where K runs along the rows, a transfer takes whole lines of L2.
        line = parts(LINE_BYTES, base_k * dtype.size_bytes)
        steps = (min(most, parts(k, base_k), 2 if p.k_down(i) else max(line, 2)) for i in (0, 1))
        a, b = (Side(n, 1, step, buffers, buffers) for n, step in zip(base, steps, strict=True))
        plan = Plan(dtype, a, b, base_k, l0c_buffers)
        if all(used <= p.budgets[memory] for memory, used in usage(p, plan).items()):
            return plan
    return None


def as_tiling(p: Problem, choice: Choice) -> TCubeTiling:
    plan, fields = choice.plan, dict(zip(("m", "n", "k_a", "k_b"), p.whole, strict=True))
    fields |= {f"single_core_{axis}": size for axis, size in zip("mnk", choice.share, strict=True)}
    for outer, name, side in (("m", "a", plan.a), ("n", "b", plan.b)):
        fields |= {f"base_{outer}": side.base, f"step_{outer}": side.step}
        fields |= {f"step_k_{name}": side.step_k, f"db_l0{name}": side.l0_buffers}
        fields[f"depth_{name}1"] = side.step * side.step_k * side.l1_buffers
    fields |= {"base_k": plan.base_k, "db_l0c": plan.l0c_buffers, "iterate_order": p.order}
    return TCubeTiling(**fields, used_core_num=choice.cores, is_bias=int(p.bias))
