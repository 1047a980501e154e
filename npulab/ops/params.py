"""The parameter structs of copies and vector instructions, and the check on their fields."""

from __future__ import annotations

from dataclasses import dataclass

from npulab.ops.dtypes import DataType
from npulab.ops.scalars import Int, Number


@dataclass
class DataCopyParams:
    """Bursts for `data_copy`, all in 32 B blocks. A stride is the gap between two bursts."""

    block_count: Int = 1
    block_len: Int = 0
    src_stride: Int = 0
    dst_stride: Int = 0


@dataclass
class DataCopyExtParams:
    """Bursts for `data_copy_pad`: length in bytes, and gaps in bytes in GM but blocks in UB."""

    block_count: Int = 1
    block_len: Int = 0
    src_stride: Int = 0
    dst_stride: Int = 0
    rsv: Int = 0


@dataclass
class DataCopyPadParams:
    """Elements to add before and after each burst that `data_copy_pad` loads. The value is bits."""

    is_pad: bool = False
    left_padding: Int = 0
    right_padding: Int = 0
    padding_value: Number = 0


@dataclass
class DataCopyPadExtParams:
    """As DataCopyPadParams, for use with DataCopyExtParams. The value is a number."""

    dtype: DataType
    is_pad: bool = False
    left_padding: Int = 0
    right_padding: Int = 0
    padding_value: Number = 0


# Vector strides run from start to start, in 32 B blocks. The defaults are contiguous.


@dataclass
class UnaryRepeatParams:
    dst_blk_stride: Int = 1
    src_blk_stride: Int = 1
    dst_rep_stride: Int = 8
    src_rep_stride: Int = 8


@dataclass
class BinaryRepeatParams:
    dst_blk_stride: Int = 1
    src0_blk_stride: Int = 1
    src1_blk_stride: Int = 1
    dst_rep_stride: Int = 8
    src0_rep_stride: Int = 8
    src1_rep_stride: Int = 8


@dataclass
class BrcbRepeatParams:
    dst_blk_stride: Int = 1
    dst_rep_stride: Int = 8


@dataclass
class CopyRepeatParams:
    """Block strides, then repeat strides, for `copy`."""

    dst_stride: Int = 0
    src_stride: Int = 0
    dst_repeat_size: Int = 0
    src_repeat_size: Int = 0
