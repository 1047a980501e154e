"""A Matmul to be tiled, and two ways to price a tiling: a quick estimate, and a trial run.

The estimate is a second, rough model of time, from the same Device. It stays because a search
weighs thousands of tilings, and can afford to simulate only a few. No reported run uses it.
"""

from __future__ import annotations

import contextvars
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from npulab.library.matmul.api import Matmul, register_matmul
from npulab.library.matmul.tiling import MatmulType, Plan, TCubeTiling
from npulab.machine.device import BLOCK_BYTES, LINE_BYTES, Device
from npulab.machine.memory import Argument
from npulab.ops.cube.fractals import SIDE
from npulab.ops.cube.instructions import k_per_cycle, needs_barrier
from npulab.ops.dtypes import DataType
from npulab.ops.enums import CubeFormat, TPosition
from npulab.ops.memory.buffers import GlobalAddress, round_up
from npulab.ops.memory.queues import TPipe
from npulab.ops.memory.tensors import GlobalTensor
from npulab.ops.system import get_block_idx
from npulab.runtime.core import Core
from npulab.runtime.launcher import KernelType, launch
from npulab.runtime.run import Run
from npulab.runtime.session import Session

Shape = tuple[int, int, int]
FREE = (-1, -1, -1)
# Fitted to simulated runs. They steer the search, and are no part of the timing model.
_MISS_SHARING = 0.35  # n cores that read the same lines each pay n ** -0.35 of the misses
_COLLISIONS = 0.4  # how often cores that share an operand ask for one address at once
_LATE_START = 0.6  # the share of the last core's late start that shows in the end
_OVERLAP = 4.5  # times that overlap combine as this norm: a little more than their maximum


@dataclass
class Problem:
    """What the host has been told. In a shape, -1 leaves that size to the search."""

    device: Device
    budgets: dict[str, int]  # bytes, by memory
    shape: Shape = (0, 0, 0)
    whole: tuple[int, ...] = ()  # M, N, Ka and Kb of the whole matrices
    dtypes: dict[str, DataType] = field(default_factory=dict)
    transposed: dict[str, bool] = field(default_factory=dict)
    nz: dict[str, bool] = field(default_factory=dict)
    c_in_ub: bool = False
    bias: bool = False
    cores: int = 1
    split_k: bool = False
    share: Shape = FREE
    base: Shape = FREE
    orders: tuple[int, ...] = (0, 1)

    def stored(self, axis: int) -> tuple[bool, int, int]:
        """For A or B: whether K runs down its rows, and the whole matrix's rows and columns."""
        k_down = self.transposed["ab"[axis]] != bool(axis)
        outer, k = self.whole[axis], self.whole[2 + axis]
        return (True, k, outer) if k_down else (False, outer, k)

    @property
    def shares_per_cube(self) -> int:
        """In a mixed launch the cores that are counted are vector cores, two to a cube core."""
        return 2 if self.c_in_ub or self.cores > self.device.cube_cores else 1


class Choice(NamedTuple):
    """A tiling, with the cycles that it is expected to take in all and on each resource."""

    cycles: float
    grid: Shape  # cores along M, N and K
    share: Shape
    plan: Plan
    order: int
    loads: dict[str, float]
    simulated: bool = False

    @property
    def cores(self) -> int:
        return self.grid[0] * self.grid[1] * self.grid[2]


def parts(size: int, part: int) -> int:
    return -(-size // part)


class _Copy(NamedTuple):
    cycles: float  # on the core's port, if every line is in L2
    miss_cycles: float  # more, if none is
    charged_bytes: float
    fresh: float  # the share of such copies that find their lines cold: short rows share a line


def _copy(device: Device, rate: float, rows: int, length: int, pitch: int, offset: int) -> _Copy:
    """A transfer of rows of `length` bytes. Another core's start `offset` bytes further on."""
    if length >= pitch:
        rows, length, pitch, offset = 1, rows * length, round_up(rows * length, LINE_BYTES), 0
    pieces = rows * (1 + (length - gcd(length, pitch, offset, LINE_BYTES)) / LINE_BYTES)
    charged, lines = pieces * min(length, LINE_BYTES), min(pieces, rows * pitch / LINE_BYTES)
    jumps = rows if pitch - length >= LINE_BYTES else 1
    return _Copy(
        max(charged / rate, pieces * device.burst_cycles, device.copy_cycles),
        lines * device.miss_cycles + jumps * device.jump_cycles,
        charged,
        min(1, rows * length / LINE_BYTES / lines),
    )


class _Traffic(NamedTuple):
    """What it takes one core to bring A, or B, into L1."""

    copy: _Copy
    copies: float
    kept: bool  # each tile comes once
    miss_cycles: float
    cold_blocks: float  # the blocks of C that meet lines which are not in L2 yet
    l2_bytes: float
    hbm_bytes: float  # for all cores


def _traffic(p: Problem, grid: Shape, share: Shape, plan: Plan, order: int, axis: int) -> _Traffic:
    device, size, k = p.device, plan.dtype.size_bytes, share[2]
    side, other = (plan.b, plan.a) if axis else (plan.a, plan.b)
    outer, tile_k = min(side.step * side.base, share[axis]), min(side.step_k * plan.base_k, k)
    strips = side.l1_buffers // parts(k, tile_k)
    kept = strips * outer >= share[axis] or (strips > 0 and axis != order)
    tiles = share[axis] / outer * k / tile_k
    count = tiles * (1 if kept else parts(share[1 - axis], other.base))
    k_down, _, pitch = p.stored(axis)
    rows, width = (tile_k, outer) if k_down else (outer, tile_k)
    offset = share[axis] * size if k_down and grid[axis] > 1 else 0
    pitch = width if p.nz["ab"[axis]] else pitch
    copy = _copy(device, device.l1_load_bytes_per_cycle, rows, width * size, pitch * size, offset)
    sharers = grid[1 - axis]
    crowding = 1 + _COLLISIONS * (device.same_address_cost - 1) * (1 - 1 / sharers)
    cold_bytes = tiles * (copy.charged_bytes + copy.fresh * device.hbm_copy_bytes)
    return _Traffic(
        copy,
        count,
        kept,
        tiles * copy.fresh * copy.miss_cycles * sharers**-_MISS_SHARING,
        max(1, parts(share[axis], outer) * (copy.fresh if k_down else 1)),
        count * copy.charged_bytes * crowding,
        cold_bytes * p.shape[axis] / share[axis] * grid[2],
    )


def _stalls(device: Device, own: _Traffic, buffers: int, other: _Traffic, work: float) -> float:
    """Cycles that the cube waits because a tile's transfer outlasts the work on the ones before."""
    mine, theirs = (each.copy.cycles + each.miss_cycles / each.copies for each in (own, other))
    if buffers > 1:  # then the two operands' transfers do not always queue up together
        mine, theirs = mine / 2, theirs / 2
    late = mine + device.l2_latency_cycles - (buffers - 1) * work / own.copies
    both = min(own.copies, other.copies)
    behind_other, alone = max(both - buffers, 0), max(own.copies - max(both, buffers), 0)
    return behind_other * max(late + theirs, 0) + alone * max(late, 0)


def _overlapped(*cycles: float) -> float:
    return float(sum(each**_OVERLAP for each in cycles) ** (1 / _OVERLAP))


def estimate(p: Problem, grid: Shape, share: Shape, plan: Plan, order: int) -> Choice:
    """The busiest resource sets the pace: first while the inputs are cold, and then from L2."""
    d, size, shares = p.device, plan.dtype.size_bytes, grid[0] * grid[1] * grid[2]
    turns = min(p.shares_per_cube, shares)
    a, b = (_traffic(p, grid, share, plan, order, axis) for axis in (0, 1))
    down, across = parts(share[0], plan.a.base), parts(share[1], plan.b.base)
    blocks = turns * down * across
    steps = blocks * parts(share[2], plan.base_k)
    height, width = round_up(share[0], SIDE), round_up(share[1], SIDE)
    depth = round_up(share[2], BLOCK_BYTES // size)
    m, n, c_size = min(plan.a.base, share[0]), min(plan.b.base, share[1]), p.dtypes["c"].size_bytes
    offset = share[1] * c_size if grid[1] > 1 else 0
    store = _copy(d, d.fixpipe_bytes_per_cycle, m, n * c_size, p.whole[1] * c_size, offset)
    stores = share[0] / m * share[1] / n * (d.atomic_cost if grid[2] > 1 else 1)

    cube = turns * (height // SIDE) * (width // SIDE) * depth / k_per_cycle(d, plan.dtype)
    cube += steps * (d.cube_startup_cycles + d.cube_latency_cycles * needs_barrier(m, n))
    split = height * across / d.l0a_bytes_per_cycle + width * down / d.l0b_bytes_per_cycle
    split *= turns * depth * size
    scalar = steps * (d.matmul_step_cycles + 5 * d.issue_cycles)
    scalar += turns * (a.copies + b.copies) * d.matmul_load_cycles
    fixpipe = (
        turns * stores * max(store.cycles, m * round_up(n, SIDE) / d.fixpipe_elements_per_cycle)
    )
    once = turns * sum(x.miss_cycles + x.kept * x.copies * x.copy.cycles for x in (a, b))
    again = turns * sum(x.copies * x.copy.cycles for x in (a, b) if not x.kept)
    l2 = shares * (a.l2_bytes + b.l2_bytes + (stores - 1) * store.charged_bytes)
    l2 /= d.l2_bytes_per_cycle
    hbm = (a.hbm_bytes + b.hbm_bytes) / d.hbm_bytes_per_cycle

    last = fixpipe / blocks  # the last store overlaps with nothing
    work = max(cube + split * (min(plan.a.l0_buffers, plan.b.l0_buffers) == 1), split, scalar)
    work += turns * max(
        _stalls(d, a, plan.a.l1_buffers, b, work / turns),
        _stalls(d, b, plan.b.l1_buffers, a, work / turns),
    )
    if plan.l0c_buffers == 1:
        work += fixpipe - last + (blocks - 1) * d.store_latency_cycles
    work = max(work, work / blocks + fixpipe - last)
    spread = d.start_spread_us * d.clock_mhz * (parts(shares, turns) - 1) / d.cube_cores
    start = _LATE_START * spread
    lead = sum(x.copy.cycles + 0.75 * x.copy.miss_cycles for x in (a, b))
    cold = min((a.cold_blocks + b.cold_blocks - 1) / (down * across), 1)
    on_core = start + lead + cold * work, start + cold * again + once
    cycles = _overlapped(*on_core, start / 2 + hbm, start / 2 + cold * l2)
    cycles += (1 - cold) * _overlapped(work, again, l2) + (cube + split) / steps
    cycles += max(last, shares * store.charged_bytes / d.l2_bytes_per_cycle - spread)
    cycles += (d.launch_us + d.cube_cold_start_us) * d.clock_mhz
    cycles += d.hbm_latency_cycles + d.store_latency_cycles
    loads = {"the cube": cube, "MTE1": split, "MTE2": once + again, "fixpipe": fixpipe}
    loads |= {"the scalar unit": scalar, "L2": l2, "HBM": hbm}
    return Choice(cycles, grid, share, plan, order, loads)


def as_tiling(p: Problem, choice: Choice) -> TCubeTiling:
    plan, fields = choice.plan, dict(zip(("m", "n", "k_a", "k_b"), p.whole, strict=True))
    fields |= {f"single_core_{axis}": size for axis, size in zip("mnk", choice.share, strict=True)}
    for outer, name, side in (("m", "a", plan.a), ("n", "b", plan.b)):
        fields |= {f"base_{outer}": side.base, f"step_{outer}": side.step}
        fields |= {f"step_k_{name}": side.step_k, f"db_l0{name}": side.l0_buffers}
        fields[f"depth_{name}1"] = side.step * side.step_k * side.l1_buffers
    fields |= {"base_k": plan.base_k, "db_l0c": plan.l0c_buffers, "iterate_order": choice.order}
    return TCubeTiling(**fields, used_core_num=choice.cores, is_bias=int(p.bias))


def _plain_kernel(a: Any, b: Any, c: Any, t: TCubeTiling, p: Problem) -> None:
    """Core i takes share i, counted along M, then N, then K."""
    formats = [CubeFormat(p.nz[name]) for name in "abc"]
    a_type, b_type, c_type = (
        MatmulType(TPosition.GM, f, x.dtype, True) for f, x in zip(formats, (a, b, c), strict=True)
    )
    mm = Matmul(a_type, b_type, c_type)
    register_matmul(TPipe(), c, mm, t)
    share = [int(size) for size in (t.single_core_m, t.single_core_n, t.single_core_k)]
    rest, corner = int(get_block_idx()), []
    for whole, size in zip(p.shape, share, strict=True):
        rest, place = divmod(rest, parts(whole, size))
        corner.append(place * size)
    if rest:
        return
    tensor = GlobalTensor()
    for axis, (address, give) in enumerate(((a, mm.set_tensor_a), (b, mm.set_tensor_b))):
        k_down, rows, columns = p.stored(axis)
        top, left = (corner[2], corner[axis]) if k_down else (corner[axis], corner[2])
        in_nz = left * round_up(rows, SIDE) + top * BLOCK_BYTES // address.dtype.size_bytes
        tensor.set_global_buffer(address + (in_nz if formats[axis] else top * columns + left))
        give(tensor, p.transposed["ab"[axis]])
    sizes = zip(share, p.shape, corner, strict=True)
    mm.set_tail(*(min(size, whole - at) for size, whole, at in sizes))
    tensor.set_global_buffer(c + (corner[0] * p.whole[1] + corner[1]))
    mm.iterate_all(tensor, en_atomic=int(t.single_core_k < p.shape[2]))


def trial(p: Problem, tiling: TCubeTiling) -> Run:
    """Time a plain kernel with this tiling, from a cold L2 and outside any `simulate` block."""
    m, n, k_a, k_b = (round_up(size, BLOCK_BYTES) for size in p.whole)
    sizes = {"a": m * k_a, "b": k_b * n, "c": m * n}
    arrays = {name: np.empty(size, p.dtypes[name].numpy) for name, size in sizes.items()}
    kind = KernelType.MIX_AIC_1_2 if p.shares_per_cube == 2 else KernelType.AIC_ONLY
    blocks = parts(tiling.used_core_num, p.shares_per_cube)

    def on_core(_: Core, placed: Mapping[str, Argument]) -> None:
        a, b, c = (GlobalAddress.of(placed[name]) for name in "abc")
        _plain_kernel(a, b, c, tiling.create_local(), p)

    def run() -> Run:
        with Session(p.device, strict=False, timing_only=True):
            return launch("trial", kind, blocks, arrays, on_core)

    return contextvars.Context().run(run)
