"""What the vendor's compiler refuses in a kernel, and a plain clang does not."""

from __future__ import annotations

import re
from collections.abc import Iterator

from npulab.ascendc.building import ir
from npulab.ascendc.building.sources import OURS
from npulab.ascendc.errors import CompileError

_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fcmp")
_HALF = (
    "a kernel cannot compute with a half or a bfloat16_t, or compare one. Convert it to float "
    "first, as in half(float(a) + float(b))"
)
_DOUBLE = "a kernel cannot compute with a double, or cast to or from one. Use float, as in 0.1f"
_WIDE = "(double|x86_fp80|fp128)"
# By a pattern for the instruction.
_RULES = {
    rf"= ({'|'.join(_ARITHMETIC)}) (\w+ )?(half|bfloat) ": _HALF,
    rf"= ({'|'.join(_ARITHMETIC)}) (\w+ )?{_WIDE} ": _DOUBLE,
    r"\baddrspacecast\b": "a kernel cannot cast a pointer to another memory. Keep its __gm__ or "
    "__ubuf__, as in (__gm__ float*)x",
    r"\b(atomicrmw|cmpxchg|load atomic|store atomic) |@llvm\.memset\.p[1-6]": "a kernel has no "
    "atomics of C++, and no memset of GM or UB. Use SetAtomicAdd, Duplicate or a loop",
    r'\basm [a-z ]*"[^"]': "npulab does not model assembly",
    r"@llvm\.(exp(?!ect)|log|pow|a?(sin|cos|tan))": "npulab does not model this built-in",
    r"@llvm\.stacksave": "the length of an array in a kernel has to be a constant",
}
# These hold only for a cast that is written out. The vendor's own samples leave some implicit.
_CAST_RULES = {
    rf"= (fpext|fptrunc|[su]itofp|fpto[su]i) .*\b{_WIDE}\b": _DOUBLE,
    r"= (uitofp|fptoui) ": "a kernel cannot cast between an unsigned integer and a float. Go by "
    "way of a signed type, as in float(int32_t(n))",
}


def check(module: ir.Module) -> None:
    """Raise for the first line that breaks a rule. The error's `output` has them all."""
    broken: list[tuple[int, str]] = []
    for function in module.functions.values():
        if function.is_users and "kernel" in function.marks:
            broken += _of_kernel(module, function)
        if function.is_users and function not in module.on_device:
            broken += _on_the_host(module, function)
        elif function.is_users and _may_run_on_device(module, function):
            broken += _on_a_core(module, function)
    placed = [(site, why) for line, why in sorted(set(broken)) if (site := module.unit.site(line))]
    if placed:
        output = "".join(f"{site.file}:{site.line}: error: {why}\n" for site, why in placed)
        raise CompileError(placed[0][1], placed[0][0], output)


def _is_constexpr(module: ir.Module, function: ir.Function) -> bool:
    """The IR does not say, so this reads the declaration. `= default` counts too."""
    line, name = module.line(function), re.split(r"\W", module.name(function).split("::")[-1])[0]
    declared = rf"\bconstexpr\b(?!\s*\()[^;{{}}]*\b{name}\b|= *default\b"
    before = re.split("[;{}]", " ".join(module.unit.lines[max(line - 4, 0) : line]))[-1]
    return bool(re.search(declared, f"{before} {module.unit.lines[line]}"))


def _may_run_on_device(module: ir.Module, function: ir.Function) -> bool:
    node = module.node(function.node)
    is_in_nameless = "name" not in module.node(node.get("scope", ""))
    return (
        function.file == OURS
        or bool(function.marks.keys() & {"kernel", "aicore"})
        or "DIFlagArtificial" in node.get("flags", "")
        or (is_in_nameless and "operator" in node.get("name", ""))  # a lambda
        or _is_constexpr(module, function)
    )


def _on_a_core(module: ir.Module, function: ir.Function) -> Iterator[tuple[int, str]]:
    for each in function.body:
        for pattern, reason in () if each.is_check else (_RULES | _CAST_RULES).items():
            is_met = re.search(pattern, each.text)
            if is_met and (pattern in _RULES or module.is_cast(function, each)):
                yield module.place(each)[0], reason
        if each.op in _ARITHMETIC:
            sources = filter(None, map(function.made_by.get, re.findall(ir.VALUE, each.text)[1:]))
            halves = (s for s in sources if re.search("fpext (half|bfloat)", s.text))
            if not all(module.is_cast(function, half) for half in halves):
                yield module.place(each)[0], _HALF
    for symbol, each in function.mentions:
        if reason := _of_use(module, symbol):
            yield module.place(each)[0], reason


def _of_use(module: ir.Module, symbol: str) -> str:
    """Why a kernel cannot use this function or global, if it cannot."""
    callee, marks = module.functions.get(symbol), module.marks.get(symbol, {})
    name = module.name(callee) if callee else plain(symbol)
    is_built_in = symbol.startswith(("@llvm.", "@npulab_"))
    if "kernel" in marks:
        return f"{name} is a kernel, which only the host can launch. Mark a helper __aicore__ only"
    if symbol in module.globals:
        is_variable = re.match(r"(?!external)[\w() ]*?\bglobal ", module.globals[symbol])
        if is_variable and "block_local" not in marks:
            return f"a kernel cannot use the variable {name}. Make it constexpr, or pass it in"
    elif name in ("operator new", "operator delete", "malloc"):
        return "a kernel has no heap. Use a local array, or a buffer from a TPipe"
    elif not (_may_run_on_device(module, callee) if callee else "aicore" in marks or is_built_in):
        mend = "Mark it __aicore__" if callee and callee.is_users else "It is not __aicore__"
        return f"a kernel cannot call {name}, which is a function of the host. {mend}"
    return ""


def plain(symbol: str) -> str:
    """The name in a symbol that has no debug information."""
    if allocates := re.match(r"@_Z([nd])[wal]", symbol):
        return "operator new" if allocates[1] == "n" else "operator delete"
    name, rest = symbol.strip('@"'), re.sub(r"^@_Z\D*|^@.*", "", symbol)
    while length := re.match(r"\d+", rest):
        name, rest = rest[length.end() :][: int(length[0])], rest[length.end() + int(length[0]) :]
        rest *= symbol.startswith("@_ZN")  # or its parameters follow at once
    return name


def _on_the_host(module: ir.Module, function: ir.Function) -> Iterator[tuple[int, str]]:
    for symbol, each in function.mentions:
        callee = module.functions.get(symbol)
        only_device = callee and callee.is_users and callee.marks.keys() == {"aicore"}
        if callee and only_device and not _is_constexpr(module, callee):
            reason = f"the host cannot call {module.name(callee)}, which is __aicore__"
            yield module.place(each)[0], reason


def _of_kernel(module: ir.Module, kernel: ir.Function) -> Iterator[tuple[int, str]]:
    for _, pointer, node in module.parameters(kernel):
        is_pointer = module.type(node["type"])["dtype"] == "pointer"
        if is_pointer and "addrspace(1)" not in kernel.made_by[pointer].text:
            name = node.get("name", "a parameter")
            yield int(node["line"]), f"{name} has to point to GM: write GM_ADDR or __gm__ T*"
    if kernel.marks.keys().isdisjoint(("aicore", "vector", "cube", "mix")):
        yield module.line(kernel), "a kernel needs __aicore__, __vector__, __cube__ or __mix__"
    if not kernel.head.partition("@")[0].endswith(" void "):
        yield module.line(kernel), "a kernel has to return void"
