"""Work along the rows of a matrix in UB: the steps that softmax and the norms are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from npulab import ops
from npulab.library.scratch import Scratch, check_floats, convert, one_call, size
from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops.memory.buffers import round_up
from npulab.ops.naming import named
from npulab.ops.scalars import Int, Number
from npulab.runtime.core import current_core

MOST_REPEATS = 255
_MOST_ROWS = 240  # in a group: one repeat each, and whole blocks of any type for their results
_ONLY_VALUE = ops.ReduceOrder.ORDER_ONLY_VALUE
_REDUCTIONS = {
    "sum": (ops.add, ops.whole_reduce_sum),
    "max": (ops.max, ops.whole_reduce_max),
    "min": (ops.min, ops.whole_reduce_min),
}


class Tile(NamedTuple):
    """Rows that start `pitch` elements apart. With a pitch of 0, one row stands for all."""

    tensor: Tensor
    pitch: int
    spread: bool = False  # each row is one block, which stands for all its columns

    def at(self, row: int, column: int) -> Tensor:
        return self.tensor[row * self.pitch + (0 if self.spread else column) :]


def each(instruction: Callable[..., None], rows: int, columns: int, *tiles: Tile) -> None:
    """An elementwise instruction over tiles, with repeats down the rows or along them."""
    width = REPEAT_BYTES // tiles[0].tensor.dtype.size_bytes
    pitches = [tile.pitch * 8 // width for tile in tiles]
    kind = ops.BinaryRepeatParams if len(tiles) == 3 else ops.CopyRepeatParams
    blocks = [0 if tile.spread else 1 for tile in tiles]

    def issue(row: int, column: int, repeats: int, strides: list[int]) -> None:
        tensors = [tile.at(row, column) for tile in tiles]
        mask = min(width, columns - column)
        instruction(*tensors, mask, min(repeats, MOST_REPEATS), kind(*blocks, *strides))

    if max(pitches) <= MOST_REPEATS and -(-columns // width) <= rows:
        for row in range(0, rows, MOST_REPEATS):
            for column in range(0, columns, width):
                issue(row, column, rows - row, pitches)
        return
    whole, along = columns // width, [8 * block for block in blocks]
    for row in range(rows):
        for repeat in range(0, whole, MOST_REPEATS):
            issue(row, repeat * width, whole - repeat, along)
        if columns % width:
            issue(row, whole * width, 1, along)


def group_bytes(rows: int, pitch: int) -> int:
    """The scratch of a Group: two tiles, a block for each row, and four columns."""
    return 2 * rows * pitch * 4 + round_up(rows, 16) * (BLOCK_BYTES + 4 * 4)


class Group:
    """As many rows as the scratch has room for, in float32. A column has one value for each."""

    def __init__(self, scratch: Scratch, pitch: int, columns: int) -> None:
        self.first = self.rows = 0
        self.pitch, self.columns, most = pitch, columns, round_up(scratch.units, 16)
        self.work, self.spare = (Tile(scratch.take(scratch.units * pitch), pitch) for _ in "ab")
        self._blocks, self._narrow = scratch.take(most * 8), scratch.take(most, ops.float16)
        self.a, self.b, self.c = (scratch.take(most) for _ in "abc")

    def load(self, src: Tensor) -> Tile:
        """These rows of src. Those of another type are widened into `work`."""
        src = src[self.first * self.pitch :]
        if src.dtype is ops.float32:
            return Tile(src, self.pitch)
        convert(self.work.tensor, src, (self.rows - 1) * self.pitch + self.columns)
        return self.work

    def result(self, dst: Tensor) -> Tile:
        """Where to compute these rows of dst. Call `store` afterwards."""
        return self.load(dst) if dst.dtype is ops.float32 else self.work

    def store(self, dst: Tensor) -> None:
        if dst.dtype is not ops.float32:
            count = (self.rows - 1) * self.pitch + self.columns
            convert(dst[self.first * self.pitch :], self.work.tensor, count)

    def do(self, instruction: Callable[..., None], *tiles: Tile) -> None:
        each(instruction, self.rows, self.columns, *tiles)

    def exp(self, tile: Tile) -> None:
        if self.columns == self.pitch:
            ops.exp(tile.tensor, tile.tensor, self.rows * self.pitch)
            return
        for row in range(self.rows):
            ops.exp(tile.at(row, 0), tile.at(row, 0), self.columns)

    def reduce(self, kind: str, column: Tensor, tile: Tile) -> Tensor:
        """Fold each row onto itself, in `spare`, until one repeat can reduce it."""
        combine, finish = _REDUCTIONS[kind]
        length = self.columns
        while length > 64:
            half = 1 << (length - 1).bit_length() - 1
            if length < 2 * half and tile is not self.spare:
                each(ops.copy, self.rows, half, self.spare, tile)
            upper = Tile(tile.at(0, half), tile.pitch)
            each(combine, self.rows, length - half, self.spare, tile, upper)
            tile, length = self.spare, half
        finish(column, tile.tensor, length, self.rows, 1, 1, tile.pitch // 8, _ONLY_VALUE)
        return column

    def spread(self, column: Tensor, dtype: ops.DataType = ops.float32) -> Tile:
        """A column as an operand for whole rows. It holds until the next call."""
        if dtype is not ops.float32:
            convert(self._narrow, column, self.rows)
            column = self._narrow
        blocks = self._blocks.reinterpret_cast(dtype)
        ops.brcb(blocks, column, -(-self.rows // 8), ops.BrcbRepeatParams())
        return Tile(blocks, BLOCK_BYTES // dtype.size_bytes, spread=True)

    def store_blocks(self, dst: Tensor, column: Tensor) -> None:
        """Fill a block of dst for each row, which is how softmax hands back its statistics."""
        blocks = self.spread(column, dst.dtype)
        convert(dst[self.first * blocks.pitch :], blocks.tensor, self.rows * blocks.pitch)

    def load_blocks(self, column: Tensor, src: Tensor) -> Tensor:
        target = column if src.dtype is ops.float32 else self._narrow
        src = src[self.first * BLOCK_BYTES // src.dtype.size_bytes :]
        ops.whole_reduce_max(target, src, 1, self.rows, 1, 1, 1, _ONLY_VALUE)
        if target is not column:
            convert(column, target, self.rows)
        return column

    def store_column(self, dst: Tensor, column: Tensor) -> None:
        """One element of dst for each row. Only a reduction can write off the 32 B grain."""
        if self.first * dst.dtype.size_bytes % BLOCK_BYTES == 0:
            convert(dst[self.first :], column, self.rows)
        else:
            blocks = self.spread(column, dst.dtype).tensor
            ops.whole_reduce_max(dst[self.first :], blocks, 1, self.rows, 1, 1, 1, _ONLY_VALUE)


def groups(op: str, src: Tensor, shape: Sequence[Any], temp: Tensor | None) -> Iterator[Group]:
    """`shape` is the number of rows, their pitch, and how many of their elements count."""
    rows, pitch, columns = (size(op, "a length", length) for length in shape)
    if not rows or not 0 < columns <= pitch or pitch * src.dtype.size_bytes % BLOCK_BYTES:
        current_core().refuse(
            f"{op} has {rows:,} rows of {columns:,} {src.dtype} elements, {pitch:,} apart. It "
            "needs rows that are padded to whole blocks of 32 B. Check its shape or tiling."
        )
    scratch = Scratch(op, temp, lambda count: group_bytes(count, pitch), min(rows, _MOST_ROWS))
    group = Group(scratch, pitch, columns)
    for first in range(0, rows, scratch.units):
        group.first, group.rows = first, min(scratch.units, rows - first)
        yield group
    ops.reset_mask()


class ReducePattern(IntEnum):
    """R is the axis that is reduced: AR gives a result for each row, RA one for each column."""

    AR, RA = range(2)


def _reduction(kind: str) -> Callable[..., None]:
    op = f"reduce_{kind}"

    @one_call
    def function(
        dst: Tensor,
        src: Tensor,
        src_shape: Sequence[Int],
        src_inner_pad: bool = True,
        temp_buffer: Tensor | None = None,
        *,
        pattern: ReducePattern = ReducePattern.AR,
    ) -> None:
        """Reduce one axis of a matrix whose rows are padded to whole blocks of 32 B."""
        check_floats(op, dst, src)
        rows, columns = (size(op, "src_shape", length) for length in src_shape)
        pitch = round_up(columns, BLOCK_BYTES // src.dtype.size_bytes if src_inner_pad else 1)
        if pattern == ReducePattern.RA:
            convert(dst, src, columns)
            for row in range(1, rows):
                _REDUCTIONS[kind][0](dst, dst, src[row * pitch :], columns)
            return
        for group in groups(op, src, (rows, pitch, columns), temp_buffer):
            group.store_column(dst, group.reduce(kind, group.a, group.load(src)))

    return named(function, op)


reduce_sum, reduce_max, reduce_min = map(_reduction, _REDUCTIONS)


@dataclass
class SumParams:
    """`outter` rows, `inner` elements apart, of which `n` count."""

    outter: Int = 1
    inner: Int = 0
    n: Int = 0


@one_call
def sum(dst: Tensor, src: Tensor, params: SumParams, temp_buffer: Tensor | None = None) -> None:
    """dst[i] = the sum of row i."""
    check_floats("sum", dst, src)
    for group in groups("sum", src, (params.outter, params.inner, params.n), temp_buffer):
        group.store_column(dst, group.reduce("sum", group.a, group.load(src)))


@one_call
def broadcast(
    dst: Tensor,
    src: Tensor,
    dst_shape: Sequence[Int],
    src_shape: Sequence[Int],
    temp_buffer: Tensor | None = None,
) -> None:
    """Repeat one element, one row or one column to fill a matrix. No row is padded."""
    op, core = "broadcast", current_core()
    check_floats(op, dst, src)
    target, source = ([1, *(size(op, "a length", n) for n in s)] for s in (dst_shape, src_shape))
    (rows, columns), have = target[-2:], source[-2:]
    if len(target) > 3 or have[0] not in (1, rows) or have[1] not in (1, columns):
        core.refuse(f"{op} cannot make the shape {target[1:]} from {source[1:]}.")
    per_block = BLOCK_BYTES // src.dtype.size_bytes
    if columns % per_block or have == [1, 1]:
        _broadcast_by_gather(dst, src, rows * columns, columns, have, temp_buffer)
    elif have[1] == columns:
        each(ops.copy, rows, columns, Tile(dst, columns), Tile(src, columns * (have[0] > 1)))
    else:
        scratch = Scratch(op, temp_buffer, lambda units: units * 16 * BLOCK_BYTES, 15)
        blocks, piece = Tile(scratch.take(0, src.dtype), per_block, True), scratch.units * 16
        for row in range(0, rows, piece):
            n = min(piece, rows - row)
            ops.brcb(blocks.tensor, src[row:], -(-n // 8), ops.BrcbRepeatParams())
            each(ops.copy, n, columns, Tile(dst[row * columns :], columns), blocks)
    ops.reset_mask()


def _broadcast_by_gather(
    dst: Tensor, src: Tensor, count: int, columns: int, have: list[int], temp: Tensor | None
) -> None:
    """Rows that start off the 32 B grain are out of reach of strides."""
    scratch = Scratch("broadcast", temp, lambda units: units * 512, count // 64 + 1)
    piece = scratch.units * 64
    index, row = scratch.take(piece), scratch.take(piece)
    column_step = (have[1] > 1) * src.dtype.size_bytes
    row_step = (have[0] > 1) * have[1] * src.dtype.size_bytes
    for start in range(0, count, piece):
        n = min(piece, count - start)
        ops.create_vec_index(index, start, n)
        ops.adds(row, index, 0.5, n)
        ops.muls(row, row, 1 / columns, n)
        ops.cast(row, row, ops.RoundMode.CAST_FLOOR, n)
        ops.muls(index, index, column_step, n)
        ops.axpy(index, row, row_step - columns * column_step, n)
        ops.cast(row.reinterpret_cast(ops.int32), index, ops.RoundMode.CAST_RINT, n)
        ops.gather(dst[start:], src, row.reinterpret_cast(ops.uint32), 0, n)


@dataclass
class DequantParams:
    """m rows of n elements, of which the first `cal_count` count."""

    m: Int = 0
    n: Int = 0
    cal_count: Int = 0


@one_call
def dequant(
    dst: Tensor,
    src: Tensor,
    deq_scale: Tensor | Number,
    params: DequantParams | list[Int] | Int | None = None,
    temp_buffer: Tensor | None = None,
) -> None:
    """dst = int32 src times a float32 scale for each column, or one for all.

    In place of `params` give the length of a row; by default it is that of deq_scale.
    """
    op, by_column = "dequant", isinstance(deq_scale, Tensor)
    if isinstance(params, list):
        params = DequantParams(*params)
    if not isinstance(params, DequantParams):
        whole = deq_scale if isinstance(deq_scale, Tensor) else src
        n = size(op, "count", whole.get_size() if params is None else params)
        params = DequantParams(src.get_size() // max(n, 1), n, n)
    for group in groups(op, src, (params.m, params.n, params.cal_count), temp_buffer):
        x, pitch, count = group.work.tensor, group.pitch, group.rows * group.pitch
        ops.cast(x, src[group.first * pitch :], ops.RoundMode.CAST_RINT, count)
        if by_column:
            group.do(ops.mul, group.work, group.work, Tile(deq_scale, 0))  # type: ignore[arg-type]
        else:
            ops.muls(x, x, deq_scale, count)
        dst_pitch = round_up(pitch, BLOCK_BYTES // dst.dtype.size_bytes)
        if dst_pitch == group.columns:
            convert(dst[group.first * pitch :], x, count)
            continue
        for row in range(group.rows):
            convert(dst[(group.first + row) * dst_pitch :], x[row * pitch :], group.columns)
