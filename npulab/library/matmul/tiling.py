"""What describes a Matmul: its types, its tiling, and the buffers that the two add up to."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from npulab.library.structs import Field, Struct
from npulab.machine.device import BLOCK_BYTES
from npulab.ops.cube.fractals import SIDE
from npulab.ops.dtypes import DataType, int32
from npulab.ops.enums import CubeFormat, TPosition
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.events import EVENT_IDS
from npulab.runtime.findings import Severity

MAX_BASE = 4080  # the largest multiple of 16 that mmad's fields hold


class LayoutMode(IntEnum):
    """The axes of a batch: Batch, Sequence, heads (N, G) and their Depth."""

    NONE, NORMAL, BSNGD, SBNGD, BNGS1S2 = range(5)


class BatchMode(IntEnum):
    NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 = range(4)


class IterateOrder(IntEnum):
    ORDER_M, ORDER_N, UNDEF = range(3)


class ScheduleType(IntEnum):
    INNER_PRODUCT, OUTER_PRODUCT = range(2)


@dataclass(frozen=True)
class MatmulType:
    """Where one of the matrices lies, and how."""

    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE
    ib_share: bool = False  # only in Ascend C


_FIELDS = """
    used_core_num m n k_a k_b single_core_m single_core_n single_core_k base_m base_n base_k
    depth_a1 depth_b1 step_m step_n is_bias trans_length iterate_order share_mode share_l1_size
    share_l0c_size share_ub_size batch_m batch_n single_batch_m single_batch_n step_k_a step_k_b
    depth_a_l1_cache_ub depth_b_l1_cache_ub db_l0a db_l0b db_l0c
    a_layout_info_b a_layout_info_s a_layout_info_n a_layout_info_g a_layout_info_d
    b_layout_info_b b_layout_info_s b_layout_info_n b_layout_info_g b_layout_info_d
    c_layout_info_b c_layout_info_s1 c_layout_info_n c_layout_info_g c_layout_info_s2
    batch_num mx_type_para
"""
_L1_FIELDS = (("depth_a1", "step_m", "step_k_a"), ("depth_b1", "step_n", "step_k_b"))
COUNTS = (*_L1_FIELDS[0], *_L1_FIELDS[1], "db_l0a", "db_l0b", "db_l0c")  # the chip needs 1 or more
_MOST = {"db_l0a": 2, "db_l0b": 2, "db_l0c": 2, "is_bias": 1, "iterate_order": 1, "share_mode": 0}


class TCubeTiling(Struct):
    """How a Matmul is cut among cores, L1 and L0. docs/matmul.md explains the fields."""

    struct_fields = {name: Field(int32, 0) for name in _FIELDS.split()}  # noqa: RUF012

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        return f"TCubeTiling({', '.join(f'{k}={v}' for k, v in vars(self).items() if v)})"


def grain_of(dtype: DataType) -> int:
    """The side of the smallest square that can be transposed."""
    return max(SIDE, BLOCK_BYTES // dtype.size_bytes)


class Side(NamedTuple):
    """How one operand passes through L1 and L0. Its outer axis is M for A, and N for B."""

    base: int  # along the outer axis, in elements
    step: int  # the base blocks that one transfer into L1 takes along the outer axis
    step_k: int  # and along K
    l1_buffers: int
    l0_buffers: int

    @classmethod
    def of(cls, base: int, step: int, step_k: int, depth: int, db: int) -> Side:
        """From the fields of a tiling, where 0 means 1."""
        step, step_k = step or 1, step_k or 1
        # A position has only so many event ids, so a deeper L1 has to take larger transfers.
        step_k = max(step_k, depth // step // EVENT_IDS)
        return cls(base, step, step_k, min(depth // (step * step_k), EVENT_IDS) or 1, db or 1)


class Plan(NamedTuple):
    """The part of a tiling that lays out the cube core, as plain integers."""

    dtype: DataType
    a: Side
    b: Side
    base_k: int
    l0c_buffers: int

    @classmethod
    def of(cls, t: TCubeTiling, dtype: DataType) -> Plan:
        db = min(int(t.db_l0a), int(t.db_l0b))  # the vendor's L0A and L0B take turns together
        a = Side.of(*map(int, (t.base_m, t.step_m, t.step_k_a, t.depth_a1, db)))
        b = Side.of(*map(int, (t.base_n, t.step_n, t.step_k_b, t.depth_b1, db)))
        return cls(dtype, a, b, int(t.base_k), int(t.db_l0c) or 1)

    @property
    def grain(self) -> int:
        return grain_of(self.dtype)

    @property
    def bias_bytes(self) -> int:
        """What a bias takes, in L1 and again in the bias table."""
        return round_up(self.b.base, self.grain) * 4

    def buffers(self) -> dict[TPosition, tuple[int, int]]:
        """For each position, how many buffers and of how many bytes."""
        m, n = (round_up(side.base, self.grain) for side in (self.a, self.b))
        a_bytes, b_bytes = (outer * self.base_k * self.dtype.size_bytes for outer in (m, n))
        return {
            TPosition.A1: (self.a.l1_buffers, self.a.step * self.a.step_k * a_bytes),
            TPosition.B1: (self.b.l1_buffers, self.b.step * self.b.step_k * b_bytes),
            TPosition.A2: (self.a.l0_buffers, a_bytes),
            TPosition.B2: (self.b.l0_buffers, b_bytes),
            TPosition.CO1: (self.l0c_buffers, self.a.base * n * 4),
        }


def unportable(tiling: TCubeTiling, config: Any) -> tuple[str, Severity] | None:
    """What runs here, but not in the vendor's Matmul."""
    values = {name: int(value) for name, value in vars(tiling).items()}
    if zeros := [name for name in COUNTS if not values[name]]:
        # Where every memory holds one base block, pyasc's own tests leave these counts at 0.
        bare = all(values[n] == 1 or (n in zeros and re.match("step_k|db", n)) for n in COUNTS)
        return (
            f"the tiling leaves {', '.join(zeros)} at 0, but the chip's Matmul needs each above "
            "0. Set them, or let MatmulApiTiling fill the tiling in."
        ), "warning" if bare else "error"
    for depth, step, step_k in _L1_FIELDS:
        blocks = values[step] * values[step_k]
        if values[depth] not in (blocks, 2 * blocks):
            return (
                f"the tiling has {depth} = {values[depth]}, but the chip's Matmul has one or two "
                f"buffers of {step} × {step_k} = {blocks} base block(s). Make it {blocks} or "
                f"{2 * blocks}, or raise {step_k}."
            ), "error"
        short = values["single_core_k"] // values["base_k"] > values[step_k]
        if config.do_multi_data_load and short and values[step] > 1:
            return f"the MDL template needs {step} = 1 unless {step_k} covers all of K.", "error"
    for option in ("basic_m", "basic_n", "basic_k", "step_m", "step_n"):
        name = option.replace("basic", "base")
        if getattr(config, option) not in (0, values[name]):
            return f"the MatmulConfig's {option} has to equal the tiling's {name}.", "error"
    return None


def broken_rule(tiling: TCubeTiling, a: MatmulType, b: MatmulType) -> str | None:
    """What is wrong with a tiling, apart from buffers that do not fit."""
    plan, values = Plan.of(tiling, a.dtype), {k: int(v) for k, v in vars(tiling).items()}
    for name, value in values.items():
        if not 0 <= value <= _MOST.get(name, value):
            rule = f"takes at most {_MOST[name]}" if value > 0 else "takes nothing negative"
            return f"the tiling has {name} = {value}, but that field {rule}."
    m_grain, n_grain = (plan.grain if side.step > 1 else SIDE for side in (plan.a, plan.b))
    k_grain = BLOCK_BYTES // a.dtype.size_bytes if b.is_trans and not a.is_trans else plan.grain
    for name, grain in (("base_m", m_grain), ("base_n", n_grain), ("base_k", k_grain)):
        if values[name] % grain or not 0 < values[name] <= MAX_BASE:
            return (
                f"the tiling has {name} = {values[name]}, but needs a multiple of {grain}, up to "
                f"{MAX_BASE}. Round it up: Matmul cuts the blocks at the matrix's edge short."
            )
    return None
