"""TBufPool: a part of a memory that the stages of a kernel lay out anew, one after another."""

from __future__ import annotations

from typing import Any

from npulab.machine.device import BLOCK_BYTES
from npulab.ops.enums import TPosition
from npulab.ops.memory.buffers import memory_at, round_up
from npulab.ops.scalars import Int
from npulab.runtime.core import current_core

MOST_BUFFERS = 16


class TBufPool:
    """It gets its bytes from the `init_buf_pool` of a TPipe or of another pool."""

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: Int = 4) -> None:
        core = self.core = current_core()
        self.memory = memory_at(pos)
        self.most_buffers = core.field("TBufPool", "buf_id_size", buf_id_size, 32)
        if self.most_buffers > MOST_BUFFERS:
            core.refuse(f"a TBufPool has buf_id_size = {buf_id_size}, but {MOST_BUFFERS} at most.")
        self.start = self.next = self.stop = 0
        self.pipe: Any = None
        self._owners: list[Any] = []

    def place(self, pipe: Any, start: int, stop: int, size: Int, shared: TBufPool | None) -> int:
        """Lie between `start` and `stop`, or over another pool. Returns the bytes taken."""
        size = round_up(self.core.field("init_buf_pool", "len", size, 32), BLOCK_BYTES)
        if shared is not None:
            self.core.expect("init_buf_pool", "share_buf", shared, TBufPool)
            if shared.memory is not self.memory:
                self.core.refuse("a TBufPool can share the bytes only of one in the same memory.")
            start, stop = shared.start, shared.stop
        self._require("init_buf_pool", size, stop - start)
        self.pipe, self.start, self.next, self.stop = pipe, start, start, start + size
        return size if shared is None else 0

    def init_buf_pool(
        self, buf_pool: TBufPool, len: Int, share_buf: TBufPool | None = None
    ) -> None:
        """Give `len` bytes to another pool: the next that are free, or those of `share_buf`."""
        self.core.expect("init_buf_pool", "buf_pool", buf_pool, TBufPool)
        self.next += buf_pool.place(self.pipe, self.next, self.stop, len, share_buf)

    def init_buffer(
        self, que: Any = None, num: Int = 0, len: Int | None = None, *, buf: Any = None
    ) -> None:
        """As TPipe's, out of this pool's bytes."""
        core, memory, owner = self.core, self.memory, buf if que is None else que
        if self.pipe is None:
            core.fail("queue", "a TBufPool is used before init_buf_pool has given it any bytes.")
        outside, memory.allocated_bytes = memory.allocated_bytes, self.next
        self.pipe.init_buffer(owner, num, len)
        taken, memory.allocated_bytes = memory.allocated_bytes - self.next, outside
        if not taken:
            core.refuse(f"{owner.name} lies in another memory than its TBufPool.")
        self._require(owner.name, taken, self.stop - self.next)
        self.next += taken
        self._owners.append(owner)
        if sum(1 for each in self._owners for _ in each.regions) > self.most_buffers:
            message = f"a TBufPool holds {self.most_buffers} buffers: raise buf_id_size."
            core.fail("capacity", message)

    def reset(self) -> None:
        """Take all its buffers back, with their event ids."""
        for owner in self._owners:
            self.pipe.take_back(owner)
        self._owners, self.next = [], self.start

    def _require(self, what: str, size: int, room: int) -> None:
        if size > room:
            self.core.fail("capacity", f"{what} needs {size:,} B, but only {room:,} B are left.")
