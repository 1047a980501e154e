"""Ascend C's names, and the simulator's functions and types that they stand for."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from npulab import library, ops
from npulab.ascendc.language import adapters, copy_forms, matmul_forms, signatures
from npulab.library.vendor_names import expand, fold

INCLUDE = Path(__file__).parents[1] / "include"
RENAMED = {"PipeID": "pipe_t", "QuantModes": "QuantMode_t", "SelMode": "SELMODE"}
# In the order of their numbers. Host code serves several chips, so it names more than A2 has.
_DTYPES = """FLOAT FLOAT16 INT8 INT32 UINT8 - INT16 UINT16 UINT32 INT64 UINT64 DOUBLE BOOL STRING
    DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX{64,128} QINT{8,16,32} QUINT{8,16} RESOURCE STRING_REF DUAL
    VARIANT BF16 UNDEFINED INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_{E5M2,E4M3FN,E8M0}
    FLOAT6_{E3M2,E2M3} FLOAT4_{E2M1,E1M2} MAX"""
_IN_NUMPY = {"FLOAT": "float32", "DOUBLE": "float64", "BF16": "bfloat16"}
DTYPES = {name: n for n, name in enumerate(expand(_DTYPES)) if name != "-"}
DTYPE_NAMES = {n: _IN_NUMPY.get(name, name.lower()) for name, n in DTYPES.items()}
DTYPES["BFLOAT16"] = DTYPES["BF16"]
# In a plain format, a tensor lies in memory as its shape says.
PLAIN_FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "HWCN": 16, "NDHWC": 27, "NCDHW": 30, "DHWCN": 31}
FORMATS = PLAIN_FORMATS | {"NC1HWC0": 3, "FRACTAL_Z": 4, "FRACTAL_NZ": 29, "NDC1HWC0": 32}
FORMATS |= {"C1HWNCoC0": 25, "FRACTAL_Z_3D": 33, "RESERVED": 40, "NCL": 47, "MAX": 255}
_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}
# The fields of tiling structs that plain camelCase would spell wrongly.
_SPELLINGS = "M N Ka Kb dbL0A dbL0B dbL0C shareL0CSize BatchNum depthAL1CacheUB depthBL1CacheUB"
# Python-only phrases in messages.
_PHRASES = {
    r"if asc\.ascend_is_ai([cv])\(\):": lambda m: f"if ASCEND_IS_AI{m[1].upper()}",
    r"with mm\.iterate\(\):": "while (mm.Iterate())",
    r"@asc\.jit\(matmul_cube_only=True\)": "__cube__",
    r"@asc\.jit\(kernel_type=[\w.]+\), or in C\+\+ ": "",
    r"kernel_type=KernelType\.(\w+)": r"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_\1)",
    r"\b(pipe_barrier)\((?:asc\.)?PipeID\.(\w+)\)": r"\1<\2>()",
    r"\b((?:set|wait)_flag)\((?:asc\.)?(HardEvent\.\w+)(?:, )?": r"\1<\2>(",
    r"\bregister_matmul\b": "REGIST_MATMUL_OBJ",
    r"\b([A-Z]\w+)\.(?=[A-Z])": r"\1::",
    r"(?<!strict=)(?<!auto_sync=)\b(True|False)\b": lambda m: m[1].lower(),
    r"\basc\.": "",
}
# A name finds its twin in the first of these that has one.
_MODULES = (adapters, copy_forms, matmul_forms, ops, library)

TYPES: dict[str, Any] = {
    name: kind
    for module in reversed(_MODULES)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and kind.__module__.startswith("npulab.") and name[0] != "_"
}
ENUMS: dict[str, type[IntEnum]] = {n: t for n, t in TYPES.items() if issubclass(t, IntEnum)}
TILINGS = [kind for kind in TYPES.values() if getattr(kind, "struct_fields", None)]


def c_type(dtype_name: str) -> str:
    return _C_TYPES.get(dtype_name, f"{dtype_name}_t")


def as_cpp(value: object) -> str:
    """A number, a dtype or some C++ text, as a macro's value or a template's argument."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return c_type(np.dtype(value).name)
    return c_type(value.name) if isinstance(value, ops.DataType) else str(value)


@cache
def _routines(holder: Any) -> dict[str, Callable[..., Any]]:
    members = inspect.getmembers(holder, inspect.isroutine)
    return {fold(name): each for name, each in members if not name.startswith("_")}


def twin(name: str, owner: type | None = None) -> Callable[..., Any] | None:
    """The class or the function of this name, or the method if there is an owner."""
    module, _, name = name.rpartition(".")
    holders = [owner] if owner else [library] if module == "library" else _MODULES
    found = (_routines(holder).get(fold(name)) for holder in holders)
    return (None if owner else TYPES.get(name)) or next(filter(None, found), None)


def is_vector(name: str) -> bool:
    """Whether the function of this name gives the vector unit work."""
    rows = (row for row in signatures.sections()["instructions"] if row.name == name)
    homes = (getattr(twin(getattr(row, "twin", "")), "__module__", "") for row in rows)
    return any(
        re.match(r"npulab\.(ops\.vector|library\.(?!matmul|scratch))", each) for each in homes
    )


def spelling(field: str) -> str:
    """The name in C++ of a tiling struct's field."""
    camel = re.sub(r"_(.)", lambda match: match[1].upper(), field)
    if "layout_info" in field:
        return camel[0].upper() + camel[1:]
    irregular = [*_SPELLINGS.split(), "stepKa", "stepKb"]
    return next((name for name in irregular if fold(name) == fold(field)), camel)


@cache
def _in_cpp() -> dict[str, str]:
    written = " ".join(path.read_text("utf-8") for path in INCLUDE.glob("*.h"))
    spelt = {fold(name): name for name in re.findall(r"\b([A-Z][a-z]\w+)\(", written)}
    for row in signatures.rows():
        for each in (*getattr(row, "templates", ()), *getattr(row, "parameters", ())):
            spelt[fold(each.name)] = each.name
        for each in getattr(row, "fields", ()):
            name = re.split("[|:]", each.name)[0]
            spelt[fold(name)] = name
    spelt |= {fold(field): spelling(field) for kind in TILINGS for field in kind.struct_fields}
    functions = [row for row in signatures.rows() if isinstance(row, signatures.Function)]
    twinned = [row for row in functions if row.twin not in ("none", "nothing")]
    spelt |= {fold(row.twin): row.name for row in reversed(twinned)}
    return spelt | {fold(row.name): row.name for row in reversed(functions)}


@lru_cache(maxsize=1024)
def reword(message: str, own_names: frozenset[str] = frozenset()) -> str:
    """A message with C++'s names. `own_names` are the program's, and stay."""
    for pattern, phrase in _PHRASES.items():
        message = re.sub(pattern, phrase, message)  # type: ignore[call-overload]

    def respell(word: re.Match[str]) -> str:
        return word[0] if word[0] in own_names else _in_cpp().get(fold(word[0]), word[0])

    return re.sub(
        r"\b[a-z][a-z0-9]*(?:_[a-z0-9]+)+\b(?!\.\w+:)|\b(?:de|en)que\b|^[a-z]+(?= |$)",
        respell,
        message,
    )
