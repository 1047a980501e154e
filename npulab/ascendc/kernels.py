"""Launching a compiled kernel on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from npulab import library
from npulab.ascendc import build, calls, header
from npulab.ascendc.host import Host, ProgramError
from npulab.ascendc.recipe import Recipe, as_cpp
from npulab.ops.dtypes import BY_NAME
from npulab.runtime import Run
from npulab.runtime.launcher import checked_blocks


class Kernel:
    """A `__global__` function. `kernel[cores](...)` launches it, as it would a Python kernel."""

    def __init__(self, recipe: Recipe, name: str) -> None:
        self._recipe, self.__name__ = recipe, name
        self.source = recipe.units[0][1]
        self._instances: dict[str, Kernel] = {}

    def of(self, *arguments: object) -> Kernel:
        """The instance of a template: `add.of(np.float16, 2048)` is `add<half, 2048>`."""
        listed = ", ".join(map(as_cpp, arguments))
        if listed not in self._instances:
            recipe = replace(self._recipe, instances={self.__name__: listed})
            self._instances[listed] = Kernel(recipe, self.__name__)
        return self._instances[listed]

    def __getitem__(self, blocks: int) -> Callable[..., Run]:
        name, recipe = self.__name__, self._recipe
        if recipe.sources.kernels[name] and name not in (recipe.instances or {}):
            raise TypeError(
                f"{name} is a template: give its arguments, as in {name}.of(np.float16)"
            )
        return partial(self._launch, checked_blocks(blocks))

    def __call__(self, *_: object) -> None:
        raise TypeError(f"a launch needs a number of cores: {self.__name__}[8](...)")

    def __repr__(self) -> str:
        return f"<Ascend C kernel {self.__name__}>"

    def _launch(self, blocks: int, *args: Any) -> Run:
        names = self._recipe.sources.parameters[self.__name__]
        host = _Launcher(self._recipe.program, self.__name__, names, blocks, args)
        status = host.run(entry=self.__name__)
        if not host.runs:
            raise ProgramError(f"the program ended with status {status} before {self.__name__} ran")
        return host.runs[0]


class _Launcher(Host):
    """A host side that is nothing but one launch, with arguments from Python."""

    def __init__(
        self, program: build.Program, name: str, names: list[str], blocks: int, args: Sequence[Any]
    ) -> None:
        super().__init__(program)
        self._name, self._names, self._blocks, self._args = name, names, blocks, args

    def on_arguments(self, *parameters: list[Any]) -> int:
        if len(parameters) != len(self._args):
            raise TypeError(
                f"{self._name}({', '.join(self._names)}) takes {len(parameters)} arguments, "
                f"not {len(self._args)}"
            )
        names = [*self._names, *["an argument"] * len(parameters)]
        for name, value, parameter in zip(names, self._args, parameters, strict=False):
            address, size_bytes, is_pointer, dtype = parameter
            data = self._pointer(name, value, dtype) if is_pointer else _value(name, value, dtype)
            if len(data) != size_bytes:
                raise TypeError(f"{name} is a struct of {size_bytes} B, but gets {len(data)} B")
            self.child.poke(address, data)
        return self._blocks

    def on_launch(self, *description: Any) -> None:
        self.runs.append(self.bridge.launch(*description))

    def _pointer(self, name: str, value: Any, dtype: str) -> bytes:
        if (data := _struct_bytes(value)) is not None:
            value = np.frombuffer(data, np.uint8).copy()
        elif isinstance(value, np.ndarray) and dtype not in ("uint8", "struct", value.dtype.name):
            raise TypeError(f"{name} points to {header.c_type(dtype)}, but is {value.dtype}")
        return np.uint64(0 if value is None else self.bridge.allocations.add(value)).tobytes()


def _struct_bytes(value: Any) -> bytes | None:
    if isinstance(value, library.Struct):
        return calls.packed(value)
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.tobytes()
    return value if isinstance(value, bytes) else None


def _value(name: str, value: Any, dtype: str) -> bytes:
    if dtype == "struct":
        if (data := _struct_bytes(value)) is None:
            raise TypeError(
                f"{name} is a struct: pass an asc.Struct with the same fields, in order"
            )
        return data
    if isinstance(value, np.generic | np.ndarray) and not value.shape:
        value = value.item()
    kind = BY_NAME[dtype]
    if not isinstance(value, Real if kind.is_float() else Integral):
        raise TypeError(f"{name} is {header.c_type(dtype)}, but gets a {type(value).__name__}")
    try:
        return np.array(value, kind.numpy).tobytes()
    except OverflowError:
        raise ValueError(f"{name} is {header.c_type(dtype)}, and cannot hold {value:,}") from None
