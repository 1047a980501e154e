"""An operator project, called as a framework calls it: prototype, inference, tiling and launch."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from npulab.ascendc.building.programs import Program, Project
from npulab.ascendc.errors import OperatorError, ProgramError
from npulab.ascendc.host import projects
from npulab.ascendc.host.prototype import Plan, Planner, numpy_dtype
from npulab.ascendc.host.variants import Variant
from npulab.ascendc.kernels import TensorList
from npulab.ascendc.running.launches import SYSTEM_WORKSPACE_BYTES
from npulab.runtime import current_session
from npulab.runtime.arrays import from_torch


class Operator:
    """`operator(x, y, alpha=0.5)` returns the outputs. An output may be passed in by its name."""

    def __init__(self, name: str, host: Program, kernel: Project) -> None:
        self.__name__, self._host, self._kernel = name, host, kernel
        self.source = host.units[0].source.text
        self._variants: dict[str, Variant] = {}

    def __repr__(self) -> str:
        return f"<Ascend C operator {self.__name__}>"

    def plan(self, *args: Any, **named: Any) -> Plan:
        """Run only the host side."""
        return self._planned(args, named)[0].plan

    def __call__(self, *args: Any, **named: Any) -> Any:
        planner, variant = self._planned(args, named)
        plan, given, kernel = planner.plan, planner.given, variant.kernel
        if kernel.described["has_client"] and plan.workspace_bytes < SYSTEM_WORKSPACE_BYTES:
            raise OperatorError(
                f"{self.__name__} asks for a workspace of {plan.workspace_bytes:,} B, and its "
                "Matmul needs the system's. Add GetLibApiWorkSpaceSize() in the tiling function."
            )
        outputs = {}
        for name, parameter in planner.roles["output"].items():
            new = partial(_new, value=parameter.default if plan.needs_atomic else None)
            outputs[name] = given[name] if name in given else _each(new, plan.outputs.get(name, []))
        tensors = [*(given.get(name) for name in planner.roles["input"]), *outputs.values()]
        # The system's part comes first, and the kernel is given what follows it.
        own_bytes = plan.workspace_bytes - SYSTEM_WORKSPACE_BYTES
        workspace = _new(((plan.workspace_bytes if own_bytes < 0 else own_bytes,), "uint8"), None)
        values = [_each(_as_bits, each, TensorList) for each in tensors]
        kernel[plan.block_dim](*values, workspace, plan.tiling_bytes)
        if any(_each(_is_torch, each, any) for each in (*args, *named.values())):
            outputs = {name: _each(_to_torch, each) for name, each in outputs.items()}
        outputs |= {name: named[name] for name in outputs if named.get(name) is not None}
        results = tuple(outputs.values())
        return results[0] if len(results) == 1 else results or None

    def _planned(self, args: Any, named: dict[str, Any]) -> tuple[Planner, Variant]:
        named = {name: _each(from_torch, each) for name, each in named.items()}
        planner = Planner(self._host, self.__name__, [_each(from_torch, a) for a in args], named)
        if (status := planner.run()) or not planner.plan.block_dim:
            raise ProgramError(f"{self.__name__}'s host side has ended with status {status}")
        plan = planner.plan
        if (which := f"{plan.tiling_key} {planner.types}") not in self._variants:
            self._variants[which] = Variant(self._kernel, planner)
        struct = self._variants[which].struct.rpartition("::")[2]
        plan.tiling = _fields(self._host.structs.get(struct), plan.tiling_bytes)
        return planner, self._variants[which]


def _each(change: Any, value: Any, kind: Any = list) -> Any:
    """A parameter's value, changed. That of a DYNAMIC one is a list."""
    return kind(map(change, value)) if type(value) in (list, tuple) else change(value)


def _as_bits(array: Any) -> Any:
    """A kernel may move values that the chip has no type for."""
    is_foreign = array is not None and array.dtype in (bool, float, np.complex64)
    return array.view(f"u{array.itemsize}") if is_foreign else array


def _is_torch(value: Any) -> bool:
    return hasattr(value, "data_ptr")


def _to_torch(array: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _new(described: tuple[tuple[int, ...], str], value: float | None) -> Any:
    """A framework's new memory is not cleared. Here it holds garbage that is easy to spot."""
    array = np.empty(described[0], numpy_dtype(described[1]))
    if value is None:
        array.reshape(-1).view(np.uint8).fill(current_session().device.garbage_byte)
    else:
        array.fill(value)
    return array


def _fields(struct: dict[str, Any] | None, data: bytes) -> dict[str, Any]:
    """Tiling data by name."""
    found = {}
    for name, offset, dtype, count in (
        struct["fields"] if struct and len(data) >= struct["size"] else ()
    ):
        values = np.frombuffer(data, numpy_dtype(dtype), count, offset).tolist()
        found[name] = values if count > 1 else values[0]
    return found


def operator(
    folder: str | PathLike[str],
    name: str | None = None,
    *,
    include_dirs: Sequence[str | PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    auto_sync: bool = True,
) -> Operator:
    """The operator in a folder with `op_host` and `op_kernel`. `name` chooses among several."""
    settings = Project.of([], defines, include_dirs, auto_sync)
    name, host, kernel = projects.sides(Path(folder).resolve(), name, settings)
    return Operator(name, host.build(), kernel)


def call(folder: str | PathLike[str], *args: Any, **named: Any) -> Any:
    """Call the one operator of a project, and return its outputs. It takes `operator`'s options."""
    options = {key: named.pop(key) for key in operator.__kwdefaults__ or () if key in named}
    return operator(folder, **options)(*args, **named)
