"""What the vendor builds from instructions. Each is an ordinary kernel, so its time emerges."""

# ruff: noqa: F403
from npulab.library.adv import *
from npulab.library.matmul.host import (
    BatchMatmulTiling,
    MatmulApiTiling,
    MatmulConfigParams,
    MatrixTraverse,
    MultiCoreMatmulTiling,
)
from npulab.library.matmul.tiling import BatchMode, IterateOrder, LayoutMode, ScheduleType
from npulab.library.structs import Field, Struct, StructField
