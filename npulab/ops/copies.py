"""Copies between GM and the core, and within UB."""

from __future__ import annotations

from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES, REPEAT_BYTES
from npulab.machine.memory import NEVER_WRITTEN, rows
from npulab.machine.races import shared_bytes
from npulab.machine.trace import MTE2, MTE3, NO_DETAIL, TRANSFER, WORK, Span, V
from npulab.ops.cube import fills, fractals
from npulab.ops.cube.params import Nd2NzParams
from npulab.ops.dtypes import DataType, float64, int4
from npulab.ops.memory.atomics import Atomics
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import GlobalTensor, Tensor, check_operands
from npulab.ops.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
)
from npulab.ops.registers import Registers
from npulab.ops.scalars import Number, Scalar, number
from npulab.runtime.core import Core, current_core

_PATHS = {("GM", "UB"), ("GM", "L1"), ("UB", "GM"), ("L1", "GM"), ("UB", "UB")}


def set_pad_value(padding_value: Number, pos: object = None) -> None:
    """The filler for `data_copy_pad` when its `is_pad` is false."""
    number(padding_value, float64)  # refuses what is no number, here and not at the copy
    current_core().state[Registers].pad_value = padding_value


def data_copy(
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
) -> None:
    """Copy `count` elements, which must fill whole 32 B blocks, or a DataCopyParams' bursts."""
    core, op = current_core(), "data_copy"
    check_operands(core, op, dst, src)
    how = count.value if type(count) is Scalar else count
    if repeat_params is not None or intri_params is not None:
        how, *more = (each for each in (count, repeat_params, intri_params) if each is not None)
        if more:
            core.refuse(f"{op} takes a count or one struct of parameters, and no form takes both.")
    elif type(how) is int and how < 2**32 and core.compute and _copy_tile(core, dst, src, how):
        return
    if type(how) is Nd2NzParams:
        if dst.dtype is int4:
            core.refuse(f"npulab does not model {op} of int4 with Nd2NzParams. Copy it as int8.")
        fractals.nd_to_nz(core, dst, src, how)
    elif dst.where == "BT":
        how = how if type(how) is DataCopyParams else _whole_blocks(core, src.dtype, how)
        fills.to_bias_table(core, dst, src, how)
    elif type(how) is DataCopyParams:
        wide = "For a longer gap use data_copy_pad with DataCopyExtParams."
        bursts, blocks = core.fields(op, how, block_count=12, block_len=16)
        gaps = core.fields(op, how, wide, src_stride=16, dst_stride=16)
        src_pitch, dst_pitch = ((blocks + gap) * BLOCK_BYTES for gap in gaps)
        _move(core, op, dst, src, bursts, blocks * BLOCK_BYTES, dst_pitch, src_pitch)
    elif type(how) is DataCopyExtParams:
        core.refuse("DataCopyExtParams is for data_copy_pad; data_copy takes a count.")
    else:
        length = _whole_blocks(core, src.dtype, how)
        _move(core, op, dst, src, 1, length, length, length)


def _copy_tile(core: Core, dst: Any, src: Any, count: int) -> bool:
    """Most copies need few steps: whole blocks between UB and the inside of an array, in no
    special mode. False for any other, which `_move` has to look at."""
    tile, gm = (dst, src) if (loads := dst.where == "UB") else (src, dst)
    if tile.where != "UB" or gm.where != "GM" or gm.bypass:
        return False
    op, array, memory, start = "data_copy", gm.argument, tile.region.memory, gm.address
    length = count * tile.dtype.bits // 8
    if length % BLOCK_BYTES or not array.start <= start < start + length <= array.stop:
        return False
    if not loads and (core.state[Atomics].combine or not array.writable):
        return False
    near, far = tile.span(op, length), Span(array.memory.space, start, start + length)
    if loads:
        core.record(TRANSFER, MTE2, op, 0, (far,), (near,), NO_DETAIL, 1)
        memory.data[near.start : near.stop] = array.memory.data[start : far.stop]
        memory.mark_written(near.start, near.stop)
    else:
        core.record(TRANSFER, MTE3, op, 0, (near,), (far,), NO_DETAIL, 1)
        if not memory.is_written(near.start, near.stop):
            tile.require_written(f"{op} to {array.name} stores", tile.rows(1, length, 0)[1], 0)
        array.memory.store(start, length, memory.data[None, near.start : near.stop])
    return True


def _whole_blocks(core: Core, dtype: DataType, count: Any) -> int:
    """The bytes that a data_copy of `count` elements moves."""
    size = dtype.size_bytes
    length = core.field("data_copy", "count", count, 32) * dtype.bits // 8
    if lost := length % BLOCK_BYTES:
        core.report(
            "misaligned",
            f"data_copy of {length // size:,} {dtype} elements is {length:,} B, not a "
            "whole number of 32 B blocks. The chip rounds down and drops the last "
            f"{lost // size}. Copy a multiple of {BLOCK_BYTES // size}, or use data_copy_pad.",
        )
    return length - lost


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | DataCopyPadParams | None = None,
) -> None:
    """Copy bursts of any length in bytes between GM and UB, where each takes whole blocks."""
    core, op, params = current_core(), "data_copy_pad", data_copy_params
    check_operands(core, op, dst, src)
    core.expect(op, "data_copy_params", params, DataCopyExtParams, DataCopyParams)
    if {dst.where, src.where} != {"GM", "UB"}:
        core.refuse(f"{op} goes between GM and UB, not from {src.where} to {dst.where}.")
    length_bits, gap_bits = (21, 32) if isinstance(params, DataCopyExtParams) else (16, 16)
    wide = "DataCopyExtParams has wider fields." if gap_bits == 16 else ""
    bursts = core.field(op, "block_count", params.block_count, 12)
    length = core.field(op, "block_len", params.block_len, length_bits, wide)
    src_gap, dst_gap = core.fields(op, params, wide, src_stride=gap_bits, dst_stride=gap_bits)
    if length % src.dtype.size_bytes:
        core.fail(
            "misaligned",
            f"{op} has block_len = {length}, which is no whole number of {src.dtype} elements. It "
            f"counts bytes: multiply the count by {src.dtype.size_bytes}.",
        )
    if isinstance(dst, GlobalTensor):
        if pad_params is not None:
            core.refuse(f"{op} pads only loads, so a store takes no pad_params.")
        src_pitch = round_up(length, BLOCK_BYTES) + src_gap * BLOCK_BYTES
        _move(core, op, dst, src, bursts, length, length + dst_gap, src_pitch)
        return
    assert isinstance(src, GlobalTensor)
    core.expect(op, "pad_params", pad_params, DataCopyPadExtParams, DataCopyPadParams)
    assert pad_params is not None
    if isinstance(pad_params, DataCopyPadExtParams) and pad_params.dtype is not dst.dtype:
        core.refuse(
            f"DataCopyPadExtParams takes the tensor's type first, here asc.{dst.dtype}, but got "
            f"{pad_params.dtype!r}. Then come is_pad, the two paddings and the value."
        )
    left, right = (_padding(core, dst.dtype, pad_params, side) for side in ("left", "right"))
    core.given(op, params, pad_params)
    if pad_params.is_pad:  # it stays in the register, as if from set_pad_value
        core.state[Registers].pad_value = _pad_value(core, dst.dtype, pad_params)
    if not bursts or not length:
        return
    width = round_up(left + length + right, BLOCK_BYTES)
    src_pitch, dst_pitch = length + src_gap, width + dst_gap * BLOCK_BYTES
    read = src.span(op, bursts, length, src_pitch)
    written = dst.bursts(op, bursts, width, dst_pitch)
    core.record(TRANSFER, MTE2, op, 0, (read,), (written,), src.detail(False))
    if not core.compute:
        return
    values, outside = src.load(bursts, length, src_pitch)
    data, taint = dst.rows(bursts, width, dst_pitch)
    filler = core.state[Registers].pad_value
    taint[...] = 0
    if not left and not right:  # the chip repeats the burst's first element, whatever is_pad says
        first = values[:, : dst.dtype.size_bytes].copy()
        data.view(dst.dtype.numpy)[...] = first.view(dst.dtype.numpy)
    elif filler is not None:
        data.view(dst.dtype.numpy)[...] = number(filler, dst.dtype).value
    else:
        data[...], taint[...] = core.device.garbage_byte, NEVER_WRITTEN
    data[:, left : left + length] = values
    taint[:, left : left + length] = 0 if outside is None else outside


def _padding(core: Core, dtype: DataType, params: Any, side: str) -> int:
    name = f"{side}_padding"
    size_bytes = core.field("data_copy_pad", name, getattr(params, name), 8) * dtype.size_bytes
    if size_bytes > BLOCK_BYTES:
        core.refuse(
            f"data_copy_pad has {size_bytes} B of {name}, but at most 32 B are allowed. It counts "
            "elements. Fill a longer stretch with duplicate."
        )
    return size_bytes


def _pad_value(core: Core, dtype: DataType, params: Any) -> Number:
    value = params.padding_value
    if dtype.size_bytes == 8 and value:
        core.refuse("data_copy_pad can pad 64-bit types only with 0.")
    if type(params) is DataCopyPadParams and dtype.is_float() and value:
        mend = "There it is the element's bits. For a number, use DataCopyPadExtParams."
        if not isinstance(getattr(value, "value", value), int):
            core.refuse(f"DataCopyPadParams has {value!r} for its padding_value. {mend}")
        return float(np.array([int(value) % 2**64], np.uint64).view(dtype.numpy)[0])
    return value


def _move(
    core: Core,
    op: str,
    dst: Any,
    src: Any,
    bursts: int,
    length: int,
    dst_pitch: int,
    src_pitch: int,
) -> None:
    """Check, record and move equal bursts: a load, a store, or a copy within UB."""
    if not bursts or not length:
        return
    source, target = path = src.where, dst.where
    if path not in _PATHS:
        if path == ("UB", "L1"):
            core.refuse(
                f"the chip can {op} from UB to L1, by way of GM, but npulab does not model that "
                "path. Store to GM, and let the cube core load from there after a cross-core flag."
            )
        mend = "L0A and L0B take load_data, and L0C leaves by fixpipe."
        mend = "Go through UB." if path == ("GM", "GM") else mend
        core.refuse(f"{op} has no path from {source} to {target}. {mend}")
    if source == "GM":
        written = dst.bursts(op, bursts, length, dst_pitch)
        read = src.span(op, bursts, length, src_pitch)
        core.record(TRANSFER, MTE2, op, 0, (read,), (written,), src.detail(False), skip=1)
        if core.compute:
            memory = dst.region.memory
            values, outside = src.load(bursts, length, src_pitch)
            rows(memory.data, dst.address, bursts, length, dst_pitch)[...] = values
            if outside is not None or not memory.is_written(written.start, written.stop):
                dst.rows(bursts, length, dst_pitch)[1][...] = 0 if outside is None else outside
    elif target == "GM":
        read = src.bursts(op, bursts, length, src_pitch)
        written = dst.span(op, bursts, length, dst_pitch, True)
        core.record(TRANSFER, MTE3, op, 0, (read,), (written,), dst.detail(True), skip=1)
        if core.compute:
            memory, array = src.region.memory, dst.argument
            if not memory.is_written(read.start, read.stop):
                taint = array.kept(dst.address, dst_pitch, src.rows(bursts, length, src_pitch)[1])
                src.require_written(f"{op} to {array.name} stores", taint, src_pitch)
            dst.store(rows(memory.data, src.address, bursts, length, src_pitch), dst_pitch)
    else:
        read = src.bursts(op, bursts, length, src_pitch)
        written = dst.bursts(op, bursts, length, dst_pitch)
        in_place = (read.start, src_pitch) == (written.start, dst_pitch)
        if not in_place and shared_bytes(read, written).size:
            message = f"{op} writes over part of its own source. Copy to another buffer."
            core.report("overlap", message)
        record = core.record(WORK, V, op, bursts * -(-length // REPEAT_BYTES), (read,), (written,))
        if core.compute:
            core.note_taint(record, record.reads)
            data, taint = dst.rows(bursts, length, dst_pitch)
            data[...], taint[...] = src.rows(bursts, length, src_pitch)
