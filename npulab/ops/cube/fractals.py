"""The way to the cube: from GM into L1, and from L1 into L0A and L0B.

A fractal is 16 rows of 32 B. Every instruction here is a copy between two strided views of
bytes, so a wrong stride scrambles the matrix just as it does on the chip.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import lcm
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.layout import Layout
from npulab.machine.memory import NEVER_WRITTEN, Bytes, rows
from npulab.machine.trace import MTE1, MTE2, TRANSFER, WORK, Span
from npulab.ops.cube.params import (
    LoadData2DParams,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    Nd2NzParams,
)
from npulab.ops.decoding import decoded
from npulab.ops.dtypes import DataType, int16, uint16
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, check_operands
from npulab.runtime.core import Core, current_core

SIDE = 16  # the rows of a fractal
FRACTAL_BYTES = SIDE * BLOCK_BYTES
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4)}
_BLOCK = np.dtype((np.void, BLOCK_BYTES))
_POSITIONS = {"L1": "A1, B1 or C1", "L0A": "A2", "L0B": "B2", "L0C": "CO1", "BT": "C2"}
_CONVOLUTION = (
    *("stride_w", "stride_h", "filter_w", "filter_h", "dilation_filter_w", "dilation_filter_h"),
    *("filter_size_w", "filter_size_h", "f_matrix_ctrl"),
)
_PLAIN = {name: getattr(LoadData3DParamsV2, name) for name in _CONVOLUTION}.items()
# Copies the source's data or taint to the target's. The third argument is what padding holds.
Rearrange = Callable[[Bytes, Bytes, int], None]
Axis = tuple[int, int, int]  # the matrix's size, and a block's start and size


def require(op: str, name: str, tensor: Any, *memories: str) -> str:
    """The memory that an operand lies in, which has to be one of these."""
    if type(tensor) is not LocalTensor:
        current_core().expect(op, name, tensor, LocalTensor, GlobalTensor)
    memory = tensor.where
    if memory not in memories:
        wanted = " or ".join(f"{m} (TPosition.{_POSITIONS.get(m, m)})" for m in memories)
        current_core().refuse(
            f"{op} needs {name} in {wanted}, but it is in {memory}. Operands go from GM to L1 to "
            "L0A and L0B, and results from L0C to GM."
        )
    return memory


def fractal_view(
    plane: Bytes, address: int, dtype: np.dtype[Any], memory: str, outer: int, inner: int
) -> NDArray[Any]:
    """L0A's Zz or L0B's Zn as [outer, 16, inner, C0]: `outer` fractals of M or N, `inner` of K."""
    across, along = (inner, 1) if memory == "L0A" else (1, outer)
    shape = (outer, SIDE, inner, BLOCK_BYTES // dtype.itemsize)
    strides = (across * FRACTAL_BYTES, BLOCK_BYTES, along * FRACTAL_BYTES, dtype.itemsize)
    return np.ndarray(shape, dtype, plane, address, strides)


def _grid_span(tensors: Any, op: str, length: int, *steps: tuple[int, int]) -> Span:
    """In the one tensor, a run of `length` bytes, repeated by each (count, pitch)."""
    [tensor], apart = tensors, []
    if steps[1:] and lcm(*(pitch for _, pitch in steps)) < min(n * pitch for n, pitch in steps):
        problem = f"{op} writes some bytes of {tensor.where} twice, in no fixed order."
        current_core().report("overlap", f"{problem} Check the destination's strides and gaps.")
    for count, pitch in sorted(steps, key=itemgetter(1)):
        if count > 1 and pitch > length:
            apart.append((count, pitch))
        else:
            length += (count - 1) * pitch
    grain = BLOCK_BYTES if tensor.where == "L1" else FRACTAL_BYTES
    span = tensor.span(op, length + sum((n - 1) * pitch for n, pitch in apart), grain)
    if len(apart) == 1:
        return Span(span.space, span.start, span.stop, length, apart[0][1])
    if apart:
        return Span(span.space, span.start, span.stop, layout=_grid(length, *apart))
    return span


@lru_cache(maxsize=64)
def _grid(length: int, *steps: tuple[int, int]) -> Layout:
    blocks: NDArray[np.intp] = np.arange(length // BLOCK_BYTES)
    for count, pitch in steps:
        blocks = np.add.outer(np.arange(count) * (pitch // BLOCK_BYTES), blocks).reshape(1, -1)
    return Layout(blocks, np.ones(blocks.shape, np.bool_), BLOCK_BYTES)


def nd_to_nz(core: Core, dst: Any, src: Any, params: Nd2NzParams) -> None:
    op = "data_copy"
    require("data_copy with Nd2NzParams", "dst", dst, "L1")
    require("data_copy with Nd2NzParams", "src", src, "GM")
    size = src.dtype.size_bytes
    height = within(core, op, params, "n_value", 0, 16384)
    length = core.field(op, "d_value", params.d_value, 16) * size
    pitch = core.field(op, "src_d_value", params.src_d_value, 16, "Copy row by row.") * size
    columns = -(-length // BLOCK_BYTES)
    across = within(core, op, params, "dst_nz_c0_stride", columns > 1, 16384) * BLOCK_BYTES
    down = within(core, op, params, "dst_nz_n_stride", height > 1, 16384) * BLOCK_BYTES
    if size not in _BITS or (height > 1 and not pitch):
        core.refuse(f"{op} with Nd2NzParams needs src_d_value above 0, and at most 32-bit types.")
    if not height or not length:
        return
    for matrix in range(core.field(op, "nd_num", params.nd_num, 12)):
        if matrix:
            src = src[core.field(op, "src_nd_matrix_stride", params.src_nd_matrix_stride, 16)]
            dst = dst[core.field(op, "dst_nz_matrix_stride", params.dst_nz_matrix_stride, 16)]
        written = decoded(
            core, _grid_span, (dst,), op, BLOCK_BYTES, (height, down), (columns, across)
        )
        read = src.span(op, height, length, pitch)
        core.record(TRANSFER, MTE2, op, 0, (read,), (written,), src.detail(False))
        if not core.compute:
            continue
        memory = dst.region.memory
        values, outside = src.load(height, length, pitch)
        planes = [(memory.data, values)]
        if outside is not None or not memory.is_written(written.start, written.stop):
            planes.append((memory.taint, np.zeros_like(values) if outside is None else outside))
        for plane, source in planes:
            target = np.ndarray((height, columns), _BLOCK, plane, dst.address, (down, across))
            target[...] = _padded(source, height, columns * BLOCK_BYTES, 0).view(_BLOCK)


def within(core: Core, op: str, params: Any, name: str, least: int, most: int) -> int:
    """A 16-bit field that takes only a part of its range."""
    whole = core.field(op, name, getattr(params, name), 16)
    if not least <= whole <= most:
        core.report("parameter", f"{op} has {name} = {whole:,}, outside {least:d} to {most:,}.")
    return whole


def _padded(matrix: NDArray[Any], height: int, width: int, fill_byte: int) -> NDArray[Any]:
    if matrix.shape == (height, width):
        return matrix
    whole = np.full((height, width * matrix.itemsize), fill_byte, np.uint8).view(matrix.dtype)
    whole[: matrix.shape[0], : matrix.shape[1]] = matrix
    return whole


def from_l1(op: str, read: Span, written: Span, rearrange: Rearrange, pads: bool = False) -> None:
    """Record a move on MTE1, and make it: for the data, and for the taint if there is any."""
    core, kind = current_core(), written.space.kind
    device = core.device
    rate = device.l0a_bytes_per_cycle if kind == "L0A" else device.l0b_bytes_per_cycle
    record = core.record(WORK, MTE1, op, written.size_bytes / rate, (read,), (written,))
    if core.compute:
        source, target = core.memory("L1"), core.memory(kind)
        rearrange(target.data, source.data, device.garbage_byte)
        dirty = core.note_taint(record, (read,))
        if pads or dirty or not target.is_written(written.start, written.stop):
            rearrange(target.taint, source.taint, NEVER_WRITTEN)


def _check_path(core: Core, op: str, dst: LocalTensor, src: LocalTensor, any_16_bits: bool) -> None:
    if op == "load_data" and isinstance(src, GlobalTensor):
        core.refuse(
            f"the chip can {op} straight from GM, but npulab does not model that path. Bring the "
            "matrix into L1 with data_copy first."
        )
    require(op, "src", src, "L1")
    require(op, "dst", dst, "L0A", "L0B")
    check_operands(core, op, dst, src)
    if src.dtype.size_bytes not in _BITS or (src.dtype in (int16, uint16) and not any_16_bits):
        core.refuse(f"this form of {op} takes no {src.dtype}: reinterpret_cast it to a float type.")


def load_data(
    dst: LocalTensor, src: LocalTensor, params: LoadData2DParams | LoadData3DParamsV2
) -> None:
    """Move fractals from L1 into L0A or L0B: a row of them, or with 3D parameters a block."""
    core, op = current_core(), "load_data"
    _check_path(core, op, dst, src, type(params) is not LoadData3DParamsV2)
    if type(params) is LoadData3DParamsV2:
        _load_block(core, dst, src, params)
        return
    core.expect(op, "params", params, LoadData2DParams, LoadData3DParamsV2)
    assert isinstance(params, LoadData2DParams)
    if params.addr_mode:
        core.refuse(f"{op} has addr_mode = {params.addr_mode}, which only a load into L1 takes.")
    if params.if_transpose and src.dtype.size_bytes != 2:
        core.refuse(
            f"{op} transposes only 16-bit types, whose fractals are square. For {src.dtype} use "
            "load_data_with_transpose."
        )
    _load_row(op, dst, src, params, 0)


def load_data_with_transpose(
    dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams
) -> None:
    """Transpose squares on their way to L0. Two fractals of an 8- or 32-bit type make a square."""
    core, op = current_core(), "load_data_with_transpose"
    _check_path(core, op, dst, src, False)
    core.expect(op, "params", params, LoadData2dTransposeParams)
    gap = core.field(op, "dst_frac_gap", params.dst_frac_gap, 16)
    _load_row(op, dst, src, params, gap)


def _load_row(op: str, dst: LocalTensor, src: LocalTensor, params: Any, fractal_gap: int) -> None:
    core, size = current_core(), src.dtype.size_bytes
    transpose = op == "load_data_with_transpose" or params.if_transpose
    parts = 2 if transpose and size != 2 else 1
    unit = parts * FRACTAL_BYTES
    repeats = core.field(op, "repeat_times", params.repeat_times, 8)
    src_pitch = core.field(op, "src_stride", params.src_stride, 16) * unit
    dst_pitch = (core.field(op, "dst_gap", params.dst_gap, 16) + 1) * FRACTAL_BYTES
    part_pitch = (fractal_gap + 1) * FRACTAL_BYTES
    first = core.field(op, "start_index", params.start_index, 16) * unit
    if not repeats:
        core.note = f" Earlier, {op} moved nothing, as its repeat_times was 0."
        return
    lowest = first - (repeats - 1) * src_pitch if params.addr_mode else first
    read = _grid_span([src[lowest // size]], op, unit, (repeats, src_pitch))
    written = _grid_span([dst], op, FRACTAL_BYTES, (repeats, dst_pitch), (parts, part_pitch))

    def rearrange(target: Bytes, source: Bytes, _: int) -> None:
        units = rows(source, read.start, repeats, unit, src_pitch)[:: -1 if params.addr_mode else 1]
        if transpose:
            # Two 8-bit fractals lie one above the other, and two 32-bit ones side by side.
            halves = units.view(_BITS[size]).reshape(repeats, parts, SIDE, -1)
            if size == 4:
                units = halves.reshape(repeats, 2, 2, 8, 8).transpose(0, 2, 1, 4, 3)
            else:
                units = halves.reshape(repeats, parts * SIDE, -1).transpose(0, 2, 1)
            units = np.ascontiguousarray(units).view(np.uint8)
        shape = (repeats, parts, FRACTAL_BYTES)
        strides = (dst_pitch, part_pitch, 1)
        np.ndarray(shape, np.uint8, target, dst.address, strides)[...] = units.reshape(shape)

    from_l1(op, read, written, rearrange)


def _load_block(core: Core, dst: LocalTensor, src: LocalTensor, p: LoadData3DParamsV2) -> None:
    op, size = "load_data", src.dtype.size_bytes
    transpose = dst.where == "L0B" or p.en_transpose
    unusual = [] if vars(p).items() >= _PLAIN else [n for n, v in _PLAIN if getattr(p, n) != v]
    for name in unusual + ["pad_list"] * any(p.pad_list):
        core.refuse(f"npulab models {op} for plain matrices, and not its {name}.")
    if transpose and size == 1:
        core.refuse(f"{op} cannot transpose {src.dtype}: use load_data_with_transpose.")
    all_rows = core.field(op, "l1_h", p.l1_h, 15) * core.field(op, "l1_w", p.l1_w, 15)
    all_columns = core.field(op, "channel_size", p.channel_size, 16)
    top = core.field(op, "m_start_pt", p.m_start_pt, 15)
    left = core.field(op, "k_start_pt", p.k_start_pt, 16)
    height = core.field(op, "m_extension", p.m_extension, 16)
    width = core.field(op, "k_extension", p.k_extension, 16)
    if not (all_rows and all_columns and height and width):
        return
    block = (all_rows, top, height), (all_columns, left, width), bool(transpose)
    from_l1(op, *decoded(core, _block_move, (dst, src), *block))


def _check_block(dtype: DataType, down: Axis, across: Axis) -> None:
    core, c0 = current_core(), BLOCK_BYTES // dtype.size_bytes
    (all_rows, top, height), (all_columns, left, width) = down, across
    if left % c0:
        core.fail("misaligned", f"load_data has k_start_pt = {left}, not a multiple of {c0}.")
    if top + height > round_up(all_rows, SIDE) or left + width > round_up(all_columns, c0):
        core.fail(
            "out-of-bounds",
            f"load_data asks for {height} × {width} elements from row {top}, column {left} of a "
            f"matrix of {all_rows} × {all_columns} (l1_h * l1_w by channel_size).",
        )
    if all_columns % c0 not in (0, 4, 8, 16):
        core.report(
            "parameter",
            f"load_data has channel_size = {all_columns}, which the chip does not take for "
            f"{dtype}. Round it up to a multiple of {c0}.",
        )
    rows_grain = 1 if dtype.size_bytes == 4 else SIDE
    for name, (whole, start, size), grain in (("m", down, rows_grain), ("k", across, c0)):
        if size % grain and round_up(start + size, grain) < whole:
            core.report(
                "misaligned",
                f"load_data has {name}_extension = {size}. A block that ends before the matrix's "
                f"last fractal needs a multiple of {grain}.",
            )


def _block_move(tensors: Any, *block: Any) -> tuple[Span, Span, Rearrange, bool]:
    (dst, src), op = tensors, "load_data"
    _check_block(src.dtype, *block[:2])
    (all_rows, top, height), (_, left, width), transpose = block
    memory, size = dst.where, src.dtype.size_bytes
    c0 = BLOCK_BYTES // size
    columns, across = -(-width // c0), all_rows * BLOCK_BYTES
    outer, k = (width, height) if transpose else (height, width)
    # The chip pads a transposed A to 16 along K, even in float32.
    k = round_up(k, SIDE if transpose and memory == "L0A" else c0)
    outer, height = round_up(outer, SIDE), min(height, all_rows - top)
    corner = src[left * all_rows + top * c0]
    read = _grid_span([corner], op, height * BLOCK_BYTES, (columns, across))
    written = dst.span(op, outer * k * size, FRACTAL_BYTES)

    pads, bits = outer * k != height * columns * c0, _BITS[size]

    def rearrange(target: Bytes, source: Bytes, fill_byte: int) -> None:
        view = fractal_view(target, written.start, bits, memory, outer // SIDE, k // c0)
        if not pads and not (transpose and size == 4):  # whole fractals, so one strided copy
            down, along = (FRACTAL_BYTES, BLOCK_BYTES), (across, size)
            strides = along + down if transpose else down + along
            view[...] = np.ndarray(view.shape, bits, source, read.start, strides)
            return
        blocks = np.ndarray((height, columns), _BLOCK, source, read.start, (BLOCK_BYTES, across))
        matrix = blocks.copy().view(bits)
        matrix = _padded(matrix.T if transpose else matrix, outer, k, fill_byte)
        view[...] = matrix.reshape(view.shape)

    return read, written, rearrange, pads
