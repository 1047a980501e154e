"""Run-time numbers: they have a fixed width, divide as in C, and cost the scalar unit time."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from npulab.ops.dtypes import BY_NAME, DataType, as_dtype, float32, int32, int64
from npulab.runtime.core import active, current_core
from npulab.runtime.sites import own_place

LOOP_OPS = 2  # each turn of a loop: step the variable, compare and branch
_LIMITS = {
    dtype: (int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))
    for dtype in BY_NAME.values()
    if dtype.is_int()
}
_NUMPY = (np.generic, np.ndarray)
_FLOAT32 = struct.Struct("f")


def _plain(value: Any) -> Any:
    if isinstance(value, Scalar):
        return value.value
    return value.item() if isinstance(value, _NUMPY) and not value.ndim else value


def _arithmetic(
    on_ints: Callable[[int, int], int], on_floats: Callable[[float, float], float] | None
) -> tuple[Any, Any]:
    """An operator and its reflection. As in pyasc, the first run-time operand sets the type."""

    def build(reflected: bool) -> Callable[[Scalar, Any], Scalar]:
        def method(self: Scalar, other: Any) -> Scalar:
            if type(other) is Scalar:
                other = other.value
            elif type(other) not in (int, float):
                other = _plain(other)
                if not isinstance(other, int | float):
                    return NotImplemented
            if core := active.core:
                core.scalar_ops += 1
            limits = _LIMITS.get(self.dtype)
            if limits and type(other) is float:
                other = _float_among_ints(other, divides=on_ints is _divide)
            left, right = (other, self.value) if reflected else (self.value, other)
            if limits is None:
                if on_floats is None:
                    return NotImplemented
                return number(on_floats(left, right), self.dtype)
            value = on_ints(left, right)
            if not limits[0] <= value <= limits[1]:
                value = _wrap(value, self.dtype)
            return Scalar(value, self.dtype)

        return method

    return build(False), build(True)


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: Scalar, other: Any) -> bool:
        if core := active.core:
            core.scalar_ops += 1
        return compare(self.value, other.value if type(other) is Scalar else other)

    return method


def _float_among_ints(value: float, divides: bool) -> int:
    if divides or not value.is_integer():
        current_core().report(
            "parameter",
            f"the float {value!r} meets a run-time integer, and pyasc would cut it to an integer "
            "first. Convert the integer instead: n.cast(asc.float32).",
        )
    return number(value, int64).value


def _wrap(value: int, dtype: DataType) -> int:
    low, high = _LIMITS[dtype]
    wrapped = (value - low) % (high - low + 1) + low
    if core := active.core:
        core.note = (
            f" At {own_place(core.site())}, {value:,} did not fit {dtype} and became {wrapped:,}: "
            "widen the first operand with .cast(asc.int64) before the arithmetic."
        )
    return wrapped


def _divide(left: int, right: int) -> int:
    if right == 0:
        current_core().refuse("an integer is divided by zero. Guard the division.")
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _divide_floats(left: float, right: float) -> float:
    return left / right if right else float(np.float64(left) / right)


def _marking_cuts(divide: Callable[[Scalar, Any], Scalar]) -> Any:
    def method(self: Scalar, other: Any) -> Scalar:
        quotient = divide(self, other)
        if type(quotient) is Scalar and not quotient.value and self.value and _plain(other):
            quotient.was_cut = self.dtype.is_int()
        return quotient

    return method


def _floor_divide_floats(left: float, right: float) -> float:
    if core := active.core:
        core.report(
            "portability",
            "// on a run-time float does not round down: pyasc compiles it as /. Write /, and "
            "for a whole number add .cast(asc.int32), which rounds toward zero.",
        )
    return _divide_floats(left, right)


class Scalar:
    """A number that is known only when the kernel runs."""

    __slots__ = ("dtype", "value", "was_cut")  # the last is set only on a quotient that became 0
    was_cut: bool
    __array_ufunc__ = None  # so that NumPy scalars defer to the reflected operators

    def __init__(self, value: Any, dtype: DataType) -> None:
        self.value = value
        self.dtype = dtype

    __add__, __radd__ = _arithmetic(operator.add, operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, operator.mul)
    __truediv__, __rtruediv__ = map(_marking_cuts, _arithmetic(_divide, _divide_floats))
    __floordiv__, __rfloordiv__ = _arithmetic(_divide, _floor_divide_floats)
    __mod__, __rmod__ = _arithmetic(lambda a, b: a - b * _divide(a, b), None)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift, None)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift, None)
    __and__, __rand__ = _arithmetic(operator.and_, None)
    __or__, __ror__ = _arithmetic(operator.or_, None)
    __xor__, __rxor__ = _arithmetic(operator.xor, None)
    ceildiv = _arithmetic(
        lambda a, b: _divide(a, b) if (a < 0) != (b < 0) or not b else -(-a // b), None
    )[0]
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Scalar:
        return self * -1

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return -self if self < 0 else self

    def __pow__(self, _: object) -> NoReturn:
        raise TypeError("run-time numbers have no ** in a kernel: multiply, or shift with <<")

    __rpow__ = __pow__

    def cast(self, dtype: DataType) -> Scalar:
        if dtype is self.dtype:
            return self
        if core := active.core:
            core.scalar_ops += 1
        result = number(self, dtype)
        result.was_cut = getattr(self, "was_cut", False)
        return result

    def __index__(self) -> int:
        if type(self.value) is float:
            raise TypeError(f"expected an integer, not the {self.dtype} {self.value!r}")
        return self.value

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)


class Skipped(Scalar):
    """What a timing-only run did not compute. It can be passed on, but can decide nothing."""

    def __init__(self, dtype: DataType) -> None:
        self.dtype = dtype

    @property
    def value(self) -> NoReturn:
        raise RuntimeError(
            "this line needs a value that the kernel has loaded or computed, and timing_only=True "
            "skips all data, so the time would be wrong. Run this kernel without timing_only"
        )

    def _operate(self, _: Any) -> Skipped:
        current_core().scalar_ops += 1
        return self

    def _reflected(self, other: Any) -> Skipped:
        current_core().scalar_ops += 1
        return Skipped(other.dtype) if isinstance(other, Scalar) else self

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = ceildiv = _operate
    __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = _operate
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _reflected
    __rlshift__ = __rrshift__ = __rand__ = __ror__ = __rxor__ = _reflected

    def __repr__(self) -> str:
        return "?"

    def __format__(self, spec: str) -> str:
        return "?"


Int = int | Scalar  # wherever the language takes an integer, it may be known at run time only
Number = float | Scalar


def fits(value: int, dtype: DataType) -> bool:
    return _LIMITS[dtype][0] <= value <= _LIMITS[dtype][1]


def integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def number(value: Number, dtype: DataType) -> Scalar:
    """A run-time number of the given type, rounded or wrapped to fit it."""
    if type(value) is Skipped:
        return Skipped(as_dtype(dtype))
    value = value if type(value) is int else _plain(value)
    if not isinstance(value, (int, float)):
        raise TypeError(f"expected one number, not a {type(value).__name__}")
    if as_dtype(dtype) in _LIMITS:
        whole = int(value) if math.isfinite(value) else 0
        return Scalar(whole if fits(whole, dtype) else _wrap(whole, dtype), dtype)
    if dtype is float32 and abs(value) < 3e38:  # the common case, without a NumPy scalar
        return Scalar(_FLOAT32.unpack(_FLOAT32.pack(value))[0], dtype)
    with np.errstate(over="ignore"):
        return Scalar(float(np.array(float(value)).astype(dtype.numpy)), dtype)


def ceildiv(x: Int, y: Int) -> Int:
    """x / y, rounded up."""
    integer(x, "ceildiv's x"), integer(y, "ceildiv's y")
    if isinstance(x, Scalar):
        return x.ceildiv(y)
    return Scalar(x, y.dtype).ceildiv(y) if isinstance(y, Scalar) else -(-x // y)


def runtime_range(*bounds: Int) -> Iterator[Scalar]:
    """`range` in a kernel: a real loop, whose variable is a run-time int32, as in pyasc."""
    core = current_core()
    if len(bounds) == 3 and not bounds[2]:
        raise ValueError("this loop's step is 0, so it would never end")
    values = range(*bounds)
    make = Scalar if fits(values.start, int32) and fits(values.stop, int32) else number
    for value in values:
        core.scalar_ops += LOOP_OPS
        yield make(value, int32)
