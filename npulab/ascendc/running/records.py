"""Structs as bytes, and the check that Python and C++ mean the same fields by them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from npulab import library
from npulab.ascendc.language import names
from npulab.library.vendor_names import fold


class Field(NamedTuple):
    """A number in a struct, or in a struct or an array that it holds."""

    name: str
    offset: int
    dtype: str

    def __str__(self) -> str:
        return f"{names.c_type(self.dtype)} {self.name}"


def record_of(value: Any) -> Any:
    """A Struct or a NumPy record as an array that is laid out as in C. Else None."""
    if isinstance(value, library.Struct):
        members = {name: getattr(value, name) for name in value.struct_fields}
        parts = {
            name: record_of(members[name])
            if isinstance(field, library.StructField)
            else np.array(members[name], field.dtype.numpy)
            for name, field in value.struct_fields.items()
        }
        record = np.zeros((), np.dtype([(n, part.dtype) for n, part in parts.items()], align=True))
        for name, part in parts.items():
            record[name] = part
        return record
    is_record = isinstance(value, np.ndarray | np.void) and value.dtype.names
    return np.asarray(value, value.dtype.newbyteorder("=")) if is_record else None


def _fields(kind: np.dtype[Any], name: str = "", start: int = 0) -> Iterator[Field]:
    for offset in range(start, start + kind.itemsize, kind.base.itemsize):
        if not kind.base.fields:
            yield Field(name, offset, kind.base.name.replace("bool", "uint8"))
        for inner, (member, at, *_) in (kind.base.fields or {}).items():
            yield from _fields(member, inner, offset + at)


def difference(struct: dict[str, Any], kind: np.dtype[Any]) -> str:
    """The first way in which a record is not this struct of C++.

    Signs may differ. So may names, unless one is that of another field.
    """
    given = {each.offset: each for each in _fields(kind)}
    declared = {offset: Field(name, offset, dtype) for name, offset, dtype, _ in struct["fields"]}
    for offset, wanted in declared.items():
        if (found := given.get(offset)) is None:
            return f"no field at byte {offset}, where {struct['name']} has {wanted}"
        named = [each for each in given.values() if fold(each.name) == fold(wanted.name)]
        if found.dtype.lstrip("u") != wanted.dtype.lstrip("u") or found not in (named or [found]):
            return f"{found}, where {struct['name']} has {wanted}"
    return ""


def meant(structs: Iterable[dict[str, Any]], kind: np.dtype[Any]) -> dict[str, Any] | None:
    """The struct that a record behind a GM_ADDR seems to be: one with most of its names."""
    own = {fold(each.name) for each in _fields(kind)}
    alike = [
        struct
        for struct in structs
        if 2 * len(own & {fold(name) for name, *_ in struct["fields"]}) > len(own)
    ]
    return min(alike, key=lambda each: (bool(difference(each, kind)), each["size"]), default=None)
