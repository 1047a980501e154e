"""What a kernel can ask about its core and its launch."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType

from npulab.machine import scheduler
from npulab.machine.device import BLOCK_BYTES, Device
from npulab.ops.dtypes import int32, int64
from npulab.ops.memory.placement import reset_modes
from npulab.ops.scalars import Scalar
from npulab.runtime.core import Core, current_core

SYSTEM_CLOCK_MHZ = 50
Property = Callable[[Device], int]
DEFAULT_C0_SIZE: Property = lambda _: BLOCK_BYTES  # noqa: E731
ONE_BLK_SIZE = DEFAULT_C0_SIZE
TOTAL_L1_SIZE: Property = lambda device: device.l1_bytes - 128  # noqa: E731
TOTAL_L0C_SIZE: Property = lambda device: device.l0c_bytes  # noqa: E731


def _read(value: Callable[[Core], int]) -> Scalar:
    core = current_core()
    core.scalar_ops += 1
    return Scalar(value(core), int32)


def init_soc_state() -> None:
    """Clear the modes that the kernel before has left. A kernel without a TPipe starts with it."""
    core = current_core()
    core.scalar_ops += 3 if core.kind == "vector" else 1
    reset_modes(core)


def _per_block(core: Core) -> int:
    return sum(each.kind == core.kind for each in core.group)


def get_block_idx() -> Scalar:
    """This core's number. A mixed launch of n blocks has vector cores 0 to 2n - 1."""
    return _read(lambda core: core.block)


def get_block_num() -> Scalar:
    """The number of blocks in the launch."""
    return _read(lambda core: core.chip.blocks)


def get_sub_block_idx() -> Scalar:
    """Which of its block's vector cores this is: 0 or 1."""
    return _read(lambda core: core.block % _per_block(core))


def get_sub_block_num() -> Scalar:
    """How many cores of this kind each block has."""
    return _read(_per_block)


get_task_ratio = get_sub_block_num


def ascend_is_aic() -> bool:
    """Whether this is a cube core."""
    return current_core().kind == "cube"


def ascend_is_aiv() -> bool:
    """Whether this is a vector core."""
    return current_core().kind == "vector"


def get_property(prop: Property) -> Scalar:
    """A constant of the chip, such as `asc.DEFAULT_C0_SIZE`."""
    if not isinstance(prop, FunctionType):
        raise TypeError(f"property takes a constant such as asc.DEFAULT_C0_SIZE, not {prop!r}")
    return Scalar(prop(current_core().device), int32)


def get_system_cycle() -> Scalar:
    """The scalar unit's time in ticks of 50 MHz. Cores that have yet to run do not slow it."""
    core = current_core()
    record = core.scalar_work("get_system_cycle", 0)
    scheduler.schedule(core.chip.launch, core.chip.session.l2.copy())
    return Scalar(int(record.end * SYSTEM_CLOCK_MHZ / core.device.clock_mhz), int64)
