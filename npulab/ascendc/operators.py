"""An operator project, called as a framework calls it: prototype, inference, tiling and launch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from npulab.ascendc import header, language, sources
from npulab.ascendc.bridge import SYSTEM_WORKSPACE_BYTES
from npulab.ascendc.host import ProgramError
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.prototype import DTYPE_NAMES, OperatorError, Plan, Planner, numpy_dtype
from npulab.ascendc.recipe import Recipe, recipe_for, tiling_struct
from npulab.ops.dtypes import BY_NAME
from npulab.runtime import current_session

ADDED = re.compile(r"\bOP_ADD\s*\(\s*(\w+)")
_FIELD = re.compile(r"\s*(?:TILING_DATA_FIELD_DEF\s*\(\s*(\w+)\s*,|(\w+)\s)\s*([^;)]*)\)?\s*;")
_C_DTYPES = {header.c_type(name): name for name in BY_NAME} | {"int": "int32", "bool": "bool"}


class Operator:
    """`operator(x, y, alpha=0.5)` returns the outputs. An output may be passed in by its name."""

    def __init__(self, name: str, host: Recipe, kernel: Recipe) -> None:
        self.__name__, self._host, self._kernel = name, host, kernel
        self.source = host.units[0][1]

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
            a.view(np.uint8) if a is not None and a.dtype == bool else a for a in arrays.values()
        ]
        self._variant(planner, arrays)[plan.block_dim](*values, workspace, plan.tiling_bytes)
        return tuple(outputs.values()) if len(outputs) > 1 else outputs.popitem()[1]

    def _planner(self, args: Any, named: dict[str, Any]) -> Planner:
        planner = Planner(self._host.program, self.__name__, args, named)
        if (status := planner.run(entry="operator")) or not planner.plan.block_dim:
            raise ProgramError(f"{self.__name__}'s host side has ended with status {status}")
        code, plan = self._kernel.sources.code, planner.plan
        struct = tiling_struct(code, self.__name__, plan.tiling_key)
        plan.tiling = _fields(code, struct.rpartition("::")[2], plan.tiling_bytes)
        return planner

    def _variant(self, planner: Planner, arrays: dict[str, Any]) -> Kernel:
        """The kernel, compiled for these dtypes and this tiling key."""
        read, key = self._kernel.sources, planner.plan.tiling_key
        name = _kernel_named(self.__name__, read.kernels)
        keys = re.findall(r"TILING_KEY_IS\s*\(\s*(\w+)", read.code)
        if keys and all(map(str.isdigit, keys)) and key not in map(int, keys):
            raise OperatorError(
                f"{self.__name__}'s tiling key is {key}, but {name} has code only for "
                f"{', '.join(dict.fromkeys(keys))}."
            )
        defines: dict[str, object] = {"NPULAB_TILING_KEY": key, "GetUserWorkspace": "AsGiven"}
        defines["NPULAB_TILING"] = tiling_struct(read.code, self.__name__, key)
        for label, array in arrays.items():
            if array is not None:
                dtype = array.dtype.name
                defines[f"DTYPE_{label.upper()}"] = (
                    "bool" if dtype == "bool" else header.c_type(dtype)
                )
                number = next(n for n, each in DTYPE_NAMES.items() if each == dtype)
                defines[f"ORIG_DTYPE_{label.upper()}"] = number
        if "ORIG_DTYPE_" in read.code:  # these are compared in #if
            defines |= {f"DT_{each}": number for each, (number, _) in header.DTYPE_NUMBERS.items()}
        # Only the macros that the code uses, so that equal variants share a build.
        used = {k: v for k, v in defines.items() if k.removeprefix("NPULAB_") in read.code}
        kernel = Kernel(replace(self._kernel, defines={**self._kernel.defines, **used}), name)
        if not read.kernels[name]:
            return kernel
        if key >= len(planner.template_keys):
            raise OperatorError(f"{name} is a template, so its tiling needs ASCENDC_TPL_SEL_PARAM.")
        kinds = re.findall(r"ASCENDC_TPL_(?!ARGS)(\w+)_DECL\s*\(", read.code)
        chosen = zip(kinds, planner.template_keys[key], strict=False)
        return kernel.of(
            *(
                BY_NAME[DTYPE_NAMES[v]] if k == "DATATYPE" and isinstance(v, int) else v
                for k, v in chosen
            )
        )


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
        if language.fold(name) == language.fold(operator):
            return name
    wanted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", operator).lower()
    raise OperatorError(f"{operator} needs a __global__ function named {wanted}, and has none.")


def _fields(code: str, struct: str, data: bytes) -> dict[str, Any]:
    """Tiling data by name, as far as its fields are plain numbers."""
    start = re.search(rf"struct\s+{struct}\s*\{{|BEGIN_TILING_DATA_DEF\s*\(\s*{struct}\s*\)", code)
    fields, at = [], start.end() if start else len(code)
    while (field := _FIELD.match(code, at)) and (dtype := _C_DTYPES.get(field[1] or field[2])):
        names = [re.split(r"[\s={]", each.strip())[0] for each in field[3].split(",")]
        if not all(map(str.isidentifier, names)):
            break
        fields += [(name, numpy_dtype(dtype)) for name in names]
        at = field.end()
    layout = np.dtype(fields, align=True)
    if not fields or len(data) < layout.itemsize:
        return {}
    return dict(zip(layout.names or (), np.frombuffer(data, layout, 1)[0].item(), strict=True))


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
    added = [each for text in host.values() for each in ADDED.findall(text)]
    if not added or not device:
        raise ValueError(f"{folder} needs an op_host with an OP_ADD(...), and an op_kernel")
    if (name or len(added) > 1) and name not in added:
        raise ValueError(f"{folder} has {', '.join(added)}: name one of them")
    name = name or added[0]
    own = {p: t for p, t in host.items() if len(added) == 1 or re.search(rf"\b{name}(_\d+)?\b", t)}
    kernels = {
        match[1]: path for path, text in device.items() for match in sources.KERNEL.finditer(text)
    }
    # The vendor's build makes the structs that the host declares by macro known to the kernel.
    declared = [p for p, text in own.items() if p.suffix == ".h" and "_TILING_DATA_CLASS" in text]
    lines = [f'#include "{path}"' for path in declared]
    for path in declared:
        structs = re.findall(r"BEGIN_TILING_DATA_DEF\s*\(\s*(\w+)", own[path])
        lines += [f"using optiling::{struct};" for struct in structs]
    lines.append(f'#include "{kernels[_kernel_named(name, kernels)]}"\n')
    search = [root / "op_host", root / "op_kernel"]
    units = [path for path in own if path.suffix in (".cpp", ".cc")]
    return Operator(
        name, recipe_for(units, None, search), recipe_for("\n".join(lines), None, search)
    )


def call(folder: str | PathLike[str], *args: Any, **named: Any) -> Any:
    """Call the one operator of a project on NumPy arrays, and return its outputs."""
    return operator(folder)(*args, **named)
