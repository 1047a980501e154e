"""Tensors, in a core's own memories and in GM, and the checks on any operand."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES, MIB
from npulab.machine.layout import Layout
from npulab.machine.memory import NEVER_WRITTEN, Argument, Bytes, rows
from npulab.machine.trace import WORK, Detail, S, Span, strided_span
from npulab.ops.dtypes import DataType, as_dtype
from npulab.ops.enums import CacheMode, CacheRwMode, TPosition
from npulab.ops.memory.atomics import Atomics
from npulab.ops.memory.buffers import GlobalAddress, Region, memory_at, round_up
from npulab.ops.memory.placement import Declared, declare
from npulab.ops.memory.shapes import ShapeInfo
from npulab.ops.scalars import Int, Number, Scalar, Skipped, integer, number
from npulab.runtime import messages
from npulab.runtime.core import Core, current_core

_PAGE_BYTES = 2 * MIB  # assumed: an access farther than this past an array faults on the chip
# By whether a copy goes round L2, and whether it is atomic.
_DETAILS = [[Detail(bypass_l2=b, atomic=a) for a in (False, True)] for b in (False, True)]


def offset_of(key: Any) -> int:
    """The k of `tensor[k]` or `tensor[k:]`."""
    if type(key) is slice:
        if key.stop is not None or key.step is not None:
            raise TypeError("a tensor's slice has only a start, t[k:]: give the length as a count")
        key = 0 if key.start is None else key.start
    key = key.value if type(key) is Scalar else key
    return key if type(key) is int else integer(key, "a tensor's offset")


class BaseTensor:
    """A tensor in any memory: its note of a shape, and what it says when taken for an array."""

    __slots__ = ("_shape_info",)

    def _no_arithmetic(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a tensor is an address, and so is t[k]: compute with instructions such as asc.add, "
            "and read one element with t.get_value(k)"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _no_arithmetic
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _no_arithmetic
    __float__ = __array__ = _no_arithmetic

    def __setitem__(self, *_: object) -> NoReturn:
        raise TypeError("a tensor takes no assignment: use set_value, or an instruction")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor is an address, not a sequence: read elements with get_value")

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        current_core().expect("set_shape_info", "shape_info", shape_info, ShapeInfo)
        self._shape_info = shape_info

    def get_shape_info(self) -> ShapeInfo:
        return getattr(self, "_shape_info", ShapeInfo())


class LocalTensor(BaseTensor):
    """Elements in UB, L1 or an L0, from a byte address on. `t[k:]` starts k elements later."""

    __slots__ = ("address", "dtype", "lease", "region", "stop", "where")

    def __init__(
        self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: Int = 0, tile_size: Int = 0
    ) -> None:
        """`tile_size` elements at a fixed address. With 0 it runs to the memory's end."""
        core, start = current_core(), integer(addr, "addr")
        size_bytes = integer(tile_size, "tile_size") * as_dtype(dtype).size_bytes
        if start < 0 or size_bytes < 0:
            core.refuse(f"a tensor has address {start} and size {tile_size}.{core.note}")
        space, declared = memory_at(pos).space, core.state[Declared]
        if size_bytes and space.kind == "UB":
            declared.ub_reach = max(declared.ub_reach, start + size_bytes)
        size_bytes = size_bytes or max(space.size_bytes - start, 1)
        region = self.region = declare(pos, start, size_bytes)
        self.dtype, self.lease, self.where = dtype, region.lease, space.kind
        self.address, self.stop = start, start + size_bytes  # only `get_size` counts to the stop

    def __getitem__(self, key: Any) -> LocalTensor:
        return self._view(self.dtype, self.address + offset_of(key) * self.dtype.size_bytes)

    def __repr__(self) -> str:
        where = f"{self.region.memory.space.kind} byte {self.address}"
        return f"<LocalTensor of {self.dtype} in {self.region.buffer.name} at {where}>"

    def reinterpret_cast(self, dtype: DataType) -> LocalTensor:
        return self._view(as_dtype(dtype), self.address)

    def get_size(self) -> int:
        return (self.stop - self.address) * 8 // self.dtype.bits

    def get_length(self) -> int:
        return self.stop - self.address

    def set_size(self, size: Int = 0) -> None:
        self.stop = self.address + integer(size, "size") * self.dtype.size_bytes

    def set_buffer_len(self, data_len: Int) -> None:
        self.stop = self.address + integer(data_len, "data_len")

    def get_phy_addr(self, offset: Int = 0) -> int:
        return self[offset].address

    def get_position(self) -> TPosition:
        return TPosition[self.region.buffer.position]

    def get_value(self, index: Int) -> Scalar:
        core, memory, element = current_core(), self.region.memory, self[index]
        span = element._scalar_span("get_value")
        core.record(WORK, S, "get_value", 0, (span,), ())
        if not memory.is_written(span.start, span.stop):
            if not core.compute:
                return Skipped(self.dtype)
            element.require_written(
                "get_value reads", memory.taint[None, span.start : span.stop], 0
            )
        return Scalar(element.elements(1).item(), self.dtype)

    __call__ = get_value

    def set_value(self, index: Int, value: Number) -> None:
        core, element = current_core(), self[index]
        span = element._scalar_span("set_value", value)
        core.record(WORK, S, "set_value", 0, (), (span,))
        if isinstance(value, Skipped):
            self.region.memory.taint[span.start : span.stop] = NEVER_WRITTEN
            return
        element.elements(1)[0] = number(value, self.dtype).value
        self.region.memory.mark_written(span.start, span.stop)

    # What instructions need of a tensor

    def bursts(
        self, op: str, count: int, length: int, pitch: int, grain: int = BLOCK_BYTES
    ) -> Span:
        """The checked span of bursts from this tensor's address on."""
        span = self.span(op, (count - 1) * pitch + length, grain)
        if count > 1 and pitch > length:
            return Span(span.space, span.start, span.stop, length, pitch)
        return span

    def rows(self, count: int, length: int, pitch: int) -> tuple[Bytes, Bytes]:
        """Views of the data and the taint of those bursts."""
        memory, shape = self.region.memory, (self.address, count, length, pitch)
        return rows(memory.data, *shape), rows(memory.taint, *shape)

    def elements(self, count: int) -> NDArray[Any]:
        first = self.address // self.dtype.size_bytes
        return self.region.memory.view(self.dtype.numpy)[first : first + count]

    def span(
        self,
        op: str,
        extent_bytes: int,
        grain_bytes: int = BLOCK_BYTES,
        layout: Layout | None = None,
    ) -> Span:
        """The range from this tensor's address on, once it has passed the checks on any operand.

        Other records may hold the same Span, so do not change it.
        """
        region, start = self.region, self.address
        stop = start + extent_bytes
        if (
            stop > region.stop
            or start < region.start
            or start % grain_bytes
            or self.lease != region.lease
            or not region.memory.reachable
        ):
            self._refuse(op, stop, grain_bytes)
        span = region.spans.get(key := (start, stop, layout))
        if span is None:
            span = region.spans[key] = Span(region.memory.space, start, stop, 0, 0, layout)
        return span

    def require_written(self, what: str, taint: NDArray[np.uint8], pitch_bytes: int) -> None:
        """Report the first never-written byte in rows that start at this tensor's address."""
        if taint.any():
            row, column = np.argwhere(taint)[0].tolist()
            offset = self.address + row * pitch_bytes + column
            core, space = current_core(), self.region.memory.space
            message, origin = messages.uninitialized(core.trace, core.tainted, what, space, offset)
            core.report("uninitialized", message + core.note, other=origin)

    def _view(self, dtype: DataType, address: int) -> LocalTensor:
        view = tensor_in(self.region, dtype, address)
        view.lease, view.stop = self.lease, self.stop
        return view

    def _scalar_span(self, op: str, *value: Number) -> Span:
        core = current_core()
        core.given(op, self, *value)
        if self.where != "UB":
            core.refuse(f"{op} cannot reach {self.where}: the scalar unit sees only UB and GM.")
        return self.span(op, self.dtype.size_bytes, self.dtype.size_bytes)

    def _refuse(self, op: str, stop: int, grain_bytes: int) -> None:
        core, region, start, size = current_core(), self.region, self.address, self.dtype.size_bytes
        name, space = region.buffer.name, region.memory.space
        if not region.memory.reachable:
            guard = "ascend_is_aiv" if space.kind == "UB" else "ascend_is_aic"
            core.refuse(
                f"{op} uses {name} in {space.kind}, which a {core.kind} core does not have. In a "
                f"mixed kernel, put it under `if asc.{guard}():`."
            )
        if self.lease != region.lease:
            core.report(
                "queue",
                f"{op} uses {name} after free_tensor gave it back, so the next tile may overwrite "
                "it. Free a tensor after its last use.",
                other=region.site if region.state == "free" else None,
            )
        if start % grain_bytes:
            core.fail(
                "misaligned",
                f"{op} uses {name} at {space.kind} byte {start:,}, which is {start % grain_bytes} "
                f"B off the {grain_bytes} B grain. Keep offsets to multiples of "
                f"{max(grain_bytes // size, 1)} {self.dtype} elements.",
            )
        if start < region.start or stop > region.stop:
            room = max(region.stop - start, 0) // size if start >= region.start else 0
            message = (
                f"{op} touches {space.kind} bytes {start:,} to {stop - 1:,}, but {name} is bytes "
                f"{region.start:,} to {region.stop - 1:,}. From this offset {room:,} {self.dtype} "
                f"elements fit, and {-((start - stop) // size):,} were asked for. Check the count, "
                f"the offset and the strides; init_buffer takes a size in bytes.{core.note}"
            )
            if start < 0 or stop > space.size_bytes:
                core.fail("out-of-bounds", message)
            core.report("out-of-bounds", message)


def tensor_in(
    region: Region, dtype: DataType, address: int, size: int | None = None
) -> LocalTensor:
    """A tensor under the region's present lease."""
    tensor = object.__new__(LocalTensor)
    tensor.dtype, tensor.address, tensor.where = dtype, address, region.memory.space.kind
    tensor.region, tensor.lease = region, region.lease
    tensor.stop = region.stop if size is None else address + size * dtype.bits // 8
    return tensor


def LocalTensorAuto(dtype: DataType, shape: Any) -> LocalTensor:
    """A tensor in UB whose place, and all of the kernel's flags, are left to the compiler."""
    core = current_core()
    core.insert_sync = True
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    count = math.prod(core.field("LocalTensorAuto", "shape", size, 32) for size in sizes)
    region = declare(TPosition.VECCALC, None, count * as_dtype(dtype).size_bytes)
    return tensor_in(region, dtype, region.start, count)


class _Unset:
    """What `set_global_buffer` has yet to give a tensor. A __getattr__ would slow every access."""

    def __get__(self, tensor: object, owner: type) -> None:
        if tensor is not None:
            current_core().refuse("a GlobalTensor is used before its set_global_buffer.")


_UNSET: Any = _Unset()


class GlobalTensor(BaseTensor):
    """Elements in GM. It is empty until `set_global_buffer`. `t[k:]` starts k elements later."""

    argument: Argument = _UNSET
    dtype: DataType = _UNSET
    address: int = _UNSET
    where = "GM"

    def __init__(self) -> None:
        self.size = 0
        self.bypass = 0  # the CacheRwMode bits of the accesses that go round L2

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: Int | None = None) -> None:
        """Point at `buffer`. As on the chip, the size is a note for `get_size` and no limit."""
        if not isinstance(buffer, GlobalAddress):
            given = type(buffer).__name__
            raise TypeError(f"set_global_buffer needs an array argument, not {given}")
        self.argument, self.dtype, self.address = buffer.argument, buffer.dtype, buffer.address
        self.size = 0 if buffer_size is None else integer(buffer_size, "buffer_size")

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """With CACHE_MODE_DISABLE, this tensor's copies leave nothing in L2."""
        current_core().expect("set_l2_cache_hint", "mode", mode, CacheMode)
        current_core().expect("set_l2_cache_hint", "rw_mode", rw_mode, CacheRwMode)
        disabled = mode == CacheMode.CACHE_MODE_DISABLE
        self.bypass = self.bypass | int(rw_mode) if disabled else self.bypass & ~int(rw_mode)

    def __getitem__(self, key: Any) -> GlobalTensor:
        offset, view = offset_of(key), object.__new__(GlobalTensor)
        view.argument, view.dtype, view.bypass = self.argument, self.dtype, self.bypass
        view.address, view.size = self.address + offset * self.dtype.size_bytes, self.size - offset
        return view

    def __repr__(self) -> str:
        return repr(self.get_phy_addr()).replace("GlobalAddress", "GlobalTensor at")

    def get_size(self) -> int:
        return max(self.size, 0)

    def get_phy_addr(self, offset: Int = 0) -> GlobalAddress:
        return GlobalAddress(self.argument, self.dtype, self[offset].address)

    def get_value(self, offset: Int) -> Scalar:
        core, element, size = current_core(), self[offset], self.dtype.size_bytes
        core.given("get_value", element)
        core.record(WORK, S, "get_value", 0, (element.span("get_value", 1, size, size),), ())
        if self.argument.memory.stale:
            return Skipped(self.dtype)
        data, taint = element.load(1, size, size)
        if taint is not None:
            core.report("uninitialized", f"get_value reads past the end of {self.argument.name}.")
        return Scalar(data[0].view(self.dtype.numpy).item(), self.dtype)

    __call__ = get_value

    def set_value(self, offset: Int, value: Number) -> None:
        core, element, size = current_core(), self[offset], self.dtype.size_bytes
        core.given("set_value", element, value)
        core.record(WORK, S, "set_value", 0, (), (element.span("set_value", 1, size, size, True),))
        if core.compute:
            data = np.array([[number(value, self.dtype).value]], self.dtype.numpy)
            self.argument.store(element.address, size, data.view(np.uint8))

    # What instructions need of a tensor

    def span(
        self, op: str, bursts: int, burst_bytes: int, pitch_bytes: int, writes: bool = False
    ) -> Span:
        """The span of bursts from this tensor's address on, checked against the array's ends."""
        argument = self.argument
        span = strided_span(argument.memory.space, self.address, bursts, burst_bytes, pitch_bytes)
        if span.start < argument.start or span.stop > argument.stop:
            self._overrun(op, span, writes)
        if writes and not argument.writable:
            raise ValueError(f"{argument.name} is a read-only array, but the kernel writes to it")
        if writes and not current_core().compute:
            argument.memory.stale = True
        return span

    def detail(self, writes: bool) -> Detail:
        """The Detail of a copy from or to this tensor."""
        atomic = writes and current_core().state[Atomics].applies(self.dtype)
        return _DETAILS[self.bypass >> writes & 1][atomic]

    def load(self, bursts: int, length: int, pitch: int) -> tuple[Bytes, Bytes | None]:
        """Rows of bytes, and their taint if some lie past the array's end."""
        return self.argument.load(self.address, bursts, length, pitch)

    def store(self, values: Bytes, pitch: int) -> None:
        """Write rows of bytes, under the core's atomic mode."""
        atomics = current_core().state[Atomics]
        combine = atomics.combine and partial(atomics.combined, self.dtype)
        self.argument.store(self.address, pitch, values, combine)

    def _overrun(self, op: str, span: Span, writes: bool) -> None:
        core, argument, size = current_core(), self.argument, self.dtype.size_bytes
        length = argument.stop - argument.start
        start, stop = span.start - argument.start, span.stop - argument.start
        what = (
            f"{op} {'writes' if writes else 'reads'} elements {start // size:,} to "
            f"{(stop - 1) // size:,} of {argument.name}, which has {length // size:,}"
        )
        if start >= 0 and stop <= round_up(length, BLOCK_BYTES):
            core.report(
                "tail-overrun",
                f"{what}: {stop - length} B past its end, but inside its last 32 B block. That is "
                "harmless on a whole allocation, and reaches a neighbour on a view into one. "
                "data_copy_pad moves the exact length.",
            )
            return
        excess = f"{stop - length:,} B past its end"
        if start < 0:
            excess = f"{-start:,} B before its start"
        mend = "Check this core's offset, and shorten the last tile to what is left"
        if not 0 <= start < length:
            mend = (
                "All of it lies outside, so the offset is wrong. Check the loop's bounds, this "
                "core's share, and any index that was read from data"
            )
        message = f"{what}: {excess}. {mend}.{core.note}"
        if not 0 <= start < length or stop > length + _PAGE_BYTES:
            core.fail("out-of-bounds", message)
        core.report("out-of-bounds", message)


Tensor = LocalTensor | GlobalTensor


def check_operands(core: Core, op: str, dst: Tensor, src: Tensor) -> None:
    core.given(op, dst, src)
    if not (isinstance(dst, BaseTensor) and isinstance(src, BaseTensor)):
        core.expect(op, "dst", dst, LocalTensor, GlobalTensor)
        core.expect(op, "src", src, LocalTensor, GlobalTensor)
    if dst.dtype is not src.dtype and dst.where != "BT":  # which can convert
        core.refuse(
            f"{op} from {src.dtype} to {dst.dtype}: a copy converts nothing. Copy into a tensor "
            "of the same type, and then cast."
        )
