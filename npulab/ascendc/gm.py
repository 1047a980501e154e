"""GM as C++ sees it. Each array has a range of addresses to itself, far from all others.

So a pointer names its array even when it has run past the end. The child has no memory there:
it fetches a page when a kernel reads through a plain pointer, and sends back what was written.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab import ops
from npulab.ascendc.child import ARRAY_BITS, ARRAYS, GM_START, PAGE_BYTES
from npulab.machine.memory import Argument
from npulab.runtime import Core

_MIDDLE = 1 << ARRAY_BITS - 1  # where an array starts in its range


def address_of(number: int, offset: int = 0) -> int:
    return GM_START + (number << ARRAY_BITS) + _MIDDLE + offset


def split(address: int) -> tuple[int, int]:
    """The number of a pointer's array, and its offset in bytes."""
    number, offset = divmod(address - GM_START, 1 << ARRAY_BITS)
    return number, offset - _MIDDLE


class Allocations(dict[int, Any]):
    """A program's arrays, by number."""

    def add(self, array: Any) -> int:
        """Give an array its range, and return its address."""
        number = next(n for n in count() if n not in self)
        if number >= ARRAYS:
            raise ValueError(f"npulab holds at most {ARRAYS:,} allocations at once: free some")
        self[number] = array
        return address_of(number)


@dataclass
class Placed:
    """The arrays during one launch."""

    allocations: Allocations
    arguments: Mapping[int, Argument]

    def address(self, core: Core, pointer: int, dtype: ops.DataType) -> ops.GlobalAddress:
        argument, offset = self._find(core, pointer)
        return ops.GlobalAddress(argument, dtype, argument.start + offset)

    def pointer(self, address: ops.GlobalAddress) -> int:
        number = next(n for n, each in self.arguments.items() if each is address.argument)
        return address_of(number, address.address - address.argument.start)

    def page(self, core: Core, pointer: int) -> tuple[int, NDArray[np.uint8]]:
        """The page round a plain pointer: its address, and those of its bytes that exist."""
        argument, offset = self._inside(core, pointer, 1)
        first = offset - offset % PAGE_BYTES
        data = argument.memory.data[argument.start : argument.stop][first : first + PAGE_BYTES]
        if any(each.to_device for each in core.chip.session.enclosing()):
            # In a check, a pointer may see only what the host itself wrote, such as tiling data.
            hosts = np.asarray(self.allocations[split(pointer)[0]]).reshape(-1).view(np.uint8)
            if not np.array_equal(data, hosts[first : first + PAGE_BYTES]):
                core.fail(
                    "parameter",
                    f"a check does not let a plain pointer reach the values of {argument.name}, as "
                    "that work would cost no cycles. Use a GlobalTensor and instructions.",
                )
        return pointer - offset + first, data

    def store(self, core: Core, pointer: int, data: list[int]) -> None:
        argument, offset = self._inside(core, pointer, len(data))
        if not argument.writable:
            core.fail(
                "parameter", f"a plain pointer writes to {argument.name}, which is read-only."
            )
        argument.memory.store(argument.start + offset, len(data), np.array([data], np.uint8))

    def _find(self, core: Core, pointer: int) -> tuple[Argument, int]:
        number, offset = split(pointer)
        if number not in self.arguments:
            what = f"{pointer:#x}, which is in no array in GM" if pointer else "a null pointer"
            core.fail(
                "out-of-bounds" if pointer else "parameter",
                f"the kernel uses {what}. A GlobalTensor needs SetGlobalBuffer, with memory from "
                "aclrtMalloc that has not been freed.",
            )
        return self.arguments[number], offset

    def _inside(self, core: Core, pointer: int, size_bytes: int) -> tuple[Argument, int]:
        argument, offset = self._find(core, pointer)
        length = argument.stop - argument.start
        if offset < 0 or offset + size_bytes > length:
            core.fail(
                "out-of-bounds",
                f"a plain pointer reaches byte {offset + size_bytes - 1:,} of {argument.name}, "
                f"which has {length:,}.",
            )
        return argument, offset
