"""Element types."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any

import numpy as np


class DataType:
    """An element type such as `asc.float16`. There is one object for each, so compare with ==."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.bits = int(name.lstrip("bfloatuin"))
        self.size_bytes = -(-self.bits // 8)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # only kernels that use bfloat16 need more than NumPy

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name if self.bits > 4 else "uint8")

    def sizeof(self) -> int:
        return self.size_bytes

    def is_float(self) -> bool:
        return "float" in self.name

    def is_int(self) -> bool:
        return "int" in self.name

    def is_unsigned(self) -> bool:
        return self.name.startswith("u")

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def __repr__(self) -> str:
        return self.name


int8, int16, int32, int64 = (DataType(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DataType(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (DataType(f"float{bits}") for bits in (16, 32, 64))
bfloat16 = DataType("bfloat16")  # the chip has it; pyasc does not
int4 = DataType("int4")  # of C++ alone. Its elements here are bytes, of two values each
half, float_, double, int_ = float16, float32, float64, int32

_INTEGERS = (int4, int8, int16, int32, int64, uint8, uint16, uint32, uint64)
BY_NAME = {dtype.name: dtype for dtype in (*_INTEGERS, float16, bfloat16, float32, float64)}


@cache  # NumPy works a dtype's name out anew each time
def of_numpy(dtype: np.dtype[Any]) -> DataType:
    return BY_NAME[dtype.name]


def as_dtype(dtype: object) -> DataType:
    if not isinstance(dtype, DataType):
        raise TypeError(f"expected a kernel type such as asc.float16 or x.dtype, not {dtype!r}")
    return dtype
