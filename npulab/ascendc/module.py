"""`compile`: Ascend C as kernels that launch on NumPy arrays, and as a program that runs."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from npulab import library, ops
from npulab.ascendc import build, calls, header, sources
from npulab.ascendc.host import Host, ProgramError
from npulab.ops.dtypes import BY_NAME
from npulab.runtime import Run, current_session, simulate
from npulab.runtime.launcher import checked_blocks

Source = str | PathLike[str]


@dataclass(frozen=True)
class Recipe:
    """All that a build depends on but its headers."""

    units: Sequence[tuple[str, str, Path]]  # each file's name, text and folder
    defines: Mapping[str, object]
    include_dirs: Sequence[Path]
    instances: Mapping[str, str] | None = field(default_factory=dict)

    @cached_property
    def sources(self) -> sources.Sources:
        read = sources.Sources(self.include_dirs, self.instances)
        for unit in self.units:
            read.add_unit(*unit)
        for file in read.originals.values():  # so that views can show the whole source
            lines = [f"{line}\n".encode("utf-8", "replace").decode() for line in file.lines]
            linecache.cache[file.name] = (0, None, lines, file.name)
        return read

    @cached_property
    def program(self) -> build.Program:
        return build.build(self.sources, self.defines)


def recipe_for(
    source: Source | Sequence[Source],
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[Source] = (),
    name: str | None = None,
) -> Recipe:
    units = []
    for each in [source] if isinstance(source, str | PathLike) else source:
        if isinstance(each, PathLike):
            path = Path(each).resolve()
            units.append((str(path), sources.read(path), path.parent))
        elif not isinstance(each, str):
            raise TypeError(f"compile takes C++ text or a Path, not {type(each).__name__}")
        elif "\n" not in each and each.endswith((".asc", ".cpp", ".h")):
            raise ValueError(f"a str is C++ text. For a file, pass pathlib.Path({each!r})")
        else:
            digest = hashlib.sha256(each.encode("utf-8", "replace")).hexdigest()[:6]
            units.append((name or f"<source {digest}>", each.removeprefix("\ufeff"), Path.cwd()))
    for key in defines or {}:
        if not str(key).isidentifier():
            raise ValueError(f"{key!r} cannot be the name of a macro")
    values = {key: _as_cpp(value) for key, value in (defines or {}).items()}
    return Recipe(units, values, [Path(folder).resolve() for folder in include_dirs])


def _as_cpp(value: object) -> str:
    """A number, a dtype or some C++ text, as a macro's value or a template's argument."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return header.c_type(np.dtype(value).name)
    return header.c_type(value.name) if isinstance(value, ops.DataType) else str(value)


class Kernel:
    """A `__global__` function. `kernel[cores](...)` launches it, as it would a Python kernel."""

    def __init__(self, recipe: Recipe, name: str) -> None:
        self._recipe, self.__name__ = recipe, name
        self._instances: dict[str, Kernel] = {}

    def of(self, *arguments: object) -> Kernel:
        """The instance of a template: `add.of(np.float16, 2048)` is `add<half, 2048>`."""
        listed = ", ".join(map(_as_cpp, arguments))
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


class Module:
    """Compiled Ascend C. Each `__global__` function is an attribute."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.kernels = {name: Kernel(recipe, name) for name in recipe.sources.kernels}
        self.program = recipe.program

    def __getattr__(self, name: str) -> Kernel:
        kernels = vars(self).get("kernels", {})
        if name not in kernels:
            raise AttributeError(
                f"there is no kernel {name}; there is {', '.join(kernels) or 'none'}"
            )
        return kernels[name]

    def __repr__(self) -> str:
        return f"<Ascend C module with {', '.join(self.kernels) or 'no kernel'}>"

    def main(self, *arguments: str) -> Run:
        """Run the program's `main()` in the current folder. The Run holds all its launches."""
        outer = current_session()
        settings = {"max_records": outer.max_records, "timing_only": outer.timing_only}
        with simulate(outer.device, outer.strict, **settings) as run:  # type: ignore[arg-type]
            if status := Host(self.program).run(arguments):
                raise ProgramError(f"main() has ended with status {status}")
        return run


def compile(
    source: Source | Sequence[Source],
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[Source] = (),
    *,
    name: str | None = None,
) -> Module:
    """Build C++ text, a Path or several. `name` is what messages call a text."""
    return Module(recipe_for(source, defines, include_dirs, name))
