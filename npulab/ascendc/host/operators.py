"""An operator project, called as a framework calls it: prototype, inference, tiling and launch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from npulab.ascendc.building import sources
from npulab.ascendc.building.programs import Program, Project
from npulab.ascendc.errors import OperatorError, ProgramError
from npulab.ascendc.host.prototype import DTYPE_NUMBER, Plan, Planner, numpy_dtype
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.language import names
from npulab.ascendc.running.launches import SYSTEM_WORKSPACE_BYTES
from npulab.ops.dtypes import BY_NAME
from npulab.runtime import current_session

_ADDED = re.compile(r"\bOP_ADD\s*\(\s*(\w+)")


class Operator:
    """`operator(x, y, alpha=0.5)` returns the outputs. An output may be passed in by its name."""

    def __init__(self, name: str, host: Program, kernel: Project) -> None:
        self.__name__, self._host, self._kernel = name, host, kernel
        self.source = host.units[0].source.text
        self._code = _code(kernel)
        self._variants: dict[str, Kernel] = {}

    def __repr__(self) -> str:
        return f"<Ascend C operator {self.__name__}>"

    def plan(self, *args: Any, **named: Any) -> Plan:
        """Run only the host side."""
        return self._planner(args, named).plan

    def __call__(self, *args: Any, **named: Any) -> Any:
        planner = self._planner(args, named)
        plan, given = planner.plan, planner.given
        outputs = {
            name: given[name] if name in given else _new(*plan.outputs[name], parameter.default)
            for name, parameter in planner.roles["output"].items()
        }
        arrays = {name: given.get(name) for name in planner.roles["input"]} | outputs
        # The system's part comes first, and the kernel is given what follows it.
        own_bytes = plan.workspace_bytes - SYSTEM_WORKSPACE_BYTES
        workspace = _new((plan.workspace_bytes if own_bytes < 0 else own_bytes,), "uint8", None)
        values = [
            a.view(f"u{a.itemsize}") if a is not None and a.dtype in (bool, float) else a
            for a in arrays.values()
        ]
        self._variant(planner, arrays)[plan.block_dim](*values, workspace, plan.tiling_bytes)
        return tuple(outputs.values()) if len(outputs) > 1 else outputs.popitem()[1]

    def _planner(self, args: Any, named: dict[str, Any]) -> Planner:
        planner = Planner(self._host, self.__name__, args, named)
        if (status := planner.run()) or not planner.plan.block_dim:
            raise ProgramError(f"{self.__name__}'s host side has ended with status {status}")
        plan = planner.plan
        struct = _tiling_struct(self._code, self.__name__, plan.tiling_key).rpartition("::")[2]
        plan.tiling = _fields(self._host.structs.get(struct), plan.tiling_bytes)
        return planner

    def _variant(self, planner: Planner, arrays: dict[str, Any]) -> Kernel:
        """The kernel, compiled for these dtypes and this tiling key."""
        code, key = self._code, planner.plan.tiling_key
        found = (name for unit in self._kernel.units for name in unit.kernel_names())
        name = _kernel_named(self.__name__, found)
        keys = re.findall(r"TILING_KEY_IS\s*\(\s*(\w+)", code)
        if keys and all(map(str.isdigit, keys)) and key not in map(int, keys):
            raise OperatorError(
                f"{self.__name__}'s tiling key is {key}, but {name} has code only for "
                f"{', '.join(dict.fromkeys(keys))}."
            )
        defines: dict[str, object] = {"NPULAB_TILING_KEY": key, "GetUserWorkspace": "AsGiven"}
        defines["NPULAB_TILING"] = _tiling_struct(code, self.__name__, key)
        dtypes = {label: array.dtype.name for label, array in arrays.items() if array is not None}
        defines |= _dtype_macros(code, dtypes)
        # Only the macros that the code uses, so that equal variants share a build.
        used = {k: v for k, v in defines.items() if k.removeprefix("NPULAB_") in code}
        instance = ""
        if kinds := re.findall(r"ASCENDC_TPL_(?!ARGS)(\w+)_DECL\s*\(", code):
            if key >= len(planner.template_keys):
                raise OperatorError(f"{name} is a template, so it needs ASCENDC_TPL_SEL_PARAM.")
            instance = ", ".join(
                names.as_cpp(BY_NAME[names.DTYPE_NAMES[v]] if k == "DATATYPE" else v)
                for k, v in zip(kinds, planner.template_keys[key], strict=False)
            )
        if (variant := f"{used}{instance}") not in self._variants:
            project = self._kernel.defining(used)
            program = project.build(name if kinds else "", instance)
            self._variants[variant] = Kernel(project, program, name)
        return self._variants[variant]


def names_in(program: Program) -> list[str]:
    """The operators that OP_ADD has added."""
    added = (word.partition("npulab_operator_") for word in sorted(program.words))
    return [name for before, _, name in added if name and not before]


def _code(project: Project) -> str:
    """The user's files without their comments, for the macros that steer the vendor's build."""
    text = "".join(line for u in project.units for lines in u.originals.values() for line in lines)
    return re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)


def _tiling_struct(code: str, operator: str, key: int) -> str:
    """The type that GET_TILING_DATA gives an operator's kernel."""
    for pattern, name in (
        (r"REGISTER_TILING_DEFAULT\s*\(\s*([\w:]+)", r"\1"),
        (rf"REGISTER_TILING_DATA_CLASS\s*\(\s*{operator}_{key}\s*,\s*(\w+)", r"optiling::\1"),
        (rf"REGISTER_TILING_DATA_CLASS\s*\(\s*{operator}\s*,\s*(\w+)", r"optiling::\1"),
    ):
        if found := re.search(pattern, code):
            return found.expand(name)
    return "a_struct_named_by_REGISTER_TILING_DEFAULT"


def _dtype_macros(code: str, dtypes: dict[str, str]) -> dict[str, object]:
    macros: dict[str, object] = {}
    for label, dtype in dtypes.items():
        macros[f"DTYPE_{label.upper()}"] = names.c_type(dtype)
        macros[f"ORIG_DTYPE_{label.upper()}"] = DTYPE_NUMBER[dtype]
    if "ORIG_DTYPE_" in code:  # these are compared in #if
        macros |= {f"DT_{each}": number for each, (number, _) in names.DTYPE_NUMBERS.items()}
    return macros


def with_stand_ins(project: Project) -> Project:
    """An operator's kernel is compiled again for each call. Until then it has its first dtypes."""
    code = _code(project)
    if not re.search(r"\b(GET_TILING_DATA|TILING_KEY_IS)", code):
        return project
    dtypes = dict.fromkeys(re.findall(r"\bDTYPE_([A-Z0-9_]+)", code), "float32")
    for label, dtype in re.findall(r'put\("(\w+)"\)[^;]*?DataType\(\{\s*(?:ge::)?DT_(\w+)', code):
        dtypes[label.upper()] = names.DTYPE_NUMBERS.get(dtype, (0, "float32"))[1]
    macros = {"NPULAB_TILING": _tiling_struct(code, r"\w+", 0), "NPULAB_TILING_KEY": 0}
    used = {k: v for k, v in _dtype_macros(code, dtypes).items() if k in code}
    return project.defining(used | macros)


def _new(shape: tuple[int, ...], dtype: str, value: float | None) -> Any:
    """A framework's new memory is not cleared. Here it holds garbage that is easy to spot."""
    array = np.empty(shape, numpy_dtype(dtype))
    if value is None:
        array.reshape(-1).view(np.uint8).fill(current_session().device.garbage_byte)
    else:
        array.fill(value)
    return array


def _kernel_named(operator: str, kernels: Iterable[str]) -> str:
    for name in kernels:
        if names.fold(name) == names.fold(operator):
            return name
    wanted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", operator).lower()
    raise OperatorError(f"{operator} needs a __global__ function named {wanted}, and has none.")


def _fields(struct: dict[str, Any] | None, data: bytes) -> dict[str, Any]:
    """Tiling data by name."""
    found = {}
    for name, offset, dtype, count in (
        struct["fields"] if struct and len(data) >= struct["size"] else ()
    ):
        values = np.frombuffer(data, numpy_dtype(dtype), count, offset).tolist()
        found[name] = values if count > 1 else values[0]
    return found


def operator(folder: str | PathLike[str], name: str | None = None) -> Operator:
    """The operator in a folder with `op_host` and `op_kernel`. `name` chooses among several."""
    root = Path(folder).resolve()
    host, device = (
        {
            path: sources.read(path)
            for path in sorted((root / side).rglob("*.[ch]*"))
            if path.is_file()
        }
        for side in ("op_host", "op_kernel")
    )
    added = [each for text in host.values() for each in _ADDED.findall(text)]
    if not added or not device:
        raise ValueError(f"{folder} needs an op_host with an OP_ADD(...), and an op_kernel")
    if (name or len(added) > 1) and name not in added:
        raise ValueError(f"{folder} has {', '.join(added)}: name one of them")
    name = name or added[0]
    own = {p: t for p, t in host.items() if len(added) == 1 or re.search(rf"\b{name}(_\d+)?\b", t)}
    defining = (
        path
        for path, text in device.items()
        for kernel in re.findall(r"__global__[^;{}]*?\bvoid\s+(\w+)", text)
        if names.fold(kernel) == names.fold(name)
    )
    entry = next(defining, None) or next(iter(device))
    # The vendor's build makes the structs that the host declares by macro known to the kernel.
    declared = [p for p, text in own.items() if p.suffix == ".h" and "_TILING_DATA_CLASS" in text]
    lines = [f'#include "{path}"' for path in declared]
    for path in declared:
        structs = re.findall(r"BEGIN_TILING_DATA_DEF\s*\(\s*(\w+)", own[path])
        lines += [f"using optiling::{struct};" for struct in structs]
    lines.append(f'#include "{entry}"\n')
    search = [root / "op_host", root / "op_kernel"]
    units = [path for path in own if path.suffix in (".cpp", ".cc")]
    kernel = Project.of("\n".join(lines), None, search)
    return Operator(name, Project.of(units, None, search).build(), kernel)


def call(folder: str | PathLike[str], *args: Any, **named: Any) -> Any:
    """Call the one operator of a project on NumPy arrays, and return its outputs."""
    return operator(folder)(*args, **named)
