"""The L2 cache: which 512 B lines of GM it holds. It keeps no data, as only time depends on it."""

from __future__ import annotations

import copy
from collections import deque

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import LINE_BYTES, Device

Lines = NDArray[np.intp]  # line numbers, counted from a copy's first line
NEVER = -(2**62)


class L2:
    """Starts cold and is carried from launch to launch. The line that came first leaves first.

    Every line has a stamp: how many lines had come in before it. So a line is still here if fewer
    than `capacity` have come since, and eviction takes no work at all.
    """

    def __init__(self, device: Device) -> None:
        self.capacity = device.l2_bytes // LINE_BYTES
        self.filled = 0  # lines that have come in so far
        self._stamps = np.empty(0, np.int64)  # by line number
        self._dirty_stamps = np.empty(0, np.int64)  # the same, for a line's first write
        self._dirty: deque[tuple[int, int]] = deque()  # stamp and count of unsaved lines

    def copy(self) -> L2:
        return copy.deepcopy(self)

    def _grow(self, last_line: int) -> None:
        cold = np.full(last_line + 1 - len(self._stamps) // 2, NEVER, np.int64)
        self._stamps = np.concatenate([self._stamps, cold])
        self._dirty_stamps = np.concatenate([self._dirty_stamps, cold])

    def touch(self, first: int, lines: Lines, write: bool) -> tuple[int, int]:
        """Bring lines in. Returns how many were absent, and the newest stamp that any had."""
        if (reach := first + lines.item(-1)) >= len(self._stamps):
            self._grow(reach)
        oldest = self.filled - self.capacity
        if write:
            stamps = self._dirty_stamps[first:]
            clean = lines[stamps[lines] < oldest]
            if len(clean):
                stamps[clean] = self.filled
                self._dirty.append((self.filled, len(clean)))
        stamps = self._stamps[first:]
        found = stamps[lines]
        newest = found.item(found.argmax())  # several times quicker than max() on so few
        if newest < oldest:
            absent = lines
        elif found.item(found.argmin()) < oldest:
            absent = lines[found < oldest]
        else:
            return 0, newest
        stamps[absent] = self.filled
        self.filled += len(absent)
        return len(absent), newest

    def write_back(self) -> int:
        """How many written lines have been pushed out since the last call."""
        count = 0
        while self._dirty and self._dirty[0][0] < self.filled - self.capacity:
            count += self._dirty.popleft()[1]
        return count
