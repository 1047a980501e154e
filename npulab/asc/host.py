"""pyasc's `asc.lib.host`: tiling a Matmul on the host."""

# ruff: noqa: F401
from typing import Any as _Any

from npulab import library as _library
from npulab.asc.unsupported import missing as _missing
from npulab.library import MatmulConfigParams, MatrixTraverse, ScheduleType, TCubeTiling
from npulab.library.matmul.host import DataType, get_ascendc_platform
from npulab.ops import CubeFormat, TPosition


class MatmulApiTiling(_library.MatmulApiTiling):
    def __getattr__(self, name: str) -> _Any:
        owner = f"asc.lib.host.{type(self).__name__}"
        raise _missing(owner, name, dir(self), "asc.lib.host.MatmulApiTiling")


class MultiCoreMatmulTiling(_library.MultiCoreMatmulTiling, MatmulApiTiling):
    pass


BatchMatmulTiling = MatmulApiTiling


def __getattr__(name: str) -> _Any:
    raise _missing("asc.lib.host", name, globals())
