"""Two forms of DataCopy that only C++ has here. Each is made of the simulator's own copies."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from npulab import ops
from npulab.machine.device import BLOCK_BYTES
from npulab.ops.cube.unit_flags import clear_unit_flags
from npulab.runtime import current_core


@dataclass
class SliceInfo:
    """One axis, the innermost first. There a burst counts 32 B blocks; `stride` is a gap."""

    start_index: int = 0
    end_index: int = 31
    stride: int = 0
    burst_len: int = 32
    shape_value: int = 0


_Axes = list[SliceInfo]


def _bursts(tensor: Any, axes: _Axes) -> list[int]:
    """Where each burst starts, in elements."""
    noted, starts, pitch = tensor.get_shape_info().padded, [], 1
    for number, axis in enumerate(axes):
        length = axis.burst_len * (1 if number else BLOCK_BYTES // tensor.dtype.size_bytes)
        extent = axis.shape_value or (noted[number] if number < len(noted) else 0)
        is_inside = 0 <= axis.start_index <= axis.end_index <= extent
        if length < 1 or (number and length > 1) or not is_inside:
            current_core().fail("parameter", f"data_copy cannot take the slice {axis}.")
        steps = range(axis.start_index, min(axis.end_index + 1, extent), length + axis.stride)
        starts.append([step * pitch for step in steps])
        pitch *= extent
    return [sum(parts) for parts in itertools.product(*reversed(starts))]


def copy_slices(dst: Any, src: Any, dst_axes: _Axes, src_axes: _Axes) -> None:
    if not 8 <= dst.dtype.bits <= 32:
        current_core().refuse(f"data_copy takes no slices of {dst.dtype}.")
    targets, sources = _bursts(dst, dst_axes), _bursts(src, src_axes)
    if len(targets) != len(sources) or dst_axes[0].burst_len != src_axes[0].burst_len:
        current_core().fail("parameter", "data_copy needs the same bursts in both slices.")
    for target, source in zip(targets, sources, strict=True):
        ops.data_copy(dst[target], src[source], ops.DataCopyParams(1, src_axes[0].burst_len))


@dataclass
class DataCopyCO12DstParams:
    n_size: int = 0
    m_size: int = 0
    dst_stride: int = 0
    src_stride: int = 0
    quant_pre: ops.QuantModes = ops.QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False
    unit_flag: int = 0


class _FixpipeRegisters:
    deq_scalar = 0
    matrices: tuple[int, int, int] = (1, 0, 0)


def set_fixpipe_pre_quant_flag(config: int) -> None:
    current_core().state[_FixpipeRegisters].deq_scalar = config


def set_fixpipe_nz2nd_flag(count: int, src_stride: int, dst_stride: int) -> None:
    current_core().state[_FixpipeRegisters].matrices = (count, src_stride, dst_stride)


def set_fix_pipe_config(tensor: ops.LocalTensor, is_unit_flag: bool = False) -> None:
    """With a tensor in L0C it can take all unit flags down."""
    if tensor.where != "L0C":
        current_core().fail("parameter", "npulab does not model the Fixpipe's own buffer.")
    if is_unit_flag:
        clear_unit_flags(current_core())


def copy_from_l0c(dst: Any, src: ops.LocalTensor, how: DataCopyCO12DstParams) -> None:
    """A Fixpipe that takes part of its parameters from registers."""
    registers: _FixpipeRegisters = current_core().state[_FixpipeRegisters]
    shape = (how.n_size, how.m_size, how.src_stride, how.dst_stride)
    scaling = (how.quant_pre, registers.deq_scalar)
    params = ops.FixpipeParamsV220(*shape, *scaling, *registers.matrices)
    params.relu_en, params.unit_flag = bool(how.relu_pre), how.unit_flag
    params.is_channel_split = how.channel_split
    layout = ops.CO2Layout.ROW_MAJOR if how.nz2nd_en else ops.CO2Layout.NZ
    ops.fixpipe(dst, src, params, ops.FixpipeConfig(layout))
