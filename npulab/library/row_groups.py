"""Work along the rows of a matrix in UB: the steps that softmax and the norms are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from npulab import ops
from npulab.library.checks import Call
from npulab.library.scratch import convert
from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops.memory.buffers import round_up

MOST_REPEATS = 255
_MOST_ROWS = 240  # in a group: one repeat each, and whole blocks of any type for their results
_ONLY_VALUE = ops.ReduceOrder.ORDER_ONLY_VALUE
REDUCTIONS = {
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


class Group:
    """As many rows as go at a time, in float32. A column has one value for each."""

    def __init__(self, call: Call, units: int) -> None:
        self.first = self.rows = 0
        self.pitch, self.columns, most = call.pitch, call.columns, round_up(units, 16)
        self.work, self.spare = (Tile(call.take(units * self.pitch), self.pitch) for _ in "ab")
        self._blocks, self._narrow = call.take(most * 8), call.take(most, ops.float16)
        self.a, self.b, self.c = (call.take(most) for _ in "abc")

    def load(self, src: Tensor, into: Tile | None = None) -> Tile:
        """These rows of src. Those of another type are widened, by default into `work`."""
        src, into = src[self.first * self.pitch :], into or self.work
        if src.dtype is ops.float32:
            return Tile(src, self.pitch)
        convert(into.tensor, src, self.rows * self.pitch)
        return into

    def result(self, dst: Tensor, x: Tile) -> Tile:
        """Where to compute these rows of dst, with the padding of x. Call `store` afterwards."""
        y = self.load(dst) if dst.dtype is ops.float32 else self.work
        if self.columns < self.pitch and y.tensor.address != x.tensor.address:
            convert(y.tensor, x.tensor, self.rows * self.pitch)
        return y

    def store(self, dst: Tensor) -> None:
        if dst.dtype is not ops.float32:
            convert(dst[self.first * self.pitch :], self.work.tensor, self.rows * self.pitch)

    def do(self, instruction: Callable[..., None], *tiles: Tile) -> None:
        each(instruction, self.rows, self.columns, *tiles)

    def map(self, instruction: Callable[..., None], tile: Tile) -> None:
        """A unary instruction, in place."""
        if self.columns == self.pitch:
            instruction(tile.tensor, tile.tensor, self.rows * self.pitch)
            return
        for row in range(self.rows):
            instruction(tile.at(row, 0), tile.at(row, 0), self.columns)

    def reduce(self, kind: str, column: Tensor, tile: Tile) -> Tensor:
        """Fold each row onto itself, in `spare`, until one repeat can reduce it."""
        combine, finish = REDUCTIONS[kind]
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
        if dst[self.first :].address % BLOCK_BYTES == 0:
            convert(dst[self.first :], column, self.rows)
        else:
            blocks = self.spread(column, dst.dtype).tensor
            ops.whole_reduce_max(dst[self.first :], blocks, 1, self.rows, 1, 1, 1, _ONLY_VALUE)


def groups(call: Call) -> Iterator[Group]:
    units = min(call.at_a_time(call.rows), _MOST_ROWS)
    group = Group(call, units)
    for first in range(0, call.rows, units):
        group.first, group.rows = first, min(units, call.rows - first)
        yield group
