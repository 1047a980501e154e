"""Values that a product starts from: a row in the bias table, or a constant in L1 or L0."""

from __future__ import annotations

from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.memory import Bytes, rows
from npulab.machine.trace import MTE1, MTE2, WORK
from npulab.ops.cube.fractals import FRACTAL_BYTES, from_l1, require
from npulab.ops.cube.params import InitConstValueParams
from npulab.ops.dtypes import float16, float32, int32
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.params import DataCopyParams
from npulab.ops.scalars import number
from npulab.runtime.core import Core, current_core

BIAS_GRAIN_BYTES = 64


def to_bias_table(core: Core, dst: Any, src: Any, how: DataCopyParams | int) -> None:
    """The one copy that can convert, from float16, and whose bursts count 64 B. An int is bytes."""
    op, size = "data_copy", src.dtype.size_bytes
    require(f"{op} into the bias table", "src", src, "L1")
    if (src.dtype, dst.dtype) not in ((float16, float32), (float32, float32), (int32, int32)):
        core.refuse(
            f"{op} cannot put {src.dtype} in the bias table as {dst.dtype}. The table holds int32, "
            "or float32 that comes from float32 or float16."
        )
    if isinstance(how, int):
        bursts, length, src_gap, dst_gap = 1, how, 0, 0
    else:
        bursts = core.field(op, "block_count", how.block_count, 12)
        length = core.field(op, "block_len", how.block_len, 16) * BIAS_GRAIN_BYTES
        src_gap = core.field(op, "src_stride", how.src_stride, 16) * BLOCK_BYTES
        dst_gap = core.field(op, "dst_stride", how.dst_stride, 16) * BIAS_GRAIN_BYTES
    if not bursts or not length:
        return
    wide = length * 4 // size
    read = src.bursts(op, bursts, length, length + src_gap)
    written = dst.bursts(op, bursts, wide, wide + dst_gap, BIAS_GRAIN_BYTES)

    def rearrange(target: Bytes, source: Bytes, _: int) -> None:
        values = rows(source, src.address, bursts, length, length + src_gap)
        if size == 2:  # taint, being all ones, is a NaN and stays one
            values = values.view(np.float16).astype(np.float32).view(np.uint8)
        rows(target, dst.address, bursts, wide, wide + dst_gap)[...] = values

    from_l1(op, read, written, rearrange)


def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fill part of L1 (on MTE2), or of L0A or L0B (on MTE1), with one value."""
    core, op, params = current_core(), "init_const_value", init_const_value_params
    core.given(op, dst)
    in_l1 = require(op, "dst", dst, "L1", "L0A", "L0B") == "L1"
    core.expect(op, "its parameters", params, InitConstValueParams)
    if dst.dtype.size_bytes not in (2, 4):
        core.refuse(f"{op} takes 16- and 32-bit types: reinterpret_cast the tensor.")
    pipe, unit = (MTE2, BLOCK_BYTES) if in_l1 else (MTE1, FRACTAL_BYTES)
    repeats = core.field(op, "repeat_times", params.repeat_times, 15)
    length = core.field(op, "block_num", params.block_num, 15) * unit
    pitch = length + core.field(op, "dst_gap", params.dst_gap, 15) * unit
    if repeats and length:
        written = dst.bursts(op, repeats, length, pitch, unit)
        cycles = repeats * length / core.device.l0a_bytes_per_cycle
        core.record(WORK, pipe, op, cycles, (), (written,))
        if core.compute:
            data, taint = dst.rows(repeats, length, pitch)
            data.view(dst.dtype.numpy)[...] = number(params.init_value, dst.dtype).value
            taint[...] = 0
