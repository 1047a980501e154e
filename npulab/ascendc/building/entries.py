"""The ways into a program: its kernels, with their cores and parameters, and its `main`.

A kernel becomes two functions. The host calls one that only hands its parameters to Python. A core
calls the real one with blanks, and fetches each parameter into its place. So nothing here depends
on how a system passes arguments.
"""

from __future__ import annotations

import re
from typing import Any

from npulab.ascendc.building import ir, refusals
from npulab.ascendc.building.instrument import HOOKS, Place, Rewriter
from npulab.ascendc.errors import CompileError
from npulab.ascendc.language import names
from npulab.runtime import KernelType

FIRST_KERNEL = 2  # in the table `npulab_entries`, after main and an operator's plan
INSTANCE = "npulab_instance"  # a variable that points to the instance that Python asks for
_MIXES = {"0, 1": "AIV_1_0", "1, 0": "AIC_1_0", "1, 1": "AIC_1_1", "1, 2": "AIC_1_2"}
_CUBE = {"Mmad", "Fixpipe", "LoadData", "LoadDataWithTranspose", "MatmulImpl"}
_OF_A_PROJECT = r"@_Z(?:TV|TI)?(?:NK?)?\d+(?!\d|__)\w+"  # a symbol that is not the C++ library's
_JOINS = {"SyncAll", "CrossCoreSetFlag"}


class Entries:
    """Collects a program's kernels while it writes out each of its units."""

    def __init__(self, modules: list[ir.Module]) -> None:
        self.modules = modules
        self.kernels: list[dict[str, Any]] = []
        self.places: dict[Place, int] = {}

    def defines(self, symbol: str) -> bool:
        return any(symbol in module.functions for module in self.modules)

    def text_of(self, number: int) -> str:
        """A unit's IR, instrumented. The last one also gets the table."""
        module, first = self.modules[number], len(self.kernels)
        parts = [module.rest]
        for function in module.functions.values():
            rewriter = Rewriter(module, function, number, self.places)
            if "kernel" in function.marks:
                parts += self._kernel(rewriter)
            else:
                parts += [function.head + " {", *rewriter.pieces(), "}"]
        for name, signature in HOOKS.items():
            if f"@npulab_{name}(" not in module.rest:
                parts.append(f"declare {signature.replace('(', f'@npulab_{name}(')}")
        parts.append("@npulab_scratch = external global [256 x i8], align 64")
        if number == len(self.modules) - 1:
            parts += self._table(module, first)
        if self.defines("@npulab_plan") and not self.kernels:
            parts = [self._with_stubs(module), *parts[1:]]
        # A kernel may have the name of one of the C library's functions, such as div.
        plain = [each for each, marks in module.marks.items() if "kernel" in marks]
        renamed = {each: f"@npulab.kernel.{each[1:]}" for each in plain if each[1] not in '_"'}
        renamed["@main"] = "@npulab.main"
        pattern = rf'c"[^"\n]*"|({"|".join(map(re.escape, renamed))})(?![\w.$])'
        return re.sub(pattern, lambda found: renamed.get(found[1], found[0]), "\n".join(parts))

    def _with_stubs(self, module: ir.Module) -> str:
        """A tiling function may name another chip's, which is not built, and never call it."""

        def stub(found: re.Match[str]) -> str:
            if self.defines(found[2]):
                return found[0]
            name = f"{refusals.plain(found[2])}\\00"
            text = f'{found[2]}.name = private constant [{len(name) - 2} x i8] c"{name}"'
            body = f"call void @npulab_absent(ptr {found[2]}.name)\nunreachable"
            return f"{text}\ndefine internal {found[1]}{found[2]}{found[3]} {{\n{body}\n}}"

        def blank(found: re.Match[str]) -> str:
            given = (each.globals.get(found[1], "external") for each in self.modules)
            is_defined = not all(each.startswith("external") for each in given)
            return found[0] if is_defined else f"{found[1]} = internal {found[2]} zeroinitializer"

        text = re.sub(
            rf"(?m)^declare (?:dso_local )?([^@]*)({_OF_A_PROJECT})(.*)", stub, module.rest
        )
        text = re.sub(rf"(?m)^({_OF_A_PROJECT}) = external (.*?)(?:, align \d+)?$", blank, text)
        return f"{text}\ndeclare void @npulab_absent(ptr)"

    def _table(self, module: ir.Module, first_own: int) -> list[str]:
        hosts = [each if self.defines(each) else "null" for each in ("@main", "@npulab_plan")]
        kernels = [f"@npulab.entry.{n}" for n in range(len(self.kernels))]
        foreign = [each for each in hosts if each != "null" and each not in module.functions]
        listed = ", ".join(f"ptr {each}" for each in hosts + kernels)
        table = f"@npulab_entries = constant [{len(hosts + kernels)} x ptr] [{listed}]"
        return [table, *(f"declare void {each}()" for each in foreign + kernels[:first_own])]

    def _kernel(self, rewriter: Rewriter) -> list[str]:
        module, kernel, start = rewriter.module, rewriter.function, rewriter.place
        pieces = rewriter.pieces()
        number, last = len(self.kernels), 0
        parameters: list[dict[str, Any]] = []
        stub = [each.text for each in kernel.body]
        for last, pointer, node in module.parameters(kernel):
            parameters.append(module.type(node["type"]) | {"parameter": node.get("name", "")})
            fetch = f"call void @npulab_parameter(ptr {pointer}, i64 {parameters[-1]['size']})"
            stub[last] = pieces[last] = fetch
        stub[last + 1 :] = [f"call void @npulab_launch(i32 {number})", "ret void"]
        declared = ir.operands(kernel.head, kernel.symbol)
        room = sum(each["size"] for each in parameters)
        entry, blanks = [f"define void @npulab.entry.{number}() {{"], []
        for n, each in enumerate(declared):
            kind = re.sub(r" (noundef|nonnull)\b", "", each.rpartition(" ")[0])
            is_struct = re.match(r"ptr(?! addrspace)", kind)  # which is passed by its address
            entry.append(f"%room{n} = alloca [{room} x i8], align 64")
            blanks.append(f"{kind} %room{n}" if is_struct else f"{kind} zeroinitializer")
        is_instance = kernel.symbol in re.findall(ir.SYMBOL, module.globals.get(f"@{INSTANCE}", ""))
        is_offered = is_instance or "templateParams" not in module.node(kernel.node)
        name = module.name(kernel).rpartition("::")[2]
        described = {"name": name, "is_offered": is_offered, "parameters": parameters}
        described["place"] = self.places.setdefault(start, len(self.places) + 1)
        self.kernels.append(described | _cores(module, kernel))
        real = f"@npulab.core.{number}"
        unwinds = "".join(re.findall(" personality .*", kernel.head))
        return [
            *(kernel.head + " {", *stub, "}"),
            *(f"define internal void {real}({', '.join(declared)}){unwinds} {{", *pieces, "}"),
            *(*entry, f"call void {real}({', '.join(blanks)})", "ret void", "}"),
        ]


def _cores(module: ir.Module, kernel: ir.Function) -> dict[str, Any]:
    """A kernel's type. If it does not say, the vendor's compiler goes by its instructions."""
    reached = module.reached_from([kernel], past_ours=False)
    ours = [each for each in reached if not each.is_users]
    used = {word for each in ours for word in module.name(each).split("::")}
    cube_only = module.unit.is_cube_only
    calls = (each.text for function in reached for each in function.body if each.callee)
    stated = re.findall(r"@npulab_kernel_type\(\D*32\D*(\d)\D*32\D*(\d)", "".join(calls))
    if stated:  # the type for this tiling key comes before the default
        kind = KernelType(int(max(stated, key=lambda each: each[1])[0])).name
    elif "mix" in kernel.marks:
        if (ratio := ", ".join(kernel.marks["mix"])) not in _MIXES:
            site = module.unit.site(module.line(kernel))
            raise CompileError(f"__mix__ takes ({') or ('.join(_MIXES)})", site)
        kind = f"MIX_{_MIXES[ratio]}"
    elif "cube" in kernel.marks:
        kind = "AIC_ONLY"
    elif "vector" in kernel.marks:  # the vendor's own samples call SyncAll under __vector__
        kind = "MIX_AIV_1_0" if "SyncAll" in used else "AIV_ONLY"
    elif used & _CUBE or ("Matmul" in used and cube_only):
        # 9 to 11 are the positions in UB.
        in_ub = any(re.search(r"TPositionE(9|1[01])E", each.symbol) for each in ours)
        is_mixed = in_ub or any(map(names.is_vector, used))
        kind = "MIX_AIC_1_2" if is_mixed else "MIX_AIC_1_0" if used & _JOINS else "AIC_ONLY"
    else:
        kind = "MIX_AIC_1_2" if "Matmul" in used else "MIX_AIV_1_0" if used & _JOINS else "AIV_ONLY"
    return {
        "cores": kind,
        "cube_only": cube_only or kind == "AIC_ONLY",
        "has_client": "Matmul" in used and not cube_only and kind != "AIC_ONLY",
        "has_workspace": not used.isdisjoint(("Matmul", "MatmulImpl", "GetSysWorkSpacePtr")),
    }
