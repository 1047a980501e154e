"""What C++'s pointers stand for.

Each array in GM has a range of addresses to itself, far from all others and from any memory that a
process can have. So a pointer names its array even when it has run past the end.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import Any

from npulab import ops
from npulab.ascendc.building.instrument import UB_ORIGIN_BIT
from npulab.machine.memory import Argument
from npulab.runtime import Core

GM_START, ARRAY_BITS, ARRAYS = 1 << 52, 36, 1 << 16  # include/runtime.cpp has the first
_MIDDLE = 1 << ARRAY_BITS - 1  # where an array starts in its range
_UNSIGNED = {1: ops.uint8, 2: ops.uint16, 4: ops.uint32, 8: ops.uint64}


def address_of(number: int, offset: int = 0) -> int:
    return GM_START + (number << ARRAY_BITS) + _MIDDLE + offset


def split(address: int) -> tuple[int, int]:
    """The number of a pointer's array, and its offset in bytes."""
    number, offset = divmod(address - GM_START, 1 << ARRAY_BITS)
    return number, offset - _MIDDLE


class Allocations(dict[int, Any]):
    """A program's arrays, by number. That of a freed one is not given out again for long."""

    def __init__(self) -> None:
        self._numbers = count()

    def add(self, array: Any) -> int:
        """Give an array its range, and return its address."""
        number = next(n % ARRAYS for n in self._numbers if n % ARRAYS not in self)
        self[number] = array
        return address_of(number)


class Pointers:
    """The memory that one core's pointers reach."""

    def __init__(self, core: Core, placed: Mapping[int, Argument]) -> None:
        self._core, self._placed = core, placed
        self.local: dict[int, ops.LocalTensor] = {}  # by the address that GetPhyAddr gave

    def in_gm(self, pointer: int, dtype: ops.DataType) -> ops.GlobalAddress:
        number, offset = split(pointer)
        if number not in self._placed:
            is_null = pointer < 1 << 16
            what = "a null pointer" if is_null else "an address that is in no array in GM"
            self._core.fail(
                "parameter" if is_null else "out-of-bounds",
                f"the kernel uses {what}. A GlobalTensor needs SetGlobalBuffer, and a host has to "
                "pass memory from aclrtMalloc that it has not freed.",
            )
        argument = self._placed[number]
        return ops.GlobalAddress(argument, dtype, argument.start + offset)

    def to_gm(self, address: ops.GlobalAddress) -> int:
        number = next(n for n, each in self._placed.items() if each is address.argument)
        return address_of(number, address.address - address.argument.start)

    def element(self, space: int, pointer: int, size_bytes: int) -> Any:
        """A tensor that starts where a plain pointer points."""
        if space == 1:
            tensor = ops.GlobalTensor()
            tensor.set_global_buffer(self.in_gm(pointer, _UNSIGNED[size_bytes]))
            return tensor
        origin, address = divmod(pointer - UB_ORIGIN_BIT + 2**31, 2**32)
        address -= 2**31
        holders = (t for t in self.local.values() if t.region.start <= address < t.region.stop)
        whole = self.local.get(origin) or next(holders, None) or ops.LocalTensor(ops.uint8)
        start = whole.reinterpret_cast(ops.uint8)[address - whole.address]
        return start.reinterpret_cast(_UNSIGNED[size_bytes])
