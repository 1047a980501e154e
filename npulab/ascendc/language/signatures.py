"""Reading the signatures in tables/. The head of basic.txt explains their notation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

from npulab.library.vendor_names import expand

_PARAMETER = re.compile(r"([^\s=]+)(?: ([~!]?)([\w|:]+)(\??))?(?:=(.+))?")
_OVERLOAD = re.compile(r" ?(?:<(.*)> ?)?\((.*)\)(?: -> (.+))?")


@dataclass(frozen=True)
class Parameter:
    """Of a function or a template, or a struct's field."""

    type: str
    mark: str = ""  # ~ or !
    name: str = ""
    optional: str = ""
    default: str = ""


@dataclass(frozen=True)
class Function:
    name: str
    twin: str
    templates: tuple[Parameter, ...]
    parameters: tuple[Parameter, ...]
    result: str


@dataclass(frozen=True)
class Struct:
    name: str
    twin: str
    templates: tuple[Parameter, ...]
    fields: tuple[Parameter, ...]
    constructors: tuple[str, ...]


@dataclass(frozen=True)
class Enum:
    name: str
    members: tuple[str, ...]


Row = Function | Struct | Enum


def _parameters(text: str | None) -> tuple[Parameter, ...]:
    matches = (_PARAMETER.fullmatch(each) for each in (text or "").split(", ") if each)
    return tuple(Parameter(*match.groups("")) for match in matches)  # type: ignore[union-attr]


def _choices(parameter: Parameter) -> list[Parameter | None]:
    given = [replace(parameter, type=kind) for kind in parameter.type.split("|")]
    return [*given, None] if parameter.optional else [*given]


def _functions(row: str) -> Iterator[Function]:
    names, overloads = re.split(r" (?=[<(])", row, maxsplit=1)
    for overload in overloads.split(";"):
        templates, listed, result = _OVERLOAD.fullmatch(overload).groups("")  # type: ignore[union-attr]
        forms = product(*map(_choices, _parameters(listed)))
        # Optional parameters of one type give some forms twice.
        distinct = {tuple(p.type for p in form if p): tuple(filter(None, form)) for form in forms}
        for word, form in product(expand(names), distinct.values()):
            name, _, twin = word.partition("=")
            yield Function(name, twin or name, _parameters(templates), form, result)


def _struct(row: str) -> Struct:
    head, body = row.split(": ", 1)
    name, twin, templates = re.findall(r"struct (\w+)=?(\w*)<?([^>]*)", head)[0]
    fields, *forms = body.split("; ")
    return Struct(name, twin or name, _parameters(templates), _parameters(fields), tuple(forms))


@cache
def sections() -> dict[str, list[Row]]:
    tables = sorted(Path(__file__).with_name("tables").glob("*.txt"))
    text = "".join(path.read_text("utf-8") for path in tables)
    found: dict[str, list[Row]] = {}
    abbreviations: dict[str, str] = {}
    for line in re.findall(r"(?m)^[^#\n].*", re.sub(r"\n +", " ", text)):
        row = re.sub(r"(?<=.)\$\w+", lambda name: abbreviations[name[0]], line)
        word, _, rest = row.partition(" ")
        if word.startswith("["):
            rows = found.setdefault(word.strip("[]"), [])
        elif word.startswith("$"):
            abbreviations[word] = rest.removeprefix("= ")
        elif word == "enum":
            name, *members = rest.replace(":", "").split()
            rows.append(Enum(name, tuple(members)))
        else:
            rows += [_struct(row)] if word == "struct" else _functions(row)
    return found


def rows() -> Iterator[Row]:
    return (row for section in sections().values() for row in section)
