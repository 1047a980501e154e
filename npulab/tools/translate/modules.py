"""Running a script or a notebook here, and writing each kernel that it launches as pyasc."""

from __future__ import annotations

import ast
import enum
import inspect
import io
import re
import runpy
import sys
import textwrap
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from unittest import mock

import nbformat
import numpy as np

from npulab import asc, compat
from npulab.asc.launch import Kernel
from npulab.runtime import Run
from npulab.tools.cells import inside, new_namespace, run_cell

HEADER = """import math

import numpy as np

import asc
from asc.language.core.struct import Field, Struct, StructField
from asc.runtime.config import KernelType
"""
NAMES_IN_ASC = {
    id(value): f"{prefix}.{name}"
    for prefix, module in (("asc.adv", asc.adv), ("asc", asc))
    for name, value in vars(module).items()
    if callable(value) or isinstance(value, asc.DataType)
}


class Module:
    """The source of one kernel and of all that it refers to, at the top level as pyasc needs."""

    def __init__(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.definitions: dict[str, str] = {}
        self.name = self.spell(kernel)
        call = inspect.signature(kernel.__wrapped__).bind(*args, **kwargs)  # type: ignore[attr-defined]
        call.apply_defaults()
        self.arguments = {name: self.argument(value) for name, value in call.arguments.items()}
        # Launches that differ only in run-time values give the same C++.
        fixed = [
            self.arguments[name]
            if "ConstExpr" in str(p.annotation) or "zeros" in self.arguments[name]
            else ""
            for name, p in call.signature.parameters.items()
        ]
        self.variant = f"{self.definitions}{fixed}"

    def __str__(self) -> str:
        arguments = "".join(f"        {name}={value},\n" for name, value in self.arguments.items())
        launch = f"def launch():\n    {self.name}[1](\n{arguments}    )\n"
        return "\n\n".join([HEADER, *self.definitions.values(), launch])

    def argument(self, value: Any) -> str:
        if hasattr(value, "shape") and not isinstance(value, np.generic):
            return f"np.zeros(1, '{str(value.dtype).removeprefix('torch.')}')"
        return self.spell(value)

    def spell(self, value: Any) -> str:
        """An expression for the value. What needs a definition gets one."""
        if isinstance(value, enum.Enum):
            prefix = "" if isinstance(value, asc.KernelType) else "asc."
            return f"{prefix}{type(value).__name__}.{value.name}"
        if isinstance(value, asc.DataType):
            return f"asc.{value}"
        if id(value) in NAMES_IN_ASC:
            return NAMES_IN_ASC[id(value)]
        if isinstance(value, asc.Struct):  # no defaults, as pyasc's TCubeTiling lacks a field
            given = ((k, v) for k, v in vars(value).items() if v != value.struct_fields[k].default)
            fields = (f"{name}={self.spell(each)}" for name, each in given)
            return f"{self.spell(type(value))}({', '.join(fields)})"
        if isinstance(value, type) and issubclass(value, asc.Struct):
            return self.define_struct(value)
        if isinstance(value, Kernel | FunctionType):
            return self.define_function(inspect.unwrap(value))
        if isinstance(value, asc.ConstExpr):
            return f"asc.ConstExpr({self.spell(value.value)})"
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        return repr(value)

    def define_struct(self, struct: type[asc.Struct]) -> str:
        members = [
            f"    {name} = Field(dtype=asc.{field.dtype}, default={field.default or 0})\n"
            if isinstance(field, asc.Field)
            else f"    {name} = StructField({self.spell(field.struct_cls)})\n"
            for name, field in struct.struct_fields.items()
        ]
        self.definitions[struct.__name__] = f"class {struct.__name__}(Struct):\n{''.join(members)}"
        return struct.__name__

    def define_function(self, function: FunctionType) -> str:
        own_name = function.__name__
        if own_name in self.definitions:
            return own_name
        source = textwrap.dedent(inspect.getsource(function))
        source = re.sub(r"\b(?:asc|config)\.KernelType", "KernelType", source)
        self.definitions[own_name] = ""  # so that a call of itself finds it
        scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        local = set(function.__code__.co_varnames) | {own_name, "KernelType"}
        for name in sorted({n.id for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name)}):
            if name in scope and name not in local and not isinstance(scope[name], ModuleType):
                spelt = self.spell(scope[name])
                if spelt != name:
                    self.definitions[name] = f"{name} = {spelt}\n"
        del self.definitions[own_name]
        self.definitions[own_name] = source
        return own_name


def run_watched(path: Path, watch: Callable[..., Run]) -> None:
    """Run a file. `watch(launch, kernel, blocks, args, kwargs)` stands in for each launch."""
    launch, path = Kernel._launch, path.resolve()

    def watched(kernel: Kernel, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        if kernel.__module__.startswith("npulab."):
            return launch(kernel, blocks, *args, **kwargs)
        return watch(launch, kernel, blocks, args, kwargs)

    with (
        mock.patch.object(Kernel, "_launch", watched),
        mock.patch.object(sys, "argv", [str(path)]),
        redirect_stdout(io.StringIO()),
        inside(path.parent),
    ):
        if path.suffix == ".ipynb":
            namespace = new_namespace()
            cells = (c for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code")
            for number, cell in enumerate(cells, 1):
                _try(f"code cell {number} of {path.name}", run_cell, cell.source, namespace)
        else:
            compat.install()
            _try(path.name, runpy.run_path, str(path), None, "__main__")


def _try(what: str, run: Callable[..., object], *args: Any) -> None:
    try:
        with suppress(SystemExit):
            run(*args)
    except Exception as error:
        print(f"{what} fails with {type(error).__name__}: {error!s:.200}", file=sys.stderr)


def modules_of(path: Path) -> dict[str, Module]:
    """Each kernel that a file launches without an error, once for each variant."""
    found: dict[str, dict[str, Module]] = {}

    def note(launch: Any, kernel: Kernel, blocks: int, args: Any, kwargs: Any) -> Run:
        run = launch(kernel, blocks, *args, **kwargs)
        module = Module(kernel, args, kwargs)
        found.setdefault(module.name, {}).setdefault(module.variant, module)
        return run

    run_watched(path, note)
    return {
        f"{name}_{n + 1}" if n else name: module
        for name, variants in found.items()
        for n, module in enumerate(variants.values())
    }
