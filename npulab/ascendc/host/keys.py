"""The tiling key of a kernel that is a template: its arguments, packed from the lowest bit up."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from npulab.ascendc.errors import OperatorError
from npulab.ascendc.language import names
from npulab.runtime import KernelType

_ENTRY = re.compile(r"ASCENDC_TPL_(\w+?)_(?:DECL|SEL) *\(((?:[^()]|\([^()]*\))*)\)")
_NAMED = {f"C_DT_{name}": number for name, number in names.DTYPES.items()}
_NAMED |= {f"ASCENDC_TPL_{each.name}": int(each) for each in KernelType}
_NAMED |= {f"ASCENDC_TPL_{bits}_BW": bits for bits in (1, 2, 4, 8)} | {"false": 0, "true": 1}


class Argument(NamedTuple):
    kind: str
    name: str
    bits: int
    values: Sequence[int | str]  # the key has a UINT's index in these, and any other's own value


def number(word: str) -> int | str:
    """A literal's value. Any other word stays as it is."""
    literal = re.fullmatch(r"\(*(0x[\da-f]+|[1-9]\d*|0)[ul]*\)*", word.lower())
    return int(literal[1], 0) if literal else _NAMED.get(word, word)


def _entries(text: str) -> list[tuple[str, list[str]]]:
    return [(kind, re.findall(r"[^,\s]+", listed)) for kind, listed in _ENTRY.findall(text)]


def _values(kind: str, words: list[str]) -> list[int | str]:
    """A UINT has a list, or else a count of ranges, their ends, and then single values."""
    if kind != "UINT" or words[0].endswith("LIST"):
        return [number(word) for word in words[kind == "UINT" :]]
    count, *ends = (int(number(word)) for word in words[1:])
    ranges = (range(ends[2 * n], ends[2 * n + 1] + 1) for n in range(count))
    return [*(value for each in ranges for value in each), *ends[2 * count :]]


def declared(text: str) -> list[Argument]:
    """What ASCENDC_TPL_ARGS_DECL lists."""
    found = []
    for kind, (name, *words) in _entries(text):
        bits = number(words.pop(0)) if kind == "UINT" else 1 if kind == "BOOL" else 8
        found.append(Argument(kind, name, int(bits), _values(kind, words)))
    return found


def encode(arguments: Sequence[Argument], values: Sequence[int]) -> int:
    key = shift = 0
    for (kind, name, bits, listed), value in zip(arguments, values, strict=False):
        if kind == "UINT" and value not in listed:
            raise OperatorError(f"{name} is {value}, which ASCENDC_TPL_UINT_DECL does not list.")
        key |= (listed.index(value) if kind == "UINT" else int(value)) << shift
        shift += bits
    return key


def decode(arguments: Sequence[Argument], selections: str, key: int) -> dict[str, str] | None:
    """The arguments in C++ and what their ASCENDC_TPL_ARGS_SEL adds, if one has this key."""
    values, spelt = {}, {}
    for kind, name, bits, listed in arguments:
        key, index = divmod(key, 1 << bits)
        values[name] = dict(enumerate(listed)).get(index, -1) if kind == "UINT" else index
        is_type = kind == "DATATYPE"
        spelt[name] = names.c_type(names.DTYPE_NAMES[index]) if is_type else str(values[name])
    for entries in map(_entries, selections.split("ASCENDC_TPL_ARGS_SEL")[1:] if not key else ()):
        own = {name: _values(kind, words) for kind, (name, *words) in entries if name in values}
        # ASCENDC_TPL_INPUT(0) and its like stand for whichever dtype that input has.
        if all(values[name] in each or str in map(type, each) for name, each in own.items()):
            return spelt | {f"<{kind}>": words[0] for kind, words in entries}
    return None
