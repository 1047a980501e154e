"""The high-level functions, under pyasc's names. See docs/library.md and docs/matmul.md."""

# ruff: noqa: F403
from typing import Any as _Any

from npulab.asc.unsupported import missing as _missing
from npulab.library.adv import *
from npulab.library.adv import SoftMaxTiling
from npulab.library.matmul.config import (
    get_basic_config,
    get_ib_share_norm_config,
    get_mdl_config,
    get_normal_config,
    get_special_basic_config,
    get_special_mdl_config,
)

SoftmaxTiling = SoftMaxTiling


def __getattr__(name: str) -> _Any:
    raise _missing("asc.adv", name, globals())
