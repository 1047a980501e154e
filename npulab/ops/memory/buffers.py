"""What a tensor points into: a buffer in a core's own memories, or an array in GM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.memory import Argument, LocalMemory
from npulab.machine.races import Flag
from npulab.machine.trace import Buffer, Site, Span
from npulab.ops.dtypes import DataType, of_numpy
from npulab.ops.enums import TPosition
from npulab.ops.memory.events import Pool
from npulab.ops.scalars import Int, integer
from npulab.runtime import messages
from npulab.runtime.core import current_core

MEMORY_AT = {
    **dict.fromkeys((TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC), "UB"),
    **dict.fromkeys((TPosition.A1, TPosition.B1, TPosition.C1), "L1"),
    TPosition.A2: "L0A",
    TPosition.B2: "L0B",
    TPosition.CO1: "L0C",
    TPosition.C2: "BT",
}


_NO_POOL = Pool("")


def round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain


def memory_at(position: TPosition) -> LocalMemory:
    core = current_core()
    if not isinstance(position, TPosition) or position not in MEMORY_AT:
        names = ", ".join(each.name for each in MEMORY_AT)
        core.refuse(f"{position!r} is no place inside the core. Use TPosition.{names}.")
    return core.memory(MEMORY_AT[position])


class Region:
    """A buffer while the kernel runs. Freeing it ends the lease that its tensors were given."""

    def __init__(
        self,
        position: TPosition,
        start: int | None,
        size_bytes: int,
        owner: str,
        slot: int | None = None,
    ) -> None:
        """Claim bytes at a fixed start, or with None the next that are free."""
        memory = self.memory = memory_at(position)
        core, space = current_core(), memory.space
        size_bytes = round_up(size_bytes, BLOCK_BYTES)
        if start is None:
            start = memory.allocated_bytes
            memory.allocated_bytes += size_bytes
        self.start, self.stop = start, start + size_bytes
        self.buffer = Buffer(space, start, size_bytes, owner, position.name, core.site(), slot)
        if self.stop > space.size_bytes:
            core.fail(
                "capacity",
                f"{self.buffer.name} needs {size_bytes:,} B from byte {start:,} on, "
                f"{self.stop:,} B in all, but {space.kind} has {space.size_bytes:,} B. Held so "
                f"far: {messages.holdings(core.trace.buffers, space)}. Use smaller tiles or fewer "
                "buffers.",
            )
        core.trace.buffers.append(self.buffer)
        self.lease = 0
        self.state = "free"
        self.flag: Flag | None = None  # the last one that its queue raised for it
        self.name = self.buffer.name
        self.pool = _NO_POOL  # of the event id that this flag holds while it is up
        self.event_bit = 0
        self.site: Site | None = None  # where its state last changed
        self.spans: dict[object, Span] = {}  # a loop touches the same ones, so records share them


@dataclass(frozen=True, slots=True)
class GlobalAddress:
    """What a kernel gets for an array. Adding n moves it on by n elements."""

    argument: Argument
    dtype: DataType
    address: int

    @classmethod
    def of(cls, argument: Argument) -> GlobalAddress:
        """The start of an array that a launch has placed."""
        return cls(argument, of_numpy(argument.dtype), argument.start)

    def __add__(self, offset: Int) -> GlobalAddress:
        current_core().scalar_ops += 1
        offset_bytes = integer(offset, "what is added to an address") * self.dtype.size_bytes
        return GlobalAddress(self.argument, self.dtype, self.address + offset_bytes)

    __radd__ = __add__

    def _no_number(self, *_: object) -> NoReturn:
        name = self.argument.name
        raise TypeError(
            f"{name} was passed as an array, so it is an address, which can only be added to. "
            f"For a number, pass int({name}) or float({name})"
        )

    __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __rfloordiv__ = _no_number
    __truediv__ = __rtruediv__ = __mod__ = __rmod__ = __index__ = __float__ = _no_number
    __lt__ = __le__ = __gt__ = __ge__ = _no_number

    def __getitem__(self, _: object) -> None:
        name = self.argument.name
        raise TypeError(f"{name} is an address: give it to GlobalTensor.set_global_buffer")

    def __repr__(self) -> str:
        offset = (self.address - self.argument.start) // self.dtype.size_bytes
        return f"<GlobalAddress {self.argument.name} + {offset} of {self.dtype}>"
