"""Which elements a vector instruction touches: counts, masks, repeats and strides."""

from __future__ import annotations

from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.layout import Layout
from npulab.machine.trace import Site
from npulab.ops.dtypes import DataType
from npulab.ops.enums import MaskMode
from npulab.ops.scalars import Int, integer
from npulab.runtime.core import Core, current_core
from npulab.runtime.sites import own_place

Mask = Int | list[Int] | tuple[Int, ...]
_WORD = (1 << 64) - 1
_ALL_LANES = (1 << 128) - 1


class Lanes(NamedTuple):
    """The lanes of each repeat that take part."""

    repeats: int
    width: int  # lanes in a repeat: 256 B of the widest operand
    bits: int  # the mask, lowest bit first
    total: int  # active lanes in all; in counter mode the last repeat may be cut short

    @classmethod
    def counted(cls, count: int, width: int) -> Lanes:
        return cls(-(-count // width), width, (1 << width) - 1, count)

    def active(self) -> NDArray[np.bool_]:
        """A flag for each lane of each repeat."""
        mask = np.frombuffer(self.bits.to_bytes(-(-self.width // 8), "little"), np.uint8)
        active = np.tile(
            np.unpackbits(mask, 0, self.width, "little").astype(bool), (self.repeats, 1)
        )
        if self.total < self.repeats * self.bits.bit_count():
            active.flat[self.total :] = False
        return active


@lru_cache(maxsize=128)
def strided(
    lanes: Lanes, size_bytes: int, block_stride: int = 1, repeat_stride: int | None = None
) -> Layout:
    """The layout of an ordinary operand. Without a repeat stride, repeats follow on directly."""
    per_block = BLOCK_BYTES // size_bytes
    lane, repeat = np.arange(lanes.width), np.arange(lanes.repeats)[:, None]
    step = lanes.width if repeat_stride is None else repeat_stride * per_block
    within = lane // per_block * block_stride * per_block + lane % per_block
    return Layout(repeat * step + within, lanes.active(), size_bytes)


@lru_cache(maxsize=128)
def packed(
    repeats: int, per_repeat: int, size_bytes: int, step: int, bits: int = -1, count: int = -1
) -> Layout:
    """The layout of an operand with a few elements a repeat, such as a reduction's results."""
    active = np.tile([bool(bits >> lane & 1) for lane in range(per_repeat)], (repeats, 1))
    if count >= 0:
        active.flat[count:] = False
    return Layout(np.arange(repeats)[:, None] * step + np.arange(per_repeat), active, size_bytes)


class MaskRegister:
    """A count resets it: such an instruction just drops this object from the core's state."""

    is_mode = True  # so init_soc_state clears it
    bits = _ALL_LANES
    mask_site: Site | None = None  # of a set_vector_mask that is still in force
    counter_site: Site | None = None  # where counter mode was switched on

    def reset(self) -> None:
        self.bits, self.mask_site = _ALL_LANES, None

    def leave(self, core: Core) -> None:
        if self.counter_site is not None:
            core.report(
                "leftover-state",
                "the mask is still in counter mode when the kernel ends, so later masks are read "
                "as counts. Call set_mask_norm() after the last counted instruction.",
                self.counter_site,
            )
        elif self.mask_site is not None and self.bits != _ALL_LANES:
            core.report(
                "leftover-state",
                "this mask is still set when the kernel ends, and would reach instructions with "
                "is_set_mask=False in the next. Call reset_mask() after its last use.",
                self.mask_site,
            )


def _register() -> MaskRegister:
    core = current_core()
    core.scalar_ops += 1
    return core.state[MaskRegister]


def set_mask_count() -> None:
    """From now on a mask is the number of elements, and the repeat count is ignored."""
    _register().counter_site = current_core().site()


def set_mask_norm() -> None:
    """From now on a mask picks lanes within each repeat, as it does at the start."""
    _register().counter_site = None


def reset_mask() -> None:
    """Switch all lanes on."""
    _register().reset()


def set_vector_mask(
    *words: Any,
    length: Int | None = None,
    mask_high: Int | None = None,
    mask_low: Int | None = None,
    dtype: DataType | None = None,
    mode: MaskMode | None = None,
) -> None:
    """The mask for instructions with `is_set_mask=False`: a length, or (mask_high, mask_low)."""
    register = _register()
    register.mask_site = current_core().site()
    mode = next((word for word in words if isinstance(word, MaskMode)), mode)
    current_core().expect("set_vector_mask", "mode", mode, MaskMode, NoneType)
    values = [
        integer(word, "a mask")
        for word in (*words, length, mask_high, mask_low)
        if not isinstance(word, DataType | MaskMode | None)
    ]
    if len(values) == 2:
        register.bits = (values[0] & _WORD) << 64 | values[1] & _WORD
    else:
        lanes = current_core().field("set_vector_mask", "length", (*values, None)[0], 32)
        counts = register.counter_site is not None if mode is None else mode == MaskMode.COUNTER
        register.bits = lanes if counts else (1 << min(lanes, 128)) - 1


def count_or_mask(op: str, count: Any, mask: Any, repeats: Any, *strides: Int) -> Any:
    """The one that is given. A mask may stand in the count's position."""
    if mask is not None and count is not None:
        current_core().refuse(f"{op} takes a count or a mask, and no form takes both.")
    if repeats is None and (mask is not None or strides not in ((), (8,), (1, 8))):
        current_core().refuse(f"{op} takes strides or a mask only together with its repeats.")
    return mask if count is None else count


def counted_lanes(op: str, count: Any, width: int, is_set_mask: bool = True) -> Lanes:
    """The lanes of the form with a count, which is one instruction in counter mode.

    It leaves the register in normal mode with all lanes on. Without `is_set_mask` it obeys the
    register instead, and the count means nothing.
    """
    if not is_set_mask:
        return masked_lanes(op, None, 1, width, False)
    core = current_core()
    core.state.pop(MaskRegister, None)
    return Lanes.counted(core.field(op, "count", count, 64), width)


def masked_lanes(op: str, mask: Any, repeats: Any, width: int, is_set_mask: bool = True) -> Lanes:
    """The lanes of the mask-and-repeat form, under the core's mask mode."""
    core = current_core()
    register = core.state[MaskRegister]
    counter = register.counter_site
    if is_set_mask and isinstance(mask, list | tuple):
        if len(mask) not in (1, 2):
            core.refuse(f"{op} needs a bit mask of two words, [low, high], not {len(mask)}.")
        words = (integer(word, "each word of a mask") & _WORD for word in mask)
        register.bits = sum(word << 64 * n for n, word in enumerate(words))
        # All ones is the register's reset value, which pyasc's own tests use with every type.
        if counter is None and register.bits >> width and register.bits.bit_count() < 128:
            message = f"{op} has {width} lanes a repeat, so its mask's high word must be 0."
            core.report("parameter", message)
    elif is_set_mask:
        length = core.field(op, "mask", mask, 64)
        if counter is None and length > width:
            core.report(
                "parameter",
                f"{op} has mask = {length}, but a repeat has only {width} lanes of this type. "
                "Raise repeat_times instead, or use the form with a count.",
            )
        register.bits = (1 << min(length, width)) - 1 if counter is None else length
    if counter is not None:
        count = register.bits & _WORD
        if count > core.device.ub_bytes:
            core.fail(
                "out-of-bounds",
                f"{op} reads its mask as a count of {count:,} elements, far more than UB holds, "
                f"because counter mode is on since {own_place(counter)}. Call set_mask_norm() "
                "first.",
                counter,
            )
        return Lanes.counted(count, width)
    mend = "Do 255 repeats at a time and move the tensors on, or use the form with a count."
    # The reductions of a whole tensor are loops in the library, and so take more.
    repeats = core.field(op, "repeat_times", repeats, 31 if op.startswith("reduce") else 8, mend)
    bits = register.bits & (1 << width) - 1
    return Lanes(repeats, width, bits, repeats * bits.bit_count())
