"""Memories as real bytes: a core's own, and the host's arrays standing in for GM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.trace import Space

Bytes = NDArray[np.uint8]
Combine = Callable[[Bytes, Bytes], Bytes]  # an atomic store: from the old bytes and the new
NEVER_WRITTEN = 0xFF
_STORED, _DISPUTED = 1, 2
_PAGE_BYTES = 1 << 20
_UNWRITTEN_BYTE = bytearray([NEVER_WRITTEN])
_RELEASED = np.empty(0, np.uint8)


def rows(data: Bytes, start: int, count: int, length: int, pitch: int) -> Bytes:
    """A view of `count` rows of `length` bytes whose starts lie `pitch` apart."""
    return np.ndarray((count, length), np.uint8, data, start, (pitch, 1))


def whole_array(array: NDArray[Any]) -> NDArray[Any]:
    """The array that this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class LocalMemory:
    """UB, L1, an L0 or the bias table of one core.

    `taint` has the same layout as `data`, with a bit set wherever that bit of data comes from
    never-written memory. Whatever moves data moves its taint the same way.
    """

    def __init__(self, space: Space, garbage_byte: int, reachable: bool) -> None:
        self.space = space
        self.reachable = reachable  # false for UB on a cube core, and for L1 on a vector core
        self.allocated_bytes = 0  # how far TPipe has handed it out
        size_bytes = space.size_bytes if reachable else 0
        self.data: Bytes = np.empty(size_bytes, np.uint8)
        self.data.fill(garbage_byte)
        self._taint = _UNWRITTEN_BYTE * size_bytes
        self._views: dict[np.dtype[Any], NDArray[Any]] = {}
        self._clean: set[tuple[int, int]] = set()  # ranges that are known to have no taint

    @property
    def taint(self) -> Bytes:
        """For use at once: whoever asks may change it, so nothing is known to be clean after."""
        self._clean.clear()
        return np.frombuffer(self._taint, np.uint8)

    def view(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """The whole memory as elements of one type."""
        view = self._views.get(dtype)
        if view is None:
            view = self._views[dtype] = self.data.view(dtype)
        return view

    def is_written(self, start: int, stop: int) -> bool:
        """Whether the range is free of taint. A clean kernel pays one memcmp for each range."""
        if (start, stop) in self._clean:
            return True
        written = self._taint.startswith(bytes(stop - start), start)
        if written:
            self._clean.add((start, stop))
        return written

    def mark_written(self, start: int, stop: int) -> None:
        if (start, stop) not in self._clean:
            self._taint[start:stop] = bytearray(stop - start)
            self._clean.add((start, stop))

    def forget(self, start: int, stop: int) -> None:
        """Count the range as never written again. Its bytes stay, as on the chip."""
        self._taint[start:stop] = _UNWRITTEN_BYTE * (stop - start)
        self._clean.clear()

    def extend(self, size_bytes: int) -> None:
        """Add never-written bytes past the memory's real end, for the high-level functions."""
        more = size_bytes - self.data.size
        self.data, self._taint = np.pad(self.data, (0, more)), self._taint + _UNWRITTEN_BYTE * more
        self._views.clear()

    def release(self) -> None:
        """Let go of the bytes when the core has finished, whoever still holds its tensors."""
        self._views.clear()
        self._clean.clear()
        self.data, self._taint = _RELEASED, bytearray()


class GlobalMemory:
    """The host bytes behind one GM argument, or behind several that overlap."""

    def __init__(self, space: Space, data: Bytes, garbage_byte: int) -> None:
        self.garbage_byte = garbage_byte
        self.space = space
        self.data = data
        self.stale = False  # a timing-only run has skipped a store to it
        self._before: dict[int, Bytes] = {}  # each page that a store has reached, as it was
        self._reach = 0  # the end of the farthest store
        self._marked = 0  # from here to the reach, each byte was stored once but has no mark yet
        self._stored = np.zeros(0, np.uint8)  # for each byte: stored? stored with two values?

    def store(self, start: int, pitch: int, values: Bytes) -> None:
        """Write rows of bytes, and keep what an undo and the overlap check will need."""
        count, length = values.shape
        stop = start + (count - 1) * pitch + length
        for page in range(start - start % _PAGE_BYTES, stop, _PAGE_BYTES):
            if page not in self._before:
                self._before[page] = self.data[page : page + _PAGE_BYTES].copy()
        if count == 1 and start == self._reach:  # most kernels store tile after tile
            self.data[start:stop], self._reach = values, stop
            return
        if not self._stored.size:
            self._stored = np.zeros(self.data.size, np.uint8)
        self._stored[self._marked : self._reach] = _STORED
        target = rows(self.data, start, count, length, pitch)
        stored = rows(self._stored, start, count, length, pitch)
        if start < self._reach and np.count_nonzero(stored):
            disputed = (stored == _DISPUTED) | ((stored == _STORED) & (target != values))
            stored[...] = np.where(disputed, _DISPUTED, _STORED)
        else:
            stored.fill(_STORED)
        self._marked = self._reach = max(self._reach, stop)
        target[...] = values

    def stores_agree(self, offsets: NDArray[np.intp]) -> bool:
        """Whether every store to these bytes gave them the same value."""
        inside = offsets[offsets < self._stored.size]
        return not (self._stored[inside] == _DISPUTED).any()

    def undo(self) -> None:
        for page, data in self._before.items():
            self.data[page : page + data.size] = data


@dataclass(frozen=True, slots=True)
class Argument:
    """An array that was passed to the kernel: its bytes within a GlobalMemory."""

    name: str
    dtype: np.dtype[Any]
    memory: GlobalMemory
    start: int
    stop: int
    writable: bool

    def load(self, start: int, count: int, length: int, pitch: int) -> tuple[Bytes, Bytes | None]:
        """Rows of bytes, and their taint if some lie past the array's end."""
        if start + (count - 1) * pitch + length <= self.stop:
            return rows(self.memory.data, start, count, length, pitch), None
        offsets = start + np.arange(count)[:, None] * pitch + np.arange(length)
        outside = offsets >= self.stop
        values = self.memory.data.take(offsets, mode="clip")
        values[outside] = self.memory.garbage_byte
        return values, outside * np.uint8(NEVER_WRITTEN)

    def kept(self, start: int, pitch: int, taint: Bytes) -> Bytes:
        """The taint of the bytes of a store that land inside the array."""
        offsets = start + np.arange(len(taint))[:, None] * pitch + np.arange(taint.shape[1])
        return taint * (offsets < self.stop)

    def store(self, start: int, pitch: int, values: Bytes, combine: Combine | None = None) -> None:
        """Write rows of bytes. What lies past the array's end is dropped."""
        count, length = values.shape
        if start + (count - 1) * pitch + length > self.stop:
            for row in range(min(count, -((start - self.stop) // max(pitch, 1)))):
                at = start + row * pitch
                self.store(at, 0, values[row : row + 1, : self.stop - at], combine)
            return
        if combine is not None:
            values = combine(rows(self.memory.data, start, count, length, pitch), values)
        self.memory.store(start, pitch, values)
