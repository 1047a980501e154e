"""Run scripts that were written for pyasc: after `install()`, `import asc` gives npulab's."""

from __future__ import annotations

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

from npulab import asc
from npulab.asc import adv, host
from npulab.asc.unsupported import missing
from npulab.compat import config, runtime
from npulab.ops import dtypes

_CORE = ("constexpr", "dtype", "enums", "ir_value", "properties", "struct", "tensor", "types")
# pyasc's module paths, parents first, and the module whose names each one gets.
_MODULES: dict[str, ModuleType | None] = {
    "asc": asc,
    "asc.adv": adv,
    "asc.lib": None,
    "asc.lib.host": host,
    "asc.lib.runtime": runtime,
    "asc.runtime": None,
    "asc.runtime.config": config,
    "asc.runtime.jit": asc,
    **{f"asc.language{path}": asc for path in ("", ".basic", ".core", ".fwk", ".fwk.tpipe")},
    **{f"asc.language.core.{name}": asc for name in _CORE},
    **{f"asc.language.adv{path}": adv for path in ("", ".matmul", ".tiling", ".types")},
}


def install() -> None:
    """Make `import asc` and its host modules resolve to npulab. Calling it again does nothing."""
    if "asc" in sys.modules:
        if getattr(sys.modules["asc"], "jit", None) is asc.jit:
            return
        raise RuntimeError("another `asc` is already imported: call install() before `import asc`")
    for path, source in _MODULES.items():
        names = {k: v for k, v in (vars(source) if source else {}).items() if _is_public(k, v)}
        module = sys.modules[path] = ModuleType(path)
        vars(module).update(names, __all__=list(names), __path__=[])
        module.__spec__ = ModuleSpec(path, None, is_package=True)
        home = {asc: "asc", adv: "asc.adv"}.get(source, path) if source else path
        vars(module)["__getattr__"] = partial(_refuse, home, list(names))
        if parent := path.rpartition(".")[0]:
            setattr(sys.modules[parent], path.rpartition(".")[2], module)
    vars(sys.modules["asc.language.core.dtype"])["KnownTypes"] = dtypes


def _is_public(name: str, value: object) -> bool:
    return not name.startswith("_") and (value is adv or not isinstance(value, ModuleType))


def _refuse(module: str, available: list[str], name: str) -> None:
    raise missing(module, name, available)
