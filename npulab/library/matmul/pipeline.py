"""The cube core's part of a Matmul, written on the queues and instructions that any kernel has.

For each block of C, A and B go from GM to L1 in tiles, and from there to L0 in base blocks. An
mmad for each step along K adds to L0C, and one fixpipe stores the sum.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from npulab.library.matmul.tiling import Plan, Side
from npulab.machine.device import BLOCK_BYTES
from npulab.ops.copies import data_copy
from npulab.ops.cube.fractals import SIDE, load_data, load_data_with_transpose
from npulab.ops.cube.instructions import MMAD_TYPES, fixpipe, mmad, needs_barrier
from npulab.ops.cube.params import (
    FixpipeConfig,
    LoadData2DParams,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    Nd2NzParams,
    PaddedFixpipeParams,
    PaddedMmadParams,
)
from npulab.ops.cube.quantising import BY_COLUMN, CONVERSIONS
from npulab.ops.enums import PipeID, TPosition
from npulab.ops.memory import atomics
from npulab.ops.memory.buffers import MEMORY_AT, round_up
from npulab.ops.memory.queues import TPipe, TQue
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor
from npulab.ops.params import DataCopyParams
from npulab.ops.sync.flags import pipe_barrier
from npulab.runtime.core import Core

ATOMIC_MODES = {1: atomics.set_atomic_add, 2: atomics.set_atomic_max, 3: atomics.set_atomic_min}
MAX_PITCH = 0xFFFF
_BIAS_PATH = (TPosition.C1, TPosition.C2)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A core's share of A or B in GM."""

    tensor: GlobalTensor
    outer: int  # M for A, N for B
    k: int
    pitch: int  # ND: the elements in a row of the whole matrix. NZ: its rows, padded
    k_down: bool  # K runs down the rows, as in a plain B or a transposed A
    nz: bool


class Block(NamedTuple):
    """One base block of C."""

    a: Matrix
    b: Matrix
    bias: GlobalTensor | None
    row: int
    column: int
    m: int
    n: int
    adds: bool  # to the block before, which is still in L0C
    product: int  # in a batch


class Target(NamedTuple):
    """Where a block of C goes."""

    tensor: GlobalTensor
    pitch: int  # as fixpipe's dst_stride
    scale: int | GlobalTensor  # one for all, or one for each column
    atomic: int = 0
    grain: int = 1  # the block's width is rounded up to it
    config: FixpipeConfig = FixpipeConfig.cfg_row_major


class Tile(NamedTuple):
    """The part of A or B that one transfer brings into L1."""

    matrix: Matrix
    start: int  # along the outer axis
    outer: int
    k_start: int
    k: int
    visit: int  # a tile that has left L1 and is needed again gets a new number


class Stream:
    """One operand's tiles, fetched in the order of their first use and as early as L1 has room."""

    def __init__(
        self, engine: Engine, side: Side, at: TPosition, needs: Sequence[tuple[Matrix, int]]
    ) -> None:
        """`needs` has the matrix, and the start on its outer axis, for each block of C."""
        self.core, self.plan, self.queue = engine.core, engine.plan, engine.queues[at]
        self.tile_k, self.grain = side.step_k * self.plan.base_k, self.plan.grain

        def stay(index: int) -> object:
            """Blocks in a row that give the same answer share their tiles."""
            matrix, start = needs[index]
            strips = side.l1_buffers // -(-matrix.k // self.tile_k)  # that fit, with all of K
            if strips * side.step * side.base >= matrix.outer:
                return matrix
            return (matrix, start // (side.step * side.base)) if strips else index

        self.strips: list[Tile] = []  # for each block, its tiles taken together
        for visit, (reason, indices) in enumerate(groupby(range(len(needs)), stay)):
            width = side.base if isinstance(reason, int) else side.step * side.base
            for matrix, start in (needs[index] for index in indices):
                first = start - start % width
                outer = min(width, matrix.outer - first)
                self.strips.append(Tile(matrix, first, outer, 0, matrix.k, visit))
        self.last_use = {strip: index for index, strip in enumerate(self.strips)}
        self.coming = (
            Tile(s.matrix, s.start, s.outer, k, min(self.tile_k, s.k - k), s.visit)
            for s in self.last_use
            for k in range(0, s.k, self.tile_k)
        )
        self.fetched: deque[tuple[Tile, int]] = deque()  # with the rows that each takes in L1
        self.held: dict[tuple[Tile, int], tuple[Tile, int, LocalTensor]] = {}
        self.spent: LocalTensor | None = None

    def fetch(self) -> bool:
        """Start the next transfer from GM, if there is one and a buffer for it."""
        tile = next(self.coming, None) if self.queue.has_idle_buffer() else None
        if tile is None:
            return False
        self.core.scalar_ops += round(self.core.device.matmul_load_cycles)
        local, matrix = self.queue.alloc_tensor(self.plan.dtype), tile.matrix
        top, rows, left, columns = tile.start, tile.outer, tile.k_start, tile.k
        if matrix.k_down:
            top, rows, left, columns = left, columns, top, rows
        c0 = BLOCK_BYTES // self.plan.dtype.size_bytes
        height, pitch = round_up(rows, self.grain if matrix.k_down else SIDE), matrix.pitch
        if matrix.nz:  # already in columns of fractals, so each column is one long burst
            bursts = DataCopyParams(-(-columns // c0), rows, pitch - rows, height - rows)
            data_copy(local, matrix.tensor[left * pitch + top * c0], bursts)
        elif pitch <= MAX_PITCH:
            params = Nd2NzParams(1, rows, columns, 0, pitch, height, 1, 0)
            data_copy(local, matrix.tensor[top * pitch + left], params)
        else:
            for row in range(rows):
                params = Nd2NzParams(1, 1, columns, 0, columns, height, 1, 0)
                data_copy(local[row * c0], matrix.tensor[(top + row) * pitch + left], params)
        self.queue.enque(local)
        self.fetched.append((tile, height))
        return True

    def split(
        self, l0: LocalTensor, block: int, start: int, outer: int, k_start: int, k: int
    ) -> None:
        """Move one base block from L1 into L0."""
        strip = self.strips[block]
        key = strip, k_start // self.tile_k
        if key not in self.held:
            self.held[key] = *self.fetched.popleft(), self.queue.deque(self.plan.dtype)
        tile, height, l1 = self.held[key]
        self._load(l0, l1, tile, (height, start - tile.start, outer, k_start - tile.k_start, k))
        if k_start + k == tile.k_start + tile.k and self.last_use[strip] == block:
            self.spent = self.held.pop(key)[-1]

    def release(self) -> None:
        """Free the tile that the latest step has used for the last time."""
        if self.spent is not None:
            self.queue.free_tensor(self.spent)
            self.spent = None

    def _load(self, l0: LocalTensor, l1: LocalTensor, tile: Tile, part: tuple[int, ...]) -> None:
        height, start, outer, k_start, k = part  # the tile's rows, and a block within it
        c0 = BLOCK_BYTES // l0.dtype.size_bytes
        is_a, k_down = self.queue.position == TPosition.A1, tile.matrix.k_down
        along_k, along_outer, fractal = -(-k // c0), -(-outer // SIDE), SIDE * c0
        if k_down and c0 == 32:  # int8 turns only in squares of two fractals
            squares = -(-outer // c0)
            corner = l1[start * height + k_start * c0]
            if is_a:
                turn = LoadData2dTransposeParams(0, along_k, 1, 0, along_k - 1)
                moves = [(2 * i * along_k, i * height * c0) for i in range(squares)]
            else:
                turn = LoadData2dTransposeParams(0, squares, height // c0, 1, 0)
                moves = [(2 * i * squares, i * c0 * c0) for i in range(along_k)]
            for to, source in moves:
                load_data_with_transpose(l0[to * fractal], corner[source], turn)
        elif k_down or is_a:
            block = LoadData3DParamsV2(l1_w=height, en_transpose=k_down)
            block.channel_size = round_up(tile.outer if k_down else tile.k, c0)
            block.m_start_pt, block.m_extension = (k_start, k) if k_down else (start, outer)
            block.k_start_pt, block.k_extension = (start, outer) if k_down else (k_start, k)
            load_data(l0, l1, block)
        else:  # the Nz of a transposed B is the Zn of B, so its fractals move as they are
            corner = l1[k_start * height + start * c0]
            whole = along_outer * SIDE == height and along_k * along_outer < 256
            row = LoadData2DParams(0, along_outer * (along_k if whole else 1), 1)
            for i in range(1 if whole else along_k):
                load_data(l0[i * along_outer * fractal], corner[i * height * c0], row)


# The queues of all Matmuls on a core, by position. They take turns in L0, as on the chip.
_Queues: Any = partial(defaultdict, list)


class Engine:
    def __init__(self, core: Core, pipe: TPipe, plan: Plan) -> None:
        self.core, self.pipe, self.plan = core, pipe, plan
        self.c_type = MMAD_TYPES[plan.dtype]
        self.queues = {at: self._queue(at, *sizes) for at, sizes in plan.buffers().items()}
        self.c: LocalTensor | None = None  # the block in L0C, until it is stored
        self.last: tuple[Block, int] | None = None  # the latest block, and its address in L0C

    def _queue(self, at: TPosition, count: int, size_bytes: int) -> TQue:
        earlier = self.core.state[_Queues][at] if MEMORY_AT[at] != "L1" else []
        for queue in earlier:
            if len(queue.regions) == count and queue.regions[0].buffer.size_bytes >= size_bytes:
                return queue
        queue = TQue(at, count)
        queue.name, queue.pools, queue.forgets = f"Matmul {at.name}", None, False
        self.pipe.init_buffer(queue, count, size_bytes)
        earlier.append(queue)
        return queue

    def compute(self, blocks: Sequence[Block]) -> Iterator[Block]:
        """Leave each block in L0C in turn."""
        plan, dtype = self.plan, self.plan.dtype
        a2, b2 = self.queues[TPosition.A2], self.queues[TPosition.B2]
        a = Stream(self, plan.a, TPosition.A1, [(each.a, each.row) for each in blocks])
        b = Stream(self, plan.b, TPosition.B1, [(each.b, each.column) for each in blocks])
        step_ops = round(self.core.device.matmul_step_cycles)
        self._fetch_bias(blocks[:1])
        while a.fetch() | b.fetch():
            pass
        for index, block in enumerate(blocks):
            c, bias = self._start(block), self._split_bias(block)
            self._fetch_bias(blocks[index + 1 : index + 2])
            # With m = 1 the cube would read A as a plain vector. int8 B arrives in whole squares.
            m = max(block.m, 2)
            n = round_up(block.n, plan.grain) if block.b.k_down else block.n
            for k_start in range(0, block.a.k, plan.base_k):
                self.core.scalar_ops += step_ops
                k = min(plan.base_k, block.a.k - k_start)
                a_block = a2.alloc_tensor(dtype)
                a.split(a_block, index, block.row, block.m, k_start, k)
                a2.enque(a_block)
                b_block = b2.alloc_tensor(dtype)
                b.split(b_block, index, block.column, block.n, k_start, k)
                b2.enque(b_block)
                a.release()  # only now, which is what the chip's times with one buffer show
                b.release()
                params = PaddedMmadParams(m, n, k, useful_results=block.m * block.n)
                params.cmatrix_init_val = not k_start and not block.adds and bias is None
                params.k_direction_align = block.a.k_down
                mmad(c, a2.deque(dtype), b2.deque(dtype), bias, params)
                if needs_barrier(m, n):
                    pipe_barrier(PipeID.PIPE_M)
                a2.free_tensor(a_block)
                b2.free_tensor(b_block)
                if bias is not None:
                    self.queues[TPosition.C2].free_tensor(bias)
                    bias = None
                while a.fetch() | b.fetch():
                    pass
            yield block

    def store(self, target: Target) -> None:
        """Copy the latest block out."""
        assert self.last is not None
        block, queue = self.last[0], self.queues[TPosition.CO1]
        queue.enque(self.c or self._reclaim())
        c, self.c = queue.deque(self.c_type), None
        mode, scale, scales = CONVERSIONS[self.c_type, target.tensor.dtype], target.scale, None
        if isinstance(scale, GlobalTensor):
            scales = scale[block.column] if mode in BY_COLUMN else None
            mode, scale = BY_COLUMN.get(mode, mode), 0
        shape = round_up(block.n, target.grain), block.m, round_up(block.m, SIDE), target.pitch
        params = PaddedFixpipeParams(*shape, mode, scale, useful_n=block.n)
        params.is_channel_split = target.config == FixpipeConfig.cfg_nz and target.grain < SIDE
        if target.atomic:
            ATOMIC_MODES[target.atomic](target.tensor.dtype)
        fixpipe(target.tensor, c, params, target.config, scales)
        if target.atomic:
            atomics.set_atomic_none()
        queue.free_tensor(c)

    def drop(self) -> None:
        """Give up a block that nobody has asked for."""
        if self.c is not None:
            self.queues[TPosition.CO1].free_tensor(self.c)
            self.c = None

    def _start(self, block: Block) -> LocalTensor:
        if block.adds:
            self.c = self.c or self._reclaim()
        else:
            self.drop()
            self.c = self.queues[TPosition.CO1].alloc_tensor(self.c_type)
        self.last = block, self.c.address
        return self.c

    def _reclaim(self) -> LocalTensor:
        """The buffer of the latest block again, which has been stored but is still there."""
        queue = self.queues[TPosition.CO1]
        c = queue.alloc_tensor(self.c_type)
        if self.last is not None and c.address != self.last[1]:
            queue.free_tensor(c)
            c = queue.alloc_tensor(self.c_type)
        return c

    def _fetch_bias(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            if block.bias is not None:
                if TPosition.C1 not in self.queues:
                    size_bytes = self.plan.bias_bytes
                    self.queues |= {at: self._queue(at, 1, size_bytes) for at in _BIAS_PATH}
                local = self.queues[TPosition.C1].alloc_tensor(block.bias.dtype)
                params = Nd2NzParams(1, 1, block.n, 0, block.n, 1, 1, 0)
                data_copy(local, block.bias[block.column], params)
                self.queues[TPosition.C1].enque(local)

    def _split_bias(self, block: Block) -> LocalTensor | None:
        if block.bias is None:
            return None
        c1, c2 = (self.queues[at] for at in _BIAS_PATH)
        local, table = c1.deque(block.bias.dtype), c2.alloc_tensor(self.c_type)
        data_copy(table, local, round_up(block.n, SIDE))
        c1.free_tensor(local)
        c2.enque(table)
        return c2.deque(self.c_type)
