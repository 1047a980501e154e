"""One call from C++: its arguments as the simulator's values, and the function that it means."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from npulab import library, ops
from npulab.ascendc import language
from npulab.ascendc.diagnostics import not_modelled
from npulab.ascendc.header import DTYPE_NUMBERS
from npulab.ops.dtypes import BY_NAME

_DTYPE_NAMES = dict(DTYPE_NUMBERS.values())


class Refused(ValueError):
    """A call that cannot be passed on. The message is a whole sentence."""


class Ref(NamedTuple):
    """A host helper's argument, and where it lies in the child."""

    value: Any
    address: int
    dtype: str


def dtype_of(name: str) -> ops.DataType:
    if name not in BY_NAME:
        raise Refused(f"npulab does not model tensors of {name}.")
    return BY_NAME[name]


class Decoder:
    """The values of one core, or of the host. C++ numbers objects in the order it makes them."""

    def __init__(self, address: Callable[[int, ops.DataType], Any]) -> None:
        self.objects: list[Any] = [None]
        self._address = address
        self._by_tag: dict[str, Callable[..., Any]] = {
            "object": self.objects.__getitem__,
            "local": self._local,
            "global": self._global,
            "type": dtype_of,
            "enum": _enum,
            "struct": lambda name, *rest: _struct(language.TYPES[name], *self.each(rest)),
            "list": lambda *items: self.each(items),
            "pointer": lambda at: address(at, ops.uint8) if at else None,
            "ref": lambda *fields: Ref(*self.each(fields)),
        }

    def each(self, values: Sequence[Any]) -> list[Any]:
        by_tag = self._by_tag
        return [by_tag[v[0]](*v[1:]) if type(v) is list else v for v in values]

    def _local(self, number: int, offset_bytes: int, dtype_name: str) -> ops.LocalTensor:
        tensor = self.objects[number]
        if tensor is None:
            raise Refused(
                "a LocalTensor is used before it has a buffer. Take one from AllocTensor, DeQue, "
                "a TBuf's Get or a LocalMemAllocator."
            )
        if not offset_bytes and tensor.dtype.name == dtype_name:
            return tensor
        return tensor.reinterpret_cast(ops.uint8)[offset_bytes].reinterpret_cast(
            dtype_of(dtype_name)
        )

    def _global(self, pointer: list[Any], dtype_name: str, bypass: int) -> ops.GlobalTensor:
        tensor = ops.GlobalTensor()
        tensor.set_global_buffer(self._address(pointer[1], dtype_of(dtype_name)))
        if bypass:
            tensor.set_l2_cache_hint(ops.CacheMode.CACHE_MODE_DISABLE, ops.CacheRwMode(bypass))
        return tensor


@cache
def _enum(name: str, value: int) -> Any:
    if name == "DataType":
        return dtype_of(_DTYPE_NAMES[value])
    if value not in list(language.ENUMS[name]):
        raise Refused(f"npulab does not model {name} {value}.")
    return language.ENUMS[name](value)


def _struct(kind: type, dtype: ops.DataType | None, *values: Any) -> Any:
    fields = {"dtype": dtype} if "dtype" in language.field_names(kind) else {}
    for member, value in zip(language.layout_of(kind).members, values, strict=False):
        if member.python:
            fields[member.python] = value
        elif value and not member.ignored:
            raise Refused(not_modelled(f"{kind.__name__}::{member.names[0]}"))
    return kind(**fields)


def _from_braces(function: Callable[..., Any], parameter: str, values: list[Any]) -> Any:
    """The struct that a braced list stands for, or else the list: a mask or a shape."""
    hints = [str(function.__annotations__.get(parameter, ""))]
    if hints[0] in ("Any", "") or function.__name__ == "mmad":
        hints.append(language.BRACED.get(function.__name__, ""))
    kinds = [language.TYPES.get(word) for word in re.findall(r"\w+", " ".join(hints))]
    structs = [(language.layout_of(k).given, k) for k in kinds if k and language.is_struct(k)]
    roomy = [(size, k) for size, k in structs if size >= len(values)]
    if not roomy:
        return values
    # Without its type, a padding struct is the one that needs none.
    kind = min(roomy, key=lambda each: (each[0], language.layout_of(each[1]).typed))[1]
    return _struct(kind, None, *values)


@cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The names of those that can be given in order, and of those that only a keyword reaches."""
    listed = inspect.signature(function).parameters.values()
    return (
        [each.name for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD],
        [each.name for each in listed if each.kind is each.KEYWORD_ONLY],
    )


def prepare(name: str, templates: list[Any], args: list[Any]) -> Callable[..., Any]:
    """What to call at a line of C++, given its template arguments and one call's arguments."""
    function = language.find(name, type(args[0]) if name.startswith(".") else None)
    if function is None:
        raise Refused(not_modelled(name.lstrip(".")))
    form, (in_order, by_keyword) = language.form_of(name), _parameters(function)
    names = form.templates
    if names is None:
        templates = [each for each in templates if not isinstance(each, ops.DataType)]
        names = ["is_set_mask"] if "is_set_mask" in in_order + by_keyword else by_keyword
    keywords = {key: value for key, value in zip(names, templates, strict=False) if key != "_"}
    order = form.parameters or [each for each in in_order if each not in keywords]
    braced = [n for n, value in enumerate(args[: len(order)]) if type(value) is list]
    if isinstance(function, type) or not (keywords or braced or form.parameters):
        return function
    # Up to the first parameter that is out of its place, the arguments can stay in order.
    same = next(
        (n for n, pair in enumerate(zip(order, in_order, strict=False)) if len(set(pair)) > 1), None
    )

    def call(*args: Any) -> Any:
        values = list(args)
        for n in braced:
            values[n] = _from_braces(function, order[n], values[n])
        if same is None:
            return function(*values, **keywords)
        if len(values) > len(order):
            raise TypeError("too many positional arguments")
        named = dict(zip(order[same:], values[same:], strict=False))
        return function(*values[:same], **named, **keywords)

    return call


def packed(value: Any) -> bytes:
    """A Struct as C lays it out."""

    def layout(struct: library.Struct) -> tuple[np.dtype[Any], tuple[Any, ...]]:
        kinds, values = [], []
        for name, field in struct.struct_fields.items():
            member = getattr(struct, name)
            nested = isinstance(field, library.StructField)
            kind, member = layout(member) if nested else (field.dtype.numpy, member)  # type: ignore[union-attr]
            kinds.append((name, kind))
            values.append(member)
        return np.dtype(kinds, align=True), tuple(values)

    kind, values = layout(value)
    record = np.zeros((), kind)
    record[()] = values
    return record.tobytes()
