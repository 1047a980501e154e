"""Launching a compiled kernel on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from npulab.ascendc.building.programs import Program, Project
from npulab.ascendc.language import names
from npulab.ascendc.running import launches, pointers, records
from npulab.ops.dtypes import BY_NAME
from npulab.runtime import Run
from npulab.runtime.launcher import checked_blocks
from npulab.runtime.sites import without_our_frames


class TensorList(list[Any]):
    """The arrays of a DYNAMIC input or output, which a kernel reads with ListTensorDesc."""

    def described(self, arrays: pointers.Allocations) -> Any:
        """The offset of the pointers in bytes, each array's rank and shape, and the pointers."""
        shapes = [each.shape or (1,) for each in self]
        words = [word for shape in shapes for word in (len(self) << 32 | len(shape), *shape)]
        return np.array([8 + 8 * len(words), *words, *map(arrays.add, self)], np.uint64)


class Kernel:
    """A `__global__` function. `kernel[cores](...)` launches it, as it would a Python kernel."""

    def __init__(self, project: Project, program: Program, name: str) -> None:
        self._project, self._program, self.__name__ = project, program, name
        self.source = project.sources[0].text
        self._instances: dict[str, Kernel] = {}
        offered = [each["name"] if each["is_offered"] else "" for each in program.kernels]
        self._numbers = [number for number, each in enumerate(offered) if each == name]

    def of(self, *arguments: object) -> Kernel:
        """The instance of a template: `add.of(np.float16, 2048)` is `add<half, 2048>`."""
        listed = ", ".join(map(names.as_cpp, arguments))
        if listed not in self._instances:
            program = self._project.build(self.__name__, listed)
            self._instances[listed] = Kernel(self._project, program, self.__name__)
        return self._instances[listed]

    def __getitem__(self, blocks: int) -> Callable[..., Run]:
        if len(self._numbers) > 1:
            raise TypeError(f"several kernels are called {self.__name__}: give each its own name")
        if not self._numbers:
            example = f"{self.__name__}.of(np.float16)"
            raise TypeError(f"{self.__name__} is a template: give its arguments, as in {example}")
        return partial(self._launch, self._numbers[0], checked_blocks(blocks))

    @property
    def described(self) -> dict[str, Any]:
        """What the build has found out about it."""
        return self._program.kernels[self._numbers[0]]

    def __call__(self, *_: object, **__: object) -> None:
        raise TypeError(f"a launch needs a number of cores: {self.__name__}[8](...)")

    def __repr__(self) -> str:
        return f"<Ascend C kernel {self.__name__}>"

    @without_our_frames
    def _launch(self, number: int, blocks: int, /, *args: Any, **named: Any) -> Run:
        declared = self._program.kernels[number]["parameters"]
        parameters = {each["parameter"] or f"_{n}": each for n, each in enumerate(declared)}
        given = dict(zip(parameters, args, strict=False)) | named
        head = f"{self.__name__}({', '.join(parameters)})"
        if (count := len(args) + len(named)) != len(parameters):
            raise TypeError(f"{head} takes {len(parameters)} arguments, not {count}")
        if missing := [name for name in parameters if name not in given]:
            raise TypeError(f"{head} gets no {missing[0]}, and gets {', '.join(named)} by name")
        arrays = pointers.Allocations()
        data = [
            self._pointer(name, given[name], each["target"], arrays)
            if "target" in each
            else _value(name, given[name], each)
            for name, each in parameters.items()
        ]
        return launches.Launch(self._program, number, arrays, data).run(blocks)

    def _pointer(
        self, name: str, value: Any, target: dict[str, Any], arrays: pointers.Allocations
    ) -> bytes:
        if isinstance(value, TensorList):
            value = value.described(arrays)
        record, dtype = records.record_of(value), str(getattr(value, "dtype", "")).split(".")[-1]
        if record is not None and target["dtype"] != "struct":
            target = records.meant(self._program.structs.values(), record.dtype) or target
        if record is not None or isinstance(value, bytes):
            value = np.frombuffer(_struct(name, value, target), np.uint8).copy()
        elif dtype == "float64" and target["dtype"] != dtype:
            raise TypeError(f"{name} is float64, which the chip lacks: use float32 or float16")
        elif dtype and target["dtype"] not in ("uint8", "struct", dtype):
            raise TypeError(f"{name} points to {names.c_type(target['dtype'])}, but is {dtype}")
        return np.uint64(0 if value is None else arrays.add(value)).tobytes()


def _struct(name: str, value: Any, struct: dict[str, Any]) -> bytes:
    record = records.record_of(value)
    if record is None and not isinstance(value, bytes):
        raise TypeError(f"{name} is a struct: pass an asc.Struct with the same fields, in order")
    if record is not None and (difference := records.difference(struct, record.dtype)):
        raise TypeError(f"{name} has {difference}. Give both the same fields, in order")
    return value if record is None else record.tobytes()


def _value(name: str, value: Any, declared: dict[str, Any]) -> bytes:
    if declared["dtype"] == "struct":
        data = _struct(name, value, declared)
        if len(data) != declared["size"]:
            raise TypeError(f"{name} is a struct of {declared['size']} B, but gets {len(data)} B")
        return data
    if isinstance(value, np.generic | np.ndarray) and not value.shape:
        value = value.item()
    kind, c_type = BY_NAME[declared["dtype"]], names.c_type(declared["dtype"])
    if not isinstance(value, Real if kind.is_float() else Integral):
        raise TypeError(f"{name} is {c_type}, but gets a {type(value).__name__}")
    number = bool(value) if declared["name"] == "bool" else value
    try:
        with np.errstate(over="raise"):
            return np.array(number, kind.numpy).tobytes()
    except ArithmeticError:
        raise ValueError(f"{name} is {c_type}, and cannot hold {value:,}") from None
