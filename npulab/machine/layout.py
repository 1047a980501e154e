"""The pattern of a Span that is more than equal bursts: the lanes of a vector operand."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from npulab.machine.banks import Blocks
from npulab.machine.device import BLOCK_BYTES


class Layout:
    """Where the active lanes of one operand lie, in elements from the tensor's address."""

    def __init__(
        self, offsets: NDArray[np.intp], active: NDArray[np.bool_], size_bytes: int
    ) -> None:
        """`offsets` and `active` have a row for each repeat."""
        self.active = active
        self.size_bytes = size_bytes
        self.grid = np.where(active, offsets, -1)
        self.offsets = offsets[active]
        self.extent = int(self.offsets.max()) + 1
        self.extent_bytes = self.extent * size_bytes
        contiguous = np.array_equal(self.offsets, np.arange(self.extent))
        self.index: slice | NDArray[np.intp] = slice(None) if contiguous else self.offsets
        touched = np.zeros(self.extent, np.bool_)
        touched[self.offsets] = True
        self.byte_mask = None if touched.all() else touched.repeat(size_bytes)
        self.revisits = int(touched.sum()) < self.offsets.size  # some element is touched twice
        self.stands_still = len(offsets) > 1 and np.array_equal(offsets[0], offsets[1])

    @cached_property
    def blocks(self) -> Blocks:
        """The distinct 32 B blocks of each repeat, for the bank model."""
        blocks = np.sort(self.grid * self.size_bytes // BLOCK_BYTES, axis=1)
        blocks[:, 1:][blocks[:, 1:] == blocks[:, :-1]] = -1
        widest = int((blocks >= 0).sum(axis=1).max())
        return np.sort(blocks, axis=1)[:, -widest:].astype(np.int64)
