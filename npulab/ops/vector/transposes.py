"""Transposes within UB."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from npulab.machine import banks
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.layout import Layout
from npulab.machine.memory import NEVER_WRITTEN
from npulab.machine.trace import NO_DETAIL, Detail, Span, strided_span
from npulab.ops.dtypes import (
    DataType,
    bfloat16,
    float16,
    int8,
    uint8,
    uint64,
)
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.scalars import Int
from npulab.ops.vector.vector_unit import (
    BITS,
    MOVABLE,
    Addresses,
    VectorOp,
    check_types,
)
from npulab.runtime.core import Core, current_core

_TYPES = (*(each for each in MOVABLE if each is not bfloat16), int8, uint8)
_SQUARE = np.arange(256).reshape(16, 16)
_BY_ROWS, _BY_COLUMNS = (
    Layout(s.reshape(1, -1), np.ones((1, 256), np.bool_), 2) for s in (_SQUARE, _SQUARE.T)
)


class TransposeType(IntEnum):
    TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW = range(10, 13)


@dataclass
class TransposeParamsExt:
    n_size: Int = 0
    c_size: Int = 0
    h_size: Int = 0
    w_size: Int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@dataclass
class TransDataTo5HDParams:
    """The halves of a block matter only to 8-bit types. Strides count 32 B blocks."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: Int = 1
    dst_rep_stride: Int = 0
    src_rep_stride: Int = 0


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transpose one 16 × 16 block of 16-bit elements or, with `params`, swap C with H and W."""
    core, op = current_core(), "transpose"
    cycles = core.device.transpose_cycles_per_block
    if shared_tmp_buffer is not None or params is not None:
        core.expect(op, "params", params, TransposeParamsExt)
    if params is None or params.transpose_type == TransposeType.TRANSPOSE_ND2ND_B16:
        unit = VectorOp(op, (dst, src), (float16, *BITS))
        if params and unit.fields(params, h_size=16, w_size=16) != [16, 16]:
            core.refuse(f"{op} of one block needs h_size and w_size of 16, or else does nothing.")
        unit.operands = [(dst, _BY_ROWS), (src, _BY_COLUMNS)]
        unit.move(cycles)
        return
    assert shared_tmp_buffer is not None
    unit = VectorOp(op, (dst, src), _TYPES)
    check_types(op, (shared_tmp_buffer,))
    n, c, h, w = unit.fields(params, n_size=16, c_size=12, h_size=16, w_size=16)
    size, count = dst.dtype.size_bytes, n * c * h * w
    if not count:
        return
    if h * w >> 12 or h * w * size % BLOCK_BYTES:
        core.refuse(f"{op} needs H × W of at most 4,095, in whole blocks of 32 B.")
    read, written = (tensor.span(op, count * size) for tensor in (src, dst))
    to_last = params.transpose_type == TransposeType.TRANSPOSE_NCHW2NHWC
    squares = 0 if c == 1 else c + 2 if to_last else 2 * c + 1  # one channel is a plain copy
    scratch = shared_tmp_buffer.span(f"the scratch of {op}", squares * (1024 if size == 1 else 512))
    # Assumed: two passes of trans_data_to_5hd, into the scratch and out of it.
    cycles = 2 * cycles * count * size / (16 * BLOCK_BYTES) + core.device.vector_startup_cycles
    unit.issue(cycles, (read,), (written, scratch) if squares else (written,))
    unit.refuse_overlap([read, scratch] if squares else [read])
    if core.compute:
        offsets = np.arange(count) * size
        order = offsets.reshape((n, c, h * w) if to_last else (n, h * w, c)).swapaxes(1, 2)
        unit.move_bytes(dst.address + offsets, src.address + order.ravel(), size)
        core.memory("UB").taint[scratch.start : scratch.stop] = NEVER_WRITTEN


def trans_data_to_5hd(
    dst_list: Sequence[LocalTensor | Int] | LocalTensor,
    src_list: Sequence[LocalTensor | Int] | LocalTensor,
    params: TransDataTo5HDParams,
    dtype: DataType | None = None,
) -> None:
    """In each repeat, take 16 blocks as the rows of a matrix, and write its columns to 16 blocks.

    A column of a 32-bit type fills two blocks. Name the blocks by 16 tensors, by 16 addresses, or
    by a uint64 tensor of addresses. With addresses, `dtype` is the elements' type.
    """
    core, op = current_core(), "trans_data_to_5hd"
    core.expect(op, "params", params, TransDataTo5HDParams)
    tables: list[Span] = []
    lists = [_entries(core, op, each, tables) for each in (dst_list, src_list)]
    tensors = [each for each in lists[0] + lists[1] if isinstance(each, LocalTensor)]
    unit = VectorOp(op, tensors, _TYPES)
    size = (tensors[0].dtype if tensors else dtype or float16).size_bytes
    if not (repeats := core.field(op, "repeat_times", params.repeat_times, 8)):
        return
    length = BLOCK_BYTES // 2 if size == 1 else BLOCK_BYTES
    spans: list[list[Span]] = []
    starts: list[Any] = []
    for side, entries in zip(("dst", "src"), lists, strict=True):
        pitch = core.field(op, f"{side}_rep_stride", getattr(params, f"{side}_rep_stride"), 16)
        pitch *= BLOCK_BYTES
        # The chip's quirk: a single repeat starts one stride on.
        high_half = size == 1 and getattr(params, f"{side}_high_half")
        shift = pitch * (repeats == 1) + length * high_half
        spans.append([_blocks(core, op, each, shift, repeats, length, pitch) for each in entries])
        starts.append(np.arange(repeats)[:, None] * pitch + [span.start for span in spans[-1]])
    cycles, detail = _cost(core, starts[0], starts[1], size)
    if unit.issue(cycles, (*spans[1], *tables), tuple(spans[0]), detail):
        to, source = (each[:, :, None] + np.arange(0, length, size) for each in starts)
        unit.move_bytes(to.ravel(), source.swapaxes(1, 2).ravel(), size)


def _entries(core: Core, op: str, given: Any, tables: list[Span]) -> list[Any]:
    if isinstance(given, LocalTensor):
        check_types(op, (given,), (uint64,))
        tables.append(given.span(op, 16 * 8))
        given.require_written(f"{op} takes addresses from", given.rows(1, 128, 128)[1], 0)
        return list(given.elements(16).tolist())
    if not isinstance(given, list | tuple) or len(given) != 16:
        core.refuse(f"{op} needs two lists of exactly 16 tensors or addresses.")
    return list(given)


def _blocks(core: Core, op: str, entry: Any, shift: int, *bursts: int) -> Span:
    """The checked span of one entry of a list, over all repeats."""
    is_tensor = isinstance(entry, LocalTensor)
    start = entry.address if is_tensor else core.field(op, "an address", entry, 64)
    span = strided_span(core.memory("UB").space, start + shift, *bursts)
    if is_tensor:
        entry.span(op, span.stop - start)
    elif start % BLOCK_BYTES:
        core.fail("misaligned", f"{op} has the address {start:,}, which is off the 32 B grain.")
    elif span.stop > core.device.ub_bytes:
        core.fail("out-of-bounds", f"{op} reaches byte {span.stop - 1:,}, which is outside UB.")
    return span


def _cost(core: Core, to: Addresses, source: Addresses, size: int) -> tuple[float, Detail]:
    """Assumed: 8 blocks at a time meet the banks, as a repeat of any other instruction does."""
    written, read = (each.reshape(-1, 8).astype(np.int64) // BLOCK_BYTES for each in (to, source))
    least = core.device.transpose_cycles_per_block / 2
    each = banks.access_cycles([read], written, core.device.read_write_conflict_cycles)
    share = 0.5 if size == 1 else 1  # it moves half blocks
    lost = float(np.maximum(each - least, 0).sum()) * share
    return len(read) * least * share + lost, Detail(conflict_cycles=lost) if lost else NO_DETAIL
