"""Rewriting the IR so that a program says what it does. include/runtime.cpp has what it calls.

Each function notes the line that it is on, and on a core how much arithmetic it has done. An access
through a `__gm__` or `__ubuf__` pointer goes to the simulator, and any other is checked.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from npulab.ascendc.building import ir, subjects
from npulab.ascendc.building.sources import OURS

HOOKS = {
    "enter": "i32 ()", "at": "void (i32, i32, i32)", "leave": "void (i32)", "trap": "void (i8)",
    "cut": "void (i64, i32, i32)", "local": "void (ptr, i64)", "launch": "void (i32)",
    "touch": "void (ptr, i64, i32)", "reach": "void (ptr, i64, i32)",
    "move": "void (ptr, i32, ptr, i32, i64)", "parameter": "void (ptr, i64)", "count": "void (i32)",
}  # fmt: skip
# A pointer into UB also holds the address that it was made from, so that its tensor is known.
UB_ORIGIN_BIT = 1 << 62
# Each costs the scalar unit one operation, as an operator on a run-time number does in Python.
_OPERATION = re.compile(
    r"%(?!tobool)\S+ = (f?(add|sub|mul|neg)|[fsu](div|rem)|shl|[la]shr|and|x?or|[if]cmp|[su]itofp"
    r"|fpto[su]i|fpext|fptrunc|call [^@]*@llvm\.(f?abs|sqrt|ctlz|cttz|ctpop))\b"
)
_LEAVES = ("call", "invoke", "br", "switch", "ret", "resume", "unreachable")
# The libraries' functions that use buffers, and whether they read or write each argument.
_BUFFERS = {
    "fwrite|f?puts|strlen": "r", "fread|memset|free": "w", "memcpy|memmove": "wr", "memcmp": "rr",
    "write|.*basic_ostream.*5write.*": "-r", "read|.*basic_istream.*4read.*": "-w",
}  # fmt: skip
_SCRATCH = ("", "@npulab_scratch")


class Place(NamedTuple):
    """Where a program can be."""

    unit: int
    line: int
    function: str
    subject: str = ""  # the buffer that is made there, or the field whose value is cut short


def _size(kind: str) -> str:
    return f"i64 ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"


class Rewriter:
    """Rewrites one function of a unit. `places` numbers those of the whole program."""

    def __init__(
        self, module: ir.Module, function: ir.Function, unit: int, places: dict[Place, int]
    ) -> None:
        self.module, self.function, self.places = module, function, places
        self.place = Place(unit, module.line(function), module.name(function))
        self.on_device = function in module.on_device and function.file != OURS
        self.operations = 0  # since they were last handed over
        self.out: list[str] = []
        self.values = 0
        self.accessed = {each.access.pointer for each in function.body if each.access}
        # On a core, the variables that a pointer may reach have their bounds checked.
        guarded = function.body if self.on_device and function.is_users else []
        uses = (each for each in guarded if each.op not in ("alloca", "#dbg_declare"))
        texts = " ".join(each.access.start if each.access else each.text for each in uses)
        self.pointed_to = set(re.findall(ir.VALUE, texts))

    def pieces(self) -> list[str]:
        """The new text for each of its instructions."""
        pieces = []
        for index, each in enumerate(self.function.body):
            self.out = []
            self._rewrite(index, each)
            if not index and self.function.is_users:
                self.out.append("%npulab.depth = call i32 @npulab_enter()")
                by_value = rf"byval\((.*?)\) align \d+ ({ir.VALUE})"
                for kind, name in re.findall(by_value, self.function.head):
                    self._call("local", f"ptr {name}", _size(kind))
            pieces.append("\n".join(self.out))
        return pieces

    def _call(self, hook: str, *arguments: str) -> None:
        self.out.append(f"call void @npulab_{hook}({', '.join(arguments)})")

    def _value(self, expression: str) -> str:
        self.values += 1
        self.out.append(f"%npulab.{self.values} = {expression}")
        return f"%npulab.{self.values}"

    def _at(self, each: ir.Instruction, subject: str = "") -> None:
        """Note the line, and hand over the arithmetic that has gone before."""
        operations = 0 if each.is_check else self.operations
        self.operations -= operations
        if self.function.is_users:
            if (line := self.module.place(each)[0]) and self.module.unit.site(line):
                self.place = self.place._replace(line=line)
            place = self.place._replace(subject=subject)
            number = self.places.setdefault(place, len(self.places) + 1)
            self._call("at", "i32 %npulab.depth", f"i32 {number}", f"i32 {operations}")
        elif operations:
            self._call("count", f"i32 {operations}")

    def _rewrite(self, index: int, each: ir.Instruction) -> None:
        if (self.on_device or "aicore" in self.function.marks) and not each.is_check:
            moves = each.op == "getelementptr" and re.search(r"addrspace.*, i64 %", each.text)
            self.operations += bool(_OPERATION.match(each.text))
            self.operations += bool(moves and each.result not in self.accessed)
        if each.access:
            self._load_or_store(each, each.access)
        elif each.op == "alloca" and each.result in self.pointed_to:
            kind, alignment = re.findall(r"alloca (.*), (align \d+)", each.text)[0]
            # The gap makes a pointer that has run past one object miss the next.
            self.out.append(f"{each.result} = alloca {{ {kind}, [64 x i8] }}, {alignment}")
            self._call("local", f"ptr {each.result}", _size(kind))
        elif each.callee.startswith(("@llvm.memcpy", "@llvm.memmove", "@llvm.memset")):
            self._block_move(each)
        elif each.callee == "@__ubsan_handle_implicit_conversion":
            if self.on_device and (cut := subjects.cut_at(self.module, self.function, index)):
                self._report(each, cut)
        elif each.callee == "@llvm.ubsantrap":
            self._at(each)
            self._call("trap", *ir.operands(each.text, each.callee))
        elif each.op in _LEAVES and not each.is_check:
            self._at(each, subjects.buffer_made(self.module, each))
            if each.op == "ret" and self.function.is_users:
                self._call("leave", "i32 %npulab.depth")
            elif each.callee not in self.module.functions:
                self._handed_to_library(each)
            self.out.append(each.text)
        elif "addrspace(2)" in each.text and each.op in ("inttoptr", "ptrtoint", "icmp"):
            self.out.append(f"{each.result} = {self._ub_pointer(each.text.partition(' = ')[2])}")
        elif each.op in ("fptosi", "fptoui"):  # out of range, each processor has its own result
            self.out.append(
                re.sub(r"= (\w+) (.*) to (\w+)", r"= call \3 @llvm.\1.sat(\2)", each.text)
            )
        elif not each.op.startswith("#dbg"):
            self.out.append(each.text)

    def _report(self, each: ir.Instruction, cut: subjects.Cut) -> None:
        spare, shift = 64 - cut.wide_bits, "ashr" if cut.was_signed else "lshr"
        value = self._value(f"{shift} i64 {self._value(f'shl i64 {cut.wide}, {spare}')}, {spare}")
        self._at(each, cut.name)
        self._call("cut", f"i64 {value}", f"i32 {cut.bits}", f"i32 {cut.is_signed:d}")

    def _check(self, each: ir.Instruction, pointer: str, size: str, writes: bool) -> None:
        source = self.function.made_by.get(pointer)
        is_variable = "@" in pointer or (source and source.op == "alloca")
        if self.function.file != OURS and not is_variable:
            self._at(each)
            hook = "reach" if self.on_device and self.function.is_users else "touch"
            self._call(hook, f"ptr {pointer}", size, f"i32 {writes:d}")

    def _move(self, to: tuple[str, str], source: tuple[str, str], size: str) -> None:
        """Each end is an address space and a pointer."""
        arguments = []
        for space, pointer in (to, source):
            if space:
                pointer = self._value(f"addrspacecast ptr addrspace({space}) {pointer} to ptr")
            arguments += [f"ptr {pointer}", f"i32 {space or 0}"]
        self._call("move", *arguments, size)

    def _load_or_store(self, each: ir.Instruction, access: ir.Access) -> None:
        start, kind, space, pointer = access
        if not space:
            self._check(each, pointer, _size(kind), each.op == "store")
            return self.out.append(each.text)
        self._at(each)
        if each.op == "load":
            self._move(_SCRATCH, (space, pointer), _size(kind))
        self.out.append(f"{start}, ptr @npulab_scratch")
        if each.op == "store":
            self._move((space, pointer), _SCRATCH, _size(kind))

    def _block_move(self, each: ir.Instruction) -> None:
        *ends, size, _ = ir.operands(each.text, each.callee)
        pointers = [pointer for end in ends for pointer in ir.POINTER.findall(end)]
        self._at(each)
        if len(pointers) == 2 and any(space for space, _ in pointers):
            return self._move(pointers[0], pointers[1], size)
        for number, (space, pointer) in enumerate(pointers):
            if not space:
                self._check(each, pointer, size, number == 0)
        self.out.append(each.text)

    def _handed_to_library(self, each: ir.Instruction) -> None:
        """A function such as fwrite uses its buffers for the product of the sizes that it gets."""
        for names, uses in _BUFFERS.items():
            if re.fullmatch(f"@({names})", each.callee):
                given, size = ir.operands(each.text, each.callee), "1"
                for factor in (text.split()[-1] for text in given if text.startswith("i64")):
                    size = self._value(f"mul i64 {size}, {factor}")
                for text, use in zip(given, uses, strict=False):
                    if use != "-" and re.match(r"ptr (?!addrspace)[^%@]*%\S+$", text):
                        self._check(each, text.split()[-1], f"i64 {size}", use == "w")

    def _ub_pointer(self, expression: str) -> str:
        """It gains its origin when it is made, and loses it as a number and in a comparison."""
        if made := re.fullmatch(r"inttoptr i64 (\S+) to (.*)", expression):
            doubled = self._value(f"mul i64 {made[1]}, {2**32 + 1}")
            return f"inttoptr i64 {self._value(f'add i64 {doubled}, {UB_ORIGIN_BIT}')} to {made[2]}"
        if read := re.fullmatch(r"(ptrtoint .*) to i64", expression):
            return f"sext i32 {self._value(f'{read[1]} to i32')} to i64"
        if compared := re.fullmatch(r"(icmp \w+) (ptr addrspace\(2\)) (.+), (.+)", expression):
            sides = [self._value(f"ptrtoint {compared[2]} {compared[n]} to i32") for n in (3, 4)]
            return f"{compared[1]} i32 {', '.join(sides)}"
        return expression
