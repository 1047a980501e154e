"""Which kinds of core a kernel needs, going by the names that it uses."""

from __future__ import annotations

import dis
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from npulab.asc.loops import nested_code
from npulab.runtime import KernelType
from npulab.runtime.sites import SIMULATOR_DIRS, SIMULATOR_PACKAGES

_CUBE_NAMES = {"mmad", "load_data", "fixpipe", "A1", "B1"}


def choose(options: dict[str, Any], functions: list[Any]) -> KernelType:
    """The cores of one block: as `kernel_type` says, or else as the kernel's text needs."""
    if options.get("kernel_type") is not None:
        return KernelType(options["kernel_type"])
    names = _names_used(functions)
    if "Matmul" in names:
        mixed = not options.get("matmul_cube_only")
    else:
        cube = not names.isdisjoint(_CUBE_NAMES)
        # A guard round vector work needs no cube core, unless there is work for one.
        guarded = "ascend_is_aiv" in names and (cube or "cross_core_set_flag" in names)
        mixed = guarded or "ascend_is_aic" in names
        if not mixed and not cube:
            return KernelType.AIV_ONLY
    return KernelType.MIX_AIC_1_2 if mixed else KernelType.AIC_ONLY


def _names_used(roots: Iterable[Any]) -> set[str]:
    """Every global and attribute name in these functions and in the learner's that they name."""
    names: set[str] = set()
    seen: set[int] = set()
    pending = list(roots)
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, type) and not item.__module__.startswith(SIMULATOR_PACKAGES):
            pending += vars(item).values()
        function = getattr(item, "__wrapped__", item) if callable(item) else item
        is_python = isinstance(function, FunctionType)
        if not is_python or function.__code__.co_filename.startswith(SIMULATOR_DIRS):
            continue
        own = {name for code in nested_code(function.__code__) for name in code.co_names}
        # A constant of the learner's, such as a coefficient called A1, is not the language's name.
        constants = {name for name in own if _is_data(function.__globals__.get(name))}
        names |= own - (constants - _attributes(function.__code__)) if constants else own
        named = [function.__globals__.get(name) for name in own]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                named.append(cell.cell_contents)
        modules = [each for each in named if isinstance(each, ModuleType) and each is not np]
        pending += named + [vars(module).get(name) for module in modules for name in own]
    return names


def _is_data(value: Any) -> bool:
    return type(value) in (int, float, list, tuple) or isinstance(value, np.ndarray | np.generic)


@lru_cache(maxsize=256)
def _attributes(code: CodeType) -> frozenset[str]:
    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
