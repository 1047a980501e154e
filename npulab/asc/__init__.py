"""The Python front end, under the names and signatures of pyasc. docs/api.md lists them."""

# ruff: noqa: F403
from typing import Any as _Any

from npulab.asc import adv, host
from npulab.asc.arguments import ConstExpr
from npulab.asc.launch import jit
from npulab.asc.loops import static_range
from npulab.asc.unsupported import missing as _missing
from npulab.library import (
    BatchMode,
    Field,
    IterateOrder,
    LayoutMode,
    ScheduleType,
    Struct,
    StructField,
    sort,
)
from npulab.ops import *
from npulab.ops.scalars import runtime_range as range


def __getattr__(name: str) -> _Any:
    raise _missing("asc", name, globals())
