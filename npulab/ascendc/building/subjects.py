"""What a finding has to name that only the compiler knows: a buffer's variable, a narrow field."""

from __future__ import annotations

import re
from typing import NamedTuple

from npulab.ascendc.building import ir
from npulab.ascendc.building.sources import OURS

# Parameters and fields that hold data, which a program may narrow as it likes.
_DATA = re.compile(r"(value|scalar|(padding|pad|init|first|diff)Value|src1(Scalar)?)\d*")
# Where the variable stands that each of these gives a buffer to. The call is at the @.
_OWNERS = {
    "InitBuffer": r"@InitBuffer\s*\(\s*(?:\w+(?:->|\.))*(\w+)",
    "LocalTensor": r"@(?!LocalTensor|AscendC)(\w+)\s*[({]|(\w+)\s*=\s*@",
    "Alloc": r"(\w+)\s*=[^=;,]*@",
}


class Cut(NamedTuple):
    """A conversion of an integer to one of our narrower parameters or fields."""

    name: str
    wide: str  # the IR's value before it, with zeros above its own bits
    wide_bits: int
    was_signed: bool
    bits: int
    is_signed: bool


def buffer_made(module: ir.Module, call: ir.Instruction) -> str:
    callee = module.functions.get(call.callee)
    pattern = callee and callee.file == OURS and _OWNERS.get(module.name(callee).split("::")[-1])
    if not pattern:
        return ""
    line, column = module.place(call)
    text = module.unit.lines[line]
    found = re.search(pattern, f"{text[: column - 1]}@{text[column - 1 :]}")
    return "".join(found.groups("")) if found else ""


def cut_at(module: ir.Module, function: ir.Function, index: int) -> Cut | None:
    """The compiler calls a handler where a conversion changes a value. This is for such a call."""
    call = function.body[index]
    if function.body[index - 2].text.startswith("br i1 true"):  # a constant that fits
        return None
    data, wide, narrow = (text.split()[-1] for text in ir.operands(call.text, call.callee))
    # A type's number is twice the logarithm of its bits, and one more if it is signed.
    types = [module.globals[name] for name in re.findall(r"@\d+", module.globals[data])]
    source, target = (int(re.findall(r"i16 (\d+)", text)[1]) for text in types)
    bits = 1 << target // 2
    if widened := function.made_by.get(narrow):
        value = re.escape(widened.text.split()[4])
    else:
        value = f"({narrow}|{int(narrow) - (1 << bits)})"
    name = _taken_as(module, function, index, rf"i{bits} (\w+ )*{value}")
    if not name or _DATA.fullmatch(name):
        return None
    return Cut(name, wide, 1 << source // 2, source % 2 == 1, bits, target % 2 == 1)


def _taken_as(module: ir.Module, function: ir.Function, index: int, value: str) -> str:
    """The parameter or the field of ours that a value goes to next, if it goes to one."""
    later = (each for each in function.body[index:] if not each.is_check)
    use = next((each for each in later if re.search(rf"\b{value}(?![\w.])", each.text)), None)
    if use and (callee := module.functions.get(use.callee)) and callee.file == OURS:
        pairs = zip(*(ir.operands(t, use.callee) for t in (use.text, callee.head)), strict=True)
        return next(name for given, name in pairs if re.fullmatch(value, given)).split("%")[-1]
    field = function.made_by.get(use.access.pointer) if use and use.access else None
    if field and '%"struct.AscendC::' in field.text:
        return "a field" if field.result[1].isdigit() else field.result[1:]
    return ""
