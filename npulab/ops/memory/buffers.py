"""What a tensor points into: a buffer in a core's own memories, or an array in GM."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NoReturn

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.memory import Argument, LocalMemory
from npulab.machine.races import Flag
from npulab.machine.trace import Buffer, Site, Span
from npulab.ops.dtypes import DataType, of_numpy
from npulab.ops.enums import TPosition
from npulab.ops.memory.placement import check_placement
from npulab.ops.scalars import Int, integer
from npulab.ops.sync.events import Pool
from npulab.runtime import explain
from npulab.runtime.core import Core, current_core
from npulab.runtime.sites import call_path

MEMORY_AT = {
    **dict.fromkeys((TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC), "UB"),
    **dict.fromkeys((TPosition.A1, TPosition.B1, TPosition.C1), "L1"),
    TPosition.A2: "L0A",
    TPosition.B2: "L0B",
    TPosition.CO1: "L0C",
    TPosition.C2: "BT",
}
# `a = ...` in either language, or C++'s `LocalTensor<half> a(...)`.
_DECLARATION = re.compile(r"(?:[\w:]+(?:<.*?>)?\s+)*(\w+)\s*=(?!=)|[\w: ]+<.*?>\s+(\w+)\s*[({]")


_NO_POOL = Pool("")


def round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain


def memory_at(core: Core, position: TPosition) -> LocalMemory:
    if not isinstance(position, TPosition) or position not in MEMORY_AT:
        names = ", ".join(each.name for each in MEMORY_AT)
        core.refuse(f"{position!r} is no place inside the core. Use TPosition.{names}.")
    return core.memory(MEMORY_AT[position])


class Region:
    """A buffer while the kernel runs. Freeing it ends the lease that its tensors were given."""

    __slots__ = (
        "buffer",
        "event_bit",
        "flag",
        "lease",
        "memory",
        "name",
        "pool",
        "site",
        "spans",
        "start",
        "state",
        "stop",
    )

    def __init__(
        self,
        core: Core,
        position: TPosition,
        start: int | None,
        size_bytes: int,
        owner: str,
        slot: int | None = None,
    ) -> None:
        """Claim bytes at a fixed start, or with None the next that are free."""
        memory = self.memory = memory_at(core, position)
        space = memory.space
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
                f"far: {explain.holdings(core.trace.buffers, space)}. Use smaller tiles or fewer "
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


class Declared(dict[object, Region]):
    """The regions of tensors declared without a TPipe, so that a loop declares each only once."""

    ub_reach = 0  # the end of the last tensor in UB that has an address and a size

    def leave(self, core: Core) -> None:
        if core.compute:
            check_placement(core, self.values())


def claimed_ub_bytes(core: Core) -> int:
    """How far into UB the kernel's buffers reach."""
    return max(core.memory("UB").allocated_bytes, core.state[Declared].ub_reach)


def declare(core: Core, position: TPosition, start: int | None, size_bytes: int) -> Region:
    declared, site = core.state[Declared], core.site()
    # Each call of a helper that declares a tensor without an address needs bytes of its own.
    key = (position, start, size_bytes, call_path() if start is None else site)
    if key not in declared:
        name = _DECLARATION.match(site.text)
        owner = (
            (name[1] or name[2])
            if name
            else f"tensor@{start:#x}"
            if start is not None
            else "tensor"
        )
        declared[key] = Region(core, position, start, size_bytes, owner)
    return declared[key]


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
        raise TypeError(
            f"{self.argument.name} is an address: give it to GlobalTensor.set_global_buffer"
        )

    def __repr__(self) -> str:
        offset = (self.address - self.argument.start) // self.dtype.size_bytes
        return f"<GlobalAddress {self.argument.name} + {offset} of {self.dtype}>"
