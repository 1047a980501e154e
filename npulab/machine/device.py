"""The device table: every constant of the modelled chips."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

KIB = 1024
MIB = 1024 * KIB
BLOCK_BYTES = 32  # the grain of UB and L1
REPEAT_BYTES = 256  # what the vector unit takes in one step: 8 blocks
LINE_BYTES = 512  # the grain of L2
# What an instruction uses to price its own work. The scheduler applies all other times and rates,
# so only those can be changed for a trace that exists.
PRICED_AT_ISSUE = (
    "slow_lanes_per_cycle", "reduce_cycles_per_repeat", "transpose_cycles_per_block",
    "read_write_conflict_cycles", "mmad_k_bytes_per_cycle", "fixpipe_elements_per_cycle",
    "l0a_bytes_per_cycle", "l0b_bytes_per_cycle", "matmul_step_cycles", "matmul_load_cycles",
    "matmul_request_cycles", "tpipe_cycles", "init_buffer_cycles",
)  # fmt: skip


@dataclass(frozen=True)
class Device:
    """One chip. Vary it with `dataclasses.replace`. docs/fidelity.md gives each value's source."""

    name: str = "910B1"
    clock_mhz: float = 1850
    cube_cores: int = 24
    vector_cores: int = 48

    ub_bytes: int = 192 * KIB
    l1_bytes: int = 512 * KIB
    l0a_bytes: int = 64 * KIB
    l0b_bytes: int = 64 * KIB
    l0c_bytes: int = 128 * KIB
    bias_bytes: int = 1 * KIB
    l2_bytes: int = 192 * MIB

    # The memory system, which all cores share. A `_cost` multiplies the time on a shared path.
    hbm_tb_per_s: float = 1.8
    l2_tb_per_s: float = 8
    hbm_efficiency: float = 0.8  # the share of the peak that copies reach
    l2_efficiency: float = 0.65
    write_back_cost: float = 1.7  # HBM has to turn round between reading and writing
    same_address_cost: float = 1.7  # another core is copying from the same address
    atomic_cost: float = 2  # it reads and writes
    hbm_copy_bytes: float = 800  # every copy that reaches HBM costs it this much more
    hbm_burst_bytes: float = 192  # a shorter burst that bypasses L2 costs as much as this

    # One core's copies.
    ub_load_bytes_per_cycle: float = 128
    l1_load_bytes_per_cycle: float = 153
    store_bytes_per_cycle: float = 64
    fixpipe_bytes_per_cycle: float = 121
    copy_cycles: float = 20  # the least time from one queued copy to the next
    burst_cycles: float = 3.3  # the least time for a burst's part in one L2 line
    miss_cycles: float = 4.5  # more for each line that comes from HBM
    jump_cycles: float = 5  # and more again if it does not follow the line before
    l2_latency_cycles: float = 190
    hbm_latency_cycles: float = 405
    store_latency_cycles: float = 165

    # The other pipes. A start-up holds the pipe; a latency hides behind the next instruction.
    vector_startup_cycles: float = 22
    cube_startup_cycles: float = 2
    cube_latency_cycles: float = 60
    mte1_startup_cycles: float = 2
    mte1_latency_cycles: float = 43
    l0a_bytes_per_cycle: float = 256
    l0b_bytes_per_cycle: float = 128
    read_write_conflict_cycles: float = 0.75  # fitted: a repeat that reads and writes one UB bank

    # The scalar unit, and launches.
    scalar_op_cycles: float = 1
    issue_cycles: float = 4
    flag_issue_cycles: float = 1
    scalar_ub_cycles: float = 5.3  # get_value or set_value, beyond its issue
    scalar_gm_cycles: float = 250  # more for a line of GM that is not in the scalar unit's cache
    queue_depth: int = 32  # the instructions, flags included, that a pipe can have unfinished
    matmul_step_cycles: float = 32  # adv.Matmul's scalar work for each mmad, beyond its queues'
    matmul_load_cycles: float = 21  # and for each transfer into L1
    cross_core_cycles: float = 200
    launch_us: float = 0.55
    start_spread_us: float = 1.1  # the cores of a kind start one by one, over this time

    saturate: bool = False  # 16-bit floats clamp to their largest value, and NaN becomes 0
    flush_to_zero: bool = False  # subnormal results become 0
    denormals_are_zero: bool = False  # subnormal inputs count as 0
    garbage_byte: int = 0xFF  # assumed: what never-written memory holds; NaN in every float type

    # The pace of instructions. A repeat of any other vector instruction takes one cycle.
    slow_lanes_per_cycle: float = 32  # of div, exp, ln and sqrt
    reduce_cycles_per_repeat: float = 7  # but float32's block reductions take 1
    transpose_cycles_per_block: float = 2
    mmad_k_bytes_per_cycle: float = 32  # along K, for a 16 × 16 step; float32 gets half as far
    fixpipe_elements_per_cycle: float = 32

    # What has to wait. These come last, so that the fields above keep their positions.
    vector_cold_start_us: float = 1  # a core fetches a kernel's code when it first runs it
    cube_cold_start_us: float = 3
    reduce_latency_cycles: float = 63  # until a reduction's result can be read
    store_wait_share: float = 0.3  # of HBM's backlog, which a store to new lines has to sit out

    # More of the scalar unit's work, and what it waits for.
    entry_cycles: float = 250  # a block reads its arguments
    tpipe_cycles: float = 550
    init_buffer_cycles: float = 10  # for each buffer
    queue_call_cycles: float = 22  # alloc_tensor, enque, deque or free_tensor, with its flag
    matmul_request_cycles: float = 105  # a vector core asks its cube core for a product
    scalar_resume_cycles: float = 20  # from the moment that another pipe lets it go on
    ub_stall_cycles: float = 60  # the longest that the vector unit keeps it out of UB

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if wanted := _unmet_rule(field.name, str(field.type), value):
                raise ValueError(f"Device.{field.name} must be {wanted}, not {value!r}")

    def cores_of(self, kind: str) -> int:
        """How many "cube" or "vector" cores it has."""
        return self.cube_cores if kind == "cube" else self.vector_cores

    def cold_start_us(self, kind: str) -> float:
        """How long a "cube" or "vector" core takes to fetch a kernel's code."""
        return self.cube_cold_start_us if kind == "cube" else self.vector_cold_start_us

    def bytes_of(self, memory: str) -> int:
        """The size of a core's "UB", "L1", "L0A", "L0B", "L0C" or "BT"."""
        return self.bias_bytes if memory == "BT" else getattr(self, f"{memory.lower()}_bytes")

    @property
    def hbm_bytes_per_cycle(self) -> float:
        """What all cores together can get from HBM."""
        return self.hbm_tb_per_s * self.hbm_efficiency * 1e6 / self.clock_mhz

    @property
    def l2_bytes_per_cycle(self) -> float:
        """What all cores together can move to and from L2."""
        return self.l2_tb_per_s * self.l2_efficiency * 1e6 / self.clock_mhz


def _unmet_rule(name: str, kind: str, value: Any) -> str | None:
    """What a field of that name and type should have held, if `value` will not do."""
    if kind in ("str", "bool"):
        return None if type(value).__name__ == kind else f"a {kind}"
    if isinstance(value, bool) or not isinstance(value, Integral if kind == "int" else Real):
        return "a whole number" if kind == "int" else "a number"
    number = float(value)
    if name == "garbage_byte":
        return None if 0 <= number <= 255 else "from 0 to 255"
    if name in ("ub_bytes", "l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "bias_bytes"):
        return None if number > 0 and not number % BLOCK_BYTES else "above 0 and a multiple of 32"
    if name.endswith("_efficiency"):
        return None if 0 < number <= 1 else "above 0 and at most 1"
    if name.endswith("_share"):
        return None if 0 <= number <= 1 else "from 0 to 1"
    if name.endswith("_cost"):
        return None if 1 <= number < math.inf else "finite and at least 1"
    if name.endswith(("_cycles", "_us")) or name in ("l2_bytes", "hbm_copy_bytes"):
        return None if 0 <= number < math.inf else "finite and at least 0"
    return None if 0 < number < math.inf else "finite and above 0"


_B2 = Device(name="910B2", clock_mhz=1800, hbm_tb_per_s=1.75, l2_tb_per_s=7.78)
_B3 = replace(_B2, name="910B3", cube_cores=20, vector_cores=40)
_B4_MEMORY: Any = dict(l2_bytes=96 * MIB, hbm_tb_per_s=0.8, l2_tb_per_s=4, l2_efficiency=0.84)
_B4 = replace(_B3, name="910B4", clock_mhz=1650, **_B4_MEMORY)
DEVICES = {device.name: device for device in (Device(), _B2, _B3, _B4)}


def get_device(device: str | Device) -> Device:
    """The Device of that name, or the Device itself."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str) or device not in DEVICES:
        raise ValueError(f"unknown device {device!r}: give a Device or one of {', '.join(DEVICES)}")
    return DEVICES[device]
