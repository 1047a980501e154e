"""The C++ for the signatures in tables/, and for the simulator's enums and tiling structs.

A declaration only forwards its call, as `twin(keyword,keyword)` and a value for each keyword.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import cache

from npulab import library
from npulab.ascendc.language import names, signatures
from npulab.ascendc.language.signatures import Enum, Function, Parameter, Struct
from npulab.library.vendor_names import UNMODELLED

_UNSCOPED = {"pipe_t", "QuantMode_t"}
_GLOBAL = {*_UNSCOPED, "BatchMode", "CubeFormat", "IterateOrder", "LayoutMode", "ScheduleType"}
_MORE_MEMBERS = {
    "TPosition": ["LCM = VECCALC", "C2PIPE2GM = 14", "MAX = 17"],
    "CubeFormat": ["ROW_MAJOR = ND"],
}
# Ascend C's templates take some types and then some values, or else start with a value.
_ANY_HEADS = ("class...", "auto, class...", *(f"{'class, ' * n}auto, auto..." for n in (1, 2, 3)))


def section(name: str, words: Set[str], passed: Set[str] = frozenset()) -> str:
    """A section's C++, on one line. Of the instructions it has only those among the words.

    Those that are `passed` to a template have to have the vendor's very type.
    """
    rows, is_class = signatures.sections()[name], name[0].isupper()
    parts = [_simulators_types()] if name == "types" else []
    for row in rows:
        if isinstance(row, Enum):
            parts.append(f"enum class {row.name} {{ {', '.join(row.members)} }};")
        elif name == "configs":
            parts.append(_config(row))
        elif isinstance(row, Struct):
            parts.append(_struct(row))
        elif is_class or row.name in words:
            parts.append(_function(_by_reference(row) if row.name in passed else row, is_class))
    if name == "instructions":
        parts += map(_unmodelled, sorted(UNMODELLED & words))
    return " ".join(parts)


def _by_reference(row: Function) -> Function:
    """Elsewhere numbers go by value, which lets the compiler see one that does not fit."""
    is_number = re.compile("i32 count|[TU] scalar").fullmatch
    given = (
        replace(each, type=f"const {each.type}") if is_number(f"{each.type} {each.name}") else each
        for each in row.parameters
    )
    return replace(row, parameters=tuple(given))


def forms_of(name: str) -> list[str]:
    """How a function or a struct's constructor can be called, for a message."""
    forms: list[Iterable[Parameter]] = []
    for row in (row for row in signatures.rows() if row.name == name):
        if isinstance(row, Struct):
            forms += [[], *(_listed(each, _fields(row)) for each in row.constructors)]
        elif isinstance(row, Function) and row.twin != "none":
            forms.append(row.parameters)
    listed = (", ".join(_declared(each).strip() for each in form) for form in forms)
    return [f"{name}({re.sub(r'const |&', '', each)})" for each in listed]


def _plain(kind: str) -> str:
    """A type of the table in C++, without its array, pointer or reference."""
    kind = re.sub(r"\b[LU]<", "LocalTensor<", re.split(r"[\[*&]", kind)[0])
    kind = re.sub(r"\bG<", "GlobalTensor<", kind)
    return re.sub(r"\b(?:i|(u))(8|16|32|64)\b", r"\1int\2_t", kind)


def _declared(each: Parameter) -> str:
    kind = _plain(each.type)
    if each.type.endswith("]"):
        kind = f"const {kind}*"
    elif each.type.endswith("*"):
        kind = f"npulab::Gm<{kind}>*"
    elif each.type.endswith("&") or each.type.startswith("const "):
        kind += "&"
    elif re.search("Tensor|Params|Config|Info|Tiling|Shape|List|Platform", kind):
        kind = f"const {kind}&"
    return f"{kind} {each.name}" + f" = {each.default}" * bool(each.default)


def _head(templates: Iterable[Parameter]) -> str:
    listed = [
        _declared(each)
        if each.name
        else f"class {each.type.partition(':')[0]}" + f" = {each.default}" * bool(each.default)
        for each in templates
    ]
    return f"template <{', '.join(listed)}> " if listed else ""


def _value(each: Parameter, name: str) -> str:
    if count := re.search(r"\[(\w+)]", each.type):
        return f"npulab::items({name}, {count[1]})"
    if each.type.endswith("&"):
        return f"npulab::result({name})"
    return f"npulab::unless_unset({name})" if each.type.startswith("U<") else name


def _forwarded(row: Function | Struct, given: Iterable[Parameter]) -> tuple[str, list[str], str]:
    """The keywords and the values that go to Python, and the checks of what is not modelled."""
    keywords, values, checks = [], [], ""
    for kind, _, keyword in (each.type.partition(":") for each in row.templates):
        if keyword:
            keywords.append(keyword)
            values.append(f"npulab::Type<{kind}>()")
    for each in (*(value for value in row.templates if value.name), *given):
        name = re.split("[|:]", each.name)[0]
        if each.mark == "!" and each.type.endswith("Config"):
            checks += f"{name}.check(); "
        elif each.mark == "!":
            usual = each.default or f"{_plain(each.type)}()"
            checks += f'if ({name} != {usual}) npulab::not_modelled("{name} of {row.name}"); '
        elif not each.mark:
            values.append(_value(each, name))
            if not re.fullmatch(r"[ui]\d+&", each.type):  # a result is no argument in Python
                keywords.append("" if name[0] == "_" else each.name.partition(":")[2] or name)
    return ",".join(keywords), values, checks


@cache
def _function(row: Function, is_method: bool) -> str:
    given = [replace(each, name=each.name or f"_{n}") for n, each in enumerate(row.parameters)]
    keywords, values, checks = _forwarded(row, given)
    twin = f'"{"." * is_method}{row.twin}({keywords})"'
    call = ", ".join([twin, *["*this"] * is_method, *values])
    result = {"": "void", "true": "bool"}.get(row.result) or _plain(row.result)
    if row.twin == "none":
        body = f'npulab::not_modelled("This form of {row.name}");'
    elif row.twin == "nothing":
        body = ""
    elif row.result.startswith(("L<", "G<")):
        body = f"return {result}::made_by({call});"
    elif row.result in ("", "true"):
        has_results = any(each.type.endswith("&") for each in given)
        body = f"npulab::{'ask<int>' if has_results else 'tell'}({call});"
        body += " return true;" * (row.result == "true")
    else:
        body = f"return npulab::ask<{result}>({call});"
    declared = f"{row.name}({', '.join(map(_declared, given))}){' const' * is_method}"
    return f"{_head(row.templates)}inline {result} {declared} {{ {checks}{body} }}"


@cache
def _struct(row: Struct) -> str:
    fields, body = _fields(row), []
    for each in row.fields:
        name, *others = each.name.partition(":")[0].split("|")
        kind, count = _plain(each.type), each.type.partition("[")[2]
        declared = f"{kind} {name}{count and '[' + count} = {each.default or '{}'};"
        body.append(f"union {{ {declared} {kind} {others[0]}; }};" if others else declared)
    if row.constructors:
        body.append(f"constexpr {row.name}() {{}}")
    body += [_constructor(row.name, list(_listed(each, fields))) for each in row.constructors]
    keywords, values, checks = _forwarded(row, row.fields)
    sent = ", ".join([f'"{row.twin}({keywords})"', *values])
    body.append(f"void check() const {{ {checks}}}")
    body.append(f"void send() const {{ npulab::group({sent}); }}")
    return f"{_head(row.templates)}struct {row.name} {{ {' '.join(body)} }};"


def _fields(row: Struct) -> dict[str, Parameter]:
    plain = (Parameter(each.type, name=re.split("[|:]", each.name)[0]) for each in row.fields)
    return {each.name: each for each in plain}


def _listed(constructor: str, fields: dict[str, Parameter]) -> Iterator[Parameter]:
    order = list(fields)
    for word in constructor.split():
        first, _, kind = word.partition(":")
        first, _, last = first.partition("..")
        for name in order[order.index(first) : order.index(last or first) + 1]:
            yield replace(fields[name], type=kind or fields[name].type)


def _constructor(name: str, given: list[Parameter]) -> str:
    starts = []
    for each in given:
        count = re.search(r"\[(\d+)]", each.type)
        items = count and ", ".join(f"{each.name}[{n}]" for n in range(int(count[1])))
        starts.append(f"{each.name}{{{items}}}" if items else f"{each.name}({each.name})")
    return f"constexpr {name}({', '.join(map(_declared, given))}) : {', '.join(starts)} {{}}"


@cache
def _config(row: Function | Struct) -> str:
    """It sets options of a MatmulConfig, and Python sees only the result."""
    options = row.fields if isinstance(row, Struct) else row.parameters
    sets = "".join(f"c.{each.name} = {each.name}; " for each in options)
    if isinstance(row, Function):
        head = f"constexpr MatmulConfig {row.name}({', '.join(map(_declared, options))})"
        return f"{head} {{ MatmulConfig c{row.result}; {sets}return c; }}"
    fields = "".join(f"{_plain(each.type)} {each.name}{{{each.default}}}; " for each in options)
    return (
        f"struct {row.name} {{ {fields}constexpr void into(MatmulConfig& c) const {{ {sets}}} }};"
    )


def _unmodelled(name: str) -> str:
    """It takes anything, so that a program runs for as long as it does not get there."""
    anything = ", ".join(["npulab::Any = {}"] * 12)
    body = f'int64_t {name}({anything}) {{ return npulab::not_modelled("{name}"), 0; }}'
    return " ".join(f"template <{head}> {body}" for head in _ANY_HEADS)


@cache
def _simulators_types() -> str:
    """These stand inside the namespace AscendC, and leave it for what the vendor has outside."""
    dtypes = ", ".join(f"DT_{name} = {number}" for name, number in names.DTYPES.items())
    formats = ", ".join(f"FORMAT_{name} = {number}" for name, number in names.FORMATS.items())
    used = "".join(f", ge::DT_{name}" for name in names.DTYPES)
    outside = [f"enum {{ {dtypes.replace('DT_', 'C_DT_')} }};"]
    outside.append(f"namespace ge {{ enum DataType {{ {dtypes} }}; enum Format {{ {formats} }};")
    outside.append('constexpr const char* enum_name(DataType) { return "dtype"; } }')
    inside = [f"using ge::DataType{used};"]
    own = {row.name for row in signatures.rows()} | {"KernelType"}
    for twin in sorted(names.ENUMS.keys() - own):
        name, members = names.RENAMED.get(twin, twin), names.ENUMS[twin].__members__
        values = [f"{each} = {int(value)}" for each, value in members.items()]
        listed = ", ".join(values + _MORE_MEMBERS.get(name, []))
        place = outside if name in _GLOBAL else inside
        place.append(f"enum {'' if name in _UNSCOPED else 'class '}{name} {{ {listed} }};")
        place.append(f'constexpr const char* enum_name({name}) {{ return "{twin}"; }}')
        inside += [f"using ::{name};"] * (name in _GLOBAL)
    inside += [_tiling(kind) for kind in names.TILINGS]
    return f"}} {' '.join(outside)} namespace AscendC {{ {' '.join(inside)}"


def _tiling(struct: type[library.Struct]) -> str:
    """Tiling data, which the host and the kernel both name, each in its own namespace."""
    name, body = struct.__name__, []
    fields = {names.spelling(field): kind for field, kind in struct.struct_fields.items()}
    for field, each in fields.items():
        kind = names.c_type(each.dtype.name)  # type: ignore[union-attr]
        body.append(f"{kind} {field} = 0; {kind} get_{field}() const {{ return {field}; }}")
        body.append(f"void set_{field}({kind} value) {{ {field} = value; }}")
    sent = f'"{name}({",".join(fields)})", {", ".join(fields)}'
    body.append(f"void send() const {{ npulab::group({sent}); }}")
    used = f"using AscendC::{name};"
    return (
        f"struct {name} : npulab::TilingData<{name}> {{ {' '.join(body)} }}; }} {used} "
        f"namespace optiling {{ {used} }} namespace AscendC {{ namespace tiling {{ {used} }}"
    )
