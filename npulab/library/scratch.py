"""Room for a high-level function's intermediate results."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from npulab import ops
from npulab.machine.device import BLOCK_BYTES, KIB
from npulab.machine.trace import MTE3, WORK, Buffer, V
from npulab.ops import DataType, LocalTensor
from npulab.ops.decoding import Decoded
from npulab.ops.memory.buffers import Region, round_up
from npulab.ops.memory.placement import claimed_ub_bytes
from npulab.ops.memory.tensors import tensor_in
from npulab.ops.scalars import Int, Number
from npulab.runtime.core import current_core

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Stacks(dict[tuple[int, int], Region]):
    """The regions borrowed from unclaimed UB, by their start and size."""


def one_call(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Put all of a function's instructions down to its caller's line. That also orders them."""

    @wraps(function)
    def pinned(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        core = current_core()
        outer = core.pinned_site, core.in_library
        core.pinned_site, core.in_library = core.site(), True
        try:
            return function(*args, **kwargs)
        finally:
            core.pinned_site, core.in_library = outer

    return pinned


def spare_bytes() -> int:
    core = current_core()
    return core.device.ub_bytes - round_up(claimed_ub_bytes(core), BLOCK_BYTES)


def borrow(size_bytes: int) -> LocalTensor:
    """The first bytes of UB that no buffer has claimed."""
    core = current_core()
    stacks, start = core.state[_Stacks], core.device.ub_bytes - spare_bytes()
    if (start, size_bytes) not in stacks:
        stacks[start, size_bytes] = Region(ops.TPosition.VECCALC, start, size_bytes, "stack")
    return tensor_in(stacks[start, size_bytes], ops.uint8, start)


class Annex(Region):
    """Bytes past the end of UB, which no chip has. npulab's kernels keep their temporaries there.

    They are not the vendor's kernels, so they could not all work in just the scratch that those
    need. This way what fits depends on the vendor's sizes alone.
    """

    def __init__(self) -> None:
        core = current_core()
        self.memory, self.name, self.lease, self.spans = core.memory("UB"), "annex", 0, {}
        self.start = self.stop = self._next = core.device.ub_bytes
        self.buffer = Buffer(self.memory.space, self.start, 0, self.name, "VECCALC", core.site())

    def rewind(self) -> None:
        self._next = self.start

    def take(self, count: int, dtype: DataType) -> LocalTensor:
        start = self._next
        self._next += round_up(count * dtype.size_bytes, BLOCK_BYTES)
        if self._next > self.stop:
            self.stop = self._next
            self.memory.extend(self.stop)
            current_core().state.pop(Decoded, None)  # it holds views of the bytes that have moved
        self.memory.forget(start, self._next)
        return tensor_in(self, dtype, start, count)


def spoil(op: str, tensor: LocalTensor, start: int, stop: int) -> None:
    """Leave garbage in these bytes of a tensor, as the vendor's kernel would. It takes no time."""
    core, memory = current_core(), tensor.region.memory
    if start < stop:
        core.given(op, tensor)
        span = tensor.reinterpret_cast(ops.uint8)[start:].span(op, stop - start, 1)
        core.tainted.append((core.record(WORK, V, op, 0, (), (span,)), span.space, span.start))
        memory.data[span.start : span.stop] = core.device.garbage_byte
        memory.forget(span.start, span.stop)


def size(op: str, name: str, value: Any) -> int:
    """A count that the caller gave, as a plain integer."""
    return current_core().field(op, name, value, 32)


def convert(dst: LocalTensor, src: LocalTensor, count: int) -> None:
    """Copy between types, or within one."""
    if dst.dtype is src.dtype:
        ops.muls(dst, src, 1, count)
    else:
        widens = dst.dtype.size_bytes > src.dtype.size_bytes
        ops.cast(dst, src, ops.RoundMode.CAST_NONE if widens else ops.RoundMode.CAST_RINT, count)


@one_call
def fill(dst: ops.GlobalTensor, count: Int, value: Number = 0) -> None:
    """Write `count` copies of a value to GM. Other pipes need a flag from MTE3 after it.

    A cube core does nothing.
    """
    if current_core().kind == "cube":
        return
    count, size_bytes = size("fill", "count", count), dst.dtype.size_bytes
    room = min(round_up(count * size_bytes, BLOCK_BYTES), 16 * KIB, spare_bytes())
    values = borrow(max(room, BLOCK_BYTES)).reinterpret_cast(dst.dtype)
    piece = values.get_size()
    ops.duplicate(values, value, piece)
    current_core().order(V, MTE3, "fill")
    for start in range(0, count, piece):
        params = ops.DataCopyExtParams(1, min(piece, count - start) * size_bytes)
        ops.data_copy_pad(dst[start:], values, params)
    ops.pipe_barrier(ops.PipeID.PIPE_MTE3)
