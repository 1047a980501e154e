"""The high-level functions, under pyasc's names. See docs/library.md and docs/matmul.md."""

# ruff: noqa: F403
from typing import Any as _Any

from npulab.asc.unsupported import missing as _missing
from npulab.library import *
from npulab.library import MatmulConfig, SoftMaxTiling

# These are in asc or asc.lib.host.
for _name in [
    "BatchMatmulTiling",
    "MatmulApiTiling",
    "MultiCoreMatmulTiling",
    "MatrixTraverse",
    "BatchMode",
    "IterateOrder",
    "LayoutMode",
    "ScheduleType",
    "Field",
    "Struct",
    "StructField",
]:
    del globals()[_name]

SoftmaxTiling = SoftMaxTiling
get_normal_config = get_mdl_config = get_special_mdl_config = MatmulConfig
get_basic_config = get_special_basic_config = get_ib_share_norm_config = MatmulConfig


def __getattr__(name: str) -> _Any:
    raise _missing("asc.adv", name, globals())
