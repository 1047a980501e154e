"""Reading LLVM's text for one unit: its functions, and what the debug information says of them.

Without optimisation the text follows the source closely. Each line of a function is one
instruction, each variable an `alloca`, and `!dbg !7` names the node that has its line and column.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from npulab.ascendc.building.sources import OURS, SYSTEM, Unit

SYMBOL = r'@(?:"[^"]*"|[\w.$]+)'
VALUE = r'%(?:"[^"]*"|[\w.$]+)'
ATTACHMENT = re.compile(r"(?m)(?:, ![a-z][\w.]* !\d+)+$")
_DEFINITION = re.compile(rf"(?ms)^(define [^@\n]*({SYMBOL})[^\n]*?)(?: !dbg (!\d+))? {{\n(.*?)^}}")
_INSTRUCTION = re.compile(rf"(?:({VALUE}) = )?(?:tail )?(#?\w+)")
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')
_ACCESSED = re.compile(
    r"(?:= load|^store) (?:volatile )?(ptr addrspace\(\d\)|[<{[].*[]}>](?= \S+$|$)|\S+)"
)
POINTER = re.compile(r"^ptr(?: addrspace\((\d)\))?(?: align \d+)? (.+)")
_FLOATS = {"_Float16": "float16", "__bf16": "bfloat16", "float": "float32", "double": "float64"}
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "enumeration_type")
# In a syntax tree, a place leaves out its line if that has not changed.
_TREE_PLACE = re.compile(r"\b(?:(?:unit|line):(\d+)|col):(\d+)")


class Access(NamedTuple):
    """What a load or a store is made of."""

    start: str  # its text up to the pointer
    kind: str
    space: str  # the number of the pointer's address space, or ""
    pointer: str


class Instruction(NamedTuple):
    text: str  # without its metadata
    result: str
    op: str  # "load", "fadd" and so on; "" for a label
    location: str
    is_check: bool  # the compiler has added it, for a sanitizer
    callee: str
    access: Access | None


@dataclass(eq=False)
class Function:
    symbol: str
    head: str
    node: str
    body: list[Instruction]
    file: str
    marks: dict[str, list[str]] = field(default_factory=dict)  # __aicore__ and its like

    @property
    def is_users(self) -> bool:
        return self.file not in (OURS, SYSTEM)

    @cached_property
    def mentions(self) -> list[tuple[str, Instruction]]:
        """The functions and globals that it names."""
        own = (each for each in self.body if "@" in each.text and not each.is_check)
        return [(symbol, each) for each in own for symbol in re.findall(SYMBOL, each.text)]

    @cached_property
    def made_by(self) -> dict[str, Instruction]:
        return {each.result: each for each in self.body if each.result}


def operands(text: str, symbol: str = "") -> list[str]:
    """Of an instruction. Given a function's symbol, its arguments or its parameters."""
    start = text.index(f"{symbol}(") + len(symbol) + 1 if symbol else 0
    found, depth = [], 0
    for mark in _PUNCTUATION.finditer(f"{text})", start):
        if not depth and mark[0] in ",)":
            found.append(text[start : mark.start()].strip())
            start = mark.end()
            if mark[0] == ")":
                break
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
    return list(filter(None, found))


def _instruction(line: str) -> Instruction:
    text, location = ATTACHMENT.sub("", line).strip(), re.search(r"!dbg (!\d+)", line)
    start = _INSTRUCTION.match(text) if line.startswith(" ") else None
    result, op = start.groups("") if start else ("", "")
    called = re.search(rf"({SYMBOL}|{VALUE})\(", text) if op in ("call", "invoke") else None
    access = None
    if op in ("load", "store") and not text.startswith(("store atomic", f"{result} = load atomic")):
        what, where, *_ = operands(text)
        access = Access(what, _ACCESSED.findall(what)[0], *POINTER.findall(where)[0])
    callee, place = (each[1] if each else "" for each in (called, location))
    return Instruction(text, result, op, place, "!nosanitize" in line, callee, access)


def _casts(tree: str) -> dict[tuple[int, int, str], bool]:
    """By line, column and kind, whether each conversion there belongs to a written cast.

    One that `+=` or its like makes has no node, so that line gets an entry at column 0.
    """
    found: dict[tuple[int, int, str], bool] = {}
    line = 0
    for node in re.sub(r"InitListExpr.*\n.*", r"\g<0> part_of", tree).split("\n"):  # float{h}
        listed = _TREE_PLACE.findall(node.partition("'")[0])
        places = [(line := int(number or line), int(column)) for number, column in listed]
        if "CompoundAssignOperator" in node:
            found[line, 0, ""] = False
        if places and (kind := re.search(r"<(\w*Floating\w*)>", node)):
            key = (*places[0], kind[1])
            found[key] = found.get(key, True) and ("Implicit" not in node or "part_of" in node)
    return found


class Module:
    def __init__(self, text: str, unit: Unit, tree_of: Callable[[str], str]) -> None:
        """`tree_of` gives clang's syntax tree of all that has a name in its own."""
        self.unit, self._casts = unit, cache(lambda name: _casts(tree_of(name)))
        self._texts = dict(re.findall(r"(?m)^(!\d+) = (?:distinct )?(.*)", text))
        self._nodes: dict[str, dict[str, str]] = {}
        self.functions: dict[str, Function] = {}
        for head, symbol, node, body in _DEFINITION.findall(text):
            lines = re.sub(r"\n +(?=to label|cleanup|catch |filter |i\d+ -?\d|\])", " ", body)
            file = unit.origin(int(self.node(node).get("line", 0)))[0] if node else SYSTEM
            instructions = [_instruction(line) for line in lines.split("\n") if line]
            self.functions[symbol] = Function(symbol, head, node, instructions, file)
        # The types, the globals and the declarations of what other units and libraries define.
        self.rest = ATTACHMENT.sub("", re.sub(r"(?m)^[!;].*\n", "", _DEFINITION.sub("", text)))
        self.globals = dict(re.findall(rf"(?m)^({SYMBOL}) = (.*)", self.rest))
        self.marks: dict[str, dict[str, list[str]]] = {}
        annotation = (
            rf"{{ ptr [^@{{}}]*({SYMBOL})[^@]*({SYMBOL}), ptr {SYMBOL}, i32 \d+, ptr (\S+) }}"
        )
        listed = self.globals.get("@llvm.global.annotations", "")
        for symbol, word, values in re.findall(annotation, listed):
            mark = re.findall(r'c"(\w+)', self.globals[word])[0]
            numbers = re.findall(r"i32 (\d+)", self.globals.get(values, ""))
            self.marks.setdefault(symbol, {})[mark] = numbers
        for symbol, function in self.functions.items():
            function.marks = self.marks.get(symbol, {})

    def reached_from(self, roots: Iterable[Function], past_ours: bool = True) -> list[Function]:
        """These functions, and all that they lead to."""
        found = dict.fromkeys(waiting := list(roots))
        while waiting:
            function = waiting.pop()
            for symbol, _ in function.mentions if past_ours or function.file != OURS else ():
                if (other := self.functions.get(symbol)) and other not in found:
                    found[other] = None
                    waiting.append(other)
        return list(found)

    @cached_property
    def on_device(self) -> dict[Function, None]:
        """What a core may run, but for the insides of our headers."""
        marked = (f for f in self.functions.values() if f.marks.keys() & {"kernel", "aicore"})
        return dict.fromkeys(self.reached_from(marked, past_ours=False))

    # Debug information

    def node(self, key: str) -> dict[str, str]:
        if key not in self._nodes:
            pairs = re.findall(r'(\w+): (?:"([^"]*)"|([^,)]+))', self._texts.get(key, ""))
            self._nodes[key] = {name: text or word for name, text, word in pairs}
        return self._nodes[key]

    def _listed(self, key: str) -> list[dict[str, str]]:
        return [self.node(each) for each in re.findall(r"!\d+", self._texts.get(key, ""))]

    def place(self, instruction: Instruction) -> tuple[int, int]:
        location = self.node(instruction.location)
        location = self.node(location.get("inlinedAt", "")) or location  # as a trap has it
        return int(location.get("line", 0)), int(location.get("column", 0))

    def is_cast(self, function: Function, conversion: Instruction) -> bool:
        """Whether it is written out. The IR does not say, so this asks for the syntax tree.

        The whole tree is slow to get, and the part under the function's name nearly always has it.
        """
        outermost, op = re.split("::|operator", self.name(function))[0], conversion.op
        from_float = "FloatingToIntegral" if op.startswith("fpto") else "FloatingCast"
        kind = "IntegralToFloating" if op.endswith("itofp") else from_float
        line, column = self.place(conversion)
        is_known = self._casts(outermost).keys() & {(line, column, kind), (line, 0, "")}
        return self._casts(outermost if is_known else "").get((line, column, kind), False)

    def line(self, function: Function) -> int:
        return int(self.node(function.node).get("line", 0))

    def name(self, function: Function) -> str:
        """`KernelAdd::CopyIn`, without template arguments and parameters."""
        parts, node = [], self.node(function.node)
        while node:
            parts.append(re.sub(r"(?<=\w)<.*", "", node.get("name", "")))
            node = self.node(node.get("scope", ""))
        return "::".join(part for part in reversed(parts) if part and not part.startswith("__"))

    def parameters(self, function: Function) -> Iterator[tuple[int, str, dict[str, str]]]:
        """For each: where in the body it has its value, the pointer to that, and its node."""
        for index, each in enumerate(function.body):
            if each.op == "#dbg_declare":
                pointer, key = re.findall(rf"({VALUE}), (!\d+)", each.text)[0]
                if "arg" in self.node(key):
                    if "DW_OP_deref" in each.text:  # the system passes this struct by its address
                        stores = (one.access for one in function.body if one.access)
                        pointer = next(s.start for s in stores if s.pointer == pointer).split()[-1]
                    yield index, pointer, self.node(key)

    def type(self, key: str) -> dict[str, Any]:
        """Its `name`, `size` and `dtype`. A pointer has a `target`, and a struct `fields`."""
        node = self._resolved(key)
        described = {"name": node.get("name", ""), "size": int(node.get("size", 0)) // 8}
        if node.get("tag") in ("DW_TAG_pointer_type", "DW_TAG_reference_type"):
            target = self._resolved(node.get("baseType", ""))
            inner = {"name": target.get("name", ""), "size": int(target.get("size", 0)) // 8}
            target_type = inner | {"dtype": _dtype(target), "fields": list(self._fields(target))}
            return described | {"dtype": "pointer", "size": 8, "target": target_type}
        return described | {"dtype": _dtype(node), "fields": list(self._fields(node))}

    def structs(self) -> dict[str, dict[str, Any]]:
        """Those of the user's files, by their names."""
        keys = (key for key, text in self._texts.items() if "DW_TAG_structure_type, name" in text)
        own = (key for key in keys if self.unit.site(int(self.node(key).get("line", 0))))
        return {each["name"]: each for each in map(self.type, own) if each["size"]}

    def _resolved(self, key: str) -> dict[str, str]:
        node = self.node(key)
        while node.get("tag", "").endswith(_ALIASES):
            node = self.node(node.get("baseType", ""))
        return node

    def _fields(self, node: dict[str, str], start: int = 0) -> Iterator[tuple[str, int, str, int]]:
        """The name, offset, dtype and count of each number or array, in nested structs too."""
        for member in self._listed(node.get("elements", "")):
            is_data = member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
            if is_data and "Static" not in member.get("flags", ""):
                offset = start + int(member.get("offset", 0)) // 8
                whole = item = self._resolved(member["baseType"])
                if whole.get("tag") == "DW_TAG_array_type":
                    item = self._resolved(whole["baseType"])
                size = int(item.get("size", 0))
                count = int(whole.get("size", 0)) // max(size, 1)
                if _dtype(item) != "struct":
                    yield member.get("name", ""), offset, _dtype(item), count
                for number in range(count if _dtype(item) == "struct" else 0):
                    yield from self._fields(item, offset + number * size // 8)


def _dtype(node: dict[str, str]) -> str:
    if node.get("tag") == "DW_TAG_pointer_type":
        return "uint64"
    if "encoding" not in node:
        return "struct" if node else "uint8"  # void
    is_signed = node["encoding"].startswith("DW_ATE_signed")
    return _FLOATS.get(node["name"], f"{'' if is_signed else 'u'}int{node['size']}")
