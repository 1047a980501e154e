"""Turning a launch's Python arguments into what each core sees."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import numpy as np

from npulab.library.structs import Struct
from npulab.ops.dtypes import BY_NAME, float32, int32
from npulab.ops.scalars import fits, number
from npulab.runtime.arrays import check_dtype

T = TypeVar("T")
_NUMBERS = ("int", "float", "<class 'int'>", "<class 'float'>")  # as annotations


class ConstExpr(Generic[T]):
    """Annotate a kernel parameter with this to keep it a plain, compile-time Python value."""

    def __init__(self, value: T) -> None:
        self.value = value


def split(
    values: dict[str, Any], annotations: dict[str, str]
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """What the kernel gets as it is, what has to be placed in GM, and complaints about values.

    Numbers become run-time ones, and a ConstExpr stays a Python value.
    """
    plain, arrays, complaints = {}, {}, []
    for name, value in values.items():
        if type(value) is np.ndarray and not value.ndim and annotations[name] in _NUMBERS:
            value = value.item()
        if isinstance(value, ConstExpr):
            plain[name] = value.value
        elif "ConstExpr" in annotations[name] or isinstance(value, bool | np.bool_ | Struct):
            plain[name] = value.item() if isinstance(value, np.generic) else value
        elif isinstance(value, np.generic):
            check_dtype(name, value.dtype)
            plain[name] = number(value.item(), BY_NAME[value.dtype.name])
        elif isinstance(value, float):
            plain[name] = number(value, float32)
        elif isinstance(value, int):
            plain[name] = number(value, int32)
            if not fits(value, int32):
                complaints.append(
                    f"{name} = {value:,} does not fit an int argument, int32. Pass an np.int64."
                )
        else:
            arrays[name] = value
    return plain, arrays, complaints
