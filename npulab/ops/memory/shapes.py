"""The note of its shape that a tensor may carry. Only high-level functions read it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum

from npulab.ops.dtypes import DataType
from npulab.ops.scalars import Int, Number, Scalar, integer, number


class DataFormat(IntEnum):
    ND, NZ, NCHW, NC1HWC0, NHWC = range(5)


class ShapeInfo:
    """A shape as it lies in memory, and the same without its padding."""

    def __init__(
        self,
        shape: Sequence[Int] = (),
        original_shape: Sequence[Int] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        self.padded = [integer(length, "a shape") for length in shape]
        self.original = [integer(length, "a shape") for length in original_shape or shape]
        self.data_format = data_format

    def shape(self, dim: Int) -> int:
        return self.padded[dim]

    def original_shape(self, dim: Int) -> int:
        return self.original[dim]


def get_shape_size(shape_info: ShapeInfo) -> int:
    return math.prod(shape_info.padded) if shape_info.padded else 0


def array(dtype: DataType, values: int | Sequence[Number], fill_value: Number = 0) -> list[Scalar]:
    """A list of run-time numbers: those given, or so many of `fill_value`."""
    items = [fill_value] * values if isinstance(values, int) else values
    return [number(item, dtype) for item in items]
