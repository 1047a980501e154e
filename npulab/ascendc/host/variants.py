"""An operator's kernel, compiled for the dtypes and the tiling key of a call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from npulab.ascendc.building.programs import Project
from npulab.ascendc.building.sources import Unit
from npulab.ascendc.errors import OperatorError, errors_of
from npulab.ascendc.host import keys
from npulab.ascendc.host.prototype import Planner
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.language import names
from npulab.library.vendor_names import fold

_UNNAMED = "a_struct_named_by_REGISTER_TILING_DEFAULT"  # for the compiler to complain of


class Variant:
    def __init__(self, project: Project, planner: Planner) -> None:
        self._operator, self._key = planner.name, planner.plan.tiling_key
        self._fields = planner.fields
        self._project = project.defining(_type_macros(project, planner.types))
        units = self._project.units
        self._text = "".join(unit.users_text for unit in units)
        self._arguments = keys.declared("".join(_noted(units, "arguments")[:1]))
        self._chosen = keys.decode(self._arguments, "".join(_noted(units, "selections")), self._key)
        self._classes = _classes(planner.program.units, self._operator)
        registered = self._classes.get(str(self._key)) or self._classes.get("", "")
        own = (self._chosen or {}).get("<TILING_STRUCT>") or "".join(_noted(units, "default")[:1])
        self.struct = own or registered

    @cached_property
    def kernel(self) -> Kernel:
        name, key, chosen = self._name(), self._key, self._chosen or {}
        listed = dict.fromkeys(map(keys.number, re.findall(r"npulab_key == \((.*?)\)", self._text)))
        start = f"{self._operator}'s tiling key is {key}, but {name} has"
        if self._arguments and self._chosen is None:
            raise OperatorError(f"{start} no ASCENDC_TPL_ARGS_SEL with those arguments.")
        if listed and key not in listed and str not in map(type, listed):
            raise OperatorError(f"{start} code only for {', '.join(map(str, listed))}.")
        macros = {"npulab_key": f"{key}ULL", "GetUserWorkspace": "AsGiven"}
        macros["NPULAB_STRUCTS"] = " ".join(self._structs(self._classes.values(), set()))
        macros["NPULAB_TILING"] = self.struct or _UNNAMED
        if re.search(rf"struct {self.struct} : npulab", self._text):
            macros["NPULAB_TILING"] = f"optiling::{self.struct}"
        project = self._project.defining(macros)
        instance = ", ".join(chosen[each.name] for each in self._arguments)
        kernel = Kernel(project, project.build(instance and name, instance), name)
        if cores := chosen.get("<KERNEL_TYPE>"):
            kernel.described["cores"] = cores.removeprefix("ASCENDC_TPL_")
        return kernel

    def _name(self) -> str:
        units = self._project.units
        for name in (name for unit in units for name in unit.kernel_names()):
            if fold(name) == fold(self._operator):
                return name
        if missing := [error for unit in units for error in unit.missing]:
            raise errors_of(missing)
        wanted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self._operator).lower()
        raise OperatorError(f"{self._operator} has no __global__ function named {wanted}.")

    def _structs(self, wanted: Iterable[str], done: set[str]) -> Iterable[str]:
        """Those that the host declares by macro and the kernel lacks, each after its parts."""
        for name in wanted:
            is_own = re.search(rf"\b(struct|class) (\S+ )?{re.escape(name)}\s*[:{{]", self._text)
            if name not in done and not is_own and (fields := self._fields.get(name)):
                done.add(name)
                yield from self._structs((kind for kind, _, _ in fields), done)
                members = (f"{kind} {each}{f'[{n}]' * bool(n)}{{}};" for kind, each, n in fields)
                yield f"struct {name} {{ {' '.join(members)} }};"


def _noted(units: Iterable[Unit], kind: str) -> list[str]:
    return [each for unit in units for each in unit.noted(kind)]


def _classes(units: Iterable[Unit], operator: str) -> dict[str, str]:
    """The structs of REGISTER_TILING_DATA_CLASS, by their tiling key. The default's is empty."""
    pattern = re.compile(rf"(?m)^{operator}(?:_(\d+))? (\w+)$")
    return dict(pattern.findall("\n".join(_noted(units, "class"))))


def _type_macros(project: Project, types: Mapping[str, tuple[int, int]]) -> dict[str, object]:
    macros: dict[str, object] = {}
    for label, (dtype, layout) in types.items():
        macros[f"DTYPE_{label.upper()}"] = names.c_type(names.DTYPE_NAMES[dtype])
        macros |= {f"ORIG_DTYPE_{label.upper()}": dtype, f"FORMAT_{label.upper()}": layout}
    # These are compared in #if. They would break a host side in the same file.
    text = project.sources[0].text
    if "OP_ADD" not in text or "ORIG_DTYPE_" in text:
        macros |= {f"DT_{name}": number for name, number in names.DTYPES.items()}
        macros |= {f"FORMAT_{name}": n for name, n in names.FORMATS.items() if "OP_ADD" not in text}
    return macros


def with_stand_ins(project: Project) -> Project:
    """An operator's kernel is compiled again for each call. Until then it has its first dtypes."""
    text = "".join(unit.users_text for unit in project.units)
    if not re.search(r"NPULAB_TILING|npulab_key", text) or "GmAlloc" in text:
        return project
    first = dict(re.findall(r'put\("(\w+)"\)[^;]*?DataType\w*\(\{\s*(?:ge::)?DT_(\w+)', text))
    labels = dict.fromkeys(re.findall(r"\bDTYPE_([A-Z0-9_]+)", text), "FLOAT") | first
    types = {label: (names.DTYPES.get(dtype, 0), 2) for label, dtype in labels.items()}
    struct = _classes(project.units, r"\w+?").get("", _UNNAMED)
    macros = {} if _noted(project.units, "default") else {"NPULAB_TILING": f"optiling::{struct}"}
    return project.defining(_type_macros(project, types) | macros | {"npulab_key": "0ULL"})
