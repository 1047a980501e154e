"""Room for a high-level function's intermediate results, and how much of it to ask for."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from npulab import ops
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import MTE3, V
from npulab.ops import DataType, LocalTensor
from npulab.ops.memory.buffers import Region, round_up
from npulab.ops.memory.placement import claimed_ub_bytes
from npulab.ops.memory.tensors import tensor_in
from npulab.ops.scalars import Int, Number
from npulab.ops.vector.vector_unit import check_types
from npulab.runtime.core import current_core

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Stacks(dict[int, Region]):
    """The regions borrowed from the unclaimed end of UB, by their size."""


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
    """The last bytes of UB."""
    core = current_core()
    stacks, start = core.state[_Stacks], core.device.ub_bytes - size_bytes
    if size_bytes not in stacks:
        stacks[size_bytes] = Region(ops.TPosition.VECCALC, start, size_bytes, "stack")
    return tensor_in(stacks[size_bytes], ops.uint8, start)


class Scratch:
    """Bytes for as many `units` of work at a time as fit, up to `most`. Cut them up with `take`.

    They are the caller's buffer, or else UB that no buffer has claimed. That also serves if the
    caller's is too small for one unit, as it may have been sized for the vendor's kernel.
    """

    def __init__(
        self, op: str, given: LocalTensor | None, bytes_for: Callable[[int], int], most: int = 1
    ) -> None:
        core, least = current_core(), bytes_for(1)
        if given is not None:
            check_types(op, (given,))
        own = 0 if given is None else given.get_length()
        room = own if own >= least else spare_bytes()
        if room < least:
            core.fail(
                "capacity",
                f"{op} needs {least:,} B of scratch, but its temp_buffer has {own:,} B and UB has "
                f"{room:,} B unclaimed. Give it a larger temp_buffer, or use smaller tiles.",
            )
        self.units = most
        while bytes_for(self.units) > room:
            self.units = min(self.units - 1, self.units * room // bytes_for(self.units) + 1)
        rest = given if given is not None and own >= least else borrow(bytes_for(self.units))
        self._rest = rest.reinterpret_cast(ops.uint8)
        ops.set_mask_norm()

    def take(self, count: int, dtype: DataType = ops.float32) -> LocalTensor:
        tensor = self._rest.reinterpret_cast(dtype)
        self._rest = self._rest[round_up(count * dtype.size_bytes, BLOCK_BYTES) :]
        return tensor


def check_floats(op: str, *tensors: Any) -> None:
    check_types(op, tensors, (ops.float16, ops.float32))


def size(op: str, name: str, value: Any) -> int:
    """A count that the caller gave, as a plain integer."""
    return current_core().field(op, name, value, 32)


def convert(dst: LocalTensor, src: LocalTensor, count: int) -> None:
    """Copy between float types, or within one."""
    if dst.dtype is src.dtype:
        ops.muls(dst, src, 1, count)
    else:
        widens = dst.dtype.size_bytes > src.dtype.size_bytes
        ops.cast(dst, src, ops.RoundMode.CAST_NONE if widens else ops.RoundMode.CAST_RINT, count)


@one_call
def fill(dst: ops.GlobalTensor, count: Int, value: Number = 0) -> None:
    """Write `count` copies of a value to GM, and wait for them. A cube core does nothing."""
    if current_core().kind == "cube":
        return
    count, size_bytes = size("fill", "count", count), dst.dtype.size_bytes
    repeats = min(count * size_bytes // 256 + 1, 64)
    scratch = Scratch("fill", None, lambda units: units * 256, repeats)
    piece = scratch.units * 256 // size_bytes
    values = scratch.take(piece, dst.dtype)
    ops.duplicate(values, value, piece)
    current_core().order(V, MTE3, "fill")
    for start in range(0, count, piece):
        params = ops.DataCopyExtParams(1, min(piece, count - start) * size_bytes)
        ops.data_copy_pad(dst[start:], values, params)
    ops.pipe_barrier(ops.PipeID.PIPE_ALL)
