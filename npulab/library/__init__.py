"""What the vendor builds from instructions. Each is an ordinary kernel, so its time emerges."""

# ruff: noqa: F401
from npulab.library.matmul.api import Matmul, register_matmul
from npulab.library.matmul.host import (
    BatchMatmulTiling,
    MatmulApiTiling,
    MatrixTraverse,
    MultiCoreMatmulTiling,
)
from npulab.library.matmul.tiling import (
    BatchMode,
    IterateOrder,
    LayoutMode,
    MatmulConfig,
    MatmulType,
    ScheduleType,
    TCubeTiling,
)
from npulab.library.structs import Field, Struct, StructField
