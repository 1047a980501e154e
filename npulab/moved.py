"""Module paths that a release had, and the modules that hold their names now."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OPS = "choose cube cube_params debug dtypes fractals numerics params queues system"
_CHARTS = "fidelity floats overviews plot roofline"
_DIAGRAMS = "bank_grid blocks matrices memory_maps splits tour"
MOVED = {
    **{f"asc.{name}": f"ops.{name}" for name in _OPS.split()},
    **{f"asc.adv.{n}": f"library.matmul.{n}" for n in ("estimate", "operands", "search", "server")},
    **{f"machine.{n}": f"runtime.{n}" for n in ("chip", "explain", "findings", "run", "session")},
    **{f"machine.{name}": f"runtime.{name}" for name in ("core", "sites", "turns")},
    **{f"views.{name}": f"views.charts.{name}" for name in _CHARTS.split()},
    **{f"views.{name}": f"views.diagrams.{name}" for name in _DIAGRAMS.split()},
    **{f"views.{name}": f"views.widgets.{name}" for name in ("steps", "sweeps")},
    "views.lanes": "views.timelines.lanes",
    "asc.adv.engine": "library.matmul.pipeline",
    "asc.adv.matmul": "library.matmul.api",
    "asc.adv.tiling": "library.matmul.tiling",
    "asc.copies": "ops.copies",
    "asc.engine": "ops.vector_unit",
    "asc.enums": "ops.enums ops",
    "asc.gm": "ops.atomics ops.tensors",
    "asc.lanes": "ops.masks",
    "asc.local": "ops.tensors ops.buffers",
    "asc.reduce": "ops.reductions",
    "asc.scalars": "ops.scalars asc",
    "asc.structs": "library.structs",
    "asc.sync": "ops.flags",
    "asc.vector": "ops.vector ops.elementwise ops.transposes",
    "machine.collector": "runtime.gc_pause",
    "machine.hazards": "machine.races",
    "machine.sharing": "machine.gm_races",
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        moved = name.startswith("npulab.") and name.removeprefix("npulab.") in MOVED
        return ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(MOVED[module.__name__.removeprefix("npulab.")].split()):
            names = vars(import_module(f"npulab.{home}"))
            vars(module).update({name: names[name] for name in names if name[0] != "_"})


sys.meta_path.append(_Finder())
