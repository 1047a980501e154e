"""Generating the part of our header that mirrors the simulator: enums, structs and instructions.

Only the instructions that a program names are declared, so builds stay quick as the language grows.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from npulab import library
from npulab.ascendc import language
from npulab.ascendc.language import ENUMS, FUNCTIONS, RENAMED, TYPES

INCLUDE = Path(__file__).with_name("include")
MOST_ARGUMENTS = 12
_UNSCOPED = {"pipe_t", "QuantMode_t"}
_GLOBAL = {*_UNSCOPED, "BatchMode", "CubeFormat", "IterateOrder", "LayoutMode", "ScheduleType"}
_OLDER_NAMES = {"TPosition": "LCM = VECCALC, C2PIPE2GM = 14", "CubeFormat": "ROW_MAJOR = ND"}
# The classes whose plain methods are generated, and the header that declares each.
_CLASSES = {
    **dict.fromkeys(("GlobalTensor", "LocalTensor", "TQueBind", "TPipe"), "tensors.h"),
    "Matmul": "matmul.h",
    "MultiCoreMatmulTiling": "host.h",
}
DTYPE_NUMBERS = {
    "FLOAT": (0, "float32"), "FLOAT16": (1, "float16"), "INT8": (2, "int8"), "INT32": (3, "int32"),
    "UINT8": (4, "uint8"), "INT16": (6, "int16"), "UINT16": (7, "uint16"), "UINT32": (8, "uint32"),
    "INT64": (9, "int64"), "UINT64": (10, "uint64"), "DOUBLE": (11, "float64"),
    "BOOL": (12, "bool"), "BF16": (27, "bfloat16"), "BFLOAT16": (27, "bfloat16"),
    "UNDEFINED": (28, "undefined"), "INT4": (29, "int4"),
}  # fmt: skip
C_TYPES = {"float16": "half", "bfloat16": "bfloat16_t", "float32": "float", "float64": "double"}


def c_type(dtype_name: str) -> str:
    return C_TYPES.get(dtype_name, f"{dtype_name}_t")


def prelude(names: frozenset[str], templated: frozenset[str], host: bool) -> str:
    """The header for a program that has these words, of which `templated` come before a `<`."""
    lines = ['#include "language.h"', _types(), "namespace npulab { using AscendC::TEventID; }"]
    for owner, file in _CLASSES.items():
        methods = [
            _function(f".{name}", method, name in templated)
            for name in sorted(names - _written(file, owner))
            if name[0].isupper() and (method := language.find(f".{name}", TYPES[owner]))
        ]
        lines.append(f"#define NPULAB_METHODS_{owner} " + " ".join(methods).replace("\n", " "))
    lines += ['#include "tensors.h"', '#include "matmul.h"', *['#include "host.h"'] * host]
    if host and not names.isdisjoint(("gert", "OpDef")):
        lines.append('#include "operator.h"')
    lines.append("namespace AscendC {")
    lines += [_struct(kind) for name, kind in TYPES.items() if name in names and _holds(kind)]
    for name in sorted(names & FUNCTIONS - _written("language.h") - _written("matmul.h")):
        lines.append(_function(name, language.find(name), name in templated))
    return "\n".join([*lines, "}", ""])


@cache
def _written(file: str, owner: str = "") -> frozenset[str]:
    """The functions, or the methods of a class, that a header has by hand."""
    text = (INCLUDE / file).read_text("utf-8")
    if owner:
        text = re.split(r"\n(?=template|struct)", text.split(f"NPULAB_METHODS_{owner}")[0])[-1]
    indent = "    " if owner else ""
    found = re.findall(rf"(?m)^{indent}(?! )[^(\n]* ([A-Z]\w+)\(", text)
    return frozenset(found) - {"Ceil"}  # which is also an instruction


def _holds(kind: type) -> bool:
    """Whether it is a struct with tensors in it, which can only come after theirs."""
    fields = getattr(kind, "__annotations__", {}).values()
    return language.is_struct(kind) and any("Tensor" in str(each) for each in fields)


@cache
def _types() -> str:
    dtypes = ", ".join(f"DT_{name} = {number}" for name, (number, _) in DTYPE_NUMBERS.items())
    lines = [f"namespace ge {{ enum DataType {{ {dtypes} }};"]
    lines.append('constexpr const char* enum_name(DataType) { return "DataType"; } }')
    lines.append("namespace AscendC { using ge::DataType")
    lines.append("".join(f", ge::DT_{name}" for name in DTYPE_NUMBERS) + "; }")
    lines += [_enum(name, members) for name, members in ENUMS.items()]
    for name, kind in TYPES.items():
        if language.is_struct(kind) and not _holds(kind):
            lines.append(f"namespace AscendC {{ {_struct(kind)} }}")
            if issubclass(kind, library.Struct):  # tiling data, which host and kernel both name
                lines += [
                    f"{opening} using AscendC::{name}; {'}' * opening.count('{')}"
                    for opening in ("", "namespace optiling {", "namespace AscendC::tiling {")
                ]
    return "\n".join(lines)


def _enum(python_name: str, members: type[IntEnum]) -> str:
    name = RENAMED.get(python_name, python_name)
    values = [f"{each} = {int(value)}" for each, value in members.__members__.items()]
    values += filter(None, [_OLDER_NAMES.get(name)])
    text = (
        f"enum {'' if name in _UNSCOPED else 'class '}{name} {{ {', '.join(values)} }}; "
        f'constexpr const char* enum_name({name}) {{ return "{python_name}"; }}'
    )
    if name in _GLOBAL:
        return f"{text} namespace AscendC {{ using ::{name}; }}"
    return f"namespace AscendC {{ {text} }}"


def _field(struct: Any, name: str | None, typed: bool) -> tuple[str, str]:
    """A field's C++ type and default. Integers are wide, so that the checks see what was meant."""
    if name is None:
        return "int64_t", "0"
    if issubclass(struct, library.Struct):
        field = struct.struct_fields[name]
        kind = getattr(field, "struct_cls", None)
        return kind.__name__ if kind else c_type(field.dtype.name), "{}"
    found = next(each for each in dataclasses.fields(struct) if each.name == name)
    hint, default = str(found.type), found.default
    if "Tensor" in hint:
        return "LocalTensor<T>", "{}"
    if hint in ENUMS:
        hint = RENAMED.get(hint, hint)
        return hint, f"{hint}({int(default) if isinstance(default, int) else 0})"
    if isinstance(default, tuple):
        return f"npulab::Array<{len(default)}>", f"{{{', '.join(map(str, default))}}}"
    kinds = {"bool": "bool", "float": "float", "Number": "T" if typed else "double"}
    known = isinstance(default, int | float)
    return kinds.get(hint, "int64_t"), str(default).lower() if known else "0"


def _struct(struct: type) -> str:
    name, (members, given, typed) = struct.__name__, language.layout_of(struct)
    is_data, typed = issubclass(struct, library.Struct), typed or _holds(struct)
    body, parameters, starts = [], [], []
    for member in members:
        (kind, default), own = _field(struct, member.python, typed), member.names[0]
        others = "".join(f"{kind} {other}; " for other in member.names[1:])
        declared = f"{kind} {own} = {default};"
        if is_data:
            declared = f"TILING_DATA_FIELD_DEF({kind}, {own})"
        body.append(f"union {{ {declared} {others}}};" if others else declared)
        parameters.append(f"{kind} {own} = {default}")
        starts.append(f"{own}({own})")
    # A config stays an aggregate, as programs name its fields in braces.
    if not is_data and not name.endswith("Config"):
        body.append(
            f"constexpr {name}({', '.join(parameters[:given])}) : {', '.join(starts[:given])} {{}}"
        )
        if parameters and parameters[0].startswith("npulab::Array<4>"):
            # pyasc writes the array's elements without their braces.
            rest = "".join(f", {member.names[0]}" for member in members[1:given])
            body.append(
                f"constexpr {name}(int a, int b, int c, int d, {', '.join(parameters[1:given])}) "
                f": {name}({{a, b, c, d}}{rest}) {{}}"
            )
    values = [f'"{name}"', "npulab::type<T>()" if typed else "nullptr"]
    values += [member.names[0] for member in members]
    body.append(f'void send() const {{ npulab::put("struct", {{{", ".join(values)}}}); }}')
    base = f" : npulab::TilingData<{name}>" if is_data else ""
    return f"{'template <class T> ' * typed}struct {name}{base} {{ {' '.join(body)} }};"


def _template_heads() -> Iterator[tuple[str, str]]:
    """Ascend C's templates take some types, some values and perhaps a config, in this order."""
    for lead in ([], ["auto F"]):
        for types in range(len(lead), 4):
            head = lead + [f"class T{n}" for n in range(types)]
            sent = ["F"] * len(lead) + [f"npulab::type<T{n}>()" for n in range(types)]
            yield ", ".join([*head, "auto... V"]), ", ".join([*sent, "V..."])
            for count in range(0 if lead else 6):
                values = [f"V{n}" for n in range(count)]
                config = "const auto& K, npulab::If<std::is_class_v<npulab::Bare<decltype(K)>>> = 0"
                yield (
                    ", ".join([*head, *(f"auto {v}" for v in values), config]),
                    ", ".join([*sent, *values, "K"]),
                )


def _function(name: str, function: Callable[..., Any] | None, templated: bool) -> str:
    """Declarations that take any arguments and pass them on. The simulator does the checking."""
    result = language.form_of(name).result
    hint = str(inspect.signature(function).return_annotation) if function else ""
    is_helper = bool(re.match(r"\.?Get|.*Tiling", name))
    if result is None and (is_helper or hint in ("int", "bool")):
        result = "bool" if hint == "bool" else "int64_t"
    kind, passed = ("Ref", "a{}.arg()") if is_helper else ("Arg", "a{}")
    parameters = [f"npulab::{kind} a{n} = npulab::absent()" for n in range(MOST_ARGUMENTS)]
    values = ["*this"] * name.startswith(".") + [passed.format(n) for n in range(MOST_ARGUMENTS)]
    heads = [("", "")] + list(_template_heads()) * templated
    if result == "T":  # the first argument's type, unless it is given
        heads, parameters[0] = [("class T", "npulab::type<T>()")], "const T* a0"
        values[0] = "npulab::pointer(a0)"
    lines = []
    for head, sent in heads:
        call = f"npulab::ask<{result}>(" if result else "(void)npulab::call(npulab::Tell, "
        lines.append(
            f"{f'template <{head}> ' if head else ''}inline {result or 'void'} "
            f"{name.lstrip('.')}({', '.join(parameters)}){' const' * name.startswith('.')} "
            f'{{ return {call}"{name}", {{{sent}}}, {{{", ".join(values)}}}); }}'
        )
    return "\n".join(lines)
