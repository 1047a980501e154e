"""What to build: C++ text or files, with their macros."""

from __future__ import annotations

import hashlib
import linecache
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from npulab import ops
from npulab.ascendc import build, header, sources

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
        by_name = any("ACLRT_LAUNCH_KERNEL" in text for _, text, _ in self.units)
        read = sources.Sources(self.include_dirs, self.instances, by_name)
        for unit in self.units:
            read.add_unit(*unit)
        for file in read.originals.values():  # so that views can show the whole source
            lines = [f"{line}\n".encode("utf-8", "replace").decode() for line in file.lines]
            linecache.cache[file.name] = (0, None, lines, file.name)
        return read

    @cached_property
    def program(self) -> build.Program:
        # An operator's kernel is compiled again for each call. Until then, these stand in.
        code = self.sources.code
        implied = {}
        if re.search(r"\b(GET_TILING_DATA|TILING_KEY_IS)", code):
            implied = dict.fromkeys(sorted(set(re.findall(r"\bDTYPE_[A-Z0-9_]+", code))), "float")
            implied |= {"NPULAB_TILING": tiling_struct(code, r"\w+", 0), "NPULAB_TILING_KEY": "0"}
        return build.build(self.sources, {**implied, **self.defines})


def tiling_struct(code: str, operator: str, key: int) -> str:
    """The type that GET_TILING_DATA gives an operator's kernel."""
    for pattern, name in (
        (r"REGISTER_TILING_DEFAULT\s*\(\s*([\w:]+)", r"\1"),
        (rf"REGISTER_TILING_DATA_CLASS\s*\(\s*{operator}_{key}\s*,\s*(\w+)", r"optiling::\1"),
        (rf"REGISTER_TILING_DATA_CLASS\s*\(\s*{operator}\s*,\s*(\w+)", r"optiling::\1"),
    ):
        if found := re.search(pattern, code):
            return found.expand(name)
    return "a_struct_named_by_REGISTER_TILING_DEFAULT"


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
    values = {key: as_cpp(value) for key, value in (defines or {}).items()}
    return Recipe(units, values, [Path(folder).resolve() for folder in include_dirs])


def as_cpp(value: object) -> str:
    """A number, a dtype or some C++ text, as a macro's value or a template's argument."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return header.c_type(np.dtype(value).name)
    return header.c_type(value.name) if isinstance(value, ops.DataType) else str(value)
