"""The path that every vector instruction takes: checks, cost, record, arithmetic and taint."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine import banks
from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.layout import Layout
from npulab.machine.races import shared_bytes
from npulab.machine.trace import NO_DETAIL, WORK, Detail, Record, Span, V
from npulab.ops import numerics
from npulab.ops.dtypes import DataType, bfloat16, float16, float32, int16, int32, uint16, uint32
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.params import BinaryRepeatParams, UnaryRepeatParams
from npulab.ops.scalars import Number, Scalar, number
from npulab.ops.vector.masks import Lanes, counted_lanes, masked_lanes, strided
from npulab.runtime.core import current_core

Operand = tuple[LocalTensor, Layout]
Price = tuple[float, tuple[Span, ...], tuple[Span, ...], Detail]  # cycles, reads and writes
Addresses = NDArray[np.intp]
Taint = NDArray[np.uint8]  # a row of bytes for each element
FLOATS = (float16, float32)
NUMBERS = (*FLOATS, int16, int32)
MOVABLE = (*NUMBERS, bfloat16, uint16, uint32)
BITS = (int16, uint16)
_BIT_FOR_BIT: tuple[Any, ...] = (np.copy, np.invert, np.bitwise_and, np.bitwise_or)
# By count, only these heed is_set_mask.
_COUNT_MAY_YIELD = ("adds", "muls", "maxs", "mins", "leaky_relu", "shift_left", "shift_right")
_TYPE_MENDS = {
    "transpose": "A cast would lose bits: for 32-bit elements use trans_data_to_5hd or gather.",
    "compare_scalar": "Give dst the type uint8, and the sources a float type.",
}


def check_types(op: str, tensors: Sequence[LocalTensor], allowed: Sequence[DataType] = ()) -> None:
    """Operands must be tensors in UB and, if types are given, all of one of those types."""
    core = current_core()
    core.given(op, *tensors)
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            mend = " Copy it into UB first." if hasattr(tensor, "argument") else ""
            core.refuse(f"{op} works on LocalTensors, not on {type(tensor).__name__}.{mend}")
        if tensor.where != "UB":
            core.refuse(f"{op} works in UB, not in {tensor.where}.")
        if allowed and (tensor.dtype is not tensors[0].dtype or tensor.dtype not in allowed):
            given = dict.fromkeys(str(getattr(each, "dtype", "?")) for each in tensors)
            core.refuse(
                f"{op} is given {' and '.join(given)}, but takes operands of one type out of "
                f"{', '.join(map(str, allowed))}. {_TYPE_MENDS.get(op, 'Use cast first.')}"
            )


def scalar_operand(op: str, value: Number, dtype: DataType) -> Values:
    """The scalar in the tensor's type, to which the chip rounds it before the arithmetic."""
    core = current_core()
    if not isinstance(value, (Scalar, int, float, np.generic)):
        core.refuse(f"{op} needs a number for its scalar, not {type(value).__name__}.")
    if dtype.is_float():
        if getattr(value, "was_cut", False):
            message = (
                f"{op} gets 0 for its scalar, as / between two integers drops the fraction. "
                "Convert first: 1.0 / n.cast(float32)."
            )
            core.report("parameter", message, severity="warning")
        return np.array(float(value)).astype(dtype.numpy)
    if not float(value).is_integer():
        core.report(
            "parameter",
            f"{op} works on {dtype}, so its scalar {value} is cut to a whole number. Cast the "
            "tensor to a float type first.",
        )
    elif not -(1 << 8 * dtype.size_bytes - 1) <= int(value) < 1 << 8 * dtype.size_bytes:
        # A pattern of bits such as 0xFFFF is fine, signed or not.
        core.report(
            "parameter",
            f"{op} works on {dtype}, so its scalar {int(value):,} wraps to "
            f"{number(value, dtype).value:,}. Use a wider type.",
        )
    return np.array(number(value, dtype).value, dtype.numpy)


class VectorOp:
    """One instruction on its way. Lay its operands out, issue it, and then do its arithmetic."""

    lanes: Lanes
    operands: list[Operand]  # the destination first. Empty if no lane is active: it does nothing
    record: Record
    accumulates = False  # it may carry a running total in its second source
    in_sequence = False  # later repeats read what earlier ones wrote
    shrinks = False  # it gives fewer results than it reads, so it may write over its source

    def __init__(self, op: str, tensors: Sequence[LocalTensor], types: Any = ()) -> None:
        check_types(op, tensors, types)
        self.core, self.op, self.tensors = current_core(), op, tensors

    def field(self, name: str, value: Any, bits: int, mend: str = "") -> int:
        return self.core.field(self.op, name, value, bits, mend)

    def fields(self, params: Any, mend: str = "", **bits: int) -> list[int]:
        return self.core.fields(self.op, params, mend, **bits)

    def shape(self, count: Any, repeat_times: Any, params: Any, is_set_mask: bool = True) -> bool:
        """Lay out the tensors by a count, or by a mask, repeats and strides. False if empty."""
        core, op, sizes = self.core, self.op, [tensor.dtype.size_bytes for tensor in self.tensors]
        width = REPEAT_BYTES // max(sizes)
        if params is None and (repeat_times is None or isinstance(repeat_times, bool)):
            sets = (is_set_mask and repeat_times is not False) or op not in _COUNT_MAY_YIELD
            lanes = counted_lanes(op, count, width, sets)
            return self.lay_out(lanes, self.tensors, [(1, None)] * len(sizes))
        lanes = masked_lanes(op, count, repeat_times, width, is_set_mask)
        if not isinstance(params, tuple):
            params = self.strides(params, binary=len(sizes) == 3)
        if params[0][0] == 0 and lanes.bits >> BLOCK_BYTES // sizes[0]:
            message = f"{op} has a destination block stride of 0, which is undefined."
            core.report("parameter", message)
        return self.lay_out(lanes, self.tensors, params)

    def strides(self, params: Any, binary: bool) -> tuple[list[int], ...]:
        """The block and repeat stride of each operand, destination first."""
        kind = BinaryRepeatParams if binary else UnaryRepeatParams
        self.core.expect(self.op, "repeat_params", params, kind)
        mend = "Strides count 32 B blocks; for a longer one, issue an instruction for each row."
        names, block_bits = (("dst", "src0", "src1"), 8) if binary else (("dst", "src"), 16)
        widths = ({f"{name}_blk_stride": block_bits, f"{name}_rep_stride": 8} for name in names)
        return tuple(self.fields(params, mend, **each) for each in widths)

    def lay_out(self, lanes: Lanes, tensors: Sequence[LocalTensor], strides: Sequence[Any]) -> bool:
        """Each tensor has a block stride, and a repeat stride or None. False if no lane is on."""
        self.lanes, self.operands = lanes, []
        if not lanes.total:
            return False
        for tensor, (block, repeat) in zip(tensors, strides, strict=True):
            size = tensor.dtype.size_bytes
            step = lanes.width * size if repeat is None else repeat * BLOCK_BYTES
            farthest = (lanes.repeats - 1) * step
            if farthest > self.core.device.ub_bytes:  # refuse before building a huge layout
                tensor.span(self.op, lanes.total * size if repeat is None else farthest + size)
            self.operands.append((tensor, strided(lanes, size, block, repeat)))
        return True

    def price(self, cycles_per_repeat: float, dst_grain_bytes: int = BLOCK_BYTES) -> Price:
        """Check the operands, and work out the cost of their repeats and their bank conflicts."""
        spans, places = [], []
        for n, (tensor, layout) in enumerate(self.operands):
            grain_bytes = BLOCK_BYTES if n else dst_grain_bytes
            span = tensor.span(self.op, layout.extent_bytes, grain_bytes, layout)
            spans.append(span)
            if n < 2 or self.operands[n - 1][1] is not layout or spans[n - 1].start != span.start:
                start = span.start - span.start % BLOCK_BYTES
                if start // banks.TIER_BYTES == (span.stop - 1) // banks.TIER_BYTES:
                    # The same banks, so that more instructions share a remembered cost.
                    start -= start % banks.TIER_BYTES // banks.ROW_BYTES * banks.ROW_BYTES
                places.append((start // BLOCK_BYTES, layout))
        conflict_cycles = self.core.device.read_write_conflict_cycles
        cycles, lost = _cost(tuple(places), cycles_per_repeat, conflict_cycles)
        if lost and max(span.stop for span in spans) > self.core.device.ub_bytes:
            cycles, lost = cycles - lost, 0  # the library's annex lies in no bank
        detail = Detail(conflict_cycles=lost, reduces="reduce" in self.op)
        return cycles, tuple(spans[1:]), (spans[0],), detail if any(detail) else NO_DETAIL

    def issue(self, *price: Any) -> bool:
        """Record the instruction at a Price. False if the run skips its arithmetic."""
        self.record = self.core.record(WORK, V, self.op, *price)
        return self.core.compute

    def run(self, cycles_per_repeat: float, dst_grain_bytes: int = BLOCK_BYTES) -> bool:
        """Price it, issue it and check its overlap. False if the run skips its arithmetic."""
        self.issue(*self.price(cycles_per_repeat, dst_grain_bytes))
        self.check_overlap()
        return self.core.compute

    def read(self, operand: Operand, index: Any = None) -> Values:
        (tensor, layout), device = operand, self.core.device
        values = tensor.elements(layout.extent)[layout.index if index is None else index]
        return numerics.flush(values, tensor.dtype) if device.denormals_are_zero else values

    def tainted_lanes(self) -> list[Any] | None:
        """For each source, which of its lanes hold never-written data. None if all are clean."""
        if not self.core.note_taint(self.record, self.record.reads):
            return None
        return [taint_of(source)[source[1].index].any(axis=1) for source in self.operands[1:]]

    def write(self, result: Values, sources: list[Values], tainted: Any, index: Any = None) -> None:
        """Store a result of arithmetic, under the device's modes and with a warning of overflow."""
        core, dtype = self.core, self.operands[0][0].dtype
        result = numerics.apply_modes(core.device, result, dtype)
        if core.float_trouble:
            clean = tainted is None or ~tainted
            result = numerics.check_overflow(self.op, result, sources, clean)
        store(self.operands[0], result, tainted, index)

    def move(self, cycles_per_repeat: float = 1) -> None:
        """Run an instruction that only moves lanes, bit for bit whatever the float modes."""
        raw = uint16 if self.tensors[0].dtype.size_bytes == 2 else uint32
        self.operands = [(tensor.reinterpret_cast(raw), lanes) for tensor, lanes in self.operands]
        if self.run(cycles_per_repeat):
            self.compute(np.copy)

    def compute(self, function: Callable[..., Values]) -> None:
        """The arithmetic where every result depends on the same lane of its sources alone."""
        (dst, *sources), tainted = self.operands, self.tainted_lanes()
        if self.in_sequence:
            for repeat in range(len(dst[1].grid)):
                self.core.float_trouble = False
                target, *rows = (at.grid[repeat][at.active[repeat]] for _, at in self.operands)
                values = [self.read(*each) for each in zip(sources, rows, strict=True)]
                marks = [taint_of(s)[row].any(axis=1) for s, row in zip(sources, rows, strict=True)]
                self.write(function(*values), values, np.logical_or.reduce(marks), target)
            return
        self.core.float_trouble = False
        values = [self.read(source) for source in sources]
        if tainted and function in _BIT_FOR_BIT:  # a compare's padding lanes share words with data
            bits = np.bitwise_or.reduce([taint_of(source)[source[1].index] for source in sources])
            store(dst, function(*values), None)
            taint_of(dst)[dst[1].index] = bits
        else:
            self.write(function(*values), values, tainted and np.logical_or.reduce(tainted))

    def move_bytes(self, to: Addresses, source: Addresses, size: int) -> None:
        """Move pieces of `size` bytes within UB. What was never written stays so."""
        self.core.note_taint(self.record, self.record.reads)
        memory = self.core.memory("UB")
        for plane in (memory.data, memory.taint):
            pieces = plane.view(f"V{size}")
            pieces[to // size] = pieces[source // size]

    def refuse_overlap(self, sources: Sequence[Span]) -> None:
        dst = self.record.writes[0]
        if any(src.start < dst.stop and dst.start < src.stop for src in sources):
            message = f"{self.op} cannot work in place. Write the result to another buffer."
            self.core.report("overlap", message)

    def check_overlap(self) -> None:
        """Report a forbidden overlap, and find out whether the repeats depend on each other."""
        written, (_, target), reads = self.record.writes[0], self.operands[0], self.record.reads
        for n, (span, (src, layout)) in enumerate(zip(reads, self.operands[1:], strict=False)):
            if span.stop <= written.start or written.stop <= span.start:
                continue
            if span.start == written.start and layout is target and not layout.revisits:
                continue
            if not shared_bytes(span, written).size:
                continue
            across, partly = _overlap(target, layout, span.start - written.start)
            self.in_sequence |= across
            # A narrower result may start where its source does, and a wider one may end there.
            growth = target.size_bytes - layout.size_bytes
            narrows = growth < 0 and written.start <= span.start
            widens = growth > 0 and written.start < span.start and written.stop <= span.stop
            trails = self.shrinks or narrows or (widens and self.op != "axpy")  # it reads dst too
            total = self.accumulates and n == 1 and (layout.stands_still or target.stands_still)
            if (across and not total) or (partly and not trails):
                self._report_overlap(span, src, across)

    def _report_overlap(self, span: Span, src: LocalTensor, across: bool) -> None:
        written, dst = self.record.writes[0], self.operands[0][0]
        rule = "Within a repeat they must coincide fully or not at all"
        mend = "Write the result to another buffer"
        if across:
            rule = "An earlier repeat overwrites what a later one reads"
        if across and self.accumulates:
            mend += ", or to accumulate, pass the running total as src1 with a repeat stride of 0"
        self.core.report(
            "overlap",
            f"{self.op} writes {dst.dtype} to UB bytes {written.start:,} to {written.stop - 1:,} "
            f"of {dst.region.buffer.name} and reads {src.dtype} from bytes {span.start:,} to "
            f"{span.stop - 1:,}. {rule}. {mend}.",
        )


def taint_of(operand: Operand) -> Taint:
    """A view of the taint of every element in the operand's extent."""
    tensor, layout = operand
    taint = tensor.region.memory.taint[tensor.address : tensor.address + layout.extent_bytes]
    return taint.reshape(-1, layout.size_bytes)


def store(dst: Operand, result: Values, tainted: Any, index: Any = None) -> None:
    """`tainted` is None, or marks the elements that were made from never-written data."""
    tensor, layout = dst
    index = layout.index if index is None else index
    tensor.elements(layout.extent)[index] = result
    if tainted is not None:
        taint_of(dst)[index] = (tainted * np.uint8(0xFF))[:, None]
    elif not tensor.region.memory.is_written(tensor.address, tensor.address + layout.extent_bytes):
        taint_of(dst)[index] = 0


@lru_cache(maxsize=256)
def _cost(
    places: tuple[tuple[int, Layout], ...], cycles_per_repeat: float, read_write_cycles: float
) -> tuple[float, float]:
    """All cycles of an instruction's repeats, and how many of them conflicts cause."""
    repeats = max(len(layout.blocks) for _, layout in places)
    touched = []
    for n, (first, layout) in enumerate(places):
        blocks = np.full((repeats, layout.blocks.shape[1]), -1)
        rows = 1 if n and layout.stands_still else len(layout.blocks)  # such a source is read once
        blocks[:rows] = np.where(layout.blocks >= 0, layout.blocks + first, -1)[:rows]
        touched.append(blocks)
    each = np.maximum(
        banks.access_cycles(touched[1:], touched[0], read_write_cycles), cycles_per_repeat
    )
    return float(each.sum()), float(each.sum() - repeats * cycles_per_repeat)


@lru_cache(maxsize=64)
def _overlap(dst: Layout, src: Layout, shift_bytes: int) -> tuple[bool, bool]:
    """Does a repeat write what a later one reads? Does one write part of what it reads?"""

    def touched(layout: Layout, repeat: int, shift: int) -> set[int]:
        if repeat >= len(layout.grid):
            return set()
        starts = layout.grid[repeat][layout.active[repeat]] * layout.size_bytes + shift
        return set((starts[:, None] + np.arange(layout.size_bytes)).ravel().tolist())

    across = partly = False
    earlier: set[int] = set()
    for repeat in range(len(src.grid)):
        writes, reads = touched(dst, repeat, 0), touched(src, repeat, shift_bytes)
        across |= not earlier.isdisjoint(reads)
        partly |= writes != reads and not writes.isdisjoint(reads)
        earlier |= writes
    return across, partly
