"""High-level functions of a matrix in UB: reductions, cumsum, select, broadcast and dequant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from npulab import ops
from npulab.library.checks import Call
from npulab.library.row_groups import REDUCTIONS, Tile, each, groups
from npulab.library.scratch import convert, size
from npulab.machine.device import BLOCK_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops.memory.buffers import round_up
from npulab.ops.naming import named
from npulab.ops.scalars import Int
from npulab.ops.vector.vector_unit import check_types
from npulab.runtime.core import current_core

_BY_SCALAR = ops.SelMode.VSEL_TENSOR_SCALAR_MODE
# By its size: as what a mask's element is read, and to what it is cast for the comparison.
_MASK_TYPES = {1: (ops.uint8, ops.half), 2: (ops.int16, ops.half), 4: (ops.int32, ops.float32)}


class ReducePattern(IntEnum):
    """R is the axis that is reduced: AR gives a result for each row, RA one for each column."""

    AR, RA = range(2)


def _reduce(call: Call, kind: str, dst: Tensor, src: Tensor) -> None:
    with call:
        if call.work.pattern == ReducePattern.AR:
            for group in groups(call):
                group.store_column(dst, group.reduce(kind, group.a, group.load(src)))
            return
        convert(dst, src, call.columns)
        for row in range(1, call.rows):
            REDUCTIONS[kind][0](dst, dst, src[row * call.pitch :], call.columns)


def _reduction(kind: str) -> Callable[..., None]:
    op = f"reduce_{kind}"

    def function(
        dst: Tensor,
        src: Tensor,
        src_shape: Sequence[Int],
        src_inner_pad: bool = True,
        temp_buffer: Tensor | None = None,
        *,
        pattern: ReducePattern = ReducePattern.AR,
        reuse_source: bool = False,
    ) -> None:
        """Reduce one axis of a matrix whose rows are padded to whole blocks of 32 B."""
        check_types(op, (dst, src))
        rows, columns = (size(op, "src_shape", length) for length in src_shape)
        pitch = round_up(columns, BLOCK_BYTES // src.dtype.size_bytes if src_inner_pad else 1)
        shape = (rows, pitch, columns)
        call = Call(op, (dst, src), shape, temp_buffer, pattern=pattern, reuse=reuse_source)
        _reduce(call, kind, dst, src)

    return named(function, op)


reduce_sum, reduce_max, reduce_min = map(_reduction, REDUCTIONS)


@dataclass
class SumParams:
    """`outter` rows, `inner` elements apart, of which `n` count."""

    outter: Int = 1
    inner: Int = 0
    n: Int = 0


def sum(dst: Tensor, src: Tensor, params: SumParams, temp_buffer: Tensor | None = None) -> None:
    """dst[i] = the sum of row i."""
    shape = (params.outter, params.inner, params.n)
    _reduce(Call("sum", (dst, src), shape, temp_buffer), "sum", dst, src)


class CumSumInfo(NamedTuple):
    outter: Int
    inner: Int


@dataclass
class CumSumConfig:
    is_last_axis: bool = True
    output_last_row: bool = True


def cumsum(
    dst: Tensor,
    last_row: Tensor | None,
    src: Tensor,
    shape: CumSumInfo,
    temp_buffer: Tensor | None = None,
    config: CumSumConfig | None = None,
) -> None:
    """Running sums along the rows of a matrix, or down its columns."""
    config = config or CumSumConfig()
    tensors, along = (dst, bool(config.output_last_row) and last_row, src), config.is_last_axis
    with Call("cumsum", tensors, (*shape, shape[-1]), temp_buffer, is_last_axis=along) as call:
        n = call.columns
        line, part, offsets = call.take(2 * n), call.take(n), call.take(n, ops.int32)
        total = line[n:]  # zeros lie before it, so that a gather can shift it
        ops.duplicate(line, 0, 2 * n)
        ops.create_vec_index(offsets, 0, n)
        ops.muls(offsets, offsets, 4, n)
        offsets = offsets.reinterpret_cast(ops.uint32)
        for start in range(0, call.rows * n, n):
            convert(total if along else part, src[start:], n)
            for step in range((n - 1).bit_length() if along else 1):
                if along:
                    ops.gather(part, line, offsets, 4 * n - (4 << step), n)
                ops.add(total, total, part, n)
            convert(dst[start:], total, n)
        if tensors[1]:
            convert(tensors[1], total, n)


class SelectWithBytesMaskShapeInfo(NamedTuple):
    """The number of rows, their length, and the length of the mask's rows."""

    first_axis: Int
    src_last_axis: Int
    mask_last_axis: Int


def select(
    dst: Tensor,
    src0: Any,
    src1: Any,
    mask: Tensor,
    info: SelectWithBytesMaskShapeInfo,
    temp_buffer: Any = None,
    reuse_mask: bool = True,
) -> None:
    """dst = src0 where the mask's element is 0, else src1. One of the two is a number."""
    src, scalar = (src0, src1) if isinstance(src0, Tensor) else (src1, src0)
    check_types("select", (src, mask))
    rows, n, pitch = (size("select", "a length", length) for length in info)
    facts = {"mask_pitch": pitch, "mask_size": mask.dtype.size_bytes, "reuse": reuse_mask}
    with Call("select", (dst, src, mask), (rows, n, n), temp_buffer, **facts) as call:
        whole, real = _MASK_TYPES[mask.dtype.size_bytes]
        flags, bits = call.take(round_up(n, 128), real), call.take(n, ops.uint8)
        test = ops.CMPMODE.EQ if src is src0 else ops.CMPMODE.NE
        for row in range(rows):
            convert(flags, mask[row * pitch :].reinterpret_cast(whole), n)
            ops.compare_scalar(bits, flags, 0, test, flags.get_size())
            ops.select(dst[row * n :], bits, src[row * n :], scalar, _BY_SCALAR, n)


def broadcast(
    dst: Tensor,
    src: Tensor,
    dst_shape: Sequence[Int],
    src_shape: Sequence[Int],
    temp_buffer: Tensor | None = None,
    axis: int | None = None,
) -> None:
    """Repeat one element, one row (axis 0) or one column (axis 1) to fill a matrix."""
    op = "broadcast"
    target, source = ([size(op, "a length", n) for n in each] for each in (dst_shape, src_shape))
    if len(target) not in (1, 2) or len(source) != len(target) or axis not in (None, 0, 1):
        current_core().refuse(f"{op} takes two shapes of one or two dimensions, and axis 0 or 1.")
    (rows, columns), have = [1, *target][-2:], [1, *source][-2:]
    facts = {"source": have, "axis": int(have[1] < columns) if axis is None else axis}
    with Call(op, (dst, src), (rows, columns, columns), temp_buffer, **facts) as call:
        is_byte = src.dtype.size_bytes == 1
        result = call.take(rows * columns, ops.float16) if is_byte else dst
        if is_byte or dst.address == src.address:
            src, given = call.take(n := have[0] * have[1], result.dtype), src
            (convert if is_byte else _move)(src, given, n)
        _repeat(call, result, src, have)
        if is_byte:
            convert(dst, result, rows * columns)


def _move(dst: Tensor, src: Tensor, count: int) -> None:
    each(ops.copy, 1, count, Tile(dst, 0), Tile(src, 0))


def _repeat(call: Call, dst: Tensor, src: Tensor, have: list[int]) -> None:
    rows, columns, per_block = call.rows, call.columns, BLOCK_BYTES // src.dtype.size_bytes
    if columns % per_block or have == [1, 1]:
        _repeat_by_gather(call, dst, src, have)
    elif have[1] == columns:
        each(ops.copy, rows, columns, Tile(dst, columns), Tile(src, columns * (have[0] > 1)))
    else:
        piece = 16 * min(call.at_a_time(-(-rows // 16)), 15)
        blocks = Tile(call.take(piece * per_block, src.dtype), per_block, True)
        for row in range(0, rows, piece):
            n = min(piece, rows - row)
            ops.brcb(blocks.tensor, src[row:], -(-n // 8), ops.BrcbRepeatParams())
            each(ops.copy, n, columns, Tile(dst[row * columns :], columns), blocks)


def _repeat_by_gather(call: Call, dst: Tensor, src: Tensor, have: list[int]) -> None:
    """Rows that start off the 32 B grain are out of reach of strides."""
    n, columns = call.work.count, call.columns
    index, row = call.take(n), call.take(n)
    column_step = (have[1] > 1) * src.dtype.size_bytes
    row_step = (have[0] > 1) * have[1] * src.dtype.size_bytes
    ops.create_vec_index(index, 0, n)
    ops.adds(row, index, 0.5, n)
    ops.muls(row, row, 1 / max(columns, 1), n)
    ops.cast(row, row, ops.RoundMode.CAST_FLOOR, n)
    ops.muls(index, index, column_step, n)
    ops.axpy(index, row, row_step - columns * column_step, n)
    ops.cast(row.reinterpret_cast(ops.int32), index, ops.RoundMode.CAST_RINT, n)
    ops.gather(dst, src, row.reinterpret_cast(ops.uint32), 0, n)


@dataclass
class DequantParams:
    """m rows of n elements, of which the first `cal_count` count."""

    m: Int = 0
    n: Int = 0
    cal_count: Int = 0


class DeQuantMode(IntEnum):
    """By default a single row that is a multiple of `cal_count` is taken as several rows."""

    DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW = range(2)


def dequant(
    dst: Tensor,
    src: Tensor,
    deq_scale: Any,
    params: DequantParams | list[Int] | Int | None = None,
    temp_buffer: Tensor | None = None,
    mode: DeQuantMode = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
) -> None:
    """dst = int32 src times a scale for each column, or one number for all.

    For `params` give a count of elements, or none for all. A row is then as long as deq_scale.
    """
    op, scales, total = "dequant", isinstance(deq_scale, Tensor) and deq_scale, 0
    check_types(op, (dst, src))
    if not scales and dst.dtype is ops.float16:
        current_core().refuse(f"{op} to float16 takes its deq_scale as a tensor of uint64.")
    if not isinstance(params, DequantParams | list):
        total = size(op, "count", src.get_size() if params is None else params)
        length = max((scales or src).get_size(), 1)
        params = [-(-total // length), length, length]
    given = DequantParams(*params) if isinstance(params, list) else params
    m, n, columns = (size(op, "a length", x) for x in (given.m, given.n, given.cal_count))
    per_block = BLOCK_BYTES // dst.dtype.size_bytes
    if not mode and m == 1 and columns and columns % per_block == n % columns == 0:
        m, n = n // columns, columns
    with Call(op, (dst, scales, src), (m, n, columns), temp_buffer, total=total) as call:
        row, dst_pitch = call.take(columns), round_up(n, per_block)
        if not scales:
            ops.duplicate(row, deq_scale, columns)
        elif scales.dtype is ops.uint64:  # the low half of each is a float32
            halves = scales.reinterpret_cast(ops.float32)
            ops.gather_mask(row, halves, 1, True, 2 * columns, ops.GatherMaskParams())
        else:
            convert(row, scales, columns)
        for group in groups(call):
            x, start = group.work.tensor, group.first * n
            count = min(group.rows * n, (total or m * n) - start)
            convert(x, src[start:], count)
            group.do(ops.mul, group.work, group.work, Tile(row, 0))
            run = count if dst_pitch == n else n
            for at in range(0, count, run):
                convert(dst[(start + at) // n * dst_pitch :], x[at:], min(run, count - at))
