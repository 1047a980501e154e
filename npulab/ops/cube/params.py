"""The parameter structs of the cube core's instructions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import ClassVar

from npulab.ops.scalars import Int, Number


class QuantModes(IntEnum):
    """How fixpipe converts what it stores."""

    NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 = range(9)


class CO2Layout(IntEnum):
    NZ, ROW_MAJOR, COLUMN_MAJOR = range(3)


@dataclass
class Nd2NzParams:
    """Cut `nd_num` row-major matrices in GM into columns 32 B wide, and stack those in L1."""

    nd_num: Int
    n_value: Int  # rows
    d_value: Int  # columns
    src_nd_matrix_stride: Int  # in elements
    src_d_value: Int  # from row to row in GM, in elements
    dst_nz_c0_stride: Int  # from column to column in L1, in 32 B
    dst_nz_n_stride: Int  # from row to row in L1, in 32 B
    dst_nz_matrix_stride: Int  # in elements


@dataclass
class LoadData2DParams:
    """Move `repeat_times` fractals. The source has a stride, but the destination a gap."""

    start_index: Int = 0
    repeat_times: Int = 1
    src_stride: Int = 0
    sid: Int = 0
    dst_gap: Int = 0
    if_transpose: bool = False
    addr_mode: Int = 0


@dataclass
class LoadData2dTransposeParams:
    """Transpose `repeat_times` squares. The source counts squares, the destination fractals."""

    start_index: Int = 0
    repeat_times: Int = 1
    src_stride: Int = 0
    dst_gap: Int = 0  # between the first fractals of two squares
    dst_frac_gap: Int = 0  # between the two fractals of one square
    addr_mode: Int = 0


@dataclass
class LoadData3DParamsV2:
    """Move a block of the Nz matrix that has `l1_h * l1_w` rows and `channel_size` columns."""

    pad_list: Sequence[Int] = (0, 0, 0, 0)
    l1_h: Int = 1
    l1_w: Int = 1
    channel_size: Int = 1
    k_extension: Int = 1  # the block's columns
    m_extension: Int = 1  # the block's rows
    k_start_pt: Int = 0
    m_start_pt: Int = 0
    stride_w: Int = 1  # these six, the padding and the last three are for a convolution
    stride_h: Int = 1
    filter_w: Int = 1
    filter_h: Int = 1
    dilation_filter_w: Int = 1
    dilation_filter_h: Int = 1
    en_transpose: bool = False  # for L0A; a block on its way to L0B is always transposed
    pad_value: Number = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


@dataclass
class InitConstValueParams:
    """Fill `repeat_times` runs of `block_num` blocks: 32 B each in L1, 512 B in L0A and L0B."""

    repeat_times: Int = 0
    block_num: Int = 0
    dst_gap: Int = 0
    init_value: Number = 0


@dataclass
class MmadParams:
    """An m × k matrix times a k × n one. With `cmatrix_init_val` false, C is added to."""

    m: Int = 0
    n: Int = 0
    k: Int = 0
    unit_flag: Int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    _: KW_ONLY
    is_bias: bool = False  # the older way to say that C is added to
    k_direction_align: bool = False  # float32 A has K padded to 16; Ascend C has it, pyasc not


@dataclass(kw_only=True)
class PaddedMmadParams(MmadParams):
    """Matmul's own: its m and n include padding, which a profile must not count as work."""

    useful_results: int


@dataclass
class FixpipeParamsV220:
    """Store `m_size` rows and `n_size` columns of L0C."""

    n_size: Int
    m_size: Int
    src_stride: Int  # the rows that mmad wrote: its m, rounded up to 16
    dst_stride: Int  # row-major: from row to row in elements; Nz: from column to column in 32 B
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: Int = 0  # for DEQF16: the bits of a float32 scale
    nd_num: Int = 1
    src_nd_stride: Int = 0  # in 1,024 B
    dst_nd_stride: Int = 0  # in elements
    relu_en: bool = False
    unit_flag: Int = 0
    is_channel_split: bool = False  # float32 in Nz gets columns of 8


@dataclass(kw_only=True)
class PaddedFixpipeParams(FixpipeParamsV220):
    """Matmul's own: the columns past `useful_n` are padding, which may hold anything."""

    useful_n: int


@dataclass(frozen=True)
class FixpipeConfig:
    """The layout that fixpipe gives its result in GM."""

    layout: CO2Layout
    cfg_nz: ClassVar[FixpipeConfig]
    cfg_row_major: ClassVar[FixpipeConfig]

    def __call__(self) -> FixpipeConfig:
        """pyasc writes both `cfg_nz` and `cfg_nz()`."""
        return self


FixpipeConfig.cfg_nz = FixpipeConfig(CO2Layout.NZ)
FixpipeConfig.cfg_row_major = FixpipeConfig(CO2Layout.ROW_MAJOR)
