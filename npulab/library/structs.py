"""Tiling data: a struct that the host fills and the kernel reads."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from npulab.ops.dtypes import DataType, as_dtype
from npulab.ops.scalars import Scalar, fits, number
from npulab.runtime.core import active


@dataclass
class Field:
    dtype: DataType
    default: Any = None
    name: str | None = None  # its name in C++, of no use here
    enum: str | None = None

    def convert(self, value: Any, label: str) -> Any:
        if active.core is not None:
            return number(value, self.dtype)
        if as_dtype(self.dtype).is_float() and isinstance(value, Real):
            return number(float(value), self.dtype).value
        if not isinstance(value, Integral) or not fits(int(value), self.dtype):
            raise ValueError(f"{label} is {self.dtype}, and cannot hold {value!r}")
        return int(value)


@dataclass
class StructField:
    struct_cls: type[Struct]
    default: Any = None
    name: str | None = None

    def convert(self, value: Any, label: str) -> Struct:
        if not isinstance(value, self.struct_cls):
            raise TypeError(f"{label} is a {self.struct_cls.__name__}, not {type(value).__name__}")
        return value.create_local()


class Struct:
    """Subclass it, with a `Field` for each member. In a kernel the members are run-time numbers."""

    struct_fields: ClassVar[dict[str, Field | StructField]] = {}

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {k: v for k, v in vars(cls).items() if isinstance(v, Field | StructField)}
        cls.struct_fields = cls.struct_fields | own

    def __init__(self, **values: Any) -> None:
        for name, field in self.struct_fields.items():
            if name in values:
                continue
            if field.default is None and isinstance(field, Field):
                raise TypeError(f"{type(self).__name__} needs a value for its field {name!r}")
            default = field.default
            values[name] = field.struct_cls() if default is None else default  # type: ignore[union-attr]
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.struct_fields:
            known = ", ".join(self.struct_fields)
            raise AttributeError(f"{type(self).__name__} has no field {name!r}; it has {known}")
        if isinstance(value, Scalar):
            value = value.value
        label = f"{type(self).__name__}.{name}"
        vars(self)[name] = self.struct_fields[name].convert(value, label)

    def create_local(self) -> Self:
        """A copy. In a kernel it is the core's own, and loading each field takes time."""
        local = copy.copy(self)
        for name in self.struct_fields:
            setattr(local, name, vars(self)[name])
        if active.core is not None:
            active.core.scalar_ops += len(self.struct_fields)
        return local

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={vars(self)[name]!r}" for name in self.struct_fields)
        return f"{type(self).__name__}({fields})"
